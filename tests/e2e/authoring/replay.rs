//! Taking a run's steps again.

use std::sync::atomic::{AtomicI64, Ordering};

use chrono::TimeDelta;
use serde_json::{Value, json};
use sprag_embedded::{Embedded, TABLE};
use sprag_protocol::api::Bundle;
use sprag_run::{Input, Known};
use sprag_service::{Parts, Service, Tokens};
use sprag_store::{Listed, Saved, Store};

use crate::support::{Lab, NOTES, says};

#[tokio::test]
async fn a_real_run_is_verified_shown_as_it_was_and_becomes_a_scenario_that_passes() {
    let lab = Lab::new();
    let script = "sprag pick approve || true; sprag pick run_tests; sprag pick ask -d question=Why; echo hi > hi.txt; sprag pick finish -d summary=Done";
    let (_server, _) = lab.dev(&[]).await;
    let run = lab.task(script, &["-p", "test=true"]).await;
    lab.gate(&run, "working.asking").await;
    lab.sprag(&["answer", &run, "reply", "-d", "text=no: \"{{ x }}\"\n# é"]).await.ok();
    lab.gate(&run, "review").await;
    lab.sprag(&["answer", &run, "approve"]).await.ok();
    assert_eq!(lab.ended(&run).await["status"], "done");

    says(lab.sprag(&["history", &run, "--verify"]).await.ok(), "with the same results");
    says(lab.sprag(&["history", &run, "--at", "1"]).await.ok(), "After step 1 of");
    lab.sprag(&["history", &run, "--at", "9999"]).await.fails("the run has no step 9999");
    let scenario = lab.sprag(&["history", &run, "--as-test"]).await.ok();
    for words in
        ["refused: ", "pick: \"ask\"", "commit: ", "done: \"pushing\"", "\"status\":\"done\""]
    {
        says(&scenario, words);
    }
    lab.write("real.test.yaml", &scenario);
    says(lab.sprag(&["test", "real.test.yaml"]).await.ok(), "ok    run ");
}

#[tokio::test]
async fn a_replay_crosses_pages_large_values_and_a_migration() {
    let lab = Lab::new();
    let (_server, api) = lab.dev(&[]).await;
    lab.write("notes.yaml", NOTES);
    lab.sprag(&["push", "notes.yaml"]).await.ok();
    let run = api.start("notes", json!({})).await;
    for note in 1..=60 {
        if note == 30 {
            lab.write("notes.yaml", &NOTES.replace("context.count + 1", "context.count + 100"));
            lab.sprag(&["push", "notes.yaml"]).await.ok();
            lab.sprag(&["migrate", &run]).await.ok();
        }
        let visit = &api.run(&run).await["gates"][0]["visit"];
        let answer = json!({ "visit": visit, "event": "note", "data": { "text": format!("{note} ").repeat(note * 20) } });
        api.post(&format!("/v1/runs/{run}/gates/open"), answer).await.expect(200);
    }
    let replay = async |query: &str| -> Value {
        api.get(&format!("/v1/runs/{run}/replay{query}")).await.expect(200)
    };
    let whole = replay("?scenario=true").await;
    assert_eq!(
        [&whole["verified"], &whole["stopped"], &whole["run"]],
        [&json!(62), &Value::Null, &api.run(&run).await]
    );
    says(&whole["scenario"], "step 31 was a move to another definition");
    assert_eq!(replay("?to=30").await["run"]["context"]["count"], 29);
    assert_eq!(replay("?to=32").await["run"]["context"]["count"], 129);
}

#[tokio::test]
async fn timers_become_lines_of_a_scenario() {
    let lab = Lab::new();
    let (_server, api) = lab.dev(&[]).await;
    let timed = "name: timed\nstates: { a: { after: { 5ms: b } }, b: { after: { 5ms: c, 1h: a } }, c: { type: final } }";
    lab.write("timed.yaml", timed);
    lab.sprag(&["push", "timed.yaml"]).await.ok();
    let run = api.start("timed", json!({})).await;
    lab.ended(&run).await;
    lab.write("timed.test.yaml", &lab.sprag(&["history", &run, "--as-test"]).await.ok());
    says(lab.sprag(&["test"]).await.ok(), "2 of 3 transitions");
}

#[tokio::test]
async fn a_replay_says_which_step_differs_and_how_far_it_got_in_its_time() {
    let folder = tempfile::tempdir().unwrap();
    let embedded = Embedded::open(&folder.path().join("db")).unwrap();
    let store = || Store::new(embedded.client().clone(), TABLE);
    store().create_table().await.unwrap();
    let service = |pace: i64| {
        let (began, looks) = (chrono::Utc::now(), AtomicI64::new(0));
        let clock = move || began + TimeDelta::seconds(looks.fetch_add(pace, Ordering::Relaxed));
        let parts = Parts::new(store(), Tokens::new("admin", "key"));
        Service::new(Parts { clock: Box::new(clock), ..parts })
    };
    let steady = service(0);
    steady.push(&Bundle::of("notes.yaml", NOTES), Some("notes")).await.unwrap();
    let mut started = steady.start("notes", Default::default(), None, "ada".into()).await.unwrap();
    let run = started.view().await.unwrap();
    let mut known = Known::default();
    let data = known.values.record([("text".to_owned(), json!("true"))].into_iter().collect());
    let (gate, event, by) = ("open".into(), "note".into(), "ada".into());
    let answer = Input::Answer { gate, visit: 1, event, data: data.unwrap(), by };
    steady.apply(run.id, answer, known).await.unwrap();
    assert_eq!(steady.run_at(run.id, 1).await.unwrap(), run);

    let slow = service(15).replay(run.id, None, false).await.unwrap();
    assert_eq!((slow.steps, slow.verified), (2, 1));
    says(slow.stopped.unwrap(), "stopped after 20 seconds");

    let mut item = store().load(run.id).await.unwrap().unwrap();
    item.tail = String::from_utf8(item.tail).unwrap().replace("\"true\"", "\"fake\"").into();
    let (status, started_at) = ("active", run.started_at);
    let listed = Listed { workflow: "notes", status, started_at, waiting_since: None };
    assert_eq!(
        store().save(&item, item.seq, listed, sprag_store::Room::Usual).await.unwrap(),
        Saved::Yes
    );
    let altered = service(0).replay(run.id, None, false).await.unwrap();
    assert_eq!(altered.verified, 1);
    says(altered.stopped.unwrap(), "step 2 now gives");
    assert!(service(0).run_at(run.id, 2).await.is_err());
}
