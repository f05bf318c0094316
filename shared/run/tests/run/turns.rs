//! Turns and picks: a test for each rule.

use serde_json::json;
use sprag_protocol::{
    api::Status,
    sandbox::{Again, News, Quit},
};
use sprag_run::Refusal;

use crate::kit::{Kit, mistakes, refused};

const LOOP: &str = "
context: { sender: null, fault: null }
events:
  note: { data: { text: string? } }
  plan: {}
  unplan: {}
  finish: { description: Done., data: { summary: string? } }
  redo: {}
  again: {}
  approve: {}
on: { approve: .done }
states:
  working:
    agent: { name: coder, continue: true, prompt: '{{ \"brief\" if agent.fresh else \"more\" }}' }
    after: { 1h: review }
    states:
      editing: { on: { plan: planned } }
      planned: { on: { unplan: editing } }
    on:
      note: { actions: [assign: { sender: '{{ event.sender }}' }] }
      redo: { target: working, reenter: true }
      finish: review
      agent.fault: { target: review, actions: [assign: { fault: '{{ event.agent }}|{{ event.reason }}' }] }
  review: { gate: {}, on: { again: working } }
  done: { type: final }
";

fn menu(kit: &Kit, agent: &str) -> Vec<String> {
    kit.turn(agent).1.menu.into_iter().map(|one| one.event).collect()
}

#[test]
fn a_turn_is_one_invocation_of_an_agent_by_its_state() {
    let mut kit = Kit::with_agents(LOOP);
    let first = kit.turn("coder").0;
    assert_eq!(kit.view().turns[0].state, "working");
    kit.pick("finish");
    assert!(kit.view().turns.is_empty());
    kit.send("again");
    assert_ne!(kit.turn("coder").0, first);
}

#[test]
fn an_agent_moves_the_chart_only_by_picks() {
    let mut kit = Kit::with_agents(LOOP);
    let order = kit.turn("coder").0;
    assert!(!kit.report(News::Output { order, output: json!({ "outcome": "exited" }) }));
    assert_eq!(kit.states(), "working.editing");
    assert!(kit.pick("plan").moved);
    assert_eq!(kit.states(), "working.planned");
}

#[test]
fn only_declared_events_can_be_picked() {
    let mut kit = Kit::with_agents(LOOP);
    kit.prompt("coder");
    let before = kit.saved.clone();
    let refusal =
        refused(kit.pick_with("coder", "finnish", json!({}), None), "did you mean `finish`?");
    assert!(
        matches!(refusal, Refusal::Invalid { allowed, .. } if allowed == ["note", "plan", "finish", "redo"])
    );
    refused(kit.pick_with("coder", "agent.fault", json!({}), None), "unknown event");
    refused(
        kit.pick_with("coder", "finish", json!({ "summary": 3 }), None),
        "`summary` must be a string",
    );
    assert_eq!(kit.saved, before);
}

#[test]
fn an_event_from_the_chart_or_raised_with_no_from_cannot_be_sent() {
    let mut kit = Kit::with_agents(
        "
events: { own: { from: chart }, raised: {}, both: { from: agent } }
states:
  working:
    agent: { name: coder, prompt: Go. }
    on: { own: done, raised: done, both: done }
  elsewhere: { entry: [raise: raised, raise: both] }
  done: { type: final }
",
    );
    assert_eq!(menu(&kit, "coder"), ["both"]);
    assert!(!kit.pick("own").moved);
    assert!(!kit.pick("raised").moved);
    assert!(kit.pick("both").moved);
}

const OWNERS: &str = "
events: { finish: {}, reply: {}, verdict: {}, approve: {}, give_up: { from: agent }, abort: { from: gate } }
on: { approve: .done, give_up: .done }
states:
  working:
    agent: { name: coder, prompt: Go. }
    type: parallel
    on: { finish: done, abort: done }
    states:
      asking: { gate: {}, on: { reply: {} } }
      judging: { agent: { name: critic, prompt: Judge. }, on: { verdict: {} } }
  done: { type: final }
";

#[test]
fn a_transition_belongs_to_the_party_of_its_own_state_or_the_nearest_above() {
    let mut kit = Kit::with_agents(OWNERS);
    assert_eq!(menu(&kit, "coder"), ["finish", "give_up"]);
    assert_eq!(menu(&kit, "critic"), ["verdict", "give_up"]);
    assert!(!kit.pick_with("critic", "finish", json!({}), None).unwrap().moved);
    assert!(!kit.pick_with("critic", "reply", json!({}), None).unwrap().moved);
    refused(kit.answer("working.asking", "finish", json!({})), "does not take `finish`");
    assert_eq!(kit.view().status, Status::Active);
}

