//! How long pages take, and what they weigh, in a large deployment and on a long run.

use futures::{StreamExt, stream};
use serde_json::json;

use super::Console;
use crate::support::{Lab, figure, median_ms};

const MANY: u64 = 10_000;
const TRIES: usize = 9;

async fn measure(console: &Console, name: &str, path: &str) {
    let weight = console.page(path).await.len();
    figure(
        &format!("console {name}"),
        median_ms(TRIES, async || drop(console.page(path).await)).await,
        "ms",
    );
    figure(&format!("console {name}, weight"), weight as f64 / 1e3, "KB");
    assert!(weight < super::HEAVIEST);
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn with_ten_thousand_runs() {
    let lab = Lab::new();
    let console = &Console::start(&lab).await;
    let (_, first) = console.notes("The first").await;
    let start = async |number| {
        console.api.start("notes", json!({ "title": format!("Note {number}") })).await;
    };
    stream::iter(1..MANY).for_each_concurrent(8, start).await;
    let repos = format!("repos={}", lab.repo.display());
    lab.sprag(&["push", "task", "-p", &repos, "-p", "runner=opencode", "-p", "model=a/b"])
        .await
        .ok();
    for (name, path) in [
        ("inbox", "/"),
        ("runs", "/console/runs"),
        ("runs, all matching a filter", "/console/runs?workflow=notes&status=active"),
        ("runs, none matching a filter", "/console/runs?status=failed"),
        ("workflows", "/console/workflows"),
        ("workflow", "/console/workflows/task"),
        ("run", &first),
    ] {
        measure(console, &format!("10,000 runs, {name}"), path).await;
    }
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn on_a_run_of_ten_thousand_steps() {
    let lab = Lab::new();
    let console = Console::start(&lab).await;
    let (run, at) = console.notes("A long one").await;
    for visit in 1..MANY {
        let data = json!({ "text": format!("Note {visit}") });
        console.api.answer(&run, "open", visit, "note", data).await.expect(200);
    }
    for (name, rest) in [
        ("run", ""),
        ("step 100", "/steps/100"),
        ("step 9,000", "/steps/9000"),
        ("step 9,000 with its context", "/steps/9000?context=true"),
    ] {
        measure(&console, &format!("10,000 steps, {name}"), &format!("{at}{rest}")).await;
    }
}
