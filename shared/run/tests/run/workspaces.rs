//! Workspaces, their sandboxes and the outbox.

use serde_json::json;
use sprag_protocol::{
    api::Status,
    sandbox::{Checkout, News},
};
use sprag_run::{Effect, Input, Performed, Refusal};

use crate::kit::{BASE, Kit, at_commit, bundle, exited};

const DAY: i64 = 86_400;

const COMMAND: &str = "
context: { outcome: null }
events: { again: {}, end: {} }
on: { workspace.lost: .lost }
states:
  running: { command: [make], on_done: { target: parked, actions: [assign: { outcome: '{{ event.output.outcome }}' }] } }
  parked: { gate: {}, on: { again: running, end: done } }
  lost: { gate: { show: { why: '{{ event.reason }}' } }, on: { again: running } }
  done: { type: final }
";

fn effects(kit: &Kit) -> Vec<(&'static str, u32)> {
    let named = |effect: &Effect| match effect {
        Effect::Start(sandbox) => Some(("start", sandbox.generation)),
        Effect::Stop(sandbox) => Some(("stop", sandbox.generation)),
        Effect::Remove(sandbox) => Some(("remove", sandbox.generation)),
        _ => None,
    };
    kit.effects.iter().filter_map(named).collect()
}

#[test]
fn an_idle_sandbox_sleeps_and_the_next_order_wakes_a_new_one() {
    let mut kit = Kit::with_agents(COMMAND);
    kit.exit("make", 0);
    kit.advance(299);
    assert!(kit.view().workspaces[0].awake);
    kit.advance(1);
    assert_eq!(
        (kit.orders_of(kit.sandbox()), kit.run().due_at()),
        (Err(Refusal::Superseded), None)
    );
    kit.send("again");
    assert_eq!(effects(&kit), [("start", 1), ("stop", 1), ("start", 2)]);
}

#[test]
fn a_command_that_may_have_begun_is_never_run_again() {
    let mut kit = Kit::with_agents(COMMAND);
    let order = kit.command("make").0;
    kit.lose_sandbox();
    assert_eq!(kit.command("make").0, order);
    kit.report(News::Began { order });
    kit.lose_sandbox();
    assert_eq!((kit.states().as_str(), kit.context("outcome")), ("parked", json!("unknown")));
}

#[test]
fn a_repeated_report_changes_nothing_and_brings_back_no_older_head() {
    let mut kit = Kit::with_agents(COMMAND);
    let news =
        News::Output { order: kit.command("make").0, output: json!({ "outcome": "exited" }) };
    assert!(kit.report_from(kit.sandbox(), news.clone(), at_commit('a')).unwrap());
    assert!(!kit.report_from(kit.sandbox(), news, at_commit('b')).unwrap());
}

#[test]
fn a_clean_workspace_is_removed_and_the_run_expires_after_90_days() {
    let mut kit = Kit::with_agents(COMMAND);
    kit.exit("make", 0);
    kit.send("end");
    assert_eq!(effects(&kit), [("start", 1), ("remove", 1)]);
    kit.advance(0);
    assert_eq!(kit.run().expires_at().unwrap().timestamp(), 90 * DAY);
}

#[test]
fn work_that_was_never_pushed_keeps_its_volume_for_seven_days() {
    let dirty = Checkout { dirty: true, ..Default::default() };
    let elsewhere = Checkout { elsewhere: true, ..Default::default() };
    for checkout in [at_commit('a'), Some(dirty), Some(elsewhere)] {
        let mut kit = Kit::with_agents(COMMAND);
        kit.report(News::Began { order: kit.command("make").0 });
        kit.cancel().unwrap();
        kit.stopped(checkout);
        assert_eq!(kit.view().workspaces[0].kept_until.unwrap().timestamp(), 7 * DAY);
        kit.advance(7 * DAY - 1);
        assert_eq!(effects(&kit), [("start", 1), ("stop", 1)]);
        kit.advance(1);
        assert_eq!((effects(&kit)[2], kit.view().workspaces), (("remove", 1), vec![]));
    }
}

