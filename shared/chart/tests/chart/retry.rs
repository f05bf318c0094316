//! Going on from a failure, on the same workflow or a mended one.

use serde_json::json;
use sprag_chart::{Arrival, Origin};

use crate::kit::{AGENTS, Kit, bundle, compile, exited, says};

const THREE: &str = "workspace: {}
steps: [{ name: a, command: [a] }, { name: b, command: [b] }, { name: c, command: [c] }]
output: '{{ steps.a.output.exit_code }}'";

fn failed_at_b() -> Kit {
    let mut kit = Kit::new(THREE);
    kit.done("a", exited(0));
    kit.done("b", exited(1));
    says(kit.failure(), "step `b` failed");
    kit
}

#[test]
fn a_retry_starts_at_the_step_that_failed_in_the_same_workspace() {
    let mut kit = failed_at_b();
    let id = kit.machine.workspaces[0].id;
    kit.retry();
    assert_eq!(kit.machine.workspace_at(&kit.definition, kit.at("b").place).unwrap().id, id);
    kit.done("b", exited(0));
    kit.done("c", exited(0));
    assert_eq!(kit.output(), 0);
    assert!(kit.step(|step| step.retry().map(|()| None)).is_err());
}

#[test]
fn a_workspace_that_is_gone_is_opened_anew() {
    let mut kit = failed_at_b();
    let id = kit.machine.workspaces.remove(0).id;
    kit.retry();
    assert_ne!(kit.machine.workspace_at(&kit.definition, kit.at("b").place).unwrap().id, id);
}

#[test]
fn a_mended_workflow_fits_by_names() {
    let mut kit = failed_at_b();
    assert_eq!(
        kit.mend(&THREE.replace("name: b", "name: x")),
        Err("the run is in `b`, which the new workflow does not have".into())
    );
    says(&kit.mend(&format!("input: {{ n: integer }}\n{THREE}")).unwrap_err(), "needs a default");
    let mended = THREE
        .replace("steps: [", "steps: [{ name: z, worker: q }, ")
        .replace("[b]", "[b, '{{ context.flag }}']");
    kit.mend(&format!("context: {{ flag: --fixed }}\n{mended}")).unwrap();
    kit.retry();
    assert_eq!(
        (kit.running(), &kit.arguments("b")["argv"]),
        (vec!["b".into()], &json!(["b", "--fixed"]))
    );

    let mut kit = failed_at_b();
    kit.mend(&THREE.replace("command: [b]", "worker: q")).unwrap();
    kit.retry();
    assert_eq!(kit.arguments("b")["queue"], "q");
}

#[test]
fn a_bad_expression_after_a_step_does_not_repeat_it() {
    let yaml = "steps: [{ name: a, worker: q }, { name: b, worker: { queue: q, input: { n: '{{ steps.a.output.m }}' } } }]\noutput: '{{ steps.b.output.x }}'";
    let mut kit = Kit::new(yaml);
    kit.done("a", json!({ "n": 1 }));
    says(kit.failure(), "did you mean `n`?");
    let yaml = yaml.replace("output.m", "output.n");
    kit.mend(&yaml).unwrap();
    kit.retry();
    kit.done("b", json!({ "y": 2 }));
    says(kit.failure(), "did you mean `y`?");
    kit.mend(&yaml.replace("output.x", "output.y")).unwrap();
    kit.retry();
    assert_eq!(kit.output(), 2);
}

#[test]
fn only_unfinished_items_run_again_each_from_its_own_failure() {
    for fail_fast in [false, true] {
        let mut kit = Kit::new(&format!(
            "for_each: [x, y, z]\nconcurrency: 3\nfail_fast: {fail_fast}
steps: [{{ name: a, worker: q }}, {{ name: b, worker: {{ queue: q, input: {{ a: '{{{{ steps.a.output }}}}' }} }} }}]"
        ));
        (0..3).for_each(|n| kit.done(&format!("{n}.a"), json!(n)));
        kit.done("1.b", json!("y"));
        kit.error("2.b", "no");
        if !fail_fast {
            kit.error("0.b", "no");
        }
        says(kit.failure(), "items failed");
        kit.retry();
        assert_eq!(
            (kit.running(), &kit.arguments("2.b")["input"]["a"]),
            (vec!["0.b".into(), "2.b".into()], &json!(2))
        );
        kit.done("2.b", json!("z"));
        kit.done("0.b", json!("x"));
        assert_eq!(kit.output(), json!(["x", "y", "z"]));
    }
}

