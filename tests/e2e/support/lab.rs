//! A scratch machine for one test: a home, a data folder and a repository.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use sprag_client::local;
use sprag_protocol::{SandboxId, WorkspaceId};
use sprag_service::Tokens;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
};

use wiremock::MockServer;

use super::{Api, PATIENCE, eventually};

pub const SPRAG: &str = env!("CARGO_BIN_EXE_sprag");

pub struct Lab {
    pub root: PathBuf,
    pub home: PathBuf,
    pub data: PathBuf,
    pub repo: PathBuf,
    /// Where its servers listen: loopback, or the address that a test cluster's pods reach.
    pub host: String,
    /// On top of a cleared environment.
    pub env: Vec<(String, String)>,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Printed {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Printed {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.out, self.err);
        self.out.trim_end().to_owned()
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn fails(self, words: &str) {
        assert_eq!(self.code, Some(1), "{}{}", self.out, self.err);
        super::says(self.err, words);
    }

    pub async fn of(child: Child) -> Self {
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output())
            .await
            .expect("sprag hung")
            .unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code(), out, err }
    }
}

pub fn git(folder: &Path, arguments: &str) -> String {
    let mut git = std::process::Command::new("git");
    git.args(["-c", "user.name=Test", "-c", "user.email=test@localhost"])
        .args(arguments.split(' '))
        .current_dir(folder);
    let output = git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
    assert!(
        output.status.success(),
        "git {arguments}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

impl Lab {
    pub fn new() -> Self {
        Self::within(tempfile::tempdir().unwrap())
    }

    /// One that is always at the same path, which the caller must have to itself.
    pub fn named(name: &str) -> Self {
        let _ = fs::remove_dir_all(Path::new("/tmp").join(name));
        Self::within(
            tempfile::Builder::new().prefix(name).rand_bytes(0).tempdir_in("/tmp").unwrap(),
        )
    }

    fn within(folder: tempfile::TempDir) -> Self {
        let root = folder.path().canonicalize().unwrap();
        let home = root.join("home");
        let env = [
            ("HOME", home.display().to_string()),
            ("PATH", std::env::var("PATH").unwrap()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ];
        let (data, repo) = (home.join(".local/share/sprag"), home.join("app"));
        let mut lab = Self {
            root,
            home,
            data,
            repo,
            host: "127.0.0.1".into(),
            env: env.map(|(name, value)| (name.to_owned(), value)).to_vec(),
            _folder: folder,
        };
        lab.set("SPRAG_DATA", lab.data.display().to_string());
        lab.set("RUST_LOG", "warn");
        lab.make_repo("app");
        lab
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.retain(|(other, _)| other != name);
        self.env.push((name.to_owned(), value.to_string()));
    }

    pub fn make_repo(&self, name: &str) -> PathBuf {
        self.write(&format!("{name}/README"), name);
        let repo = self.home.join(name);
        ["init -q -b main", "add .", "commit -qm First"]
            .iter()
            .for_each(|arguments| drop(git(&repo, arguments)));
        repo
    }

    /// Writes a file in the home, which is where commands run.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.home.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub async fn server(&self) -> MockServer {
        let listener = std::net::TcpListener::bind((self.host.as_str(), 0)).unwrap();
        MockServer::builder().listener(listener).start().await
    }

    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.env.iter().cloned())
            .current_dir(&self.home)
            .kill_on_drop(true);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn spawn(&self, arguments: &[&str]) -> Child {
        self.program(SPRAG).args(arguments).spawn().unwrap()
    }

    pub async fn sprag(&self, arguments: &[&str]) -> Printed {
        Printed::of(self.spawn(arguments)).await
    }

    pub async fn feed(&self, arguments: &[&str], input: &str) -> Printed {
        let mut child = self.program(SPRAG).args(arguments).stdin(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        Printed::of(child).await
    }

    /// Starts `sprag dev`, which ends when the child is dropped.
    pub async fn dev(&self, flags: &[&str]) -> (Child, Api) {
        let child = self
            .program(SPRAG)
            .args(["dev", "--port", "0"])
            .args(flags)
            .stderr(
                fs::File::options()
                    .create(true)
                    .append(true)
                    .open(self.root.join("dev.log"))
                    .unwrap(),
            )
            .spawn()
            .unwrap();
        let server = eventually("sprag dev", async || {
            local::find(&self.data).filter(|server| Some(server.pid) == child.id())
        })
        .await;
        (child, Api::new(server.url, server.token))
    }

    /// Starts `task` with a shell script for its agent, and returns the run's id.
    pub async fn task(&self, script: &str, more: &[&str]) -> String {
        let runner = json!({ "command": ["sh", "-ec", script] }).to_string();
        self.start_task("task", &runner, more).await.ok()
    }

    /// Starts `task`, or a file like it. A pair in `more` takes the place of the usual one.
    pub async fn start_task(&self, workflow: &str, runner: &str, more: &[&str]) -> Printed {
        let runner = format!("runner={runner}");
        let usual = [["-p", "repos=app"], ["-p", "model=none"], ["-i", "prompt=Do the thing."]];
        let unless_given = |[flag, pair]: &[&str; 2]| {
            !more.chunks(2).any(|given| {
                given[0] == *flag && given[1].split('=').next() == pair.split('=').next()
            })
        };
        let usual: Vec<_> = usual.into_iter().filter(unless_given).flatten().collect();
        self.sprag(&[&["run", workflow, "--detach", "-p", &runner][..], &usual, more].concat())
            .await
    }

    /// Puts the program `like` in the home's `bin` under another name, and returns that folder.
    pub fn install(&self, name: &str, like: &str) -> PathBuf {
        let bin = self.home.join("bin");
        fs::create_dir_all(&bin).unwrap();
        std::os::unix::fs::symlink(which::which(like).unwrap(), bin.join(name)).unwrap();
        bin
    }

    /// The token of a sandbox of the run's first workspace.
    pub async fn sandbox_token(&self, api: &Api, run: &str, generation: u32) -> String {
        let workspace = WorkspaceId(api.run(run).await["workspaces"][0]["id"].as_u64().unwrap());
        self.tokens().for_sandbox(run.parse().unwrap(), SandboxId { workspace, generation })
    }

    /// Signs as its server does.
    pub fn tokens(&self) -> Tokens {
        Tokens::new("", &fs::read_to_string(self.data.join("store/signing-key")).unwrap())
    }

    pub async fn until(&self, run: &str, what: &str, reached: impl Fn(&Value) -> bool) -> Value {
        eventually(what, async || {
            let now = self.sprag(&["status", run, "--json"]).await.json();
            assert!(
                reached(&now)
                    || ["active", "queued"].contains(&now["status"].as_str().unwrap())
                    || now["workspaces"][0]["awake"] == true
                    || what == "tidying",
                "no {what}: {now:#}"
            );
            Some(now).filter(&reached)
        })
        .await
    }

    /// The gate, once it is open and nothing is still being stopped.
    pub async fn gate(&self, run: &str, id: &str) -> Value {
        let settled =
            |run: &Value| run["turns"].is_array() || run["workspaces"][0]["awake"] != true;
        self.until(run, id, |run| run["gates"][0]["id"] == id && settled(run)).await["gates"][0]
            .clone()
    }

    /// The run, once it has ended and its workspaces are removed or kept.
    pub async fn ended(&self, run: &str) -> Value {
        let tidy = |run: &Value| {
            run["workspaces"]
                .as_array()
                .is_none_or(|all| all.iter().all(|one| one["kept_until"].is_string()))
        };
        self.until(run, "tidying", |run| {
            ["done", "failed", "cancelled"].contains(&run["status"].as_str().unwrap()) && tidy(run)
        })
        .await
    }

    /// The process groups of the sandboxes that are alive.
    pub fn sandboxes(&self) -> Vec<Pid> {
        let files = fs::read_dir(self.data.join("sandboxes"))
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path());
        let held =
            |path: &PathBuf| fs::File::open(path).is_ok_and(|file| file.try_lock_shared().is_err());
        let pid =
            |path| Pid::from_raw(fs::read_to_string(path).ok()?.lines().nth(1)?.parse().ok()?);
        files
            .filter(|path| path.extension().is_some_and(|end| end == "lock"))
            .filter(held)
            .filter_map(pid)
            .collect()
    }

    /// Ends this lab's server and sandboxes with no warning.
    pub fn pull_the_plug(&self) {
        if let Some(server) =
            local::find(&self.data).and_then(|server| Pid::from_raw(server.pid as i32))
        {
            let _ = kill_process(server, Signal::KILL);
        }
        for custodian in self.sandboxes() {
            let _ = kill_process(custodian, Signal::KILL);
        }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        self.pull_the_plug();
        if std::thread::panicking() {
            eprint!("{}", fs::read_to_string(self.root.join("dev.log")).unwrap_or_default());
        }
    }
}
