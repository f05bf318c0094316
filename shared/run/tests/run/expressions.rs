//! Expressions, and large values.

use serde_json::{Value, json};
use sprag_protocol::api::Status;

use crate::kit::{Kit, bundle, mistakes, refused};

fn eval(template: &str, given: Value) -> Result<Value, String> {
    let yaml = format!(
        "input: {{ x: {{ optional: true }} }}\nstates: {{ s: {{ id: s, type: final, output: {} }} }}",
        json!(template)
    );
    Kit::start(&bundle(&yaml, &[]), json!({ "x": given }))
        .map(|kit| kit.view().output)
        .map_err(|why| why.to_string())
}

#[test]
fn text_that_is_exactly_one_expression_keeps_its_type() {
    assert_eq!(
        eval("{{ input.x }}", json!([1, { "b": 1, "a": 0.1 }])),
        Ok(json!([1, { "b": 1, "a": 0.1 }]))
    );
    assert_eq!(eval("{{ {'a': {'b': '}}'}} }}", json!(1)), Ok(json!({ "a": { "b": "}}" } })));
    assert_eq!(eval("{{ input.x }}{{ input.x }}", json!(1)), Ok(json!("11")));
    assert_eq!(eval(" {{ input.x }}\n", json!(1)), Ok(json!(" 1\n")));
    assert_eq!(eval("{{ in_state('#s') }}", json!(1)), Ok(json!(true)));
}

#[test]
fn values_in_text_are_written_as_json() {
    assert_eq!(
        eval("={{ input.x }}", json!([true, null, "<é>"])),
        Ok(json!(r#"=[true,null,"<é>"]"#))
    );
}

#[test]
fn data_is_never_evaluated() {
    assert_eq!(eval("Say {{ input.x }}", json!("{{ 7*7 }}")), Ok(json!("Say {{ 7*7 }}")));
    assert_eq!(eval("{{ input.x }}", json!({ "ref": "0123" })), Ok(json!({ "ref": "0123" })));
}

#[test]
fn an_undefined_name_is_an_error_wherever_it_ends_up() {
    for template in [
        "{{ input.x.nmae }}",
        "a {{ input.x.nmae }}",
        "{{ [input.x.nmae] }}",
        "{{ input.x.nmae == 1 }}",
        "{{ input.x.nmae + 1 }}",
    ] {
        let error = eval(template, json!({ "name": 1 })).unwrap_err();
        assert!(
            error.starts_with("main.yaml:3:") && error.ends_with("`nmae`; did you mean `name`?"),
            "{template}: {error}"
        );
    }
    assert_eq!(eval("{{ input.x.nmae | default(2) }}", json!({})), Ok(json!(2)));
}

#[test]
fn work_and_results_are_bounded() {
    let loops = "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}";
    assert!(eval(loops, json!(1)).unwrap_err().contains("too much work"));
    assert!(
        eval("{{ input.x ~ input.x ~ input.x }}", json!("x".repeat(1 << 20)))
            .unwrap_err()
            .contains("larger than 2 MiB")
    );
    assert!(eval("{{ 1.0 / 0 }}", json!(1)).is_err());
}

#[test]
fn no_value_is_deep_enough_to_make_a_run_unreadable() {
    let mut kit = Kit::new(
        "context: { v: 0 }\nevents: { e: {} }\ngate: {}\non: { e: { actions: [assign: { v: '{{ [context.v] }}' }] } }",
    );
    let refusal = (0..200).find_map(|_| kit.answer("test", "e", json!({})).err()).unwrap();
    assert!(refusal.to_string().contains("64 levels deep"));
    assert_eq!(kit.view().status, Status::Active);
}

#[test]
fn assigned_values_are_all_computed_first() {
    let kit = Kit::new(
        "context: { a: 1, b: 2 }\nentry: [assign: { a: '{{ context.b }}', b: '{{ context.a }}' }]",
    );
    assert_eq!(json!(kit.view().context), json!({ "a": 2, "b": 1 }));
}

const FAILING: &str = "
context: { n: 0 }
events: { e: {}, g: {} }
states:
  s:
    gate: {}
    exit: [assign: { n: 1 }]
    after: { 1s: t }
    on: { e: t, g: { guard: context.n } }
  t: { entry: [assign: { n: '{{ context.n.missing.deeper }}' }] }
";

#[test]
fn an_expression_that_fails_in_a_request_refuses_it_and_changes_nothing() {
    let mut kit = Kit::new(FAILING);
    refused(
        kit.answer("s", "e", json!({})),
        "main.yaml:11:33: unknown field of `context.n`: `missing`",
    );
    refused(kit.answer("s", "g", json!({})), "a guard must give true or false, not an integer");
    assert_eq!((kit.view().seq, kit.context("n")), (1, json!(0)));
}

#[test]
fn elsewhere_it_fails_the_run_and_keeps_the_state_from_before() {
    let mut kit = Kit::new(FAILING);
    kit.advance(1);
    let run = kit.view();
    assert_eq!(
        (run.status, kit.states().as_str(), kit.context("n"), run.gates),
        (Status::Failed, "s", json!(0), vec![])
    );
    assert!(run.error.unwrap().starts_with("main.yaml:11:33"));
}

#[test]
fn check_finds_misspelt_names() {
    let with = |expression: &str| {
        mistakes(&format!(
            "input: {{ prompt: string }}\ncontext: {{ count: 0 }}\nevents: {{ e: {{ data: {{ notes: string }} }} }}\nid: top\non:\n  e:\n    guard: {expression}"
        ))
    };
    for (expression, expected) in [
        ("contxt.count", "8:12: unknown name `contxt`; did you mean `context`?"),
        ("1 < context.cuont", "8:16: unknown field of `context`: `cuont`; did you mean `count`?"),
        ("input.promt[:3]", "8:12: unknown field of `input`: `promt`; did you mean `prompt`?"),
        ("event.note", "8:12: unknown field of `event`: `note`; did you mean `notes`?"),
        (
            "workspace.head",
            "8:12: unknown name `workspace`; expected one of: input, params, context, event, run",
        ),
        ("in_state('#tpo')", "8:22: unknown state id `#tpo`; did you mean `#top`?"),
        ("input.prompt | lenght", "8:27: unknown filter `lenght`"),
    ] {
        assert_eq!(with(expression), format!("main.yaml:{expected}"));
    }
    assert_eq!(
        with("event.notes | length > range(3) | length and in_state('#top') and run.id is string"),
        ""
    );
}

#[test]
fn a_large_value_is_loaded_only_by_a_step_that_reads_it() {
    let yaml = "
input: { prompt: string, small: integer }
context: { seen: null }
events: { tick: {}, read: {} }
gate: {}
on:
  tick: { actions: [assign: { seen: '{{ input.small }}' }] }
  read: { actions: [assign: { seen: '{{ input.prompt[:3] }}' }] }
";
    let mut kit =
        Kit::start(&bundle(yaml, &[]), json!({ "prompt": "abc".repeat(90_000), "small": 1 }))
            .unwrap();
    let size = kit.saved.len();
    (0..300).for_each(|_| drop(kit.send("tick")));
    assert!(size < 700 && kit.saved.len() < size + 10, "{size} then {}", kit.saved.len());
    assert_eq!(kit.loads, 0);
    kit.send("read");
    assert_eq!((kit.loads, kit.context("seen")), (1, json!("abc")));
}
