//! The harness, the custodian and the local driver.

use std::path::Path;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::{Lab, Printed, eventually, git, is_running, marker, says};

/// Runs a workflow whose root is one invocation in a workspace, and returns how it ended.
async fn invoke(lab: &Lab, invocation: &str) -> Value {
    let head = "name: one\ninput: { text: string? }\nworkspace: { repos: { app: app }, env: { SHARED: all } }\non: { workspace.lost: {} }";
    lab.write("one.yaml", &format!("{head}\n{invocation}"));
    let printed =
        lab.sprag(&["run", "one.yaml", "--json", "-i", "text=\"; touch x # {{ 1 }}"]).await;
    serde_json::from_str(printed.out.lines().last().expect(&printed.err)).unwrap()
}

fn checkout(run: &Value) -> std::path::PathBuf {
    Path::new(run["workspaces"][0]["path"].as_str().unwrap()).join("app")
}

#[tokio::test]
async fn a_command_ends_with_an_outcome_and_the_tail_of_its_output() {
    let lab = Lab::new();
    let output = async |invocation| invoke(&lab, invocation).await["output"].clone();
    assert_eq!(
        output("command: [printf, '[%s]', '{{ input.text }}']").await["tail"],
        "[\"; touch x # {{ 1 }}]"
    );
    assert_eq!(
        output("command: { shell: 'echo $SHARED $OWN ${PWD##*/}', env: { OWN: mine }, cwd: .git }")
            .await["tail"],
        "all mine .git\n"
    );
    assert_eq!(
        output("command: { shell: 'echo a; sleep 600' }\ntimeout: 1s").await["outcome"],
        "timeout"
    );
    assert_eq!(
        output("command: { shell: 'kill -SEGV $$' }").await,
        json!({ "outcome": "killed", "exit_code": null, "tail": "" })
    );
    let long = output("command: { shell: 'yes é | head -n 100000; printf end' }").await;
    let tail = long["tail"].as_str().unwrap();
    assert!(tail.len() <= 16_384 && tail.ends_with("é\nend") && !tail.contains('\u{fffd}'));
}

#[tokio::test]
async fn a_command_that_cannot_be_started_is_an_error() {
    let lab = Lab::new();
    says(
        &invoke(&lab, "command: [no-such-program]").await["error"],
        "`no-such-program` is not on PATH",
    );
    says(
        &invoke(&lab, "command: { argv: [ls], cwd: ../.. }").await["error"],
        "outside the workspace",
    );
    says(
        &invoke(&lab, &format!("push: {{ commit: {} }}", "a".repeat(40))).await["error"],
        "was never at commit",
    );
}

#[tokio::test]
async fn cancelling_ends_every_process_and_keeps_the_work() {
    let (lab, marker) = (Lab::new(), marker());
    let run = lab
        .task(
            &format!(
                "echo precious > work.txt; trap '' TERM; (setsid sleep {marker} &); sleep 600"
            ),
            &[],
        )
        .await;
    eventually("the agent's daemon", async || is_running(&marker).then_some(())).await;
    lab.sprag(&["cancel", &run]).await.ok();
    let ended = lab.ended(&run).await;
    assert!(!is_running(&marker));
    assert_eq!(std::fs::read_to_string(checkout(&ended).join("work.txt")).unwrap(), "precious\n");
    says(lab.sprag(&["status", &run]).await.ok(), "Work that was not pushed is kept until");
    eventually("the sandbox's end", async || lab.sandboxes().is_empty().then_some(())).await;
}

#[tokio::test]
async fn an_agent_is_stopped_when_its_turn_ends() {
    let lab = Lab::new();
    let run = lab
        .task("touch before; sprag pick finish -d summary=Done; sleep 30; touch after", &[])
        .await;
    lab.gate(&run, "review").await;
    let diff = lab.sprag(&["diff", &run]).await.ok();
    assert!(diff.contains("before") && !diff.contains("after"));
}