#[test]
fn a_transition_with_no_party_above_belongs_to_gates() {
    let mut kit = Kit::with_agents(LOOP);
    assert!(!kit.pick("approve").moved);
    kit.pick("finish");
    assert_eq!(kit.send("approve"), "done");
}

#[test]
fn from_overrides_whom_a_transition_belongs_to() {
    let mut kit = Kit::with_agents(OWNERS);
    assert_eq!(kit.accepts("working.asking"), ["reply", "approve", "abort"]);
    assert_eq!(kit.send("abort"), "done");
    let mut kit = Kit::with_agents(OWNERS);
    assert!(kit.pick_with("critic", "give_up", json!({}), None).unwrap().moved);
}

#[test]
fn from_never_lets_one_turn_speak_for_another() {
    let mut kit = Kit::with_agents(
        "
events: { finish: { from: agent } }
type: parallel
states:
  a: { states: { working: { agent: { name: coder, prompt: Go. }, on: { finish: over } }, over: {} } }
  b: { states: { working: { agent: { name: critic, prompt: Go. }, on: { finish: over } }, over: {} } }
",
    );
    kit.pick("finish");
    assert_eq!(kit.states(), "a.over b.working");
}

#[test]
fn the_server_stamps_the_sender() {
    let mut kit = Kit::with_agents(LOOP);
    refused(
        kit.pick_with("coder", "note", json!({ "sender": "gate:review" }), None),
        "unknown field `sender`",
    );
    kit.pick("note");
    assert_eq!(kit.context("sender"), "agent:coder");
    assert!(
        mistakes("events: { e: { data: { sender: string } } }")
            .contains("sprag sets `event.sender`")
    );
}

#[test]
fn the_menu_is_every_event_the_agent_can_pick_anywhere_in_declared_order() {
    let kit = Kit::with_agents(LOOP);
    assert_eq!(menu(&kit, "coder"), ["note", "plan", "unplan", "finish", "redo"]);
    let finish = &kit.turn("coder").1.menu[3];
    assert_eq!(finish.description.as_deref(), Some("Done."));
    assert_eq!(finish.schema["properties"]["summary"]["type"], "string");
}

#[test]
fn the_menu_never_changes_in_a_conversation() {
    let mut kit = Kit::with_agents(
        "
events: { next: {}, finish: {} }
states:
  first: { agent: { name: coder, prompt: Plan., continue: true }, on: { next: second } }
  second: { agent: { name: coder, prompt: Code., continue: true }, on: { finish: done } }
  done: { type: final }
",
    );
    let first = kit.prompt("coder");
    kit.pick("next");
    let second = kit.turn("coder").1;
    assert_eq!((&first.menu, first.conversation), (&second.menu, second.conversation));
    assert_eq!((first.allowed, second.allowed), (vec!["next".into()], vec!["finish".into()]));
}

#[test]
fn allowed_picks_are_those_the_chart_would_take_and_a_guard_on_data_counts_as_passing() {
    let mut kit = Kit::with_agents(
        "
context: { open: false }
events: { shut: {}, open: {}, sized: { data: { n: integer } } }
states:
  working:
    agent: { name: coder, prompt: Go. }
    on:
      shut: { guard: context.open }
      open: { guard: not context.open, actions: [assign: { open: true }] }
      sized: { guard: event.n > 1 }
",
    );
    assert_eq!(kit.turn("coder").1.allowed, ["open", "sized"]);
    assert_eq!(kit.pick("open").allowed, ["shut", "sized"]);
    let small = kit.pick_with("coder", "sized", json!({ "n": 1 }), None).unwrap();
    assert!(!small.moved && small.refused.unwrap().contains("with this data"));
}

#[test]
fn allowed_picks_are_stated_with_the_prompt_and_in_every_receipt() {
    let mut kit = Kit::with_agents(LOOP);
    assert_eq!(kit.turn("coder").1.allowed, ["note", "plan", "finish", "redo"]);
    assert_eq!(kit.pick("plan").allowed, ["note", "unplan", "finish", "redo"]);
}

#[test]
fn a_pick_outside_the_allowed_moves_nothing_and_names_them() {
    let mut kit = Kit::with_agents(LOOP);
    let receipt = kit.pick("unplan");
    assert!(!receipt.moved && !receipt.turn_complete);
    assert_eq!(
        receipt.refused.unwrap(),
        "`unplan` is not allowed now; you can pick: note, plan, finish, redo"
    );
    assert_eq!(receipt.allowed, ["note", "plan", "finish", "redo"]);
    assert_eq!(kit.states(), "working.editing");
}

