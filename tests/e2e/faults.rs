//! Killing the server in the middle of a run.

use serde_json::{Value, json};

use crate::support::{Lab, Printed, eventually, git, outside};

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
#[ignore = "needs the outside test data; run .ci/run faults"]
async fn held_answers_runs_as_its_header_says() {
    held_answers(&[]).await;
}

#[tokio::test]
#[ignore = "needs the outside test data; run .ci/run faults"]
async fn held_answers_ends_the_same_when_the_server_is_killed_during_a_hold_and_at_the_gate() {
    held_answers(&["working.asking", "review"]).await;
}

#[tokio::test]
async fn a_command_that_ends_while_the_server_is_dead_is_heard_of_once() {
    let lab = Lab::new();
    let (mut dev, api) = lab.dev(&[]).await;
    let test =
        "test=echo ran >> count; until [ -e go ]; do sleep 0.02; done; touch ended; cat count";
    let run =
        lab.task(r#"sprag pick finish -d summary="$(sprag pick run_tests)""#, &["-p", test]).await;
    let checkout =
        std::path::Path::new(api.run(&run).await["workspaces"][0]["path"].as_str().unwrap())
            .join("app");
    eventually("the command", async || checkout.join("count").exists().then_some(())).await;
    dev.kill().await.unwrap();
    std::fs::write(checkout.join("go"), "").unwrap();
    eventually("its end", async || checkout.join("ended").exists().then_some(())).await;
    let _dev = lab.dev(&[]).await;
    let receipt: Value =
        serde_json::from_str(lab.gate(&run, "review").await["show"]["summary"].as_str().unwrap())
            .unwrap();
    assert_eq!(
        receipt["answer"]["output"],
        json!({ "outcome": "exited", "exit_code": 0, "tail": "ran\n" })
    );
}