#[tokio::test]
async fn a_pick_that_moves_nothing_exits_1_with_its_receipt() {
    let lab = Lab::new();
    let script = r#"for event in approve finnish finish; do sprag pick $event >> "$HOME/receipts" || echo "exit $?" >> "$HOME/receipts"; done
        sprag pick finish -d summary=@"$HOME/receipts""#;
    let gate = lab.gate(&lab.task(script, &[]).await, "review").await;
    let lines: Vec<_> = gate["show"]["summary"].as_str().unwrap().lines().collect();
    for (pair, cause) in
        lines.chunks(2).zip(["not allowed now", "did you mean `finish`?", "`summary` is required"])
    {
        let receipt: Value = serde_json::from_str(pair[0]).unwrap();
        says(&receipt["refused"], cause);
        assert_eq!(
            (&receipt["moved"], &receipt["allowed"], pair[1]),
            (&json!(false), &json!(["ask", "finish"]), "exit 1")
        );
    }
    assert_eq!(lines.len(), 6);
}

#[tokio::test]
async fn an_agent_that_repeats_itself_is_restarted_once_and_then_faults() {
    let lab = Lab::new();
    let run = lab
        .task(
            "cat >> prompts.txt; while :; do sprag pick run_tests || sleep 1; done",
            &["-p", "test=true"],
        )
        .await;
    says(
        &lab.gate(&run, "review").await["show"]["reason"],
        "ran away again after a restart (it made the same call 4 times running",
    );
    assert_eq!(lab.sprag(&["diff", &run]).await.ok().matches("going in circles").count(), 1);
    assert_eq!(lab.sprag(&["history", &run]).await.ok().matches("picked run_tests").count(), 6);
}

#[tokio::test]
async fn after_a_reboot_the_turn_resumes_with_its_files_and_its_answer_as_a_notice() {
    let lab = Lab::new();
    let script = r#"if [ -e draft ]; then sprag pick finish -d summary="$(cat)"; else touch draft; sprag pick ask -d question=Well?; sleep 600; fi"#;
    let run = lab.task(script, &[]).await;
    lab.gate(&run, "working.asking").await;
    lab.pull_the_plug();
    lab.sprag(&["answer", &run, "reply", "-d", "text=Carry on."]).await.ok();
    let prompt = lab.gate(&run, "review").await["show"]["summary"].as_str().unwrap().to_owned();
    says(
        &prompt,
        r#"Notice: your earlier pick `ask` has been answered. Its answer: {"kind":"event","event":"reply""#,
    );
    says(&prompt, "You were interrupted.");
    assert_eq!(prompt.matches("Carry on.").count(), 1);
}

#[tokio::test]
async fn an_answer_that_reached_the_agent_is_not_told_again() {
    let lab = Lab::new();
    let script = r#"if [ -e ran ]; then sprag pick finish -d summary="$(cat)"; else touch ran; sprag pick run_tests; fi"#;
    let gate = lab.gate(&lab.task(script, &["-p", "test=true"]).await, "review").await;
    says(&gate["show"]["summary"], "your turn is still open");
    assert!(!gate.to_string().contains("Notice"));
}

