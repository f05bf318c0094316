//! `pool`.

use serde_json::{Value, json};

use crate::kit::{Kit, mistakes, says};

const POOL: &str = "pool: { from: { worker: list }, key: loop.item.id, concurrency: 2 }
steps: [{ name: s, run: { workflow: other, input: { id: '{{ loop.item.id }}' } } }]";

fn offer(ids: impl IntoIterator<Item = usize>) -> Value {
    json!({ "items": ids.into_iter().map(|id| json!({ "id": id })).collect::<Vec<_>>() })
}

#[test]
fn each_key_runs_once_and_the_source_is_asked_as_work_ends() {
    let mut kit = Kit::new(POOL);
    kit.done("from", offer([1, 1, 2, 3]));
    assert_eq!(kit.running(), ["0.s", "1.s"]);
    kit.done("0.s", json!({ "status": "failed" }));
    kit.done("from", offer([1, 2, 3]));
    assert_eq!(kit.arguments("2.s")["input"]["id"], 3);
    kit.done("1.s", json!({ "status": "done" }));
    kit.done("2.s", json!({ "status": "done" }));
    // This answer was asked for before the last item ended, which may have freed more work.
    kit.done("from", offer([]));
    kit.done("from", offer([1]));
    assert_eq!(kit.output(), json!({ "outcome": "drained", "done": 2, "failed": 1 }));
}

#[test]
fn work_that_remains_and_is_never_offered_is_a_deadlock() {
    let mut kit = Kit::new(
        "workspace: {}\npool: { from: { command: [ls] } }\nsteps: [{ name: s, worker: q }]",
    );
    let printed = |tail: &str| json!({ "outcome": "exited", "exit_code": 0, "tail": tail });
    kit.done("from", printed("warning: old\n[\n  \"a\"\n]\n"));
    kit.done("0.s", json!({}));
    kit.done("from", printed(r#"{"items": ["a"], "blocked": 2}"#));
    assert_eq!(kit.output(), json!({ "outcome": "deadlocked", "done": 1, "failed": 0 }));
}

#[test]
fn a_bad_source_fails_the_pool_only_when_nothing_runs() {
    let mut kit = Kit::new(POOL);
    kit.done("from", offer([1, 2]));
    kit.done("0.s", json!({ "status": "done" }));
    kit.error("from", "down");
    kit.done("1.s", json!({ "status": "done" }));
    kit.done("from", json!({ "itmes": [] }));
    says(kit.failure(), "a pool's source must give a JSON list");
    says(
        &mistakes("pool: { from: { github: { comment: x } } }\nsteps: [{ name: s, worker: q }]"),
        "a pool draws from",
    );
}

#[test]
fn a_thousand_items_never_pass_the_cap_or_grow_the_machine() {
    let mut kit = Kit::new(POOL);
    let mut ran = Vec::new();
    while let Some(path) = kit.running().first().cloned() {
        assert!(kit.running().iter().filter(|path| *path != "from").count() <= 2);
        assert!(serde_json::to_vec(&kit.machine).unwrap().len() < 3000);
        if path == "from" {
            kit.done("from", offer(ran.len().saturating_sub(3)..1000.min(ran.len() + 5)));
        } else {
            ran.push(kit.arguments(&path)["input"]["id"].clone());
            kit.done(&path, json!({ "status": "done" }));
        }
    }
    assert_eq!(json!(ran), json!((0..1000).collect::<Vec<_>>()));
    assert_eq!(kit.output(), json!({ "outcome": "drained", "done": 1000, "failed": 0 }));
}
