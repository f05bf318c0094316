//! Rest and holds: a test for each rule.

use serde_json::{Value, json};
use sprag_protocol::sandbox::{News, Quit};

use crate::kit::{Kit, exited};

/// An agent's state with `inside` below it, a gate above it, and a region beside it.
fn chart(inside: &str) -> Kit {
    let inside = inside.trim_start_matches('\n').replace('\n', "\n          ");
    Kit::with_agents(&format!(
        "
events: {{ go: {{}}, finish: {{}}, reply: {{ data: {{ text: string }} }}, abort: {{}}, skip: {{}}, poke: {{}}, again: {{}}, raised: {{}} }}
type: parallel
states:
  main:
    gate: {{ id: above }}
    on: {{ abort: .parked, skip: .working.editing, again: .working, poke: {{}} }}
    states:
      working:
        id: working
        agent: {{ name: coder, prompt: Go., continue: true }}
        on: {{ finish: parked, agent.fault: parked }}
        states:
          {inside}
      parked: {{ id: parked }}
  beside:
    states:
      busy: {{ command: [aside], on_done: idle }}
      idle: {{}}
"
    ))
}

const TESTING: &str = "
editing: { on: { go: testing } }
testing: { command: [test], on_done: editing, on_error: editing }";

const TWO_STEPS: &str = "
editing: { on: { go: building } }
building: { command: [build], on_done: testing }
testing: { command: [test], on_done: editing, on_error: '#parked', after: { 1m: '#parked' } }";

fn output(state: &str, code: i32) -> Option<Value> {
    Some(
        json!({ "kind": "output", "state": format!("main.working.{state}"), "output": exited(code) }),
    )
}

#[test]
fn a_state_is_not_at_rest_while_an_invocation_runs_below_it() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    kit.exit("test", 0);
    assert!(!kit.receipt(pick).outstanding);
}

#[test]
fn a_state_is_not_at_rest_while_a_timer_would_move_the_chart_inside_it() {
    let mut kit = chart("editing: { on: { go: pausing } }\npausing: { after: { 10s: editing } }");
    let pick = kit.hold("go");
    kit.advance(9);
    assert!(kit.receipt(pick).outstanding);
    kit.advance(1);
    assert!(!kit.receipt(pick).outstanding);
}

#[test]
fn a_timer_that_leads_out_or_nowhere_or_is_guarded_off_leaves_the_state_at_rest() {
    for timer in ["'#parked'", "'#working'", "{}", "{ guard: false, target: editing }"] {
        let mut kit = chart(&format!(
            "editing: {{ on: {{ go: pausing }} }}\npausing: {{ after: {{ 10s: {timer} }} }}"
        ));
        assert!(!kit.pick("go").outstanding, "{timer}");
    }
}

#[test]
fn rest_is_computed_over_all_regions() {
    let mut kit = chart(
        "
editing: { on: { go: checking } }
checking:
  type: parallel
  states:
    lint: { states: { running: { command: [lint], on_done: over }, over: {} } }
    test: { states: { running: { command: [test], on_done: over }, over: {} } }",
    );
    let pick = kit.hold("go");
    kit.exit("test", 0);
    assert!(kit.receipt(pick).outstanding);
    kit.exit("lint", 3);
    assert_eq!(kit.receipt(pick).answer, output("checking.lint.running", 3));
}

#[test]
fn rest_is_never_stored() {
    let mut kit = Kit::with_agents(
        "
context: { armed: true }
events: { go: {}, disarm: {} }
gate: {}
on: { disarm: { actions: [assign: { armed: false }] } }
states:
  working:
    agent: { name: coder, prompt: Go. }
    states:
      editing: { on: { go: pausing } }
      pausing: { after: { 1h: { guard: context.armed, target: editing } } }
",
    );
    let pick = kit.hold("go");
    assert_eq!(kit.send("disarm"), "working.pausing");
    assert!(!kit.receipt(pick).outstanding);
}

#[test]
fn an_outstanding_pick_has_its_receipt_at_once() {
    let mut kit = chart(TESTING);
    let receipt = json!(kit.pick("go"));
    assert_eq!(
        receipt,
        json!({ "pick": 1, "moved": true, "outstanding": true, "turn_complete": false, "allowed": [] })
    );
    assert_eq!(kit.view().turns[0].held.as_deref(), Some("go"));
}