#[test]
fn a_pick_with_a_target_inside_the_state_or_with_none_keeps_the_turn_open() {
    let mut kit = Kit::with_agents(LOOP);
    let turn = kit.turn("coder").0;
    assert!(!kit.pick("plan").turn_complete);
    assert!(!kit.pick("note").turn_complete);
    assert_eq!((kit.turn("coder").0, kit.orders().stop), (turn, vec![]));
}

#[test]
fn leaving_or_reentering_the_state_for_any_reason_ends_the_turn_and_stops_the_agent() {
    let ways: [fn(&mut Kit); 4] = [
        |kit| assert!(kit.pick("finish").turn_complete),
        |kit| assert!(kit.pick("redo").turn_complete),
        |kit| kit.advance(3600),
        |kit| assert!(kit.cancel().unwrap()),
    ];
    for leave in ways {
        let mut kit = Kit::with_agents(LOOP);
        kit.prompt("coder");
        let turn = kit.turn("coder").0;
        leave(&mut kit);
        let orders = kit.orders();
        assert_eq!(orders.stop, [turn]);
        assert!(orders.orders.iter().all(|order| order.id != turn));
        refused(kit.pick_number(turn, 2, "note", json!({}), None), "is over");
    }
}

#[test]
fn an_agent_that_stops_with_its_turn_open_is_nudged_twice() {
    let mut kit = Kit::with_agents(LOOP);
    let conversation = kit.turn("coder").1.conversation;
    for attempt in [2, 3] {
        kit.quit("coder", Quit::Stopped);
        let turn = kit.turn("coder").1;
        assert_eq!(
            (turn.attempt, turn.again, turn.conversation),
            (attempt, Some(Again::Nudge), conversation)
        );
    }
    kit.quit("coder", Quit::Stopped);
    assert_eq!(kit.states(), "review");
}

#[test]
fn an_agent_that_runs_away_is_restarted_once() {
    let mut kit = Kit::with_agents(LOOP);
    let conversation = kit.turn("coder").1.conversation;
    kit.quit("coder", Quit::RanAway);
    let turn = kit.turn("coder").1;
    assert_eq!((turn.again, turn.prompted), (Some(Again::Restart), false));
    assert_ne!(turn.conversation, conversation);
    kit.quit("coder", Quit::RanAway);
    assert_eq!(kit.states(), "review");
}

#[test]
fn a_model_error_that_retries_do_not_mend_is_a_fault_with_agent_and_reason() {
    let mut kit = Kit::with_agents(LOOP);
    kit.quit("coder", Quit::ModelError);
    kit.quit("coder", Quit::ModelError);
    assert_eq!(kit.turn("coder").1.again, Some(Again::Retry));
    kit.quit("coder", Quit::ModelError);
    assert_eq!(
        kit.context("fault"),
        "coder|Agent `coder` gave out: its model kept failing (exit status: 0)"
    );
}

#[test]
fn a_fault_is_offered_to_that_turns_state_and_its_ancestors_alone() {
    let mut kit = Kit::with_agents(
        "
type: parallel
states:
  other: { states: { calm: { on: { agent.fault: alarmed } }, alarmed: {} } }
  own:
    on: { agent.fault: .caught }
    states:
      working:
        agent: { name: coder, prompt: Go. }
        states: { inner: { on: { agent.fault: wrong } }, wrong: {} }
      caught: {}
",
    );
    kit.quit("coder", Quit::Unavailable);
    assert_eq!(kit.states(), "other.calm own.caught");
}

#[test]
fn after_a_fault_the_next_turn_starts_a_fresh_conversation() {
    let mut kit = Kit::with_agents(LOOP);
    let first = kit.prompt("coder");
    kit.pick("finish");
    kit.send("again");
    let second = kit.turn("coder").1;
    assert_eq!(
        (second.conversation, second.brief.follow_up.as_deref()),
        (first.conversation, Some("more"))
    );
    kit.quit("coder", Quit::Unavailable);
    kit.send("again");
    let third = kit.turn("coder").1;
    assert_ne!(third.conversation, first.conversation);
    assert_eq!((third.brief.prompt.as_str(), third.brief.follow_up), ("brief", None));
}

