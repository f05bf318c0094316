//! The plain view, `logs`, and the command line's own help.

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::start_command;
use crate::support::{Lab, Printed, says};

const STEPS: &str = r#"
name: build
workspace: { repos: { app: app } }
steps:
  - name: again
    while: loop.iteration < 2
    steps: [{ name: pass, command: ["true"] }]
  - name: checks
    parallel:
      - { name: lint, command: { shell: "printf 'tidy\\033[2J\\n'" } }
      - { name: test, command: { shell: "echo green" } }
  - { name: ship, command: { shell: "echo no; exit 3" } }
"#;

#[tokio::test]
async fn a_pipe_gets_prefixed_lines_or_json_lines_that_end_with_the_run() {
    let lab = Lab::new();
    lab.write("build.yaml", STEPS);
    let printed = lab.sprag(&["run", "build.yaml"]).await;
    for line in [
        "[checks] parallel: checks.lint, checks.test\n",
        "[checks.lint] | tidy\\u001b[2J\n",
        "[checks.test] complete in ",
        "[ship] start\n[ship] # $ echo no; exit 3\n[ship] | no\n",
        "[ship] failed after ",
    ] {
        says(&printed.err, line);
    }
    assert_eq!((printed.code, printed.out.as_str()), (Some(1), ""));

    let out = lab.sprag(&["run", "build.yaml", "--json"]).await.out;
    let lines: Vec<Value> = out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of = |state: &str| {
        let own =
            lines.iter().filter(|line| line["state"] == state && line["type"] != "transcript");
        own.map(|line| line["type"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        ["again", "again.pass", "checks", "checks.lint", "ship"].map(of),
        [
            "start complete",
            "start complete start complete",
            "start parallel complete",
            "start complete",
            "start failed"
        ]
    );
    let run = lines.last().unwrap();
    assert_eq!(run["status"], "failed");
    let id = run["id"].as_str().unwrap();
    let logs = lab.sprag(&["logs", id, "--json"]).await.ok();
    let followed =
        lines.iter().filter(|line| line["type"] == "transcript").map(|line| line["seq"].clone());
    assert!(
        followed.eq(logs
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["seq"].clone()))
    );
}

#[tokio::test]
async fn a_steps_feed_tells_of_cached_steps_and_of_attempts_that_failed() {
    let lab = Lab::new();
    let chart = "
name: again
workspace: { repos: { app: app } }
entry: [emit: { type: cached, state: earlier }]
steps:
  - name: flaky
    command: { shell: 'test -e mended || { touch mended; exit 1; }' }
    retry: 2
";
    lab.write("again.yaml", chart);
    let out = lab.sprag(&["run", "again.yaml", "--json"]).await.ok();
    let lines = out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lifecycle = lines.filter(|line| line["step"].is_u64() && line["state"].is_string());
    let kinds: Vec<_> = lifecycle.map(|line| line["type"].clone()).collect();
    assert_eq!(kinds, ["cached", "start", "failed", "start", "complete"]);
}

#[tokio::test]
async fn logs_follows_a_run_to_its_end_and_watch_finds_the_newest() {
    let lab = Lab::new();
    lab.sprag(&["watch"]).await.fails("there are no runs yet");
    let run = start_command(&lab, "seq 3; sleep 3; echo end").await;
    let (logs, watch) = (lab.spawn(&["logs", &run, "-f"]), lab.spawn(&["watch"]));
    let all = Printed::of(logs).await.ok();
    says(&all, "[work] | 1\n[work] | 2\n[work] | 3\n[work] | end\n[work] # stopped (end of turn)");
    assert_eq!(lab.sprag(&["logs", &run]).await.ok(), all);
    assert_eq!(lab.sprag(&["logs", &run, "-n", "1"]).await.ok(), "[work] # stopped (end of turn)");
    says(Printed::of(watch).await.err, &format!("Run {run} of one"));
}

#[tokio::test]
async fn a_states_cost_is_what_its_sandbox_spent_while_it_ran() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let (run, sandbox) = super::quiet_run(&lab, &api, 1).await;
    let (mut watcher, mut ending) = (lab.spawn(&["watch", &run, "--json"]), String::new());
    let mut lines = BufReader::new(watcher.stdout.take().unwrap()).lines();
    lines.next_line().await.unwrap();
    for (tokens, dollars) in [(1000, 0.25), (3000, 0.75)] {
        let news = json!({ "news": { "spent": { "tokens": tokens, "dollars": dollars } } });
        sandbox.post(&format!("/v1/runs/{run}/reports"), news).await.expect(200);
    }
    lab.sprag(&["cancel", &run]).await.ok();
    while let Some(line) = lines.next_line().await.unwrap() {
        ending.extend(line.contains(r#""type":"cancelled""#).then_some(line));
    }
    let cancelled: Value = serde_json::from_str(&ending).unwrap();
    assert_eq!(
        [&cancelled["state"], &cancelled["usage"]],
        [&json!("work"), &json!({ "tokens": 3000, "dollars": 0.75 })]
    );
    Printed::of(watcher).await.fails("It used $0.75 for 3000 tokens.");
}
