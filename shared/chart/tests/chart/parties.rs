//! Agents and people in steps, and steps below an agent.

use serde_json::{Value, json};
use sprag_chart::Values;

use crate::kit::{AGENTS, Kit, mistakes, object, says, sha};

fn two_steps(continues: bool) -> Kit {
    Kit::new(&format!(
        "{AGENTS}steps:
  - {{ name: one, agent: {{ name: a, prompt: First }}, returns: {{ plan: string }} }}
  - {{ name: two, agent: {{ name: a, prompt: '{{{{ steps.one.output.plan }}}}', continue: {continues} }}, returns: {{ ok: boolean }} }}"
    ))
}

fn finish(kit: &Kit, path: &str) -> Value {
    let chart = kit.definition.root();
    assert_eq!(chart.menu("a"), ["finish"]);
    chart.describe(kit.at(path).place.state, "finish").schema
}

#[test]
fn an_agent_step_ends_with_a_finish_of_its_own_shape() {
    let mut kit = two_steps(false);
    assert_eq!(kit.allowed("one", "agent:a"), ["finish"]);
    assert_eq!(finish(&kit, "one")["required"], json!(["plan"]));
    kit.send("one", "finish", json!({ "plan": "P" }));
    assert_eq!(
        (&kit.arguments("two")["prompt"], &finish(&kit, "two")["required"]),
        (&json!("P"), &json!(["ok"]))
    );
    kit.send("two", "finish", json!({ "ok": true }));
    assert_eq!(kit.output(), json!({ "ok": true }));
}

#[test]
fn the_menu_of_a_conversation_stays_the_same_across_steps() {
    let mut kit = two_steps(true);
    let first = finish(&kit, "one");
    says(
        &kit.send_as("agent:a", "one", "finish", object(json!({ "ok": true }))).unwrap_err(),
        "unknown field `ok`",
    );
    kit.send("one", "finish", json!({ "plan": "P" }));
    assert_eq!(finish(&kit, "two"), first);
    says(kit.arguments("two")["prompt"].as_str().unwrap(), r#""required":["ok"]"#);
}

#[test]
fn a_fault_fails_the_step() {
    let mut kit = two_steps(false);
    kit.fault("one");
    assert_eq!(kit.failure(), "step `one` failed: it gave out");
    let typo = format!(
        "{AGENTS}steps: [{{ name: s, agent: {{ name: a, prompt: x }}, returns: {{ plan: string }} }}]\noutput: '{{{{ steps.s.output.pln }}}}'"
    );
    says(&mistakes(&typo), "did you mean `plan`?");
}

#[test]
fn ask_is_a_gate_whose_answer_is_the_output() {
    let mut kit = Kit::new(
        "parallel:
  - { name: colour, ask: Which colour? }
  - { name: size, ask: How big?, returns: { n: integer } }
  - { name: ship, ask: { question: Ship it?, accepts: [approve, reject] } }",
    );
    assert_eq!(kit.arguments("colour"), json!({ "question": "Which colour?" }));
    assert_eq!(kit.allowed("ship", "gate:ship"), ["approve", "reject"]);
    kit.send("size", "reply", json!({ "n": 2 }));
    assert_eq!(kit.running(), ["colour", "ship"]);
    kit.send("colour", "reply", json!({ "text": "red" }));
    kit.send("ship", "reject", json!({}));
    assert_eq!(kit.output()["size"], json!({ "event": "reply", "n": 2, "commit": sha('0') }));
    assert_eq!(kit.output()["ship"]["event"], "reject");
}

#[test]
fn steps_below_an_agent_are_work_until_their_output_arrives() {
    let mut kit = Kit::new(&format!(
        "{AGENTS}events: {{ check: {{}}, finish: {{}} }}
on: {{ workspace.lost: .over }}
states:
  turn:
    agent: {{ name: a, prompt: x }}
    on: {{ finish: over, agent.fault: over }}
    states:
      idle: {{ on: {{ check: busy }} }}
      busy:
        on_done: idle
        steps:
          - {{ name: w, worker: q, retry: 2 }}
          - {{ name: r, agent: {{ name: b, prompt: y }} }}
  over: {{ type: final }}"
    ));
    let rests = |kit: &Kit| {
        kit.machine.at_rest(&kit.definition, &Values::default(), kit.at("turn").place).unwrap()
    };
    kit.send("turn", "check", json!({}));
    kit.error("turn.busy.w", "no");
    assert!(kit.running() == ["turn"] && !rests(&kit));
    kit.advance(1);
    kit.done("turn.busy.w", json!({}));
    assert!(!rests(&kit));
    assert_eq!(kit.allowed("turn.busy.r", "agent:b"), ["finish"]);
    kit.send("turn.busy.r", "finish", json!({}));
    assert_eq!(kit.outputs, ["turn.busy.r", "turn.busy"]);
    assert!(rests(&kit));
}