#[test]
fn a_prompt_need_only_render_for_the_conversation_that_it_gets() {
    let mut kit = Kit::with_agents(
        "
events: { redo: { data: { notes: string } } }
states:
  working:
    agent: { name: coder, continue: true, prompt: '{% if agent.fresh %}Start.{% else %}{{ event.notes }}{% endif %}' }
    on: { redo: { target: working, reenter: true } }
",
    );
    kit.pick_with("coder", "redo", json!({ "notes": "Again." }), None).unwrap();
    let brief = kit.turn("coder").1.brief;
    assert_eq!((brief.prompt.as_str(), brief.follow_up.as_deref()), ("Start.", Some("Again.")));
}

#[test]
fn a_clean_exit_is_never_success() {
    let mut kit = Kit::with_agents("states: { working: { agent: { name: coder, prompt: Go. } } }");
    (0..3).for_each(|_| kit.quit("coder", Quit::Stopped));
    assert_eq!(kit.view().status, Status::Failed);
    assert!(kit.view().error.unwrap().starts_with("agent.fault: Agent `coder` gave out"));
}

#[test]
fn a_lost_sandbox_is_not_the_agents_fault_and_the_turn_resumes() {
    let mut kit = Kit::with_agents(LOOP);
    let (id, before) = kit.turn("coder");
    for _ in 0..8 {
        kit.pick("note");
        let old = kit.sandbox();
        kit.lose_sandbox();
        assert_eq!(kit.orders_of(old), Err(Refusal::Superseded));
    }
    let (same, turn) = kit.turn("coder");
    assert_eq!(
        (same, turn.conversation, turn.picks, turn.again),
        (id, before.conversation, 8, Some(Again::Resume))
    );
    kit.quit("coder", Quit::Stopped);
    kit.quit("coder", Quit::Stopped);
    assert_eq!(kit.states(), "working.editing");
}

#[test]
fn check_refuses_a_chart_with_no_route_for_a_fault_or_a_lost_workspace() {
    let chart = |on: &str| {
        format!(
            "agents: {{ a: {{ runner: opencode }} }}\nworkspace: {{}}\non: {{ {on} }}\nstates: {{ s: {{ agent: {{ name: a, prompt: Go. }} }}, t: {{}} }}"
        )
    };
    assert!(mistakes(&chart("workspace.lost: .t")).contains("`agent.fault` has no route from `s`"));
    assert!(mistakes(&chart("agent.fault: .t")).contains("`workspace.lost` has no route from `s`"));
    assert_eq!(mistakes(&chart("agent.*: .t, workspace.lost: .t")), "");
}

#[test]
fn check_refuses_an_agent_nested_under_itself() {
    let nested = "
agents: { a: { runner: opencode } }
workspace: {}
on: { '*': .outer }
states:
  outer:
    agent: { name: a, prompt: Go. }
    states: { inner: { agent: { name: a, prompt: Go. } } }
";
    assert_eq!(
        mistakes(nested),
        "main.yaml:9:15: agent `a` in `outer.inner` is nested under its own turn in `outer`; declare a second agent"
    );
}

#[test]
fn a_repeated_pick_gives_the_same_receipt_and_another_under_its_number_is_a_conflict() {
    let mut kit = Kit::with_agents(LOOP);
    let turn = kit.turn("coder").0;
    let receipts = ["unplan", "plan", "finish"].map(|event| kit.pick(event));
    let before = kit.saved.clone();
    for (receipt, event) in receipts.iter().zip(["unplan", "plan", "finish"]) {
        assert_eq!(&kit.pick_number(turn, receipt.pick, event, json!({}), None).unwrap(), receipt);
    }
    refused(kit.pick_number(turn, 2, "note", json!({}), None), "already made");
    assert_eq!(kit.saved, before);
}

#[test]
fn picks_come_in_order() {
    let mut kit = Kit::with_agents(LOOP);
    let turn = kit.turn("coder").0;
    refused(kit.pick_number(turn, 0, "note", json!({}), None), "is 1, not 0");
    refused(kit.pick_number(turn, 2, "note", json!({}), None), "is 1, not 2");
}

#[test]
fn a_sandbox_speaks_for_no_turn_of_another_workspace() {
    let mut kit = Kit::with_agents(
        "
events: { finish: {} }
type: parallel
states:
  a: { agent: { name: coder, prompt: Go. }, on: { finish: {} } }
  b: { workspace: {}, agent: { name: critic, prompt: Go. } }
",
    );
    let coder = kit.view().turns[0].id;
    assert!(matches!(
        kit.pick_number(coder, 1, "finish", json!({}), None),
        Err(Refusal::Forbidden(_))
    ));
    assert!(!kit.report(News::Quit {
        order: coder,
        attempt: 1,
        how: Quit::Unavailable,
        detail: String::new()
    }));
}
