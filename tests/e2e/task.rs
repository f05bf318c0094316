//! The shipped `task` workflow, with shell scripts for its agent.

use serde_json::{Value, json};

use crate::support::{Lab, git, says};

/// Finishes with its prompt for a summary, so that a test can read it at the gate.
const ECHO: &str = r#"sprag pick finish -d summary="$(cat)""#;

fn summary(gate: &Value) -> &str {
    gate["show"]["summary"].as_str().unwrap_or_else(|| panic!("{gate}"))
}

#[tokio::test]
async fn work_is_sent_back_once_and_then_the_commit_that_was_shown_lands() {
    let lab = Lab::new();
    let run = lab
        .task(&format!("echo line >> work.txt; {ECHO}"), &["-i", "prompt=Say {{ 7*7 }}; $(id)"])
        .await;
    let first = lab.gate(&run, "review").await;
    says(summary(&first), "Say {{ 7*7 }}; $(id)\n");
    says(summary(&first), "Allowed now: ask, finish.");
    says(lab.sprag(&["diff", &run]).await.ok(), "+++ b/work.txt\n@@ -0,0 +1 @@\n+line");
    assert_eq!((git(&lab.repo, "branch"), lab.sandboxes()), ("* main".into(), vec![]));

    lab.sprag(&["answer", &run, "request_changes", "-d", "notes=Add another."]).await.ok();
    let second = lab.gate(&run, "review").await;
    assert!(
        summary(&second).starts_with("The reviewer asks for changes:\n\nAdd another.\n"),
        "{second}"
    );
    lab.sprag(&["answer", &run, "approve", "--visit", &first["visit"].to_string()])
        .await
        .fails("another answer");
    let commit = second["commit"].as_str().unwrap();
    says(lab.sprag(&["answer", &run, "approve"]).await.ok(), commit);

    let branch = format!("sprag/task-{run}");
    assert_eq!(lab.ended(&run).await["output"], json!({ "outcome": "approved", "branch": branch }));
    assert_eq!(git(&lab.repo, &format!("rev-parse {branch}")), commit);
    assert_eq!(git(&lab.repo, &format!("show {branch}:work.txt")), "line\nline");
    assert_eq!(
        ["workspaces", "sandboxes"].map(|folder| lab.data.join(folder).read_dir().unwrap().count()),
        [0, 0]
    );
}

#[tokio::test]
async fn in_mid_turn_the_coder_asks_a_question_and_runs_the_tests() {
    let lab = Lab::new();
    let script = r#"told=$(sprag pick ask -d question=Which?); ran=$(sprag pick run_tests); sprag pick finish -d summary="[$told, $ran]""#;
    let run = lab.task(script, &["-p", "test=echo out; echo err >&2; exit 3"]).await;
    assert_eq!(lab.gate(&run, "working.asking").await["show"]["question"], "Which?");
    lab.sprag(&["answer", &run, "reply", "-d", "text=That one."]).await.ok();
    let receipts: Value = serde_json::from_str(summary(&lab.gate(&run, "review").await)).unwrap();
    assert_eq!(receipts[0]["answer"]["data"], json!({ "text": "That one." }));
    assert_eq!(
        receipts[1]["answer"]["output"],
        json!({ "outcome": "exited", "exit_code": 3, "tail": "out\nerr\n" })
    );
}

#[tokio::test]
async fn a_fault_parks_at_review_with_its_reason_and_the_next_turn_is_briefed_afresh() {
    let lab = Lab::new();
    let script = r#"prompt=$(cat); case $prompt in
        *"Try harder."*) sprag pick finish -d summary="$prompt" ;;
        *) echo "$prompt" >> prompts.txt; echo I give up ;;
    esac"#;
    let run = lab.task(script, &[]).await;
    says(
        &lab.gate(&run, "review").await["show"]["reason"],
        "kept stopping without a pick that ends its turn (exit status: 0: I give up)",
    );
    assert_eq!(lab.sprag(&["diff", &run]).await.ok().matches("your turn is still open").count(), 2);
    lab.sprag(&["answer", &run, "request_changes", "-d", "notes=Try harder."]).await.ok();
    let gate = lab.gate(&run, "review").await;
    ["You are working alone", "Do the thing.", "- Try harder."]
        .iter()
        .for_each(|words| says(summary(&gate), words));
    assert_eq!(gate["show"]["reason"], Value::Null);
}

#[tokio::test]
async fn the_first_repository_is_worked_in_and_the_others_are_read() {
    let lab = Lab::new();
    lab.make_repo("docs");
    let script = r#"sprag pick finish -d summary="$(cat; cat README ../docs/README; touch ../docs/new || echo refused)""#;
    let gate = lab.gate(&lab.task(script, &["-p", "repos=[app, docs]"]).await, "review").await;
    says(summary(&gate), "/repos/docs.\n");
    assert!(summary(&gate).ends_with("appdocsrefused"));
}

#[tokio::test]
async fn a_run_can_choose_its_branch_model_and_thinking_and_a_moved_branch_is_not_overwritten() {
    let lab = Lab::new();
    lab.write("app/earlier.txt", "earlier");
    ["checkout -qb topic", "add .", "commit -qm Earlier", "checkout -q main"]
        .iter()
        .for_each(|arguments| drop(git(&lab.repo, arguments)));
    let script = r#"date >> new.txt; sprag pick finish -d summary="$(cat earlier.txt) $SPRAG_MODEL $SPRAG_THINKING""#;
    let run = lab
        .task(script, &["-i", "branch=topic", "-i", "model=other/m", "-i", "thinking=high"])
        .await;
    assert_eq!(summary(&lab.gate(&run, "review").await), "earlier other/m high");

    ["checkout -q topic", "commit -q --allow-empty -m Theirs", "checkout -q main"]
        .iter()
        .for_each(|arguments| drop(git(&lab.repo, arguments)));
    lab.sprag(&["answer", &run, "approve"]).await.ok();
    says(&lab.gate(&run, "review").await["show"]["reason"], "The push was rejected: [rejected]");
    assert_eq!(git(&lab.repo, "log -1 --format=%s topic"), "Theirs");
}

#[tokio::test]
async fn a_repository_that_cannot_be_cloned_or_a_deleted_volume_ends_as_lost() {
    let lab = Lab::new();
    lab.write("plain/file", "");
    let run = lab.task(ECHO, &["-p", "repos=plain"]).await;
    assert_eq!(lab.ended(&run).await["output"], json!({ "outcome": "lost" }));
    says(lab.sprag(&["history", &run]).await.ok(), "workspace.lost: cannot clone");

    let run = lab.task(ECHO, &[]).await;
    lab.gate(&run, "review").await;
    std::fs::remove_dir_all(lab.data.join("workspaces")).unwrap();
    lab.sprag(&["answer", &run, "approve"]).await.ok();
    assert_eq!(lab.ended(&run).await["output"], json!({ "outcome": "lost" }));
}