#[test]
fn many_failed_items_do_not_grow_the_machine() {
    let mut kit = Kit::new("for_each: range(200)\nsteps: [{ name: s, worker: q }]");
    (0..200).for_each(|n| kit.error(&format!("{n}.s"), "no"));
    assert!(serde_json::to_vec(&kit.machine).unwrap().len() < 3000);
    kit.retry();
    (0..200).for_each(|n| kit.done(&format!("{n}.s"), json!(n)));
    assert_eq!(kit.output(), json!((0..200).collect::<Vec<_>>()));
}

#[test]
fn a_branch_goes_on_in_the_pass_that_failed() {
    let mut kit = Kit::new(
        "parallel:
  - { name: other, worker: q }
  - { name: l, while: loop.iteration < 2, steps: [{ name: a, worker: q }, { name: b, worker: q }] }",
    );
    ["l.a", "l.b", "l.a"].iter().for_each(|path| kit.done(path, json!(0)));
    kit.error("l.b", "no");
    kit.done("other", json!(1));
    kit.retry();
    kit.done("l.b", json!(0));
    assert_eq!(kit.output(), json!({ "other": 1, "l": { "iterations": 2 } }));
}

#[test]
fn a_used_chart_goes_on_from_its_own_failure() {
    let mut files = bundle("steps: [{ name: inner, use: three.yaml }]");
    files.files.insert("three.yaml".into(), format!("name: three\n{THREE}"));
    let mut kit = Kit::start(compile(&files), Origin::default(), json!({}));
    kit.done("inner.a", exited(0));
    kit.done("inner.b", exited(1));
    kit.machine = kit.machine.migrate(&kit.definition, &compile(&files), kit.now).unwrap();
    kit.retry();
    assert_eq!(kit.running(), ["inner.b"]);
}

const STATES: &str = "name: used
context: { entries: 0 }
states:
  first: { worker: q, on_done: both }
  both:
    type: parallel
    entry: [assign: { entries: '{{ context.entries + 1 }}' }]
    states:
      left: { steps: [{ name: a, worker: q }, { name: b, use: three.yaml }], on_done: '#end' }
      right: { worker: q }
  end: { id: end, type: final, output: '{{ [context.entries, steps.a.output] }}' }";

fn using(outer: &str, used: &str) -> sprag_chart::Definition {
    let mut files = bundle(outer);
    files.files.insert("used.yaml".into(), used.into());
    files.files.insert("three.yaml".into(), format!("name: three\n{THREE}"));
    compile(&files)
}

/// Takes the chart used at `at` as far as its innermost second step.
fn advance_to_b(kit: &mut Kit, at: &str) {
    kit.done(&format!("{at}.first"), json!(0));
    kit.done(&format!("{at}.both.right"), json!(0));
    kit.done(&format!("{at}.both.left.a"), json!(at));
    kit.done(&format!("{at}.both.left.b.a"), exited(0));
}

fn finish_from_b(kit: &mut Kit, at: &str) {
    kit.done(&format!("{at}.both.left.b.b"), exited(0));
    kit.done(&format!("{at}.both.left.b.c"), exited(0));
}