#[test]
fn a_sandbox_that_does_not_stop_in_time_is_ended_and_its_volume_kept() {
    let mut kit = Kit::with_agents(COMMAND);
    kit.report(News::Began { order: kit.command("make").0 });
    kit.cancel().unwrap();
    kit.advance(30);
    assert_eq!(effects(&kit), [("start", 1), ("stop", 1)]);
    assert!(kit.view().workspaces[0].kept_until.is_some());
}

#[test]
fn a_lost_workspace_reaches_the_chart_with_its_reason_and_later_work_gets_a_new_one() {
    let mut kit = Kit::with_agents(COMMAND);
    let first = kit.sandbox().workspace;
    kit.report(News::Lost { reason: "its volume is gone".into() });
    assert_eq!(kit.gate("lost").show["why"], "its volume is gone");
    assert_eq!(effects(&kit), [("start", 1), ("remove", 1)]);
    kit.send("again");
    assert_ne!(kit.sandbox().workspace, first);
    kit.exit("make", 0);
}

#[test]
fn a_sandbox_that_keeps_dying_loses_its_workspace_and_keeps_its_volume() {
    let mut kit = Kit::with_agents(COMMAND);
    (0..5).for_each(|_| kit.lose_sandbox());
    assert_eq!(kit.gate("lost").show["why"], "its sandbox died 5 times in a row: evicted");
    assert!(kit.view().workspaces[0].kept_until.is_some());
}

fn unobliged(yaml: &str) -> Kit {
    let mut kit = Kit::unstarted(&bundle(&format!("workspace: {{}}\n{yaml}"), &[]));
    kit.obliging = false;
    kit.begin(json!({})).unwrap();
    kit
}

#[test]
fn a_chart_that_retries_a_workspace_which_cannot_be_made_fails_in_the_end() {
    let mut kit = unobliged("on: { workspace.lost: .s }\nstates: { s: { command: [make] } }");
    (0..5).for_each(|_| assert!(kit.report(News::Lost { reason: "cannot clone".into() })));
    assert_eq!(
        (kit.view().status, kit.view().error.as_deref()),
        (Status::Failed, Some("5 workspaces in a row were lost: cannot clone"))
    );
}

#[test]
fn an_invocation_that_reads_the_base_waits_for_the_clone() {
    let mut kit = unobliged("command: [log, '{{ workspace.base[:4] }}']");
    assert_eq!(kit.orders().orders, []);
    kit.report(News::Prepared { base: Some(BASE.into()) });
    assert_eq!(kit.command("log").1.argv, ["log", "ba5e"]);
    kit.exit("log", 0);
    assert_eq!(kit.view().output["exit_code"], 0);
}

#[test]
fn a_task_is_leased_again_only_when_its_lease_ends_and_a_stale_attempt_is_ignored() {
    let mut kit = unobliged(COMMAND);
    kit.advance(59);
    assert_eq!(effects(&kit).len(), 1);
    kit.advance(1);
    assert_eq!(effects(&kit).len(), 2);
    let mut performed =
        |attempt, outcome| kit.apply(|_| Input::Performed { task: 1, attempt, outcome }).unwrap();
    assert!(!performed(1, Performed::Refused("late".into())));
    assert!(performed(2, Performed::Later("there is no room".into())));
    assert!(!performed(2, Performed::Later("there is no room".into())));
    assert_eq!(kit.view().workspaces[0].waiting.as_deref(), Some("there is no room"));
    kit.advance(1);
    assert_eq!(effects(&kit).len(), 3);
}

#[test]
fn a_failed_item_goes_on_in_its_kept_volume_or_else_in_a_new_one() {
    let yaml = "for_each: [x]
steps: [{ name: group, workspace: {}, steps: [{ name: a, command: [a] }, { name: b, command: [b] }] }]";
    for (days, reused) in [(6, true), (8, false)] {
        let mut kit = Kit::start(&bundle(yaml, &[]), json!({})).unwrap();
        let (first, order) = (kit.sandbox(), kit.command("a").0);
        kit.report_from(first, News::Output { order, output: exited(0) }, at_commit('1')).unwrap();
        kit.exit("b", 1);
        kit.advance(days * DAY);
        kit.apply(|_| Input::Retry { request: Default::default(), by: "ada".into() }).unwrap();
        assert_eq!(kit.sandbox().workspace == first.workspace, reused);
        kit.exit("b", 0);
        assert_eq!(kit.view().status, Status::Done);
    }
}
