//! Data folders that releases wrote, with runs parked in every kind of wait. Each must open, and
//! each of its runs must finish.
//!
//! `SPRAG_UPDATE=1` writes the archive of this format if there is none. One that is there is never
//! written again: a change to what is stored needs a new format, and a way to read the old.

use std::{fs, path::Path};

use fake_github::{FakeGitHub, MAINTAINER};
use serde_json::{Value, json};

use crate::support::{Api, Lab, NOTES, Printed, eventually, git, noise};

const ARCHIVES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/e2e/stored");

/// A run keeps the paths of its volumes and repositories, so the folder is always in one place.
const FOLDER: &str = "sprag-stored";

const WAITS: &str = "
name: waits
input: { wait: string }
limits: { concurrent_runs: 6 }
events: { close: {} }
states:
  choose:
    always:
      - { guard: input.wait == 'timer', target: timer }
      - { guard: input.wait == 'items', target: items }
      - { guard: input.wait == 'back-off', target: back_off }
      - { guard: input.wait == 'child', target: child }
      - { target: gate }
  gate: { gate: {}, on: { close: done } }
  timer: { after: { 20s: done } }
  items:
    for_each: [a, b, c, d]
    concurrency: 2
    steps:
      - name: job
        worker: { queue: q, timeouts: { pickup: 10y, silence: 10s, completion: 10y } }
    on_done: done
  back_off:
    worker: { queue: again, timeouts: { pickup: 10y } }
    retry: { attempts: 2, back_off: 20s }
    on_done: done
  child: { run: { workflow: notes }, on_done: done }
  done: { type: final }
";

const ON_GITHUB: &str = "
name: on-github
triggers: [github: issues.labeled]
events: { close: {} }
states:
  open: { gate: { github: { closed: close } }, on: { close: done } }
  done: { type: final }
";

const TERMINAL: &str = "
name: terminal
workspace: {}
steps: [{ name: shell, interactive: { argv: [sleep, '999'] }, optional: true }]
";

async fn take_task(api: &Api, queue: &str) -> Option<String> {
    let tasks = api.post(&format!("/v1/queues/{queue}/tasks"), json!({})).await.expect(200);
    tasks["items"][0]["id"].as_str().map(|id| format!("/v1/queues/{queue}/tasks/{id}"))
}

async fn deliver(github: &FakeGitHub, api: &Api) {
    for delivery in github.take_deliveries() {
        assert_eq!(github.send(&format!("{}/v1/github", api.url), &delivery).await, 202);
    }
}

async fn tar(lab: &Lab, arguments: &[&str]) {
    Printed::of(lab.program("tar").args(arguments).spawn().unwrap()).await.ok();
}

async fn machine() -> (Lab, FakeGitHub) {
    let (mut lab, github) = (Lab::named(FOLDER), FakeGitHub::start().await);
    github.env().into_iter().for_each(|(name, value)| lab.set(name, value));
    github.open_issue(MAINTAINER, "An issue", "");
    github.take_deliveries();
    github.label(MAINTAINER, 1, "any");
    (lab, github)
}

