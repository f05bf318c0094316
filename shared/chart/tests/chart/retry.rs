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
    kit.machine = kit.machine.migrate(&kit.definition, &compile(&files)).unwrap();
    kit.retry();
    assert_eq!(kit.running(), ["inner.b"]);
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