#[test]
fn a_hold_is_plain_data_so_a_crash_is_only_a_longer_wait() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    kit.lose_sandbox();
    assert!(kit.receipt(pick).outstanding && kit.turn("coder").1.held);
    kit.exit("test", 1);
    assert_eq!(kit.receipt(pick).answer, output("testing", 1));
}

#[test]
fn while_the_state_is_not_at_rest_the_turns_other_picks_are_refused() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    let other = kit.pick("finish");
    assert!(!other.moved && other.refused.unwrap().contains("`go` has not been answered"));
    kit.exit("test", 0);
    assert_eq!(kit.receipt(pick).answer, output("testing", 0));

    let mut kit = chart("preparing: { command: [setup], on_done: editing }\nediting: {}");
    assert!(!kit.pick("finish").moved);
    kit.exit("setup", 0);
    assert!(kit.pick("finish").moved);
}

#[test]
fn the_output_of_an_invocation_below_is_a_reply() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    kit.exit("test", 1);
    let answer = output("testing", 1);
    let expected = json!({ "pick": 1, "moved": true, "outstanding": false, "turn_complete": false, "allowed": ["go", "finish"], "answer": answer });
    assert_eq!(json!(kit.receipt(pick)), expected);
}

#[test]
fn an_event_from_a_gate_or_an_agent_below_is_a_reply() {
    let mut kit = chart(
        "editing: { on: { go: asking } }\nasking: { gate: { id: ask }, on: { reply: editing } }",
    );
    let pick = kit.hold("go");
    kit.answer("ask", "reply", json!({ "text": "Yes." })).unwrap();
    let expected = |sender| {
        Some(
            json!({ "kind": "event", "event": "reply", "sender": sender, "data": { "text": "Yes." } }),
        )
    };
    assert_eq!(kit.receipt(pick).answer, expected("gate:ask"));

    let mut kit = chart(
        "editing: { on: { go: asking } }\nasking: { agent: { name: critic, prompt: Judge. }, on: { reply: editing } }",
    );
    let pick = kit.hold("go");
    kit.pick_with("critic", "reply", json!({ "text": "Yes." }), None).unwrap();
    assert_eq!(kit.receipt(pick).answer, expected("agent:critic"));
}

#[test]
fn a_reply_is_judged_before_the_chart_handles_it() {
    let mut kit =
        chart("editing: { on: { go: testing } }\ntesting: { command: [test], on_done: '#parked' }");
    let pick = kit.hold("go");
    kit.exit("test", 0);
    let receipt = kit.receipt(pick);
    assert_eq!(
        (receipt.answer, receipt.turn_complete, receipt.stopped),
        (output("testing", 0), true, false)
    );
}

#[test]
fn raised_events_timers_other_regions_gates_above_and_errors_are_not_replies() {
    let inside = "
editing: { on: { go: testing } }
testing: { command: [test], entry: [raise: raised], on: { raised: {} }, on_error: editing, after: { 1m: editing } }";
    let ends: [fn(&mut Kit); 3] =
        [|kit| kit.advance(60), |kit| drop(kit.send("skip")), |kit| kit.break_down("test")];
    for end in ends {
        let mut kit = chart(inside);
        let pick = kit.hold("go");
        kit.exit("aside", 0);
        end(&mut kit);
        let receipt = kit.receipt(pick);
        assert_eq!((receipt.outstanding, receipt.answer), (false, None));
    }
}

#[test]
fn an_error_goes_to_the_feed_and_never_to_the_model() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    kit.break_down("test");
    assert_eq!(
        kit.feed(),
        [json!({ "type": "error", "state": "main.working.testing", "reason": "no such folder" })]
    );
    assert!(!format!("{:?}{:?}", kit.receipt(pick), kit.orders()).contains("no such folder"));
}

fn testing_until_it_passes(answer: &str) -> Kit {
    chart(&format!(
        "
editing: {{ on: {{ go: testing }} }}
testing:
  command: [test]
  on_done:
    - {{ guard: event.output.exit_code > 0, target: testing, reenter: true }}
    - {{ target: editing, actions: [answer: '{answer}'] }}"
    ))
}

