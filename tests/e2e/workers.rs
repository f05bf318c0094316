//! Outside workers.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{Api, Lab, Printed, eventually, is_running, marker, outside, says};

fn one_task(more: &str) -> String {
    format!("name: one\nsteps: [{{ name: job, worker: {{ queue: q, input: {{ n: 1 }}{more} }} }}]")
}

async fn take(api: &Api) -> String {
    let polled =
        api.post("/v1/queues/q/tasks", json!({ "worker": "w", "wait": 20 })).await.expect(200);
    format!("/v1/queues/q/tasks/{}", polled["items"][0]["id"].as_str().unwrap())
}

#[tokio::test]
#[ignore = "needs the outside test data; run .ci/run cases"]
async fn cases_poll_until_ready_gives_the_output_in_its_header() {
    let lab = Lab::new();
    let _dev = lab.dev(&[]).await;
    let status = r#"echo >> calls; [ "$(wc -l < calls)" -ge 3 ] && echo '{"ready": true}' || echo '{"ready": false}'"#;
    let square = r#"n=$(tr -dc 0-9); echo "{\"value\": $((n * n))}""#;
    let _workers = [("status", status), ("square", square)]
        .map(|(queue, script)| lab.spawn(&["worker", queue, "--", "sh", "-c", script]));
    let output = lab
        .sprag(&["run", outside("cases/workflows/poll-until-ready.yaml").to_str().unwrap()])
        .await
        .json();
    assert_eq!(output, json!({ "polls": 3, "earlier": 2, "squares": [1, 4, 9] }));
}

#[tokio::test]
async fn a_lapsed_lease_is_refused() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("one", &one_task(", timeouts: { silence: 2s }")).await.expect(200);
    let run = api.start("one", json!({})).await;
    let (lapsed, _) = (take(&api).await, take(&api).await);
    api.post(&lapsed, json!({ "complete": {} })).await.refused(409, "has lapsed");
    says(lab.sprag(&["history", &run, "--json"]).await.ok(), r#""outcome":"lapsed""#);
}

#[tokio::test]
async fn a_repeated_completion_succeeds_and_each_attempt_is_recorded() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("one", &one_task("")).await.expect(200);
    let run = api.start("one", json!({})).await;
    let handed_back = take(&api).await;
    api.post(&handed_back, json!({ "later": { "seconds": 0 } })).await.expect(200);
    let last = take(&api).await;
    api.post(&last.replace("/q/", "/other/"), json!({ "complete": {} })).await.expect(409);
    api.post(&last, json!({ "heartbeat": {} })).await.expect(200);
    for _ in 0..2 {
        api.post(&last, json!({ "complete": { "by": "the second" } })).await.expect(200);
    }
    api.post(&last, json!({ "complete": { "by": "another" } })).await.expect(409);
    assert_eq!(api.run(&run).await["output"], json!({ "by": "the second" }));
    let history = api.get(&format!("/v1/runs/{run}/history")).await.expect(200);
    let attempts = history["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| &step["feed"][0])
        .filter(|one| one["type"] == "attempt");
    assert!(attempts.clone().all(|one| one["by"] == "admin/w"
        && ["scheduled", "polled", "finished"].iter().all(|time| one[time].is_string())));
    assert!(attempts.map(|one| &one["outcome"]).eq(["later", "completed"]));
}

