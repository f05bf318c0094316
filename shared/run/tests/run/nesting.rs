//! Nested chart instances.

use serde_json::json;
use sprag_protocol::{api::Status, sandbox::Quit};

use crate::kit::{Kit, bundle};

const CHILD: &str = "
name: child
params: { factor: { type: integer, default: 1 } }
input: { n: integer }
context: { own: child }
events: { ok: {}, no: {} }
workspace: { branch: never-used }
states:
  asking: { gate: { show: { branch: '{{ workspace.branch }}' } }, on: { ok: done, no: failed } }
  done: { type: final, output: '{{ input.n * params.factor }}' }
  failed: { type: final, fail: Declined. }
";

fn nested(yaml: &str, child: &str) -> Kit {
    let head = "agents: { coder: { runner: opencode } }\nworkspace: { branch: outer }\ncontext: { own: parent, got: [] }\n";
    Kit::start(&bundle(&format!("{head}{yaml}"), &[("child.yaml", child)]), json!({})).unwrap()
}

fn using(n: u32) -> String {
    format!("use: {{ workflow: child.yaml, with: {{ factor: 10 }}, input: {{ n: {n} }} }}")
}

#[test]
fn each_use_has_its_own_context_states_and_gates_and_shares_the_workspace() {
    let collect = "on_done: { actions: [assign: { got: '{{ context.got + [event.output] }}' }] }";
    let mut kit = nested(
        &format!(
            "type: parallel\nstates: {{ a: {{ {}, {collect} }}, b: {{ {}, {collect} }} }}",
            using(1),
            using(2)
        ),
        CHILD,
    );
    assert_eq!(kit.states(), "a.asking b.asking");
    assert_eq!(
        (kit.gate("b.asking").show["branch"].as_str(), kit.view().workspaces.len()),
        (Some("outer"), 1)
    );
    kit.answer("b.asking", "ok", json!({})).unwrap();
    assert_eq!(kit.states(), "a.asking b");
    kit.answer("a.asking", "ok", json!({})).unwrap();
    assert_eq!(json!(kit.view().context), json!({ "own": "parent", "got": [20, 10] }));
}

#[test]
fn a_nested_failure_is_an_error_of_the_state_that_uses_it() {
    let mut kit = nested(
        &format!("states: {{ s: {{ {}, on_error: caught }}, caught: {{}} }}", using(1)),
        CHILD,
    );
    assert_eq!(kit.send("no"), "caught");
    let mut kit = nested(&format!("states: {{ s: {{ {} }} }}", using(1)), CHILD);
    kit.send("no");
    assert_eq!(
        (kit.view().status, kit.view().error.as_deref()),
        (Status::Failed, Some("Declined."))
    );
}

#[test]
fn leaving_the_state_ends_the_instance_and_its_events_are_its_own() {
    let mut kit = nested(
        &format!(
            "events: {{ ok: {{}} }}\nstates: {{ s: {{ {}, on: {{ ok: t }}, after: {{ 1s: t }} }}, t: {{}} }}",
            using(1)
        ),
        CHILD,
    );
    assert_eq!(kit.send("ok"), "s");
    let mut kit =
        nested(&format!("states: {{ s: {{ {}, after: {{ 1s: t }} }}, t: {{}} }}", using(1)), CHILD);
    kit.advance(1);
    assert_eq!((kit.states().as_str(), kit.view().gates), ("t", vec![]));
}

#[test]
fn a_chart_that_ends_at_once_does_so_within_the_step() {
    let kit = nested(
        "states: { s: { use: child.yaml, on_done: done }, done: { type: final, output: '{{ event.output }}' } }",
        "name: c\nstates: { end: { type: final, output: 7 } }",
    );
    assert_eq!((kit.view().seq, kit.view().output), (1, json!(7)));
}

#[test]
fn below_an_agent_its_replies_and_its_output_go_to_the_hold() {
    let on_done = "{ target: editing, actions: [answer: '{{ chain | map(attribute=\"kind\") | list + [(chain | last).output] }}'] }";
    let yaml = format!(
        "events: {{ go: {{}} }}\nstates: {{ working: {{ agent: {{ name: coder, prompt: Go. }}, states: {{ editing: {{ on: {{ go: sub }} }}, sub: {{ {}, on_done: {on_done} }} }} }} }}",
        using(3)
    );
    let mut kit = nested(&yaml, CHILD);
    let pick = kit.hold("go");
    kit.answer("working.sub.asking", "ok", json!({})).unwrap();
    assert_eq!(kit.receipt(pick).answer.unwrap()["value"], json!(["event", "output", 30]));
}

#[test]
fn a_fault_in_a_nested_chart_is_offered_to_the_states_above_its_use() {
    let child = "name: c\nagents: { inner: { runner: opencode } }\nstates: { w: { agent: { name: inner, prompt: Go. } } }";
    let mut kit =
        nested("on: { '*': .caught }\nstates: { s: { use: child.yaml }, caught: {} }", child);
    assert!(kit.definition.check().is_ok());
    kit.quit("inner", Quit::Unavailable);
    assert_eq!(kit.states(), "caught");
}
