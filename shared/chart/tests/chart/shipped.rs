//! The workflows that ship with sprag, each from start to end.

use serde_json::{Value, json};
use sprag_chart::{Definition, Origin, shipped};
use sprag_protocol::{Object, api::Bundle, github::Subject};

use crate::kit::{Kit, compile, exited, object, says, sha};

fn definition(name: &str, more: Value) -> Definition {
    let mut params = object(json!({ "runner": "opencode", "model": "p/m" }));
    params.extend(object(more));
    compile(&Bundle {
        params,
        ..Bundle::of(&format!("shipped:{name}"), shipped::text(name).unwrap())
    })
}

fn outcome(word: &str) -> Value {
    json!({ "outcome": word, "url": "the pull request", "reason": "because" })
}

fn prompt(kit: &Kit, path: &str) -> String {
    kit.arguments(path)["prompt"].as_str().unwrap().to_owned()
}

fn hand_over(kit: &mut Kit, digit: char) {
    kit.head = sha(digit);
    kit.send("working", "finish", json!({ "summary": "Done" }));
    kit.done("saving", json!({ "sha": null }));
    publish(kit);
}

fn publish(kit: &mut Kit) {
    kit.done("syncing", outcome("current"));
    assert_eq!(kit.arguments("pushing"), kit.head);
    kit.done("pushing", outcome("pushed"));
    assert_eq!(kit.arguments("opening")["action"]["pull_request"]["closes"], 4);
    kit.done("opening", outcome("opened"));
}

fn in_review() -> Kit {
    let definition = definition("issue-to-pr", json!({ "fixes": 1 }));
    let payload = json!({
        "label": { "name": "sprag" },
        "issue": { "number": 4, "title": "Fix it", "body": null, "state": "open" },
        "repository": { "full_name": "a/b", "clone_url": "https://git.test/a/b.git" },
    });
    let start =
        definition.root().fire(&definition.root().triggers[0], &object(payload)).unwrap().unwrap();
    assert_eq!(start.subject, Some(Subject { repo: "a/b".into(), number: 4 }));
    let mut kit = Kit::start(
        definition,
        Origin { subject: start.subject, ..Origin::default() },
        start.input.into(),
    );
    assert_eq!(prompt(&kit, "working").trim(), "Fix it");
    hand_over(&mut kit, '1');
    kit
}

#[test]
fn an_issue_becomes_a_merged_pull_request() {
    let mut kit = in_review();
    kit.signal("review", "checks.failed", json!({ "text": "lint is red" })).unwrap();
    says(&prompt(&kit, "working"), "lint is red");
    hand_over(&mut kit, '2');
    kit.signal("review", "checks.failed", json!({ "text": "still red" })).unwrap();
    says(kit.arguments("review")["reason"].as_str().unwrap(), "still red");
    kit.signal("review", "review.changes_requested", json!({ "text": "rename it" })).unwrap();
    assert_eq!(prompt(&kit, "working").matches("rename it").count(), 1);
    hand_over(&mut kit, '3');
    kit.signal("review", "review.approved", json!({})).unwrap();
    kit.done("checking", outcome("pending"));
    kit.signal("review", "checks.passed", json!({})).unwrap();
    kit.done("checking", outcome("passed"));
    assert_eq!(kit.arguments("merging")["action"]["merge"]["commit"], sha('3'));
    kit.done("merging", outcome("merged"));
    assert_eq!(kit.output(), json!({ "outcome": "merged", "pull_request": "the pull request" }));
}

#[test]
fn an_approval_never_survives_a_new_commit() {
    let mut kit = in_review();
    kit.send("review", "approve", json!({}));
    kit.done("checking", outcome("pending"));
    kit.signal("review", "pushed", json!({})).unwrap();
    kit.head = sha('2');
    publish(&mut kit);
    assert!(kit.signal("review", "checks.passed", json!({})).is_err());
    assert!(kit.send_as("gate:review", "review", "merged", Object::new()).is_err());
    kit.signal("review", "closed", json!({})).unwrap();
    assert_eq!(kit.output()["outcome"], "closed");
}

#[test]
fn each_way_that_a_merge_fails_leads_somewhere() {
    for (word, next) in [("conflict", "working"), ("blocked", "review"), ("moved", "syncing")] {
        let mut kit = in_review();
        kit.send("review", "approve", json!({}));
        kit.done("checking", outcome("none"));
        kit.done("merging", outcome(word));
        assert_eq!(kit.running(), [next]);
    }
}

#[test]
fn a_run_without_a_subject_finds_its_repository_and_cannot_approve_what_is_unpublished() {
    let input = json!({ "repo": "git@git.test:a/b.git", "prompt": "One\nTwo" });
    let mut kit = Kit::start(definition("issue-to-pr", json!({})), Origin::default(), input);
    kit.send("working", "finish", json!({ "summary": "" }));
    kit.done("saving", json!({ "sha": null }));
    kit.done("syncing", outcome("current"));
    kit.done("pushing", outcome("pushed"));
    let request = kit.arguments("opening");
    assert_eq!(
        (&request["repo"], &request["action"]["pull_request"]["title"]),
        (&json!("a/b"), &json!("One"))
    );
    kit.error("opening", "down");
    assert_eq!(kit.allowed("review", "gate:review"), ["request_changes", "publish"]);
}

#[test]
fn a_plan_is_approved_then_coded_and_reviewed_within_a_bound() {
    let definition =
        definition("plan-code-review", json!({ "repos": "/r", "rounds": 2, "test": "make" }));
    let mut kit = Kit::start(definition, Origin::default(), json!({ "prompt": "Task" }));
    kit.send("planning", "propose", json!({ "plan": "The plan" }));
    kit.send("plan", "approve", json!({}));
    for expected in ["The plan", "Not yet"] {
        says(&prompt(&kit, "building.code"), expected);
        kit.send("building.code", "finish", json!({ "summary": "Done" }));
        kit.done("building.save", json!({ "sha": null }));
        kit.done("building.test", exited(1));
        assert_eq!(kit.arguments("building.critique")["access"], "read");
        kit.send("building.critique", "finish", json!({ "approved": false, "notes": "Not yet" }));
    }
    assert_eq!(
        kit.arguments("review"),
        json!({ "summary": "Done", "reason": "The reviewer still objects: Not yet" })
    );
    kit.send("review", "request_changes", json!({ "notes": "More" }));
    kit.fault("building.code");
    kit.send("review", "approve", json!({}));
    kit.done("pushing", outcome("pushed"));
    assert_eq!(kit.output()["outcome"], "approved");
}

#[test]
fn a_backlog_runs_each_issue_once() {
    let mut kit =
        Kit::start(definition("backlog", json!({})), Origin::default(), json!({ "repo": "a/b" }));
    assert_eq!(kit.arguments("from")["action"]["search"], "is:issue is:open label:\"sprag\"");
    let issue = json!({ "repo": "a/b", "number": 4, "title": "T", "body": null, "clone_url": "https://git.test/a/b" });
    let found = json!({ "outcome": "found", "items": [issue] });
    kit.done("from", found.clone());
    assert_eq!(kit.arguments("0.issue")["subject"], json!({ "repo": "a/b", "number": 4 }));
    kit.done("0.issue", json!({ "status": "done" }));
    kit.done("from", found);
    assert_eq!(kit.output(), json!({ "outcome": "drained", "done": 1, "failed": 0 }));
}
