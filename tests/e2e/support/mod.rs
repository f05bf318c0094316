//! What the tests share.

pub mod cluster;
pub mod hosts;
mod http;
mod lab;
pub mod model;

use std::{path::PathBuf, time::Duration};

pub use self::{
    http::{Api, Reply},
    lab::{Lab, Printed, SPRAG, git},
};

/// Only a bound on hanging. No test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// One gate that can be answered any number of times.
pub const NOTES: &str = "
name: notes
input: { title: string? }
context: { count: 0, last: null }
events: { note: { data: { text: string } }, close: {} }
states:
  open:
    gate: {}
    on:
      note: { actions: [assign: { count: '{{ context.count + 1 }}', last: '{{ event.text }}' }] }
      close: done
  done: { type: final, output: '{{ context.count }}' }
";

/// A file of the outside test data, whose folder `.ci/run` names.
pub fn outside(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SPRAG_TEST_DATA").expect("SPRAG_TEST_DATA is set by .ci/run"))
        .join(file)
}

pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let looking = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, looking)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Each function's name and routes.
pub fn functions() -> Vec<(&'static str, sprag_service::Routes)> {
    vec![
        ("start", sprag_start::routes()),
        ("pick", sprag_pick::routes()),
        ("poll", sprag_poll::routes()),
        ("gate-answer", sprag_gate_answer::routes()),
        ("report", sprag_report::routes()),
        ("manage", sprag_manage::routes()),
        ("github-webhook", sprag_github_webhook::routes()),
        ("live", sprag_live::routes()),
    ]
}

/// Text that hardly compresses.
pub fn noise(length: usize) -> String {
    (0..length / 32).map(|_| uuid::Uuid::new_v4().simple().to_string()).collect()
}

/// Prints one of a benchmark's results.
pub fn figure(name: &str, value: f64, unit: &str) {
    println!("{name}: {value:.3} {unit}");
}

/// The median time of `times` tries, in milliseconds.
pub async fn median_ms(times: usize, mut work: impl AsyncFnMut()) -> f64 {
    let mut took = Vec::new();
    for _ in 0..times {
        let began = std::time::Instant::now();
        work().await;
        took.push(began.elapsed());
    }
    took.sort();
    took[times / 2].as_secs_f64() * 1000.0
}

#[track_caller]
pub fn says(text: impl ToString, words: &str) {
    let text = text.to_string();
    assert!(text.contains(words), "expected {words:?} in:\n{text}");
}

/// For a client that goes straight to loopback.
pub fn direct() -> reqwest::ClientBuilder {
    reqwest::Client::builder().no_proxy().tls_certs_only([])
}

/// Whether any process is `sleep MARKER`.
pub fn is_running(marker: &str) -> bool {
    let listed = std::process::Command::new("ps").args(["-A", "-o", "args="]).output().unwrap();
    String::from_utf8_lossy(&listed.stdout).lines().any(|line| line == format!("sleep {marker}"))
}

/// A number of seconds to sleep that no other test has.
pub fn marker() -> String {
    format!("600.{}", uuid::Uuid::new_v4().as_u128() % 1_000_000_000)
}
