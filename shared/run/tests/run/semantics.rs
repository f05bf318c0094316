//! The SCXML algorithm. Order is asserted as a flat list of exits and entries.

use serde_json::json;
use sprag_protocol::api::Status;

use crate::kit::{Kit, bundle, refused};

/// A chart in which `@name` logs a state's entry and exit, and a gate on the root sends any event.
fn chart(yaml: &str) -> Kit {
    let mut parts = yaml.split('@');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let (name, rest) = part.split_at(part.find(|c: char| !c.is_alphanumeric()).unwrap());
        text += &format!(
            "entry: [emit: {{ type: +{name} }}], exit: [emit: {{ type: '-{name}' }}]{rest}"
        );
    }
    Kit::new(&format!(
        "gate: {{}}\nevents: {{ e: {{}}, f: {{}}, g: {{}}, r: {{}}, git: {{}}, git.push: {{}}, gitlab: {{}} }}\n{text}"
    ))
}

fn log(kit: &mut Kit, event: &str) -> String {
    let before = kit.feed().len();
    kit.send(event);
    kit.feed()[before..]
        .iter()
        .map(|item| item["type"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn exits_go_inside_out_then_actions_then_entries_outside_in() {
    let mut kit = chart(
        "
states:
  p: { @p, type: parallel, states: { a: { @a, states: { a1: { @a1 } } }, b: { @b } }, on: { e: { target: q.y, actions: [emit: { type: act }] } } }
  q: { @q, states: { x: { @x }, y: { @y } } }",
    );
    assert_eq!(log(&mut kit, "e"), "-b -a1 -a -p act +q +y");
}

#[test]
fn a_transition_within_its_own_state_does_not_leave_it_unless_it_reenters() {
    let mut kit = chart(
        "states: { s: { @s, states: { a: { @a }, b: { @b } }, on: { e: .b, f: s, g: { target: .b, reenter: true } } } }",
    );
    assert_eq!(log(&mut kit, "e"), "-a +b");
    assert_eq!(log(&mut kit, "f"), "-b +a");
    assert_eq!(log(&mut kit, "g"), "-a -s +s +b");
}

#[test]
fn it_leaves_every_region_inside_and_enters_them_anew() {
    let mut kit = chart(
        "states: { p: { @p, type: parallel, on: { e: .a.y }, states: { a: { @a, states: { x: { @x }, y: { @y } } }, b: { @b } } } }",
    );
    assert_eq!(log(&mut kit, "e"), "-b -x -a +a +y +b");
}

#[test]
fn on_a_state_with_nothing_inside_it_is_the_same_as_no_target() {
    let mut kit = chart(
        "states: { s: { @s, after: { 10s: t }, on: { e: s, f: { target: s, reenter: true } } }, t: {} }",
    );
    kit.advance(6);
    assert_eq!(log(&mut kit, "f"), "-s +s");
    kit.advance(6);
    assert_eq!(log(&mut kit, "e"), "");
    kit.advance(4);
    assert_eq!(kit.states(), "t");
}

#[test]
fn the_root_is_never_left() {
    let mut kit = chart(
        "exit: [emit: { type: '-root' }]\non: { e: { target: .b, reenter: true } }\nstates: { a: { @a }, b: { @b } }",
    );
    assert_eq!(log(&mut kit, "e"), "-a +b");
}

#[test]
fn a_descendant_wins_a_conflict_and_else_the_earlier_region() {
    let mut kit = chart(
        "
states:
  p:
    type: parallel
    on: { e: out }
    states:
      a: { states: { x: { on: { f: '#out' } } } }
      b: { states: { x: { on: { e: y, f: y } }, y: { on: { f: x } } } }
  out: { id: out }",
    );
    assert_eq!(kit.send("e"), "p.a.x p.b.y");
    assert_eq!(kit.send("f"), "out");
}

#[test]
fn several_targets_enter_several_regions() {
    let mut kit = chart(
        "states: { s: { on: { e: [{ target: [p.a.y, '#by'] }] } }, p: { type: parallel, states: { a: { states: { x: {}, y: {} } }, b: { states: { x: {}, y: { id: by } } }, c: {} } } }",
    );
    assert_eq!(kit.send("e"), "p.a.y p.b.y p.c");
}

#[test]
fn on_keys_are_tried_in_written_order_with_wildcards() {
    let text = "states: { s: { on: { git.*: prefix, e: { guard: false, target: prefix }, '*': any, f: prefix } }, prefix: {}, any: {} }";
    for (event, state) in
        [("git", "prefix"), ("git.push", "prefix"), ("gitlab", "any"), ("e", "any"), ("f", "any")]
    {
        assert_eq!(chart(text).send(event), state, "{event}");
    }
}

#[test]
fn history_is_shallow_or_deep_and_has_a_default() {
    let text = |depth| {
        format!(
            "
states:
  out: {{ on: {{ e: s.h }} }}
  s:
    on: {{ g: out }}
    states:
      h: {{ type: history, history: {depth}, target: b }}
      a: {{}}
      b: {{ states: {{ x: {{ on: {{ f: y }} }}, y: {{}} }} }}"
        )
    };
    for (depth, again) in [("shallow", "s.b.x"), ("deep", "s.b.y")] {
        let mut kit = chart(&text(depth));
        assert_eq!(
            ["e", "f", "g", "e"].map(|event| kit.send(event)),
            ["s.b.x", "s.b.y", "out", again]
        );
    }
}

#[test]
fn eventless_transitions_come_before_raised_events() {
    let mut kit = chart(
        "states: { s: { on: { e: { target: t, actions: [raise: r] } } }, t: { always: u, on: { r: wrong } }, u: { on: { r: right } }, right: {}, wrong: {} }",
    );
    assert_eq!(kit.send("e"), "right");
}

#[test]
fn a_final_state_gives_its_parent_its_output_and_a_parallel_state_waits_for_every_region() {
    let mut kit = chart(
        "
context: { got: null }
output: '{{ context.got }}'
states:
  p:
    type: parallel
    on_done: done
    states:
      a: { on_done: { actions: [assign: { got: '{{ event.output }}' }] }, states: { x: { on: { e: end } }, end: { type: final, output: [1] } } }
      b: { states: { x: { on: { f: end } }, end: { type: final } } }
  done: { type: final }",
    );
    assert_eq!(kit.send("e"), "p.a.end p.b.x");
    assert_eq!(kit.send("f"), "done");
    assert_eq!((kit.view().status, kit.view().output), (Status::Done, json!([1])));
}

#[test]
fn a_parallel_root_ends_when_every_region_has() {
    let mut kit = chart(
        "type: parallel\noutput: both\nstates: { a: { states: { end: { type: final } } }, b: { states: { x: { on: { e: end } }, end: { type: final } } } }",
    );
    kit.send("e");
    assert_eq!(kit.view().output, "both");
}

#[test]
fn a_failing_final_state_is_an_error_that_fails_the_run_unless_it_is_handled() {
    let text = |handler| {
        format!(
            "context: {{ why: null }}\nstates: {{ s: {{ {handler} states: {{ x: {{ on: {{ e: end }} }}, end: {{ type: final, fail: No luck. }} }} }}, t: {{}} }}"
        )
    };
    let mut kit = chart(&text(""));
    kit.send("e");
    assert_eq!(
        (kit.view().status, kit.view().error.as_deref()),
        (Status::Failed, Some("No luck."))
    );
    let mut kit =
        chart(&text("on_error: { target: t, actions: [assign: { why: '{{ event.reason }}' }] },"));
    assert_eq!((kit.send("e"), kit.context("why")), ("t".into(), json!("No luck.")));
}

#[test]
fn a_timer_fires_once_not_early_and_not_after_its_state_is_left() {
    let mut kit = chart(
        "states: { a: { after: { 2h: b } }, b: { after: { 500ms: c, 3d: a }, on: { e: a } }, c: {} }",
    );
    kit.advance(7199);
    assert_eq!(kit.states(), "a");
    kit.advance(2);
    assert_eq!((kit.states().as_str(), kit.run().due_at()), ("c", None));
}

#[test]
fn invocations_start_only_for_states_that_are_active_when_the_step_ends() {
    let kit = Kit::with_agents(
        "states: { a: { command: [first], always: b }, b: { command: [second, '{{ event.type }}'] } }",
    );
    assert_eq!((kit.orders().orders.len(), kit.command("second").1.argv[1].as_str()), (1, "start"));
}

#[test]
fn a_step_that_does_not_settle_names_the_cycle() {
    let cycle = Kit::start(
        &bundle("states: { lead: { always: a }, a: { always: b }, b: { always: a } }", &[]),
        json!({}),
    );
    refused(cycle.map(drop), "did not settle in 1000 microsteps; it cycles through b -> a -> b");
}

#[test]
fn a_repeated_start_or_cancel_moves_nothing() {
    let mut kit =
        Kit::start(&bundle("input: { n: integer }\nstates: { s: {} }", &[]), json!({ "n": 1 }))
            .unwrap();
    assert!(!kit.begin(json!({ "n": 1 })).unwrap());
    refused(kit.begin(json!({ "n": 2 })), "with other input");
    assert_eq!([kit.cancel(), kit.cancel()], [Ok(true), Ok(false)]);
    refused(Kit::new("states: { s: { type: final } }").cancel(), "already ended as done");
}
