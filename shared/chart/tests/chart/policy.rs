//! `timeout`, `retry` and `optional`.

use serde_json::json;

use crate::kit::{AGENTS, Kit, exited, mistakes, says};

#[test]
fn a_timeout_is_an_output_and_a_command_hands_its_own_to_the_sandbox() {
    let mut kit = Kit::new("worker: q\ntimeout: 1m");
    kit.advance(60);
    assert_eq!(kit.output(), json!({ "outcome": "timeout" }));
    let kit = Kit::new("workspace: {}\nsteps: [{ name: c, command: [x], timeout: 2s }]");
    assert_eq!((&kit.arguments("c")["timeout_ms"], kit.machine.next_timer()), (&json!(2000), None));
}

#[test]
fn a_timeout_on_a_loop_spans_its_passes_and_stops_what_is_inside() {
    let mut kit =
        Kit::new("steps: [{ name: l, while: true, timeout: 1m, steps: [{ name: s, worker: q }] }]");
    kit.advance(40);
    kit.done("l.s", json!({}));
    kit.advance(20);
    assert_eq!(kit.failure(), "step `l` failed: it ran out of time");
}

#[test]
fn an_agent_out_of_time_faults_and_a_gate_needs_somewhere_to_go() {
    let mut kit = Kit::new(&format!(
        "{AGENTS}on: {{ workspace.lost: .b }}
states:
  a: {{ agent: {{ name: a, prompt: x }}, timeout: 1m, on: {{ agent.fault: b }} }}
  b: {{ gate: {{ show: {{ why: '{{{{ event.reason }}}}' }} }}, timeout: 1m, on_done: c }}
  c: {{ type: final, output: '{{{{ event.output.outcome }}}}' }}"
    ));
    kit.advance(60);
    assert_eq!(kit.arguments("b")["why"], "Agent `a` gave out: it ran out of time");
    kit.advance(60);
    assert_eq!(kit.output(), "timeout");
    says(&mistakes("gate: {}\ntimeout: 1m"), "add `on_done`");
}

#[test]
fn each_attempt_has_a_new_id_and_waits_twice_as_long() {
    let mut kit = Kit::new(
        "steps: [{ name: s, worker: q, timeout: 1m, retry: { attempts: 3, back_off: 10s } }]",
    );
    let first = kit.at("s").id;
    kit.error("s", "one");
    kit.advance(9);
    assert!(kit.running().is_empty());
    kit.advance(1);
    assert!(kit.running() == ["s"] && kit.at("s").id != first);
    kit.advance(60 + 19);
    assert!(kit.running().is_empty());
    kit.advance(1);
    kit.error("s", "three");
    assert_eq!(kit.failure(), "step `s` failed: three");
}

#[test]
fn retry_repeats_only_what_it_names_and_never_the_unknown_unasked() {
    let responded = |status| json!({ "outcome": "responded", "status": status });
    for (invocation, on, output, again) in [
        ("command: [x]", "null", exited(1), true),
        ("command: [x]", "null", exited(0), false),
        ("command: [x]", "null", json!({ "outcome": "unknown" }), false),
        ("command: [x]", "[unknown]", json!({ "outcome": "unknown" }), true),
        ("command: [x]", "error", exited(1), false),
        ("command: [x]", "[failed]", exited(1), true),
        ("http: 'https://a.test'", "[503]", responded(503), true),
        ("http: 'https://a.test'", "[503]", responded(404), false),
        ("worker: q", "[busy]", json!({ "outcome": "busy" }), true),
    ] {
        let mut kit = Kit::new(&format!(
            "workspace: {{}}\nsteps: [{{ name: s, {invocation}, retry: {{ on: {on} }} }}]"
        ));
        kit.done("s", output);
        assert_eq!(kit.machine.end.is_none(), again, "{invocation} on {on}");
    }
    says(&mistakes("run: a\nretry: { on: [timout] }"), "did you mean `timeout`?");
    says(&mistakes("retry: 2"), "`retry` goes beside an invocation");
}

#[test]
fn retry_on_steps_runs_them_all_again() {
    let mut kit = Kit::new("retry: 2\nsteps: [{ name: a, worker: q }, { name: b, worker: q }]");
    kit.done("a", json!(1));
    kit.error("b", "no");
    kit.advance(1);
    assert_eq!(kit.running(), ["a"]);
}

#[test]
fn optional_turns_an_error_into_an_output() {
    let mut kit = Kit::new("worker: q\noptional: true");
    kit.error("", "no");
    assert_eq!(kit.output(), json!({ "outcome": "error", "reason": "no" }));
    let mut kit = Kit::new("worker: q\noptional: true");
    kit.error("", r#"{"outcome":"timeout","reason":"nobody took it"}"#);
    assert_eq!(kit.output(), json!({ "outcome": "timeout", "reason": "nobody took it" }));
}

#[test]
fn a_real_output_and_one_that_stands_in_for_it_have_the_same_fields() {
    let mut kit = Kit::new("workspace: {}
steps:
  - { name: save, commit: Work, timeout: 1m }
  - { name: confirm, ask: Ship?, timeout: 1m, optional: true }
output: '{{ [steps.save.output.outcome, steps.confirm.output.event, steps.confirm.output.outcome] }}'");
    kit.done("save", json!({ "sha": null }));
    kit.advance(60);
    assert_eq!(kit.output(), json!([null, null, "timeout"]));
}

#[test]
fn a_workers_timeout_gives_its_reason_in_words() {
    let mut kit = Kit::new("steps: [{ name: s, worker: q }]");
    kit.error("s", r#"{"outcome":"timeout","reason":"nobody came"}"#);
    assert_eq!(kit.failure(), "step `s` failed: nobody came");
}

#[test]
fn a_terminal_is_retried_on_any_bad_code() {
    let mut kit =
        Kit::new("workspace: {}\nsteps: [{ name: s, interactive: {}, retry: { on: [failed] } }]");
    kit.done("s", json!({ "exit_code": 3 }));
    kit.advance(1);
    assert_eq!(kit.running(), ["s"]);
}
