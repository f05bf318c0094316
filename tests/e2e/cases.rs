//! Other people's test data.

use serde_json::{Value, json};

use crate::support::{Lab, Printed, eventually, git, outside};

#[tokio::test]
#[ignore = "needs the outside test data; run .ci/run cases"]
async fn every_public_scxml_case_passes_through_simulate() {
    let lab = Lab::new();
    let file: Value =
        serde_json::from_slice(&std::fs::read(outside("cases/statecharts.json")).unwrap()).unwrap();
    let cases = file["cases"].as_array().unwrap();
    for case in cases {
        lab.write("case.json", &case["chart"].to_string());
        let events: String = case["events"]
            .as_array()
            .unwrap()
            .iter()
            .map(|event| format!("{}\n", json!({ "event": event })))
            .collect();
        let printed = lab.feed(&["simulate", "case.json"], &events).await.ok();
        let states: Value = printed
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["states"].clone())
            .collect();
        assert_eq!(states, case["states"], "{}", case["chart"]["name"]);
    }
    assert!(!cases.is_empty());
}

#[tokio::test]
#[ignore = "needs the outside test data; run .ci/run cases"]
async fn the_outside_workflows_pass_check_with_no_warning() {
    let lab = Lab::new();
    for file in [
        "cases/workflows/held-answers.yaml",
        "cases/workflows/poll-until-ready.yaml",
        "peers/review-loop.yaml",
    ] {
        lab.sprag(&["check", "--strict", outside(file).to_str().unwrap()]).await.ok();
    }
}

/// The `held-answers` case, with `sprag dev` killed and restarted each time that the run is in one of `deadly`.
async fn held_answers(deadly: &[&str]) {
    let lab = Lab::new();
    let (mut dev, mut api) = lab.dev(&[]).await;
    let file = outside("cases/workflows/held-answers.yaml");
    let follower = lab.spawn(&["run", file.to_str().unwrap(), "-i", "repo=app"]);
    let run = eventually("the run", async || {
        api.get("/v1/runs").await.body["items"][0]["id"].as_str().map(str::to_owned)
    })
    .await;
    for (gate, answer) in
        [("working.asking", &["reply", "-d", "text=Nothing."][..]), ("review", &["approve"])]
    {
        lab.gate(&run, gate).await;
        if deadly.contains(&gate) {
            dev.kill().await.unwrap();
            (dev, api) = lab.dev(&[]).await;
        }
        lab.sprag(&[&["answer", &run], answer].concat()).await.ok();
    }
    let output = Printed::of(follower).await.json();
    let receipts: Value = serde_json::from_str(output["receipts"].as_str().unwrap()).unwrap();
    let answers = [
        &receipts[0]["answer"]["output"]["exit_code"],
        &receipts[1]["answer"]["output"]["exit_code"],
        &receipts[2]["answer"]["data"]["text"],
    ];
    assert_eq!(json!(answers), json!([1, 0, "Nothing."]));
    assert_eq!(
        git(&lab.repo, &format!("log --format=%s main..{}", output["branch"].as_str().unwrap())),
        "Add the answer"
    );
    assert_eq!(api.run(&run).await["status"], "done");
}

#[tokio::test]
#[ignore = "needs the outside test data; run .ci/run cases"]
async fn held_answers_runs_as_its_header_says() {
    held_answers(&[]).await;
}

#[tokio::test]
#[ignore = "needs the outside test data; run .ci/run cases"]
async fn held_answers_ends_the_same_when_the_server_is_killed_during_a_hold_and_at_the_gate() {
    held_answers(&["working.asking", "review"]).await;
}
