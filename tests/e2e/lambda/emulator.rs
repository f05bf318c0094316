//! `sprag dev --lambda`, with the built binaries as its functions' processes.

use std::{collections::BTreeMap, fs::File, path::Path, sync::Arc};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::Value;
use sprag_client::local;
use tokio::process::{Child, Command};

use super::account::{Account, VAULT};
use crate::{
    aws::ROOT,
    support::{Api, Lab, SPRAG, eventually},
};

/// The admin token that the sample events carry.
pub const TOKEN: &str = "local";

pub struct Emulator {
    pub lab: Lab,
    pub api: Api,
    pub account: Arc<Account>,
    /// The environment of the functions that start from now on.
    pub env: BTreeMap<String, String>,
    processes: Vec<(&'static str, Child)>,
}

/// A program that runs in the source's root, and finds the toolchain despite the lab's home.
pub fn in_source(lab: &Lab, program: &str) -> Command {
    let (mut command, home) = (lab.program(program), std::env::home_dir().unwrap());
    for (name, usual) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
        command.env(name, std::env::var_os(name).unwrap_or_else(|| home.join(usual).into()));
    }
    command.current_dir(ROOT).env("DO_NOT_TRACK", "1").env("CARGO_NET_OFFLINE", "true");
    command
}

impl Emulator {
    pub async fn start(functions: &[&'static str]) -> Self {
        let lab = Lab::new();
        let mut dev = in_source(&lab, SPRAG);
        dev.args(["dev", "--lambda", "--port", "0", "--", "--only-lambda-apis", "--concurrency=1"]);
        dev.env("SPRAG_TOKEN", TOKEN).stderr(File::create(lab.root.join("dev.log")).unwrap());
        let mut dev = dev.process_group(0).spawn().unwrap();
        let server = eventually("cargo lambda", async || {
            assert_eq!(dev.try_wait().unwrap(), None);
            local::find(&lab.data)
        })
        .await;
        let env = std::fs::read_to_string(lab.data.join("store/lambda.env")).unwrap();
        let pairs = env.lines().map(|line| line.split_once('=').unwrap());
        let mut env: BTreeMap<_, _> = pairs
            .map(|(name, value)| (name.to_owned(), value.trim_matches('\'').to_owned()))
            .collect();
        let account = Account::serve(&env["AWS_ENDPOINT_URL"]).await;
        for key in ["SPRAG_TOKEN", "SPRAG_SIGNING_KEY"] {
            account.store(key, &env.remove(key).unwrap());
        }
        env.insert("SPRAG_VAULT".into(), VAULT.into());
        let api = Api::new(server.url, server.token);
        let mut emulator = Self { lab, api, account, env, processes: vec![("dev", dev)] };
        functions.iter().for_each(|name| emulator.spawn(name));
        // `wake` takes one event at a time, so the schedule's first tick is over once this is answered.
        let ticking = async || emulator.account.callers("index/due").contains("wake").then_some(());
        eventually("the first tick", ticking).await;
        emulator.invoke("wake", serde_json::json!({ "Records": [] })).await;
        emulator
    }

    pub fn spawn(&mut self, name: &'static str) {
        let log =
            File::options().create(true).append(true).open(self.lab.root.join("functions.log"));
        let mut function =
            self.lab.program(Path::new(SPRAG).with_file_name(name).to_str().unwrap());
        function.envs(&self.env).envs([
            ("AWS_ENDPOINT_URL", format!("{}/{name}", self.account.url).as_str()),
            ("AWS_LAMBDA_RUNTIME_API", &format!("{}/.rt/{name}", self.api.url)),
            ("AWS_LAMBDA_FUNCTION_NAME", name),
            ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
            ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            // As loud as anyone can make it.
            ("SPRAG_LOG", "trace"),
            ("RUST_LOG", "trace"),
        ]);
        function.stdout(log.unwrap()).stderr(std::io::stderr()).process_group(0);
        self.processes.push((name, function.spawn().unwrap()));
    }

    /// Kills a function's processes with no warning, and starts as many new ones.
    pub async fn replace(&mut self, name: &'static str) {
        let old: Vec<_> = self.processes.extract_if(.., |(own, _)| *own == name).collect();
        let count = old.len();
        for (_, mut process) in old {
            process.kill().await.unwrap();
        }
        (0..count).for_each(|_| self.spawn(name));
    }

    pub async fn invoke(&self, function: &str, event: Value) -> Value {
        let path = format!("/2015-03-31/functions/{function}/invocations");
        self.api.post(&path, event).await.expect(200)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.lab.root.join("functions.log")).unwrap_or_default()
    }
}

/// Every test ends by requiring that the roles allowed all that the functions did.
impl Drop for Emulator {
    fn drop(&mut self) {
        for pid in self.processes.iter().filter_map(|(_, one)| Pid::from_raw(one.id()? as i32)) {
            let _ = kill_process_group(pid, Signal::KILL);
        }
        let calls = self.account.calls.lock().unwrap();
        let refused: Vec<_> = calls.iter().filter(|call| !call.allowed).collect();
        match std::thread::panicking() {
            true => eprintln!("{}refused: {refused:#?}", self.log()),
            false => assert!(refused.is_empty(), "{refused:#?}"),
        }
    }
}
