//! Real processes that are killed, a full disk, and a crowd.

use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Api, Lab, NOTES, SPRAG, eventually, noise};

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

/// Answers one run's gate for ever, and remembers the last answer that was acknowledged.
async fn keep_answering(api: &Api, run: &str, acknowledged: &mut u64) {
    loop {
        let body = json!({ "visit": *acknowledged + 1, "event": "note", "data": { "text": acknowledged.to_string() } }).to_string();
        match api.try_send(Method::POST, &format!("/v1/runs/{run}/gates/open"), None, body).await {
            Ok(reply) => *acknowledged = reply.expect(200)["context"]["count"].as_u64().unwrap(),
            Err(_) => return,
        }
    }
}

#[tokio::test]
#[ignore = "takes a minute; run .ci/run faults"]
async fn two_hundred_kills_under_load_lose_no_acknowledged_step() {
    let lab = Lab::new();
    let (mut dev, mut api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let mut runs = join_all((0..8).map(async |_| (api.start("notes", json!({})).await, 0))).await;
    let mut dice = fastrand::Rng::with_seed(0);
    for _ in 0..200 {
        let load = join_all(
            runs.iter_mut().map(|(run, acknowledged)| keep_answering(&api, run, acknowledged)),
        );
        let kill = async {
            tokio::time::sleep(Duration::from_millis(dice.u64(5..80))).await;
            dev.kill().await.unwrap();
        };
        tokio::join!(load, kill);
        (dev, api) = lab.dev(&[]).await;
        for (run, acknowledged) in &runs {
            let stored = api.run(run).await["context"]["count"].as_u64().unwrap();
            assert!(
                (*acknowledged..=acknowledged + 1).contains(&stored),
                "{stored} after {acknowledged}"
            );
        }
    }
    assert!(runs.iter().all(|(_, acknowledged)| *acknowledged > 0));
}

#[tokio::test]
#[ignore = "needs root, to mount a small disk; run .ci/run faults"]
async fn a_full_disk_gives_errors_and_no_damage() {
    let lab = Lab::new();
    let store = lab.data.join("store");
    std::fs::create_dir_all(&store).unwrap();
    // The mount is in a namespace of the server's own, and goes with it.
    let script = format!(
        "mount -t tmpfs -o size=8m disk {0} && head -c 4m /dev/zero > {0}/spare && exec {SPRAG} dev --port 0",
        store.display()
    );
    let dev = lab
        .program("unshare")
        .args(["--mount", "sh", "-c", &script])
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let server = eventually("sprag dev", async || sprag_client::local::find(&lab.data)).await;
    let api = Api::new(server.url, server.token);
    api.push("notes", NOTES).await.expect(200);
    let (run, mut visit) = (api.start("notes", json!({})).await, 1);
    let (reply, text) = loop {
        let text = json!({ "text": noise(100_000) });
        match api.answer(&run, "open", visit, "note", text.clone()).await {
            reply if reply.status == 200 => visit += 1,
            reply => break (reply, text),
        }
    };
    reply.refused(503, "send the same request again");
    assert_eq!(api.run(&run).await["context"]["count"], visit - 1);
    std::fs::remove_file(format!("/proc/{}/root{}/spare", dev.id().unwrap(), store.display()))
        .unwrap();
    assert_eq!(
        api.answer(&run, "open", visit, "note", text).await.expect(200)["context"]["count"],
        visit
    );
    lab.sprag(&["history", &run, "--verify"]).await.ok();
}

#[tokio::test]
async fn a_hundred_callers_on_one_run_each_get_an_answer_or_are_told_to_come_back() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("notes", NOTES).await.expect(200);
    let (run, client) =
        (api.start("notes", json!({})).await, crate::support::direct().build().unwrap());
    let pause = async |key: u32| {
        let request =
            client.post(format!("{}/v1/runs/{run}/steer", api.url)).bearer_auth(&api.token);
        let reply = request
            .json(&json!({ "key": key.to_string(), "action": "pause" }))
            .send()
            .await
            .unwrap();
        assert!(
            reply.status() == 200
                || (reply.status() == 429 && reply.headers().contains_key("retry-after")),
            "{reply:?}"
        );
        u64::from(reply.status() == 200)
    };
    let taken: u64 = join_all((0..100).map(pause)).await.into_iter().sum();
    assert_eq!(api.run(&run).await["seq"], 1 + taken);
}

#[tokio::test]
async fn a_run_whose_timer_is_always_due_can_be_verified_and_cancelled() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let spin = "name: spin\nstates: { a: { after: { 1ms: { target: a, reenter: true } } } }";
    api.push("spin", spin).await.expect(200);
    let run = api.start("spin", json!({})).await;
    api.until(&run, "many steps", |run| run["seq"].as_u64() > Some(200)).await;
    lab.sprag(&["history", &run, "--verify"]).await.ok();
    lab.sprag(&["cancel", &run]).await.ok();
    assert_eq!(api.run(&run).await["status"], "cancelled");
}
