//! Benchmarks. They print figures, and assert nothing about time.

use std::time::{Instant, SystemTime, UNIX_EPOCH};

use serde_json::json;
use sprag_protocol::transcript::Body;

use super::{AWAIT_GO, Frame, quiet_run, said, touch, until, watch};
use crate::support::{Lab, Printed, SPRAG};

const LINES: usize = 1000;
const EVENTS: usize = 100_000;
const BATCH: usize = 500;

fn report(name: &str, mut milliseconds: Vec<f64>) {
    milliseconds.sort_by(f64::total_cmp);
    for percent in [50, 99] {
        let rank = (milliseconds.len() * percent).div_ceil(100) - 1;
        println!("{name}_p{percent}: {:.1} ms", milliseconds[rank]);
    }
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn from_an_agent_to_a_watcher() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let script =
        format!("{AWAIT_GO}; for i in $(seq {LINES}); do date +%s%N; sleep 0.01; done; sleep 600");
    let run = lab.task(&script, &[]).await;
    let (mut socket, mut delays) = (watch(&api, &run).await, Vec::new());
    touch(&api, &run, "go").await;
    until(&mut socket, |frame| {
        let Frame::Live { items } = frame else { return None };
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos();
        for event in items {
            if let Body::Delta { text } = event.body {
                delays.extend(
                    text.lines().map(|line| (now - line.parse::<u128>().unwrap()) as f64 / 1e6),
                );
            }
        }
        (delays.len() >= LINES).then_some(())
    })
    .await;
    report("agent_to_watcher", delays);
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn opening_a_long_transcript_at_its_tail() {
    let lab = Lab::new();
    let (_dev, api) = lab.dev(&[]).await;
    let (run, sandbox) = quiet_run(&lab, &api, 2).await;
    let path = format!("/v1/runs/{run}/transcript");
    for number in 0..EVENTS / BATCH {
        let line =
            |n| said(&run, "message", format!("{} {}", number * BATCH + n, uuid::Uuid::new_v4()));
        let items: Vec<_> = (1..=BATCH).map(line).collect();
        sandbox.post(&path, json!({ "number": number, "items": items })).await.expect(200);
    }
    let (mut requests, mut commands) = (Vec::new(), Vec::new());
    for _ in 0..100 {
        let began = Instant::now();
        let page = api.get(&format!("{path}?tail=true&limit=200")).await.expect(200);
        requests.push(began.elapsed().as_secs_f64() * 1e3);
        assert_eq!(page["items"][199]["seq"], EVENTS + 1);
        let began = Instant::now();
        let logs = lab.program(SPRAG).args(["logs", &run, "-n", "200"]).spawn().unwrap();
        assert_eq!(Printed::of(logs).await.ok().lines().count(), 200);
        commands.push(began.elapsed().as_secs_f64() * 1e3);
    }
    report("tail_of_100000_events_by_api", requests);
    report("tail_of_100000_events_by_sprag_logs", commands);
}
