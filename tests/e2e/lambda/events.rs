//! Events in the shapes that AWS sends.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::emulator::{Emulator, in_source};
use crate::{
    aws::ROOT,
    support::{NOTES, Printed},
};

fn sample(name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(format!("{ROOT}/infra/events/{name}.json")).unwrap())
        .unwrap()
}

fn body(reply: &Value, status: u16) -> Value {
    assert_eq!(reply["statusCode"], status, "{reply}");
    let text = reply["body"].as_str().unwrap();
    match reply["isBase64Encoded"] == true {
        true => serde_json::from_slice(&BASE64_STANDARD.decode(text).unwrap()).unwrap(),
        false => serde_json::from_str(text).unwrap(),
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn the_samples_work_with_cargo_lambda_invoke() {
    let aws = Emulator::start(&["manage", "start", "wake"]).await;
    let invoke = async |name: &str| {
        let (function, port) =
            (name.split('-').next().unwrap(), aws.api.url.rsplit(':').next().unwrap());
        let mut cargo = in_source(&aws.lab, "cargo");
        cargo.args(["lambda", "invoke", "--invoke-address", "127.0.0.1", "--invoke-port", port]);
        cargo.args([function, "--data-file", &format!("infra/events/{name}.json")]);
        Printed::of(cargo.spawn().unwrap()).await.json()
    };
    assert_eq!(body(&invoke("manage-push").await, 200)["name"], "hello");
    assert_eq!(body(&invoke("start").await, 201)["states"], json!(["asking"]));
    assert_eq!(body(&invoke("manage-gates").await, 200)["items"][0]["id"], "asking");
    assert_eq!(invoke("wake-tick").await, json!({ "woken": 0 }));
    let failed = json!({ "batchItemFailures": [{ "itemIdentifier": "bad" }] });
    assert_eq!(invoke("wake-queue").await, failed);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_base64_body_a_named_stage_and_an_encoded_path_reach_the_handler_intact() {
    let aws = Emulator::start(&["manage", "start", "gate-answer", "wake"]).await;
    let notes = NOTES.replace("gate: {}", "gate: { id: a.b }");
    aws.api.push("notes", &notes).await.expect(200);
    let run = aws.api.start("notes", json!({})).await;
    // A custom domain leaves the stage out of the path, and a stage may be called `v1`.
    let stages = [("$default", ""), ("prod", "/prod"), ("prod", ""), ("v1", "/v1"), ("v1", "")];
    for (visit, (stage, prefix)) in (1..).zip(stages) {
        let text = format!("naïve ✓ {visit}");
        let answer = json!({ "visit": visit, "event": "note", "data": { "text": text } });
        let mut event = sample("start");
        event["rawPath"] = format!("{prefix}/v1/runs/{run}/gates/%61%2Eb").into();
        event["requestContext"]["stage"] = stage.into();
        event["body"] = BASE64_STANDARD.encode(answer.to_string()).into();
        event["isBase64Encoded"] = true.into();
        let reply = aws.invoke("gate-answer", event).await;
        assert_eq!(body(&reply, 200)["context"]["last"], text);
        assert!(aws.log().contains(reply["headers"]["x-request-id"].as_str().unwrap()));
    }
    let mut event = sample("start");
    event["rawPath"] = format!("/v1/runs/{run}/gates/%FF").into();
    assert_eq!(body(&aws.invoke("gate-answer", event).await, 400)["status"], 400);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs cargo lambda; run .ci/run lambda"]
async fn a_batch_reports_only_its_bad_message_and_a_stale_alarm_sets_no_other() {
    let mut aws = Emulator::start(&["manage", "wake"]).await;
    // With no alarms of its own, so that the batch is what wakes its runs.
    aws.env.remove("SPRAG_QUEUE_URL");
    aws.spawn("start");
    let mut records = vec![json!({ "messageId": "bad", "body": "{\"run\": 7}" })];
    for (name, after) in [("soon", "500ms"), ("later", "80s")] {
        let states =
            json!({ "waiting": { "after": { after: "done" } }, "done": { "type": "final" } });
        aws.api
            .push(name, &json!({ "name": name, "states": states }).to_string())
            .await
            .expect(200);
        let alarm = json!({ "run": aws.api.start(name, json!({})).await }).to_string();
        records.extend(
            ["a", "b"].map(|copy| json!({ "messageId": format!("{name}-{copy}"), "body": alarm })),
        );
    }
    let reply = aws.invoke("wake", json!({ "Records": records })).await;
    assert_eq!(reply, json!({ "batchItemFailures": [{ "itemIdentifier": "bad" }] }));
    let runs = aws.api.get("/v1/runs").await.expect(200);
    assert_eq!([0, 1].map(|at| runs["items"][at]["status"].clone()), ["active", "done"]);
    assert!(aws.account.callers("sqs:").is_empty());
}