#[test]
fn the_hold_keeps_every_reply_since_the_pick_as_chain() {
    let mut kit =
        testing_until_it_passes("{{ chain | map(attribute=\"output.exit_code\") | list }}");
    for longest in [2, 40] {
        let pick = kit.hold("go");
        let codes: Vec<i32> = (0..=longest).rev().collect();
        codes.iter().for_each(|code| kit.exit("test", *code));
        assert_eq!(kit.receipt(pick).answer, Some(json!({ "kind": "answer", "value": codes })));
    }
}

#[test]
fn a_long_chain_does_not_grow_the_run_and_is_too_long_to_read() {
    let mut kit = testing_until_it_passes("{{ chain | length }}");
    kit.hold("go");
    let mut largest = |replies| {
        let sizes = (0..replies).map(|_| {
            kit.exit("test", 1);
            kit.saved.len()
        });
        sizes.max().unwrap()
    };
    let (early, late) = (largest(50), largest(950));
    assert!(late < early + 100, "{early} {late}");
    kit.exit("test", 0);
    let error = kit.view().error.unwrap();
    assert!(error.contains("`chain` has 1001 replies, and an expression can read 1000"), "{error}");
}

#[test]
fn a_hold_is_answered_when_its_state_is_at_rest_again_or_has_been_left() {
    let mut kit = chart(TWO_STEPS);
    let pick = kit.hold("go");
    kit.exit("build", 0);
    assert!(kit.receipt(pick).outstanding);
    kit.exit("test", 0);
    assert!(!kit.receipt(pick).outstanding);
    let pick = kit.hold("go");
    kit.send("abort");
    assert!(!kit.receipt(pick).outstanding);
}

#[test]
fn the_answer_is_the_last_answer_action_else_the_last_reply_else_absent() {
    let answer = |on_go: &str, on_built: &str| {
        let mut kit = chart(&format!(
            "
editing: {{ on: {{ go: {{ target: building, actions: [{on_go}] }} }} }}
building: {{ command: [build], on_done: {{ target: testing, actions: [{on_built}] }} }}
testing: {{ command: [test], on_done: editing }}"
        ));
        let pick = kit.hold("go");
        kit.exit("build", 1);
        kit.exit("test", 2);
        kit.receipt(pick).answer
    };
    let said = |value| Some(json!({ "kind": "answer", "value": value }));
    assert_eq!(answer("answer: early", "answer: late"), said(json!("late")));
    assert_eq!(answer("answer: early", ""), said(json!("early")));
    assert_eq!(answer("answer: early", "answer: null"), said(json!(null)));
    assert_eq!(answer("", ""), output("testing", 2));
    assert!(json!(chart("editing: { on: { go: {} } }").pick("go")).get("answer").is_none());
}

#[test]
fn an_answer_action_speaks_to_the_nearest_agent_state() {
    let mut kit = chart(
        "
editing: { on: { go: judging } }
judging:
  agent: { name: critic, prompt: Judge. }
  on: { go: { actions: [answer: for the critic] }, reply: editing }",
    );
    let pick = kit.hold("go");
    let inner = kit.pick_with("critic", "go", json!({}), None).unwrap();
    assert_eq!(inner.answer.unwrap()["value"], "for the critic");
    kit.pick_with("critic", "reply", json!({ "text": "Fine." }), None).unwrap();
    assert_eq!(kit.receipt(pick).answer.unwrap()["data"]["text"], "Fine.");
}

#[test]
fn an_answer_is_frozen_and_stays_readable_after_the_turn_and_the_run() {
    let mut kit = chart(TWO_STEPS);
    let pick = kit.hold("go");
    kit.exit("build", 77);
    kit.exit("test", 1);
    let frozen = kit.receipt(pick);
    assert!(!String::from_utf8_lossy(&kit.saved).contains(":77"), "the chain is dropped");
    kit.hold("go");
    kit.exit("build", 0);
    kit.send("abort");
    kit.cancel().unwrap();
    assert_eq!(kit.receipt(pick), frozen);
}

#[test]
fn a_pick_answered_within_its_own_step_has_the_answer_in_its_first_receipt() {
    let receipt = chart("editing: { on: { go: { actions: [answer: '{{ chain }}'] } } }").pick("go");
    assert_eq!(
        (receipt.outstanding, receipt.answer),
        (false, Some(json!({ "kind": "answer", "value": [] })))
    );
    let leaving =
        chart("editing: { on: { go: { target: '#parked', actions: [answer: bye] } } }").pick("go");
    assert_eq!((leaving.turn_complete, &leaving.answer.unwrap()["value"]), (true, &json!("bye")));
}

