//! Rules, and the mutants of the shipped workflows that break them.

use sprag_chart::{Definition, Report, shipped};
use sprag_protocol::api::Bundle;

use crate::kit::{AGENTS, bundle, mistakes, says};

fn examine(yaml: &str) -> Report {
    Definition::compile(&bundle(yaml)).unwrap_or_else(|why| panic!("{why}")).examine()
}

#[track_caller]
fn proved(yaml: &str) {
    let report = examine(yaml);
    assert!(report.problems.is_empty() && report.proved.len() == 1, "{report:#?}");
}

/// What `check` says of `main` when the shipped workflow `file` has `from` replaced.
fn mutant(main: &str, file: &str, from: &str, to: &str) -> String {
    let text = shipped::text(file).unwrap();
    assert!(text.contains(from), "{file} lacks {from}");
    let mut bundle = Bundle::of(&format!("shipped:{main}"), shipped::text(main).unwrap());
    bundle.files.insert(format!("shipped:{file}"), text.replacen(from, to, 1));
    Definition::compile(&bundle).unwrap().check().expect_err(to).to_string()
}

#[test]
fn the_shipped_workflows_prove_their_rules_and_draw_no_warning() {
    for (name, text) in shipped::WORKFLOWS {
        let definition = Definition::compile(&Bundle::of(name, text)).unwrap();
        assert_eq!(definition.root().name, name);
        let report = definition.examine();
        assert!(report.problems.is_empty() && report.warnings.is_empty(), "{name}: {report:#?}");
        assert!(report.proved.len() >= 2, "{name}");
    }
}

#[test]
fn a_broken_rule_comes_with_the_shortest_way_to_break_it() {
    let told =
        mutant("task", "task", "exit_code == 0, target: review", "exit_code == 0, target: pushing");
    assert_eq!(
        told.split_once(": ").unwrap().1,
        "this rule is broken: `pushing` is entered only after `approve` at `review`, since agent `coder` last worked
    the run starts -> working.editing
    agent `coder` picks `finish` -> saving
    `saving` is done -> pushing"
    );
}

#[test]
fn mutants_of_the_shipped_workflows_are_caught_with_a_trace() {
    let (to_agent, never) = ("  approve:\n    from: agent\n", "which can never happen");
    let (picks, again) = ("picks `approve`", "again and again");
    let fault = "agent.fault:\n        target: saving";
    let rounds = "loop.iteration == 0 or (loop.iteration < params.rounds and not steps.critique.output.approved)\n    max: \"{{ params.rounds }}\"";
    let mutants = [
        ("task", "  approve:\n", to_agent, never),
        ("task", "      finish:\n", "      approve: pushing\n      finish:\n", picks),
        ("task", fault, "agent.fault:\n        target: working\n        reenter: true", again),
        (
            "plan-code-review",
            "propose:\n        target: plan",
            "propose:\n        target: building",
            "picks `propose` -> building",
        ),
        (
            "plan-code-review",
            "on_done:\n      target: review",
            "on_done:\n      target: pushing",
            "`building` is done -> pushing",
        ),
        ("plan-code-review", "  approve:\n", to_agent, never),
        (
            "plan-code-review",
            "      propose:\n",
            "      approve: building\n      propose:\n",
            picks,
        ),
        (
            "plan-code-review",
            rounds,
            "not steps.critique.output or not steps.critique.output.approved",
            again,
        ),
        (
            "issue-to-pr",
            "'updated']\"\n        target: review",
            "'updated']\"\n        target: checking",
            "`checking` is done -> merging",
        ),
        ("issue-to-pr", "context.approved is not none and ", "", "`checks_passed` -> checking"),
        (
            "issue-to-pr",
            "    entry: [assign: { approved: null }]\n",
            "",
            "`checks_passed` -> checking",
        ),
        ("issue-to-pr", "      finish:\n", "      approve: checking\n      finish:\n", picks),
        (
            "issue-to-pr",
            "- guard: context.fixes < params.fixes\n        target: working",
            "- target: working",
            again,
        ),
    ];
    for (file, from, to, words) in mutants {
        for main in
            [file, "backlog"].into_iter().filter(|main| *main == file || file == "issue-to-pr")
        {
            let told = mutant(main, file, from, to);
            says(&told, words);
            says(&told, "\n    the run starts -> ");
        }
    }
}

