//! `sprag dev` at full load for ten minutes.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use futures::future::join_all;
use serde_json::json;

use crate::support::{Api, Lab, figure, noise};

const MINUTES: u64 = 10;
const CLIENTS: usize = 32;

const MIXED: &str = "
name: mixed
input: { title: string }
context: { last: null }
events: { note: { data: { text: string } }, close: {} }
states:
  open:
    gate: {}
    after: { 1h: done }
    on: { note: { actions: [assign: { last: '{{ event.text }}' }] }, close: resting }
  resting: { after: { 5ms: done } }
  done: { type: final }
";

/// Takes one run from its start to its end or its cancelling, and reads about it on the way.
async fn one_run(api: &Api) {
    let run = api.start("mixed", json!({ "title": noise(fastrand::usize(32..4000)) })).await;
    for visit in 1..=8 {
        api.answer(&run, "open", visit, "note", json!({ "text": noise(200) })).await.expect(200);
    }
    api.get(&format!("/v1/runs/{run}/history")).await.expect(200);
    match fastrand::u8(..20) {
        0 => api.get("/v1/gates").await,
        1 => api.get("/v1/runs").await,
        2 => api.post(&format!("/v1/runs/{run}/cancel"), json!({})).await,
        _ => {
            let seq = &api.answer(&run, "open", 9, "close", json!({})).await.expect(200)["seq"];
            api.get(&format!("/v1/runs/{run}?after={seq}&wait=20")).await
        }
    }
    .expect(200);
}

fn resident_mb(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kb = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
    kb.parse::<f64>().unwrap() / 1024.0
}

#[tokio::test]
#[ignore = "takes ten minutes; run tests/bench/run soak"]
async fn memory_stays_flat_and_no_request_fails() {
    let lab = Lab::new();
    let (dev, api) = lab.dev(&[]).await;
    api.push("mixed", MIXED).await.expect(200);
    let (end, runs) = (Instant::now() + Duration::from_secs(60 * MINUTES), Cell::new(0));
    let load = join_all((0..CLIENTS).map(async |_| {
        while Instant::now() < end {
            one_run(&api).await;
            runs.set(runs.get() + 1);
        }
    }));
    let watch = async {
        let mut memory = Vec::new();
        for minute in 1..=MINUTES {
            tokio::time::sleep(Duration::from_secs(60)).await;
            let now = *memory.push_mut(resident_mb(dev.id().unwrap()));
            figure(&format!("memory after {minute} minutes and {} runs", runs.get()), now, "MB");
        }
        memory
    };
    let (_, memory) = tokio::join!(load, watch);
    assert!(memory[memory.len() - 1] < memory[1] * 1.2, "{memory:?}");
}
