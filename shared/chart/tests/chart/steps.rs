//! Sequences, `while` and `parallel`.

use serde_json::{Value, json};
use sprag_chart::{Arrival, Event, Place};

use crate::kit::{AGENTS, Kit, exited, mistakes, says};

#[test]
fn steps_run_in_order_and_a_skipped_one_gives_null() {
    let mut kit = Kit::new(
        "steps:
  - { name: a, worker: q }
  - { name: b, if: steps.a.output.n > 5, worker: q }
  - { name: c, worker: { queue: q, input: { a: '{{ steps.a.output.n }}', b: '{{ steps.b.output }}' } } }",
    );
    kit.done("a", json!({ "n": 1 }));
    assert_eq!(kit.machine.states(&kit.definition), ["c"]);
    assert_eq!(kit.arguments("c")["input"], json!({ "a": 1, "b": null }));
    kit.done("c", json!({ "outcome": "failed" }));
    assert_eq!(kit.output(), json!({ "outcome": "failed" }));
}

#[test]
fn an_unsuccessful_step_fails_its_sequence_unless_it_is_optional() {
    for (invocation, bad, good) in [
        ("command: [x]", exited(1), exited(0)),
        ("command: [x]", json!({ "outcome": "unknown" }), exited(0)),
        ("sync: {}", json!({ "outcome": "conflict" }), json!({ "outcome": "merged" })),
        ("interactive: {}", json!({ "exit_code": 2 }), json!({ "exit_code": 0 })),
        (
            "http: 'https://a.test'",
            json!({ "outcome": "responded", "status": 404 }),
            json!({ "outcome": "responded", "status": 204 }),
        ),
        ("github: { comment: hi }", json!({ "outcome": "closed" }), json!({ "outcome": "posted" })),
        ("run: other", json!({ "status": "cancelled" }), json!({ "status": "done" })),
    ] {
        let run = |optional: bool, output: &Value| {
            let mut kit = Kit::new(&format!(
                "workspace: {{}}\nsteps: [{{ name: s, optional: {optional}, {invocation} }}]"
            ));
            kit.done("s", output.clone());
            kit
        };
        says(run(false, &bad).failure(), "step `s` failed: ");
        assert_eq!(run(true, &bad).output(), bad);
        assert_eq!(run(false, &good).output(), good);
    }
}

#[test]
fn a_failure_goes_to_on_error_which_can_read_the_step() {
    let mut kit = Kit::new(
        "workspace: {}
states:
  build: { steps: [{ name: test, command: [x] }, { name: never, command: [y] }], on_error: told }
  told: { type: final, output: ['{{ event.reason }}', '{{ steps.test.output.exit_code }}'] }",
    );
    kit.done("build.test", exited(3));
    assert_eq!(kit.output(), json!(["step `build.test` failed: it exited with 3: the tail", 3]));
}

#[test]
fn steps_see_the_event_that_entered_their_state_and_stop_when_it_is_left() {
    let mut kit = Kit::new(
        "events: { go: { data: { n: integer } } }
states:
  idle: { gate: {}, on: { go: busy } }
  busy:
    after: { 1m: idle }
    steps:
      - { name: a, worker: q }
      - { name: each, for_each: [1], steps: [{ name: b, worker: { queue: q, input: { n: '{{ event.n }}' } } }] }",
    );
    kit.send("idle", "go", json!({ "n": 7 }));
    kit.done("busy.a", json!({}));
    assert_eq!(kit.arguments("busy.each.0.b")["input"]["n"], 7);
    kit.advance(60);
    assert_eq!((kit.running(), kit.machine.instances().count()), (vec!["idle".into()], 1));
}

#[test]
fn a_lost_workspace_fails_a_step_that_has_no_route_for_it() {
    let lose = |yaml: &str| {
        let mut kit = Kit::new(&format!("{AGENTS}{yaml}"));
        kit.step(|step| {
            let event = Event::own("workspace.lost", [("reason", step.values.encode(&"gone")?)]);
            Ok(Some(Arrival::Lost(Place::ROOT, event)))
        })
        .unwrap();
        kit
    };
    assert_eq!(
        lose("steps: [{ name: a, command: [x] }]").failure(),
        "step `a` failed: workspace.lost: gone"
    );
    assert_eq!(
        lose("steps: [{ name: a, command: [x], optional: true }, { name: b, worker: q }]")
            .running(),
        ["b"]
    );
    let routed = "states: { s: { steps: [{ name: a, command: [x] }], on: { workspace.lost: t } }, t: { worker: q } }";
    assert_eq!(lose(routed).running(), ["t"]);
}

#[test]
fn a_poll_then_a_fan_out() {
    let mut kit = Kit::new(
        "steps:
  - name: poll
    while: not (steps.look.output and steps.look.output.up)
    steps: [{ name: look, worker: { queue: health, input: { pass: '{{ loop.iteration }}', last: '{{ steps.look.output }}' } } }]
  - name: all
    for_each: [4, 5, 6]
    concurrency: 2
    steps: [{ name: double, worker: { queue: maths, input: { n: '{{ loop.item }}' } } }]
output:
  passes: '{{ steps.poll.output.iterations }}'
  before: '{{ steps.look.executions }}'
  doubles: \"{{ steps.all.output | map(attribute='value') | list }}\"",
    );
    let mut last = Value::Null;
    for pass in 0..3 {
        assert_eq!(kit.arguments("poll.look")["input"], json!({ "pass": pass, "last": last }));
        last = json!({ "up": pass == 2 });
        kit.done("poll.look", last.clone());
    }
    assert_eq!(kit.running(), ["all.0.double", "all.1.double"]);
    for path in ["all.1.double", "all.2.double", "all.0.double"] {
        let n = kit.arguments(path)["input"]["n"].as_i64().unwrap();
        kit.done(path, json!({ "value": n * 2 }));
    }
    assert_eq!(
        kit.output(),
        json!({ "passes": 3, "before": [{ "up": false }, { "up": false }], "doubles": [8, 10, 12] })
    );
}

