//! Triggers, and gates' `github` mappings.

use serde_json::{Value, json};
use sprag_protocol::{Object, Time};

use crate::kit::{Kit, bundle, compile, mistakes, object, says};

const TRIGGERS: &str = "input: { prompt: string }
triggers:
  - { github: issues.labeled, if: \"event.label.name == 'go'\", input: { prompt: '{{ event.issue.title }}' } }
  - { command: Fix, input: { prompt: '{{ event.text }}' }, subject: { repo: x/y, number: 1 } }
  - { cron: '0 3 * * *', input: { prompt: nightly } }
  - { github: push, input: { prompt: pushed } }";

#[test]
fn a_trigger_gives_input_and_a_subject_where_its_condition_holds() {
    let definition = compile(&bundle(TRIGGERS));
    let chart = definition.root();
    let fire = |index: usize, payload: Value| chart.fire(&chart.triggers[index], &object(payload));
    assert!(
        chart.triggers[0].hears("issues", Some("labeled"))
            && !chart.triggers[0].hears("issues", None)
    );
    assert!(chart.triggers[1].obeys("FIX") && chart.triggers[3].hears("push", Some("any")));
    let payload = json!({ "label": { "name": "go" }, "issue": { "title": "{{ 7*7 }}", "number": 4 }, "repository": { "full_name": "a/b" } });
    let start = fire(0, payload).unwrap().unwrap();
    assert_eq!(
        (&start.input["prompt"], start.subject.unwrap().to_string()),
        (&json!("{{ 7*7 }}"), "a/b#4".into())
    );
    for other in [json!({}), json!({ "label": null }), json!({ "label": { "name": "stop" } })] {
        assert_eq!(fire(0, other), Ok(None));
    }
    says(
        &fire(0, json!({ "label": { "name": "go" } })).unwrap_err(),
        "unknown field of `event`: `issue`",
    );
    assert_eq!(
        fire(1, json!({ "text": "it" })).unwrap().unwrap().subject.unwrap().to_string(),
        "x/y#1"
    );
}

#[test]
fn a_schedule_gives_the_next_time_strictly_after() {
    let definition = compile(&bundle(TRIGGERS));
    let time = |text: &str| text.parse::<Time>().unwrap();
    let next = |text| definition.root().triggers[2].next_after(time(text));
    assert_eq!(next("2030-01-01T02:59:59.5Z"), Some(time("2030-01-01T03:00:00Z")));
    assert_eq!(next("2030-01-01T03:00:00Z"), Some(time("2030-01-02T03:00:00Z")));
}

#[test]
fn only_a_gates_mapping_sends_an_event_from_github() {
    let mut kit = Kit::new(
        "events: { approve: {}, red: { from: github, data: { report: string } }, other: { from: github } }
states:
  a:
    gate: { github: { review.approved: approve, checks.failed: { event: red, if: \"event.author == 'ci'\", data: { report: '{{ event.text }}' } } } }
    on: { approve: b, red: b, other: b }
  b: { type: final, output: '{{ event.report }}' }",
    );
    assert_eq!(kit.allowed("a", "gate:a"), ["approve"]);
    assert_eq!(kit.allowed("a", "github"), ["approve", "red"]);
    assert!(kit.send_as("gate:a", "a", "red", object(json!({ "report": "x" }))).is_err());
    assert!(kit.send_as("github", "a", "other", Object::new()).is_err());
    assert_eq!(kit.signal("a", "checks.failed", json!({ "text": "x" })), Err("not mapped".into()));
    kit.signal("a", "checks.failed", json!({ "text": "x", "author": "ci" })).unwrap();
    assert_eq!(kit.output(), "x");
}

#[test]
fn mistakes_in_triggers_and_mappings_are_found_before_a_run() {
    for (yaml, expected) in [
        ("triggers: [{ github: isues.opened }]", "did you mean `issues`?"),
        ("triggers: [{ github: issues.labelled }]", "did you mean `labeled`?"),
        ("triggers: [{ cron: '61 * * * *' }]", "is no schedule"),
        ("triggers: [{ cron: '* * * * *', command: a }]", "exactly one"),
        ("triggers: [{ command: a, if: context.x }]", "unknown name `context`"),
        ("input: { a: string }\ntriggers: [{ command: a }]", "`input` must give `a`"),
        (
            "events: { ok: {} }\ngate: { github: { review.aproved: ok } }",
            "did you mean `review.approved`?",
        ),
        ("events: { okay: {} }\ngate: { github: { issues.edited: oky } }", "did you mean `okay`?"),
        (
            "events: { ok: { from: chart } }\ngate: { github: { merged: ok } }",
            "a gate cannot send `ok`",
        ),
    ] {
        says(&mistakes(yaml), expected);
    }
}