#[test]
fn a_chart_used_in_an_item_or_a_branch_goes_on_from_its_own_failure_in_its_own_workspace() {
    let items = "for_each: [x, y]\nconcurrency: 2\nsteps: [{ name: u, use: used.yaml }]";
    let branches = "parallel: [{ name: x, use: used.yaml }, { name: y, use: used.yaml }]";
    for (outer, [one, other]) in [(items, ["0.u", "1.u"]), (branches, ["x", "y"])] {
        for more in ["", "\nfail_fast: true"] {
            let definition = using(&format!("{outer}{more}"), STATES);
            let mut kit = Kit::start(definition, Origin::default(), json!({}));
            [one, other].iter().for_each(|at| advance_to_b(&mut kit, at));
            let failing = format!("{one}.both.left.b.b");
            let workspace = |kit: &Kit| {
                kit.machine.workspace_at(&kit.definition, kit.at(&failing).place).unwrap().id
            };
            let first = workspace(&kit);
            kit.done(&failing, exited(1));
            if more.is_empty() {
                finish_from_b(&mut kit, other);
            }
            for _ in 0..2 {
                says(kit.failure(), "failed");
                kit.retry();
                assert_eq!(workspace(&kit), first);
                kit.done(&failing, exited(1));
            }
            kit.retry();
            assert_eq!(kit.running().len(), if more.is_empty() { 1 } else { 2 });
            finish_from_b(&mut kit, one);
            if !more.is_empty() {
                finish_from_b(&mut kit, other);
            }
            says(&kit.output().to_string(), &json!([1, one]).to_string());
        }
    }
}

#[test]
fn a_parked_chart_fits_a_mended_one_by_its_paths_or_says_why_not_and_keeps_its_place() {
    let outer = "for_each: [x]\nsteps: [{ name: u, use: used.yaml }]";
    let mut kit = Kit::start(using(outer, STATES), Origin::default(), json!({}));
    advance_to_b(&mut kit, "0.u");
    kit.done("0.u.both.left.b.b", exited(1));
    let retry_on = |kit: &mut Kit, used: String| {
        let new = using(outer, &used);
        kit.machine = kit.machine.migrate(&kit.definition, &new, kit.now).unwrap();
        kit.definition = new;
        kit.retry();
    };
    retry_on(&mut kit, STATES.replace("left", "port"));
    says(kit.failure(), "`used` has no state like `both.left` to go on from");
    let mended = STATES.replace("states:\n  first", "initial: first\nstates:\n  new: {}\n  first");
    retry_on(
        &mut kit,
        mended
            .replace("{ entries: 0", "{ n: 7, entries: 0")
            .replace("[context.", "[context.n, context."),
    );
    finish_from_b(&mut kit, "0.u");
    assert_eq!(kit.output(), json!([[7, 1, "0.u"]]));
}

#[test]
fn a_fail_state_is_undone_and_all_that_ran_starts_again_with_new_ids() {
    let mut kit = Kit::new(&format!(
        "{AGENTS}on: {{ workspace.lost: .bad, agent.fault: .bad }}
states:
  both:
    type: parallel
    after: {{ 1h: bad }}
    states: {{ t: {{ agent: {{ name: a, prompt: x }} }}, w: {{ worker: q, on_done: '#bad' }} }}
  bad: {{ id: bad, type: final, fail: wrong }}"
    ));
    let newest = kit.at("both.w").id;
    kit.advance(3000);
    kit.done("both.w", json!({}));
    assert_eq!(kit.failure(), "wrong");
    kit.retry();
    kit.advance(3000);
    assert!(kit.at("both.t").id > newest && kit.at("both.w").id > newest);
}

#[test]
fn a_machine_whose_step_failed_is_retried_as_it_stands() {
    let yaml = "states: { a: { worker: q, on_done: { guard: event.output.ok, target: b } }, b: { type: final } }";
    let mut kit = Kit::new(yaml);
    let id = kit.at("a").id;
    assert!(kit.step(|step| Ok(Some(Arrival::Output(id, step.values.keep(json!({}))?)))).is_err());
    kit.mend(&yaml.replace("states: {", "initial: a\nstates: { first: {},")).unwrap();
    kit.retry();
    assert!(kit.running() == ["a"] && kit.at("a").id != id);
}

#[test]
fn a_loop_past_its_max_goes_on_under_a_higher_one() {
    let yaml = "while: loop.iteration < 2\nmax: 1\nsteps: [{ name: s, worker: q }]";
    let mut kit = Kit::new(yaml);
    kit.done("s", json!(0));
    kit.mend(&yaml.replace("max: 1", "max: 5")).unwrap();
    kit.retry();
    kit.done("s", json!(0));
    assert_eq!(kit.output(), json!({ "iterations": 2 }));
}