#[test]
fn states_are_kept_apart_only_by_guards_that_the_search_can_follow() {
    let chart = |guard: &str| {
        format!(
            "events: {{ go: {{}}, stop: {{}} }}
gate: {{}}
type: parallel
rules: [never_together: [a.busy, '#other']]
states:
  a: {{ states: {{ idle: {{ on: {{ go: {{ target: busy, guard: \"{guard}\" }} }} }}, busy: {{ id: own, on: {{ stop: idle }} }} }} }}
  b: {{ states: {{ idle: {{ after: {{ 1h: {{ target: busy, guard: \"not in_state('#own')\" }} }} }}, busy: {{ id: other, on: {{ stop: idle }} }} }} }}"
        )
    };
    proved(&chart("not in_state('#other')"));
    says(&mistakes(&chart("run.id != ''")), "1h pass in `b.idle` -> a.idle, b.busy\n");
}

#[test]
fn rules_reach_into_steps() {
    let steps = |rule: &str, test: &str, condition: &str| {
        format!(
            "{AGENTS}rules: [{rule}]
steps:
  - {{ name: draft, agent: {{ name: a, prompt: x }} }}
  - {{ name: test, command: [make]{test} }}
  - {{ name: confirm, ask: {{ question: Push?, accepts: [approve, reject] }} }}
  - {{ name: publish, if: \"{condition}\", command: [ship] }}"
        )
    };
    let approved = "{ enter: publish, only_after: approve, at: confirm, since: { agent: a } }";
    proved(&steps(approved, "", "steps.confirm.output.event == 'approve'"));
    says(&mistakes(&steps(approved, "", "true")), "`confirm` is answered `reject` -> publish");
    let tested = "{ enter: publish, only_after: done, at: test }";
    proved(&steps(tested, "", "true"));
    says(&mistakes(&steps(tested, ", optional: true", "true")), "`test` fails -> confirm");
}

#[test]
fn a_search_that_is_cut_short_proves_nothing_and_refuses_nothing() {
    let region = |n| {
        format!(
            "  r{n}: {{ states: {{ a: {{ after: {{ 1s: b }} }}, b: {{ after: {{ 1s: a }} }} }} }}\n"
        )
    };
    let regions: String = (0..40).map(region).collect();
    let report = examine(&format!(
        "type: parallel\nrules: [never_together: [r0.a, r0.b]]\nstates:\n{regions}"
    ));
    assert!(report.problems.is_empty() && report.proved.is_empty());
    let warnings = format!("{:?}", report.warnings);
    says(&warnings, "this rule is not proved");
    says(&warnings, "so it proves nothing");
}

#[test]
fn a_file_that_extends_another_adds_rules_and_limits() {
    let text =
        "extends: task\nlimits: { turns: 3 }\nrules: [never_together: [working, working.asking]]";
    let definition = Definition::compile(&Bundle::of("mine.yaml", text)).unwrap();
    assert_eq!(definition.root().limits.run.turns, Some(3));
    says(&definition.check().unwrap_err().to_string(), "picks `ask` -> working.asking");
}

#[test]
fn a_rule_names_only_what_is_there() {
    let states = "events: { go: {} }\nstates: { one: { gate: {}, on: { go: two } }, two: {} }";
    for (rule, words) in [
        ("{ enter: tow, only_after: go, at: one }", "did you mean `two`?"),
        ("{ enter: two, only_after: og, at: one }", "unknown event `og`"),
        ("{ enter: one, only_after: go, at: two }", "invokes no gate or agent"),
        ("{ enter: two, only_after: go, at: one, since: { agent: x } }", "unknown agent `x`"),
        ("never_together: [one]", "two states or more"),
        ("{ entre: two }", "did you mean `enter`?"),
    ] {
        says(&mistakes(&format!("rules: [{rule}]\n{states}")), words);
    }
}