async fn write(archive: &Path) {
    let (lab, github) = machine().await;
    let (mut dev, api) = lab.dev(&[]).await;
    for (name, yaml) in [("notes", NOTES), ("waits", WAITS), ("on-github", ON_GITHUB)] {
        api.push(name, yaml).await.expect(200);
    }
    let long = api.start("notes", json!({ "title": noise(4000) })).await;
    for visit in 1..30 {
        api.answer(&long, "open", visit, "note", json!({ "text": noise(64) })).await.expect(200);
    }
    deliver(&github, &api).await;
    eventually("a status", async || github.status_comments(1).pop()).await;

    let work = "echo work > work.txt; sprag pick finish -d summary=Done";
    lab.gate(&lab.task(work, &[]).await, "review").await;
    let asks =
        format!("[ -e asked ] || {{ touch asked; sprag pick ask -d question=Why?; }}; {work}");
    lab.gate(&lab.task(&asks, &[]).await, "working.asking").await;
    lab.write("terminal.yaml", TERMINAL);
    let terminal = lab.sprag(&["run", "terminal.yaml", "--detach"]).await.ok();
    api.until(&terminal, "its terminal", |run| run["workspaces"][0]["interactive"] == true).await;

    let mut runs = Vec::new();
    for wait in ["paused", "gate", "child", "items", "back-off", "timer", "queued"] {
        runs.push(api.start("waits", json!({ "wait": wait })).await);
    }
    let pause = json!({ "key": "k", "action": "pause" });
    api.post(&format!("/v1/runs/{}/steer", runs[0]), pause).await.expect(200);
    api.until(&runs[2], "its child", |run| run["children"][0].is_string()).await;
    let task = async |queue| eventually("a task", async || take_task(&api, queue).await).await;
    api.post(&task("q").await, json!({ "complete": {} })).await.expect(200);
    task("q").await;
    api.post(&task("again").await, json!({ "fail": { "reason": "Not yet." } })).await.expect(200);
    assert_eq!(api.run(&runs[6]).await["status"], "queued");

    dev.kill().await.unwrap();
    lab.pull_the_plug();
    let leave_out = [
        "admin-token",
        "signing-key",
        "server.*",
        "*.log",
        "*.sample",
        "*-shm",
        "harness/bin",
        "harness/terminal",
    ];
    let leave_out = leave_out.map(|name| format!("--exclude={name}"));
    let mut arguments = vec!["--owner=0", "--group=0", "-czf", archive.to_str().unwrap()];
    arguments.extend(leave_out.iter().map(String::as_str).chain(["."]));
    tar(&lab, &arguments).await;
}

/// Does whatever a run waits for.
async fn help_along(lab: &Lab, api: &Api, run: &Value) {
    let id = run["id"].as_str().unwrap();
    if run["status"] == "paused" {
        lab.sprag(&["resume", id]).await.ok();
    }
    let answer = match run["gates"][0]["id"].as_str() {
        _ if run["workflow"] == "on-github" => None,
        Some("working.asking") => Some(&["reply", "-d", "text=Because."][..]),
        Some("review") => Some(&["approve"][..]),
        gate => gate.map(|_| &["close"][..]),
    };
    if let Some(answer) = answer {
        lab.sprag(&[&["answer", id], answer].concat()).await.ok();
    }
    for queue in ["q", "again"] {
        if let Some(task) = take_task(api, queue).await {
            api.post(&task, json!({ "complete": {} })).await.expect(200);
        }
    }
}

async fn finish(archive: &Path) {
    let (lab, github) = machine().await;
    fs::remove_dir_all(&lab.repo).unwrap();
    tar(&lab, &["--no-same-owner", "-xzf", archive.to_str().unwrap()]).await;
    let (_dev, api) = lab.dev(&[]).await;
    github.close(MAINTAINER, 1);
    deliver(&github, &api).await;
    let listed = api.get("/v1/runs").await.expect(200);
    let runs = listed["items"].as_array().unwrap().iter().map(|run| run["id"].as_str().unwrap());
    let runs: Vec<_> = runs.collect();
    assert_eq!(runs.len(), 13);
    eventually("every run to finish", async || {
        let mut finished = true;
        for id in &runs {
            let run = api.run(id).await;
            assert!(run["error"].is_null() && run["status"] != "cancelled", "{run:#}");
            finished &= run["status"] == "done";
            help_along(&lab, &api, &run).await;
        }
        finished.then_some(())
    })
    .await;
    for id in runs {
        lab.sprag(&["history", id, "--verify"]).await.ok();
    }
    let branches = git(&lab.repo, "branch --list sprag/* --format=%(refname)");
    let work = branches.lines().map(|branch| git(&lab.repo, &format!("show {branch}:work.txt")));
    assert_eq!(work.collect::<Vec<_>>(), ["work"; 2]);
    let done = |body: &String| body.contains("is done");
    eventually("its status", async || github.status_comments(1).pop().filter(done)).await;
}

#[tokio::test]
async fn every_stored_folder_opens_and_each_of_its_runs_finishes() {
    let path = format!("/tmp/{FOLDER}.lock");
    let lock = fs::File::open(&path).or_else(|_| fs::File::create(&path)).unwrap();
    lock.lock().unwrap();
    for format in 1..=sprag_store::FORMAT {
        let archive = Path::new(ARCHIVES).join(format!("format-{format}.tar.gz"));
        if format == sprag_store::FORMAT
            && !archive.exists()
            && std::env::var("SPRAG_UPDATE").is_ok()
        {
            write(&archive).await;
        }
        finish(&archive).await;
    }
}
