//! The table of sizes in docs/limits.md, against a server with little memory and processor time.
#![cfg(target_os = "linux")]

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::{Value, json};
use tokio::process::Child;

use crate::support::{Api, Lab, NOTES, noise, says};

/// Passing either cap kills the server, and so fails the test.
async fn capped_server(lab: &Lab) -> (Child, Api) {
    let (dev, api) = lab.dev(&[]).await;
    for (resource, cap) in [(Resource::Data, 512 << 20), (Resource::Cpu, 60)] {
        let limit = Rlimit { current: Some(cap), maximum: Some(cap) };
        prlimit(Pid::from_raw(dev.id().unwrap() as i32), resource, limit).unwrap();
    }
    (dev, api)
}

#[tokio::test]
async fn files_past_a_limit_are_refused_by_name() {
    let lab = Lab::new();
    let (_dev, api) = capped_server(&lab).await;
    let aliases: String =
        (1..30).map(|n| format!("  a{n}: &a{n} [*a{0}, *a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    let long = format!("  a: &a {}\n  b: [{}]", "x".repeat(500_000), "*a, ".repeat(5000));
    for (context, words) in [
        (format!("  a0: &a0 [x]\n{aliases}"), "limit of 100000"),
        (long, "4 MiB"),
        (format!("  a: [{}]", "1,".repeat(400_000)), "limit of 100000"),
        (format!("  a: {}{}", "[".repeat(100_000), "]".repeat(100_000)), "64 levels"),
    ] {
        api.push("big", &format!("name: big\ncontext:\n{context}")).await.refused(422, words);
    }
    api.push("big", &"#".repeat(2 << 20)).await.refused(413, "limit of 1 MiB");
}

#[tokio::test]
async fn an_expression_past_a_limit_refuses_its_request_and_a_long_prompt_does_not() {
    let lab = Lab::new();
    let (_dev, api) = capped_server(&lab).await;
    let doubling = |first: &str, twice: &str| {
        format!(
            "{{% set s = {first} %}}{}{{{{ s }}}}",
            format!("{{% set s = {twice} %}}").repeat(40)
        )
    };
    for (output, words) in [
        (
            "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}".into(),
            "200000 operations",
        ),
        ("{{ 'x' * 3000000 }}".into(), "2 MiB"),
        ("{% for a in range(9999) %}{{ 'x' * 1000000 }}{% endfor %}".into(), "200000 operations"),
        ("{{ ['x' * 1000000] * 9999 }}".into(), "2 MiB"),
        (doubling("'xx'", "s ~ s"), "200000 operations"),
        (doubling("'xx'", "s + s"), "200000 operations"),
        (doubling("'xx'", "s | replace('x', 'xx')"), "200000 operations"),
        (doubling("'xx'", "[s, s] | join"), "200000 operations"),
        (doubling("[1]", "[s, s]"), "2 MiB"),
        (doubling("[1]", "(s + s) | list"), "200000 operations"),
    ] {
        let yaml =
            json!({ "name": "big", "states": { "end": { "type": "final", "output": output } } });
        api.push("big", &yaml.to_string()).await.expect(200);
        api.post("/v1/workflows/big/runs", json!({})).await.refused(422, words);
    }
    api.push("notes", NOTES).await.expect(200);
    api.start("notes", json!({ "title": noise(250_000) })).await;
}

const WIDE: &str = "
name: wide
input: { items: list }
events: { now: {}, soon: {} }
states:
  parked: { gate: {}, on: { now: working, soon: napping } }
  napping: { after: { 1ms: working } }
  working:
    for_each: '{{ input.items }}'
    concurrency: 5000
    steps: [{ name: s, worker: q }]
";

#[tokio::test]
async fn a_run_that_outgrows_a_limit_can_be_read_cancelled_and_retried() {
    let lab = Lab::new();
    let (_dev, api) = capped_server(&lab).await;
    let narrow = api.push("wide", &WIDE.replace("5000", "2")).await.expect(200)["hash"].clone();
    api.push("wide", WIDE).await.expect(200);
    let large: Value = (0..900).map(|_| noise(960)).collect();
    let many: Value = (0..100_000).collect();
    for (items, words) in [(large, "the limit is 350000"), (many, "more than 1000 items")] {
        let run = api.start("wide", json!({ "items": items })).await;
        api.answer(&run, "parked", 1, "now", json!({})).await.refused(422, words);
        api.answer(&run, "parked", 1, "soon", json!({})).await.expect(200);
        says(
            &api.until(&run, "its failure", |run| run["status"] == "failed").await["error"],
            words,
        );
        api.post(&format!("/v1/runs/{run}/retry"), json!({ "definition": narrow }))
            .await
            .expect(200);
        api.until(&run, "two tasks", |run| run["tasks"][1].is_object()).await;
        let cancelled = api.post(&format!("/v1/runs/{run}/cancel"), json!({})).await.expect(200);
        assert_eq!(cancelled["status"], "cancelled");
        lab.sprag(&["history", &run, "--verify"]).await.ok();
    }
}
