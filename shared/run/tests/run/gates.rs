//! Gates: a test for each rule.

use serde_json::json;
use sprag_protocol::{api::Status, sandbox::Work};
use sprag_run::{Input, Refusal};

use crate::kit::{BASE, Kit, at_commit, commit, refused};

const REVIEW: &str = "
context: { notes: [] }
events:
  finish: {}
  ask: { data: { question: string } }
  reply: { data: { text: string } }
  comment: { description: Say something., data: { text: string, about: object? } }
  redo: {}
  approve: { data: { sure: { type: boolean, default: true } } }
states:
  working:
    agent: { name: coder, prompt: Go. }
    on: { finish: review }
    states:
      editing: { on: { ask: asking } }
      asking: { gate: { show: { question: '{{ event.question }}' } }, on: { reply: editing } }
  review:
    gate: { show: { branch: '{{ workspace.branch }}', count: 3 } }
    on:
      comment: { actions: [assign: { notes: '{{ context.notes + [event.text] }}' }] }
      redo: working
      approve: { guard: event.sure, target: pushing }
  pushing: { push: { commit: '{{ event.commit }}' }, on_done: done }
  done: { type: final }
";

fn at_review() -> Kit {
    let mut kit = Kit::with_agents(REVIEW);
    kit.pick_with("coder", "finish", json!({}), at_commit('a')).unwrap();
    kit
}

#[test]
fn a_gate_is_open_while_its_state_is_active() {
    assert_eq!(Kit::with_agents(REVIEW).view().gates, []);
    let mut kit = at_review();
    assert_eq!(kit.view().gates.len(), 1);
    kit.send("redo");
    assert_eq!(kit.view().gates, []);
    let mut kit = at_review();
    kit.cancel().unwrap();
    assert_eq!(kit.view().gates, []);
}

#[test]
fn a_gate_lists_its_events_with_their_schemas_what_it_shows_and_its_commit() {
    let kit = at_review();
    let gate = kit.gate("review");
    assert_eq!(kit.accepts("review"), ["comment", "redo", "approve"]);
    assert_eq!(gate.accepts[0].description.as_deref(), Some("Say something."));
    assert_eq!(gate.accepts[0].schema["required"], json!(["text"]));
    assert_eq!(
        json!(gate.show),
        json!({ "branch": "sprag/test-00000000-0000-0000-0000-000000000000", "count": 3 })
    );
    assert_eq!(gate.commit, Some(commit('a')));
    assert_eq!(Kit::new("states: { s: { gate: {} } }").gate("s").commit, None);
}

#[test]
fn a_visit_is_unique_in_the_run() {
    let kit = Kit::new("type: parallel\nstates: { a: { gate: {} }, b: { gate: { id: named } } }");
    assert_eq!((kit.gate("a").visit, kit.gate("named").visit), (1, 2));
}

#[test]
fn the_visit_changes_when_the_gate_opens_takes_an_answer_or_its_commit_changes() {
    let mut kit = at_review();
    assert_eq!(kit.gate("review").visit, 1);
    kit.stopped(at_commit('b'));
    assert_eq!((kit.gate("review").visit, kit.gate("review").commit), (2, Some(commit('b'))));
    kit.answer("review", "comment", json!({ "text": "Hm." })).unwrap();
    assert_eq!(kit.gate("review").visit, 3);
    kit.send("redo");
    kit.pick("finish");
    kit.stopped(at_commit('b'));
    assert_eq!(kit.gate("review").visit, 4);
}

#[test]
fn a_late_answer_approves_nothing() {
    let mut kit = at_review();
    kit.stopped(at_commit('b'));
    let late = refused(
        kit.answer_visit("review", 1, "approve", json!({})),
        "read the gate again and answer visit 2",
    );
    assert!(matches!(late, Refusal::Conflict(_)));
    refused(kit.answer_visit("review", 3, "approve", json!({})), "has no visit 3");
    assert_eq!(kit.states(), "review");
}

