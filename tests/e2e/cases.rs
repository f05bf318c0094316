//! Other people's test data.

use serde_json::{Value, json};

use crate::support::{Lab, outside};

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