#[tokio::test]
async fn a_run_survives_ctrl_c_and_the_command_says_how_to_go_on() {
    let lab = Lab::new();
    let runner = json!({ "command": ["sh", "-ec", "sprag pick ask -d question=Well?; touch done; sprag pick finish -d summary=Done"] });
    let mut follower = lab.spawn(&[
        "run",
        "task",
        "-p",
        "repos=app",
        "-p",
        &format!("runner={runner}"),
        "-p",
        "model=none",
        "-i",
        "prompt=Go.",
    ]);
    let mut lines = BufReader::new(follower.stderr.as_mut().unwrap()).lines();
    while !lines.next_line().await.unwrap().unwrap().contains("sprag answer") {}
    kill_process(Pid::from_raw(follower.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    let run =
        lab.sprag(&["runs", "--json"]).await.json()["items"][0]["id"].as_str().unwrap().to_owned();
    Printed::of(follower).await.fails(&format!("To follow it again: sprag watch {}", &run[..8]));

    let watcher = lab.spawn(&["watch", &run[..8]]);
    lab.sprag(&["answer", &run, "reply", "-d", "text=Yes."]).await.ok();
    lab.gate(&run, "review").await;
    lab.sprag(&["answer", &run, "approve"]).await.ok();
    assert_eq!(Printed::of(watcher).await.json()["outcome"], "approved");
    assert_eq!(git(&lab.repo, &format!("ls-tree --name-only sprag/task-{run}")), "README\ndone");
}

#[tokio::test]
async fn an_agent_can_fetch_what_others_push() {
    let lab = Lab::new();
    let script = r#"sprag pick ask -d question=Ready?; git fetch -q; sprag pick finish -d summary="$(git log -1 --format=%s origin/main)""#;
    let run = lab.task(script, &[]).await;
    lab.gate(&run, "working.asking").await;
    git(&lab.repo, "commit -q --allow-empty -m Newer");
    lab.sprag(&["answer", &run, "reply", "-d", "text=Yes."]).await.ok();
    assert_eq!(lab.gate(&run, "review").await["show"]["summary"], "Newer");
}

#[tokio::test]
async fn a_diff_that_is_too_long_says_so_first() {
    let lab = Lab::new();
    let run = lab.task("seq 900000 > big.txt; sprag pick finish -d summary=Big", &[]).await;
    lab.gate(&run, "review").await;
    let diff = lab.sprag(&["diff", &run]).await.ok();
    assert!(diff.starts_with("THIS DIFF IS CUT SHORT.") && diff.len() > 1 << 20);
    says(&diff[..1000], "big.txt | 900000 +++");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_later_command_has_its_own_folder_variables_and_confinement() {
    let lab = Lab::new();
    let secret = lab.write("secret", "hidden");
    let look = format!("echo $N ${{PWD##*/}}; touch $TMPDIR/x; cat; cat {}", secret.display());
    let steps = json!([
        { "name": "a", "command": { "shell": "mkdir sub; sleep 1", "env": { "N": "one" } } },
        { "name": "b", "command": { "shell": look, "env": { "N": "two" }, "cwd": "sub" }, "optional": true },
        { "name": "c", "command": ["echo", "{{ 'x' * 140000 }}"], "optional": true },
    ]);
    let output = ["{{ steps.b.output.tail }}", "{{ steps.c.output.reason }}"];
    lab.write(
        "a.json",
        &json!({ "name": "a", "workspace": { "repos": "app" }, "steps": steps, "output": output })
            .to_string(),
    );
    let output = lab.sprag(&["run", "a.json"]).await.json();
    assert_eq!(output[0], format!("two sub\ncat: {}: Permission denied\n", secret.display()));
    says(&output[1], "more than 130000 bytes");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_program_cannot_give_a_waiting_warden_its_errand() {
    // Those that wait are the grandchildren of its own harness that have yet to run anything.
    let script = r#"parent() { sed -n 's/^PPid:.//p' /proc/$1/status 2>/dev/null; }
        harness=$(parent $PPID)
        while :; do for one in $(grep -ls 'conf[i]ne' /proc/[0-9]*/cmdline | cut -d/ -f3); do
            [ "$(parent "$(parent $one)")" = $harness ] && [ "$(cat /proc/$one/comm)" = exe ] || continue
            true > /proc/$one/fd/0; exit
        done; sleep 0.1; done"#;
    let lab = Lab::new();
    let workflow = json!({ "name": "a", "workspace": {}, "steps": [{ "name": "a", "command": { "shell": script }, "optional": true }] });
    lab.write("a.json", &workflow.to_string());
    says(&lab.sprag(&["run", "a.json"]).await.json()["tail"], "/fd/0: Permission denied");
}