#[test]
fn allowed_is_read_after_the_route_and_is_empty_when_the_turn_is_complete() {
    let mut kit = chart(
        "editing: { on: { go: testing } }\ntesting: { command: [test], on_done: tested }\ntested: { on: { reply: editing } }",
    );
    let pick = kit.hold("go");
    kit.exit("test", 0);
    assert_eq!(kit.receipt(pick).allowed, ["finish", "reply"]);
    let last = kit.pick("finish");
    assert!(last.turn_complete && last.allowed.is_empty());
}

#[test]
fn leaving_while_marked_by_a_timer_a_gate_above_an_error_or_the_agents_end_is_stopped() {
    let ends: [fn(&mut Kit); 4] = [
        |kit| kit.advance(60),
        |kit| drop(kit.send("abort")),
        |kit| kit.break_down("test"),
        |kit| kit.quit("coder", Quit::Unavailable),
    ];
    for end in ends {
        let mut kit = chart(TWO_STEPS);
        let pick = kit.hold("go");
        kit.exit("build", 0);
        end(&mut kit);
        let receipt = kit.receipt(pick);
        assert!(receipt.stopped && receipt.turn_complete);
        assert_eq!(receipt.answer, output("building", 0), "an earlier reply is still reported");
    }
}

#[test]
fn a_reply_clears_the_mark_and_a_raised_event_changes_nothing() {
    let mut kit = chart(
        "
editing: { on: { go: testing } }
testing: { command: [test], on_done: { actions: [raise: raised] }, on: { raised: '#parked' } }",
    );
    let pick = kit.hold("go");
    kit.send("poke");
    kit.exit("test", 0);
    let receipt = kit.receipt(pick);
    assert!(receipt.turn_complete && !receipt.stopped);
}

#[test]
fn a_mark_alone_does_not_stop_a_hold_whose_state_stays() {
    let mut kit = chart(
        "editing: { on: { go: testing } }\ntesting: { command: [test], after: { 1m: editing } }",
    );
    let pick = kit.hold("go");
    kit.advance(60);
    let receipt = kit.receipt(pick);
    assert!(!receipt.outstanding && !receipt.stopped);
}

#[test]
fn nothing_is_marked_while_no_work_runs_below() {
    let mut kit = chart("editing: { on: { go: pausing } }\npausing: { after: { 10s: editing } }");
    let pick = kit.hold("go");
    kit.send("abort");
    assert!(!kit.receipt(pick).stopped);
}

#[test]
fn cancelling_stops_a_hold() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    kit.cancel().unwrap();
    let receipt = kit.receipt(pick);
    assert!(receipt.stopped && receipt.turn_complete && !receipt.outstanding);
}

#[test]
fn an_acknowledged_answer_is_no_notice() {
    let mut kit = chart(TESTING);
    let (order, pick) = kit.hold("go");
    kit.exit("test", 0);
    assert!(kit.report(News::Heard { order, pick }));
    kit.lose_sandbox();
    assert_eq!(kit.turn("coder").1.notices, []);
}

#[test]
fn an_answer_whose_state_was_left_reaches_the_continued_conversation_once() {
    let mut kit = chart(TESTING);
    let pick = kit.hold("go");
    kit.send("abort");
    kit.send("again");
    let notices = kit.prompt("coder").notices;
    assert_eq!(
        (notices.len(), notices[0].event.as_str(), &notices[0].receipt),
        (1, "go", &kit.receipt(pick))
    );
    kit.quit("coder", Quit::Stopped);
    assert_eq!(kit.turn("coder").1.notices, []);
}

#[test]
fn an_answer_whose_sandbox_went_away_comes_with_the_resumed_prompt() {
    let mut kit = chart(
        "editing: { on: { go: asking } }\nasking: { gate: { id: ask }, on: { reply: editing } }",
    );
    kit.hold("go");
    kit.lose_sandbox();
    kit.answer("ask", "reply", json!({ "text": "Yes." })).unwrap();
    let turn = kit.turn("coder").1;
    assert!(!turn.held);
    assert_eq!(turn.notices[0].receipt.answer.as_ref().unwrap()["data"]["text"], "Yes.");
}