#[tokio::test]
async fn a_task_times_out_fails_is_retried_or_is_completed_by_hand() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    lab.write("one.yaml", &one_task(", timeouts: { pickup: 50ms }"));
    lab.sprag(&["run", "one.yaml"]).await.fails("no worker took it from the queue `q`");

    let two = |second| {
        format!(
            "name: two\nsteps: [{{ name: first, worker: {{ queue: q }} }}, {{ name: second, worker: {{ queue: {second} }} }}]"
        )
    };
    api.push("two", &two("q")).await.expect(200);
    let run = api.start("two", json!({})).await;
    let _worker = lab.spawn(&[
        "worker",
        "q",
        "--",
        "sh",
        "-c",
        "echo >> calls; [ $(wc -l < calls) = 1 ] || { echo out of paper >&2; exit 3; }",
    ]);
    says(&lab.ended(&run).await["error"], "out of paper");
    lab.write("two.yaml", &two("unmanned"));
    lab.sprag(&["retry", &run, "two.yaml"]).await.ok();
    says(lab.sprag(&["queue", "unmanned"]).await.ok(), &run[..8]);
    lab.sprag(&["complete", &run, "--output", r#"{"ok": true}"#, "--reason", "Did it myself."])
        .await
        .ok();
    assert_eq!(lab.ended(&run).await["output"], json!({ "ok": true }));
    assert_eq!(
        std::fs::read_to_string(lab.home.join("calls")).unwrap().len(),
        2,
        "the first step is not repeated"
    );
    let history = api.get(&format!("/v1/runs/{run}/history")).await.expect(200);
    let mut steps = history["items"].as_array().unwrap().iter();
    let retry = steps.find(|step| step["input"]["retry"].is_object()).unwrap();
    assert_eq!(retry["feed"], json!([{ "type": "cached", "state": "first" }]));
    assert_eq!(lab.sprag(&["queue", "unmanned", "--json"]).await.json()["waiting"], json!([]));
    lab.sprag(&["retry", &run]).await.fails("only a failed run can be retried");
}

#[tokio::test]
async fn a_rate_limit_spaces_tasks_out() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("one", &one_task("")).await.expect(200);
    join_all((0..3).map(|_| api.start("one", json!({})))).await;
    let batch = async || {
        api.post("/v1/queues/q/tasks", json!({ "most": 8 })).await.expect(200)["items"]
            .as_array()
            .unwrap()
            .len()
    };
    lab.sprag(&["queue", "q", "--per-minute", "1"]).await.ok();
    assert_eq!([batch().await, batch().await], [1, 0]);
    lab.sprag(&["queue", "q", "--per-minute", "0"]).await.ok();
    assert_eq!(batch().await, 2);
}

#[tokio::test]
#[ignore = "takes a minute; run .ci/run faults"]
async fn faults_eight_workers_some_killed_end_each_of_a_thousand_tasks_once() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let chart = "name: many\nfor_each: '{{ range(1000) | list }}'\nconcurrency: 12\n\
        steps: [{ name: job, worker: { queue: q, input: { n: '{{ loop.item }}' }, timeouts: { silence: 5s } } }]";
    api.push("many", chart).await.expect(200);
    let run = api.start("many", json!({})).await;
    // The first attempt at every hundredth task kills its worker.
    let script = r#"read -r task; case $SPRAG_ATTEMPT$task in 1*00}) kill -KILL $PPID ;; esac; echo "$task""#;
    let keep_one_going = async || {
        loop {
            lab.spawn(&["worker", "q", "--", "sh", "-c", script]).wait().await.unwrap();
        }
    };
    let ended = async {
        while api.get(&format!("/v1/runs/{run}?after=999999&wait=1")).await.expect(200)["status"]
            == "active"
        {}
    };
    tokio::select! {
        _ = join_all((0..8).map(|_| keep_one_going())) => {}
        () = ended => {}
    }
    assert_eq!(
        api.run(&run).await["output"],
        (0..1000).map(|n| json!({ "n": n })).collect::<Value>()
    );
    let history = lab.sprag(&["history", &run, "--json"]).await.ok();
    assert_eq!(history.matches(r#""outcome":"completed""#).count(), 1000);
    assert!(history.matches(r#""outcome":"lapsed""#).count() >= 9);
}

#[tokio::test]
async fn a_worker_that_is_told_to_end_hands_its_task_back() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    api.push("one", &one_task("")).await.expect(200);
    let run = api.start("one", json!({})).await;
    let marker = marker();
    let script = format!(
        "sleep {marker} & until ps -o args= $! | grep -q ^sleep; do :; done; kill -TERM $PPID; wait"
    );
    Printed::of(lab.spawn(&["worker", "q", "--", "sh", "-c", &script])).await.ok();
    eventually("the end of what it started", async || (!is_running(&marker)).then_some(())).await;
    let task = api.run(&run).await["tasks"][0].clone();
    assert_eq!((&task["attempt"], &task["by"]), (&json!(2), &Value::Null));
}
