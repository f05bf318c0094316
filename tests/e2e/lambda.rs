//! The real function binaries under `cargo lambda watch`.

use std::{path::Path, process::Stdio};

use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::json;
use tokio::process::{Child, Command};

use crate::support::{Api, Lab, eventually, free_port, outside};

const FUNCTIONS: [&str; 7] = ["start", "pick", "poll", "gate-answer", "report", "manage", "wake"];

/// `cargo lambda watch` with its router, and each function's binary as a process that it feeds.
struct Emulator {
    api: Api,
    port: u16,
    processes: Vec<Child>,
}

impl Emulator {
    async fn start(env_file: &Path, token: String) -> Self {
        let port = free_port();
        let mut watch = Command::new("cargo");
        watch.args([
            "lambda",
            "watch",
            "--only-lambda-apis",
            "-A",
            "127.0.0.1",
            "-P",
            &port.to_string(),
        ]);
        watch
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
            .env("DO_NOT_TRACK", "1")
            .stdout(Stdio::null());
        let mut emulator = Self {
            api: Api::new(format!("http://127.0.0.1:{port}"), token),
            port,
            processes: vec![watch.process_group(0).spawn().unwrap()],
        };
        eventually("cargo lambda", async || std::net::TcpStream::connect(("127.0.0.1", port)).ok())
            .await;
        let env = std::fs::read_to_string(env_file).unwrap();
        for name in FUNCTIONS {
            let mut function = Command::new(Path::new(crate::support::SPRAG).with_file_name(name));
            function.env_clear().envs(env.lines().map(|line| {
                line.split_once('=').map(|(name, value)| (name, value.trim_matches('"'))).unwrap()
            }));
            function
                .env("AWS_LAMBDA_RUNTIME_API", format!("http://127.0.0.1:{port}/.rt/{name}"))
                .env("AWS_LAMBDA_FUNCTION_NAME", name);
            function.envs([
                ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
                ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
            ]);
            emulator.processes.push(function.process_group(0).spawn().unwrap());
        }
        emulator
    }
}

impl Drop for Emulator {
    fn drop(&mut self) {
        for pid in self.processes.iter().filter_map(|process| Pid::from_raw(process.id()? as i32)) {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    }
}

#[tokio::test]
#[ignore = "needs cargo lambda and the outside test data; run .ci/run lambda"]
async fn the_review_loop_runs_through_the_function_binaries() {
    let lab = Lab::new();
    let (_dev, dev) = lab.dev(&["--lambda-env", "lambda.env"]).await;
    let emulator = Emulator::start(&lab.home.join("lambda.env"), dev.token.clone()).await;
    let api = &emulator.api;
    api.push("review-loop", &std::fs::read_to_string(outside("peers/review-loop.yaml")).unwrap())
        .await
        .expect(200);
    let run = api.start("review-loop", json!({ "prompt": "Fix it." })).await;
    for visit in 1..=9 {
        api.answer(&run, "review", visit, "request_changes", json!({ "notes": "More." }))
            .await
            .expect(200);
    }
    api.answer(&run, "review", 9, "approve", json!({})).await.refused(409, "another answer");
    api.answer(&run, "review", 10, "approve", json!({})).await.expect(200);
    let ended = api.get(&format!("/v1/runs/{run}?after=10&wait=5")).await.expect(200);
    assert_eq!((&ended["status"], &ended["output"]), (&json!("done"), &json!({ "rounds": 9 })));

    api.with_token("wrong").get("/v1/runs").await.expect(401);
    for path in ["reports", "turns/1/picks"] {
        api.post(&format!("/v1/runs/{run}/{path}"), json!({})).await.refused(403, "only a sandbox");
    }
    let invoke =
        Api::new(format!("http://127.0.0.1:{}/2015-03-31/functions", emulator.port), String::new());
    assert_eq!(
        invoke.post("/wake/invocations", json!({})).await.expect(200),
        json!({ "woken": 0 })
    );
    dev.send(Method::POST, "/store/guess/", "{}").await.expect(404);
}
