//! What `check` warns of. None of it keeps a workflow from running.

use sprag_chart::Mistakes;

use crate::kit::{AGENTS, bundle, compile, says};

const ROUTES: &str = "on: { agent.fault: .end, workspace.lost: .end }\n";

fn warnings(yaml: &str) -> String {
    Mistakes(compile(&bundle(yaml)).examine().warnings).to_string()
}

#[test]
fn states_that_cannot_be_reached_or_left() {
    let told = warnings("states: { a: { after: { 1s: b } }, b: {}, c: { states: { d: {} } } }");
    says(
        &told,
        "`b` is not final, and can never be left\n    the run starts -> a\n    1s pass in `a` -> b",
    );
    says(&told, "`c` can never be reached");
    assert!(!told.contains("c.d"));
}

#[test]
fn an_output_that_no_guard_takes_leaves_a_run_waiting() {
    let chart = |on_done| {
        format!("states: {{ a: {{ worker: q, on_done: {on_done} }}, b: {{ type: final }} }}")
    };
    says(&warnings(&chart("{ guard: event.output.ok, target: b }")), "can wait for ever in `a`");
    assert_eq!(warnings(&chart("[{ guard: event.output.ok, target: b }, b]")), "");
}

#[test]
fn events_that_nobody_can_send() {
    let told = warnings(
        "events: { go: {} }\nstates: { a: { on: { go: b }, after: { 1h: b } }, b: { type: final } }",
    );
    says(&told, "`go` is never taken at `a`");
}

#[test]
fn a_pick_that_can_never_be_answered() {
    let chart = |asking| {
        format!(
            "{AGENTS}{ROUTES}events: {{ ask: {{}}, reply: {{}}, finish: {{}} }}
states:
  work:
    agent: {{ name: a, prompt: x }}
    on: {{ finish: end }}
    states: {{ idle: {{ on: {{ ask: asking }} }}, asking: {asking} }}
  end: {{ type: final }}"
        )
    };
    says(
        &warnings(&chart("{ gate: {}, on: { reply: {} } }")),
        "the pick `ask` can never be answered",
    );
    assert_eq!(warnings(&chart("{ gate: {}, on: { reply: idle } }")), "");
}

#[test]
fn a_loop_that_spends_needs_a_person_a_count_or_limits() {
    let chart = |top: &str, judge: &str| {
        warnings(&format!(
            "{AGENTS}{ROUTES}{top}\ncontext: {{ n: 0 }}\nevents: {{ next: {{}} }}
states:
  work: {{ agent: {{ name: a, prompt: x }}, on: {{ next: judge }} }}
  judge: {judge}
  end: {{ type: final }}"
        ))
    };
    let (free, counted) = (
        "{ command: [x], on_done: work }",
        "{ always: [{ guard: context.n > 3, target: end }, work]",
    );
    says(
        &chart("", free),
        "again and again:\n    agent `a` picks `next` -> judge\n    `judge` is done -> work",
    );
    says(&chart("", &format!("{counted} }}")), "`work` spends in a loop");
    assert_eq!(
        chart("", &format!("{counted}, entry: [assign: {{ n: '{{{{ context.n + 1 }}}}' }}] }}")),
        ""
    );
    assert_eq!(chart("", "{ gate: {}, on: { next: work } }"), "");
    assert_eq!(chart("limits: { turns: 5 }", free), "");
}

#[test]
fn run_data_in_a_shells_script() {
    for (argv, warned) in [
        ("[sh, -c, 'echo {{ input.x }}']", true),
        ("[env, /bin/bash, -euc, --, '{{ input.x }}']", true),
        ("\"{{ ['sh', '-c', 'echo ' ~ input.x] }}\"", true),
        ("[sh, -c, 'echo \"$1\"', sh, '{{ input.x }}']", false),
        ("\"{{ ['sh', '-c', params.p, input.x] }}\"", false),
        ("[sh, -c, '{{ params.p }}']", false),
        ("[grep, -c, '{{ input.x }}']", false),
    ] {
        let yaml = format!(
            "workspace: {{}}\ninput: {{ x: string }}\nparams: {{ p: string? }}\nsteps: [{{ name: a, command: {argv} }}]"
        );
        assert_eq!(warnings(&yaml).contains("would run as code"), warned, "{argv}");
    }
}

#[test]
fn a_gate_or_limits_inside_a_use_do_not_excuse_a_loop_that_spends() {
    let told = |main: &str, inner: &str| {
        let mut files = bundle(main);
        files.files.insert("inner.yaml".into(), format!("name: inner\n{AGENTS}{inner}"));
        Mistakes(compile(&files).examine().warnings).to_string()
    };
    let work = "{ name: w, agent: { name: a, prompt: x } }";
    let rarely_asks =
        format!("steps: [{work}, {{ name: q, ask: Well?, if: run.parent is not none }}]");
    says(
        &told(
            "states: { a: { use: inner.yaml, on_done: { target: a, reenter: true } } }",
            &rarely_asks,
        ),
        "spends in a loop",
    );
    let endless = format!("steps: [{{ name: l, while: true, steps: [{work}] }}]");
    says(
        &told("use: inner.yaml", &format!("limits: {{ turns: 3 }}\n{endless}")),
        "spends in a loop",
    );
    assert!(!told("limits: { turns: 3 }\nuse: inner.yaml", &endless).contains("spends in a loop"));
}

#[test]
fn the_roots_exit() {
    says(&warnings("exit: [emit: { type: bye }]\nstates: { a: { type: final } }"), "never runs");
}