#[test]
fn a_repeated_answer_moves_nothing_and_another_to_the_same_visit_is_a_conflict() {
    let mut kit = at_review();
    assert!(
        kit.answer("review", "comment", json!({ "text": "Hm.", "about": { "a": 1, "b": 2 } }))
            .unwrap()
    );
    assert!(
        !kit.answer_visit(
            "review",
            1,
            "comment",
            json!({ "about": { "b": 2, "a": 1 }, "text": "Hm." })
        )
        .unwrap()
    );
    refused(kit.answer_visit("review", 1, "comment", json!({ "text": "No." })), "another answer");
    refused(kit.answer_visit("review", 1, "approve", json!({})), "another answer");
    assert_eq!(kit.context("notes"), json!(["Hm."]));
}

#[test]
fn an_answer_carries_the_commit_that_was_shown() {
    let mut kit = at_review();
    refused(
        kit.answer("review", "approve", json!({ "commit": commit('f') })),
        "unknown field `commit`",
    );
    kit.send("approve");
    kit.stopped(at_commit('b'));
    assert_eq!(kit.orders().orders[0].work, Work::Push(commit('a')));
}

#[test]
fn the_run_records_who_answered() {
    let mut kit = at_review();
    kit.send("redo");
    assert!(
        kit.history
            .iter()
            .any(|entry| matches!(&entry.input, Input::Answer { by, visit: 1, .. } if by == "ada"))
    );
}

#[test]
fn a_gate_below_an_agents_state_asks_a_person_in_mid_turn() {
    let mut kit = Kit::with_agents(REVIEW);
    let turn = kit.turn("coder").0;
    assert!(
        kit.pick_with("coder", "ask", json!({ "question": "Which?" }), None).unwrap().outstanding
    );
    let gate = kit.gate("working.asking");
    assert_eq!((&gate.show["question"], gate.commit.as_deref()), (&json!("Which?"), Some(BASE)));
    kit.answer("working.asking", "reply", json!({ "text": "That one." })).unwrap();
    assert_eq!(kit.receipt((turn, 1)).answer.unwrap()["data"]["text"], "That one.");
    assert_eq!(kit.turn("coder").0, turn);
}

#[test]
fn a_refused_answer_changes_nothing_and_says_why() {
    let mut kit = at_review();
    let before = kit.saved.clone();
    assert!(matches!(
        refused(kit.answer("review", "approve", json!({ "sure": false })), "a guard refused"),
        Refusal::Conflict(_)
    ));
    assert!(matches!(
        refused(kit.answer("review", "comment", json!({})), "`text` is required"),
        Refusal::Invalid { .. }
    ));
    refused(kit.answer("review", "aprove", json!({})), "did you mean `approve`?");
    refused(kit.answer("review", "finish", json!({})), "it takes: comment, redo, approve");
    assert!(matches!(
        refused(kit.answer_visit("reveiw", 1, "redo", json!({})), "did you mean `review`?"),
        Refusal::Unknown(_)
    ));
    assert_eq!(kit.saved, before);
}

#[test]
fn an_answer_takes_only_its_own_gates_transitions() {
    let region = "{ states: { open: { gate: {}, on: { approve: shut } }, shut: {} } }";
    let mut kit = Kit::new(&format!(
        "events: {{ approve: {{}} }}\ntype: parallel\nstates: {{ a: {region}, b: {region} }}"
    ));
    kit.answer("b.open", "approve", json!({})).unwrap();
    assert_eq!((kit.states().as_str(), kit.gate("a.open").visit), ("a.open b.shut", 1));
}

#[test]
fn the_diff_under_review_is_that_of_the_gates_commit_and_outlives_the_workspace() {
    let mut kit = at_review();
    let without_diff =
        at_commit('b').map(|checkout| sprag_protocol::sandbox::Checkout { diff: None, ..checkout });
    let stopped = sprag_protocol::sandbox::News::Stopped { orders: kit.orders().stop };
    assert_eq!(kit.report_from(kit.sandbox(), stopped, without_diff), Err(Refusal::NoDiff));
    kit.stopped(at_commit('b'));
    kit.send("approve");
    kit.report(sprag_protocol::sandbox::News::Output {
        order: kit.orders().orders[0].id,
        output: json!({ "outcome": "pushed" }),
    });
    assert_eq!((kit.view().status, kit.view().workspaces), (Status::Done, vec![]));
    let diff = kit.diff().unwrap();
    assert_eq!(
        (diff.base.as_str(), diff.commit, diff.text.as_str()),
        (BASE, commit('b'), "diff b")
    );
}
