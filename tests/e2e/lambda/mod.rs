//! The real function binaries under `cargo lambda watch`, each held to its role.

mod account;
mod console;
mod emulator;
mod events;
mod keys;
mod slow;

use std::collections::BTreeSet;

use reqwest::Method;
use serde_json::{Value, json};

use self::emulator::Emulator;
use crate::support::{Api, Lab, NOTES, Printed, git, outside, says};

/// Polls stay open, so `poll` has several processes.
const ALL: [&str; 10] =
    ["start", "pick", "poll", "poll", "poll", "poll", "gate-answer", "report", "manage", "wake"];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda and the outside test data; run .ci/run lambda"]
async fn held_answers_completes_though_functions_are_killed_and_the_signing_key_is_rotated() {
    let mut aws = Emulator::start(&ALL).await;
    let (api, file) = (aws.api.clone(), outside("cases/workflows/held-answers.yaml"));
    api.push("held-answers", &std::fs::read_to_string(file).unwrap()).await.expect(200);
    let run = api.start("held-answers", json!({ "repo": aws.lab.repo })).await;
    let answer = async |gate: &str, event, data| {
        let open = api.until(&run, gate, |run| run["gates"][0]["id"] == gate).await;
        api.answer(&run, gate, open["gates"][0]["visit"].as_u64().unwrap(), event, data).await
    };
    api.until(&run, "the question", |run| run["gates"][0]["id"] == "working.asking").await;
    let old = aws.account.secrets.lock().unwrap()["SPRAG_SIGNING_KEY"].clone();
    aws.account.store("SPRAG_SIGNING_KEY", &format!("newer\n{old}"));
    for name in ["start", "pick", "gate-answer", "manage"] {
        aws.replace(name).await;
    }
    answer("working.asking", "reply", json!({ "text": "Private words." })).await.expect(200);
    answer("review", "approve", json!({})).await.expect(200);
    let ended = api.until(&run, "the end", |run| run["status"] != "active").await;
    assert_eq!(ended["status"], "done", "{ended:#}");
    let receipts: Value =
        serde_json::from_str(ended["output"]["receipts"].as_str().unwrap()).unwrap();
    let seen = ["/0/answer/output/exit_code", "/1/answer/output/exit_code", "/2/answer/data/text"];
    assert_eq!(json!(seen.map(|at| receipts.pointer(at))), json!([1, 0, "Private words."]));
    let branch = ended["output"]["branch"].as_str().unwrap();
    assert_eq!(git(&aws.lab.repo, &format!("rev-list --count main..{branch}")), "1");
    says(aws.lab.sprag(&["history", &run]).await.ok(), "admin answered");

    assert_eq!(aws.account.callers("dynamodb:"), ALL.map(str::to_owned).into());
    assert!(aws.account.callers("sqs:SendMessage").contains("start"));
    assert!(!aws.account.callers("SPRAG_TOKEN").contains("report"), "only sandboxes called it");
    let log = aws.log();
    for private in ["Private words", "Make the tests pass", "Bearer", "sandbox.", &old] {
        assert!(!log.contains(private), "{private} is in the log");
    }
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for message in ["replied", "stepped"] {
        let named = |line: &Value| line["run"] == run && line["request"].is_string();
        assert!(lines.iter().any(|line| line["message"] == message && named(line)), "{message}");
    }
    let (measured, logged): (Vec<_>, Vec<_>) =
        lines.iter().partition(|line| line["_aws"].is_object());
    assert!(logged.iter().all(|line| line["steps"].is_null()));
    let requests: BTreeSet<_> = measured.iter().map(|line| line["request"].as_str()).collect();
    assert_eq!(requests.len(), measured.len(), "one line for each invocation");
    let started = measured.iter().find(|line| line["function"] == "start").unwrap();
    assert!(started["steps"].as_f64().unwrap() >= 2.0 && started["outbox_age_ms"][0].is_number());
    let declared = &started["_aws"]["CloudWatchMetrics"][0];
    assert_eq!(
        (&declared["Namespace"], &started["deployment"]),
        (&json!("sprag"), &json!("sprag"))
    );
    for (name, unit) in [("steps", "Count"), ("outbox_age_ms", "Milliseconds")] {
        assert!(
            declared["Metrics"]
                .as_array()
                .unwrap()
                .contains(&json!({ "Name": name, "Unit": unit }))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_timer_fires_through_the_queue_and_tokens_and_listings_work_within_the_roles() {
    let aws = Emulator::start(&ALL).await;
    let api = &aws.api;
    let timed =
        "{ name: timed, states: { waiting: { after: { 1500ms: done } }, done: { type: final } } }";
    api.push("timed", timed).await.expect(200);
    let run = api.start("timed", json!({})).await;
    api.until(&run, "the timer", |run| run["status"] == "done").await;
    assert!(aws.account.callers("sqs:").contains("start"));
    assert!(aws.account.callers("PutItem").contains("wake"));

    api.push("notes", NOTES).await.expect(200);
    let create = ["token", "create", "ada", "--scope", "start,answer,steer"];
    let ada = api.with_token(&aws.lab.sprag(&create).await.ok());
    let run = ada.start("notes", json!({})).await;
    for visit in 1..=40 {
        ada.answer(&run[..8], "open", visit, "note", json!({ "text": "x" })).await.expect(200);
    }
    for path in ["/v1/runs", "/v1/gates", &format!("/v1/runs/{run}/history")] {
        assert!(ada.get(path).await.expect(200)["items"][0].is_object());
    }
    ada.post(&format!("/v1/runs/{run}/reports"), json!({})).await.refused(403, "only a sandbox");
    ada.post(&format!("/v1/runs/{run}/cancel"), json!({})).await.expect(200);
    aws.lab.sprag(&["token", "revoke", "ada"]).await.ok();
    ada.get("/v1/runs").await.expect(401);

    let mut doctor = aws.lab.program(crate::support::SPRAG);
    doctor.arg("doctor").envs([("SPRAG_URL", &api.url), ("SPRAG_TOKEN", &api.token)]);
    says(Printed::of(doctor.spawn().unwrap()).await.ok(), "ok     function pick");
    let store = aws.env["AWS_ENDPOINT_URL"].rsplit_once('/').unwrap().0.to_owned();
    Api::new(store, String::new()).send(Method::POST, "/guess/", "{}").await.expect(404);
}

#[tokio::test]
#[ignore = "needs schemathesis; run .ci/run lambda"]
async fn schemathesis_finds_no_server_error_and_no_reply_outside_the_document() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let run = api.start("notes", json!({})).await;
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_headers_conformance,response_schema_conformance";
    // Made-up names find nothing, so a second pass has real ones. No poll is held open.
    for known in [String::new(), format!("run = '{run}'\nname = 'notes'\ngate = 'open'")] {
        lab.write("schemathesis.toml", &format!("[parameters]\nwait = 0\n{known}"));
        let mut fuzz = lab.program("schemathesis");
        fuzz.env("PYTHONPATH", format!("{}/tests/e2e/lambda", crate::aws::ROOT));
        fuzz.envs([("SCHEMATHESIS_HOOKS", "no_waiting"), ("PYTHONDONTWRITEBYTECODE", "1")]);
        fuzz.args(["run", &format!("{}/v1/openapi.json", api.url), "--checks", checks]);
        fuzz.args(["--header", &format!("Authorization: Bearer {}", api.token)]);
        fuzz.args("--phases coverage,fuzzing --max-examples 20 --seed 1 --no-color".split(' '));
        let output = fuzz.output().await.unwrap();
        let printed =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && printed.contains(" passed"), "{printed}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda and the outside test data; run .ci/run lambda"]
async fn review_loop_counts_its_rounds_through_the_function_binaries() {
    let aws = Emulator::start(&["start", "poll", "gate-answer", "manage", "wake"]).await;
    let (api, file) = (&aws.api, outside("peers/review-loop.yaml"));
    api.push("review-loop", &std::fs::read_to_string(file).unwrap()).await.expect(200);
    let run = api.start("review-loop", json!({ "prompt": "Fix it." })).await;
    for visit in 1..=9 {
        let notes = json!({ "notes": "Again." });
        api.answer(&run, "review", visit, "request_changes", notes).await.expect(200);
    }
    api.answer(&run, "review", 10, "approve", json!({})).await.expect(200);
    let ended = api.run(&run).await;
    assert_eq!((&ended["status"], &ended["output"]["rounds"]), (&json!("done"), &json!(9)));
}