#[test]
fn a_condition_that_is_no_boolean_or_a_loop_past_its_max_fails_clearly() {
    let steps = "steps: [{ name: s, if: false, worker: q }]";
    assert_eq!(
        Kit::new(&format!("while: '1'\n{steps}")).failure(),
        "main.yaml:2:8: a condition must give true or false, not an integer"
    );
    says(
        Kit::new(&format!("while: true\n{steps}")).failure(),
        "after 100 passes, which is its `max`",
    );
    says(Kit::new("steps: [{ name: s, if: input, worker: q }]").failure(), "not an object");
    assert_eq!(
        Kit::new(&format!("while: loop.iteration < 2\nmax: 2\n{steps}")).output(),
        json!({ "iterations": 2 })
    );
}

#[test]
fn a_late_pass_costs_what_an_early_one_does() {
    let mut kit = Kit::new(
        "while: steps.s.executions | length < 9999
max: 10000
steps: [{ name: s, worker: q }]
output: \"{{ steps.s.executions | map(attribute='n') | list }}\"",
    );
    let mut written = Vec::new();
    for n in 0..10_000 {
        assert_eq!(kit.loads, 0);
        kit.done("s", json!({ "n": n }));
        written.push(kit.written);
    }
    let (early, late): (usize, usize) =
        (written[1000..2000].iter().sum(), written[8990..9990].iter().sum());
    assert!(late < early * 102 / 100, "{early} then {late}");
    assert!(written[..9999].iter().all(|bytes| *bytes < 2000));
    assert_eq!(kit.output(), json!((0..9999).collect::<Vec<_>>()));
}

#[test]
fn loops_of_skipped_steps_settle_in_one_step() {
    let steps = "steps: [{ name: s, if: false, worker: q }]";
    let kit = Kit::new(&format!("while: loop.iteration < 10000\nmax: 10000\n{steps}"));
    assert_eq!(kit.output(), json!({ "iterations": 10_000 }));
    let kit = Kit::new(&format!("for_each: range(1000)\n{steps}"));
    assert_eq!(kit.output(), json!(vec![Value::Null; 1000]));
}

#[test]
fn branches_run_together_and_all_end_before_one_fails_them() {
    let yaml = "parallel:
  - { name: a, worker: q }
  - { name: b, steps: [{ name: b1, worker: q }, { name: b2, worker: q }] }
  - { name: c, if: false, worker: q }";
    let mut kit = Kit::new(yaml);
    assert_eq!(kit.running(), ["a", "b.b1"]);
    for (path, n) in [("b.b1", 1), ("b.b2", 2), ("a", 3)] {
        kit.done(path, json!(n));
    }
    assert_eq!(kit.output().to_string(), r#"{"a":3,"b":2,"c":null}"#);

    let mut kit = Kit::new(yaml);
    kit.error("b.b1", "no");
    kit.done("a", json!(1));
    assert_eq!(kit.failure(), "step `b.b1` failed: no");

    let mut kit = Kit::new(&format!("fail_fast: true\n{yaml}"));
    kit.error("a", "no");
    assert_eq!(kit.failure(), "step `a` failed: no");
}

#[test]
fn a_templates_own_loop_hides_the_steps_only_inside_it() {
    let kit = Kit::new(
        "for_each: [x]\nsteps: [{ name: s, worker: { queue: q, input: { t: '{% for n in [5, 6] %}{{ loop.index }}{% endfor %}{{ loop.item }}' } } }]",
    );
    assert_eq!(kit.arguments("0.s")["input"]["t"], "12x");
}

#[test]
fn mistakes_in_steps_are_found_before_a_run() {
    for (yaml, expected) in [
        ("steps: [{ name: a, wroker: q }]", "2:20: unknown field `wroker`; did you mean `worker`?"),
        ("steps: [{ name: a }]", "a step needs an invocation"),
        ("steps: [{ worker: q }]", "`name` is required"),
        ("steps: []", "at least one"),
        ("steps: [{ name: a, worker: q }, { name: a, worker: q }]", "another step is named `a`"),
        ("steps: [{ name: a, worker: q }]\nstates: { b: {} }", "`steps` or `states`, not both"),
        ("steps: [{ name: a, worker: q, max: 2 }]", "`max` goes beside `while`"),
        ("steps: [{ name: a, while: true }]", "needs a list of `steps`"),
        ("steps: [{ name: a, gate: {} }]", "with `ask`"),
        ("steps: [{ name: a, commit: m }]", "`a` needs a sandbox"),
        (
            "steps: [{ name: look, worker: q }]\noutput: '{{ steps.lok.output }}'",
            "3:13: unknown field of `steps`: `lok`; did you mean `look`?",
        ),
        ("steps: [{ name: a, worker: q, if: steps.a.ouput }]", "did you mean `output`?"),
        ("steps: [{ name: a, run: b, if: steps.a.output.staus }]", "did you mean `status`?"),
        ("steps: [{ name: a, worker: q, if: loop.item }]", "unknown name `loop`"),
        ("while: loop.item\nsteps: [{ name: a, worker: q }]", "unknown field of `loop`: `item`"),
        (
            "for_each: [1]\nsteps: [{ name: a, worker: q }]\noutput: '{{ steps.a }}'",
            "unknown field of `steps`: `a`",
        ),
    ] {
        says(&mistakes(yaml), expected);
    }
}
