//! Workflow files: their mistakes, their fields, and `params` and `extends`.

use serde_json::json;
use sprag_chart::{Definition, shipped};
use sprag_protocol::api::Bundle;

use crate::kit::{Kit, bundle, mistakes, object, refused};

#[test]
fn a_mistake_has_its_line_and_column_and_what_was_meant() {
    for (yaml, expected) in [
        ("states:\n  a: { inital: b }", "3:8: unknown field `inital`; did you mean `initial`?"),
        (
            "events: { go: {} }\nstates:\n  a: { on: { go: reveiw } }\n  review: {}",
            "4:18: unknown state `reveiw`; did you mean `review`?",
        ),
        (
            "events: { approve: {} }\non: { aprove: {} }",
            "3:7: unknown event `aprove`; did you mean `approve`?",
        ),
        (
            "states:\n  a: { always: b, states: { b: {} } }",
            "3:16: unknown state `b`; did you mean `.b`?",
        ),
        (
            "states:\n  a: { always: '#don' }\n  b: { id: done }",
            "3:16: unknown state id `#don`; did you mean `#done`?",
        ),
        ("input: { n: intger }", "2:13: unknown type `intger`; did you mean `integer`?"),
        (
            "input: { n: { type: integer, minimun: 1 } }",
            "2:30: unknown field `minimun`; did you mean `minimum`?",
        ),
        (
            "input: { n: { type: integer, default: x } }",
            "2:39: the default does not fit: `n` must be an integer, not a string",
        ),
        (
            "context: { n: 0 }\nentry: [assign: { m: 1 }]",
            "3:19: unknown context variable `m`; did you mean `n`?",
        ),
        ("after: { soon: {} }", "2:10: `soon` is no duration; write one like 500ms, 30s, 2h or 3d"),
        ("gate: {}\ncommand: [x]", "3:1: a state has one invocation, and this one has `gate`"),
        (
            "agents: { a: { runner: opencdoe } }",
            "2:24: unknown runner `opencdoe`; did you mean `opencode`?",
        ),
        ("always: { guard: '1 +' }", "2:18: bad expression: unexpected `)`"),
        (
            "states: { a: { always: { target: [a, b] } }, b: {} }",
            "2:34: `a` and `b` are not in different regions of a parallel state",
        ),
        ("workspace: { branch: a..b }", "2:22: \"a..b\" cannot name a git branch"),
    ] {
        assert_eq!(mistakes(yaml), format!("main.yaml:{expected}"));
    }
}

#[test]
fn every_mistake_is_reported_at_once() {
    assert_eq!(mistakes("stats: {}\nstates: { a: { always: b, tpye: final } }").lines().count(), 3);
}

#[test]
fn bad_yaml_is_refused_with_its_position() {
    assert!(mistakes("states:\n  a: [1, 2\n  b: {}").starts_with("main.yaml:4:"));
    assert!(mistakes("states: {}\nstates: {}").starts_with("main.yaml:3:1: bad YAML: duplicate"));
    let bomb: String = (1..12)
        .map(|n| format!("  l{n}: &l{n} [{}]\n", format!("*l{},", n - 1).repeat(9)))
        .collect();
    assert!(mistakes(&format!("context:\n  l0: &l0 x\n{bomb}")).contains("bad YAML"));
    assert!(mistakes(&format!("context: {}", "[".repeat(5000))).contains("bad YAML"));
}

#[test]
fn a_file_as_people_save_it_reads_the_same_as_a_clean_one() {
    let clean = "name: t\ncontext:\n  base: &base { a: no, b: 1 }\n  more: { <<: *base, c: été }\n  text: |\n    one\n    two\n";
    let context = |text: &str| {
        json!(Kit::start(&Bundle::of("t.yaml", text), json!({})).unwrap().view().context)
    };
    let expected = json!({ "base": { "a": "no", "b": 1 }, "more": { "a": "no", "b": 1, "c": "été" }, "text": "one\ntwo\n" });
    let as_json = json!({ "name": "t", "context": expected }).to_string();
    for text in [
        clean,
        &clean.replace('\n', "\r\n"),
        &format!("\u{feff}{clean}"),
        &format!("---\n{clean}...\n"),
        &as_json,
    ] {
        assert_eq!(context(text), expected, "{text:?}");
    }
}

#[test]
fn arguments_keep_their_spelling_and_shell_text_is_no_template() {
    let kit = Kit::with_agents(
        "type: parallel\nstates:\n  é: { command: [true, 1.10, 007, 0x1F] }\n  b: { command: { shell: 'echo {{ x }}', env: { V: 1.0, N: null } }, timeout: 2s }",
    );
    assert_eq!(kit.command("true").1.argv, ["true", "1.10", "007", "0x1F"]);
    let shell = kit.command("sh").1;
    assert_eq!(
        (json!(shell.argv), json!(shell.env), shell.timeout_ms),
        (json!(["sh", "-c", "echo {{ x }}"]), json!({ "V": "1.0" }), 2000)
    );
}

#[test]
fn input_is_held_to_its_fields() {
    let yaml = "
input: { text: string, note: string?, n: { type: integer, default: 2, maximum: 5 }, tags: { type: list?, items: { type: string } } }
context: { all: '{{ input }}' }
";
    let start = |input| Kit::start(&bundle(yaml, &[]), input).map(|kit| kit.context("all"));
    assert_eq!(
        start(json!({ "text": "a", "n": null })),
        Ok(json!({ "text": "a", "note": null, "n": 2, "tags": null }))
    );
    refused(start(json!({})), "`text` is required");
    refused(start(json!({ "txet": "a" })), "unknown field `txet`; did you mean `text`?");
    refused(start(json!({ "text": "a", "n": 1.5 })), "`n` must be an integer, not a number");
    refused(
        start(json!({ "text": "a", "n": 6 })),
        "`n` is not valid: the value is greater than the maximum of 5",
    );
    refused(start(json!({ "text": "a", "tags": ["a", 1] })), "`tags/1` is not valid");
}

const LIBRARY: &str = "name: library\nparams: { size: integer, label: { type: string, default: plain } }\ncontext: { got: '{{ params }}' }";

#[test]
fn an_open_param_can_be_checked_and_not_run_and_the_error_prints_the_lines_that_bind_it() {
    let definition = Definition::compile(&Bundle::of("library.yaml", LIBRARY)).unwrap();
    assert!(definition.check().is_ok());
    let error = definition.runnable().unwrap_err().to_string();
    assert!(error.ends_with("    extends: library.yaml\n    with:\n      size: VALUE"), "{error}");
}

#[test]
fn extends_binds_params_through_any_number_of_files() {
    let middle = "extends: ../lib/library.yaml\nparams: { half: integer }\nwith: { size: '{{ params.half * 2 }}' }";
    let mut files = bundle(
        "extends: ./a/middle.yaml\nwith: { half: 4 }",
        &[("a/middle.yaml", middle), ("lib/library.yaml", LIBRARY)],
    );
    files.params = object(json!({ "label": "{{ 7*7 }}" }));
    let kit = Kit::start(&files, json!({})).unwrap();
    assert_eq!(
        (kit.view().workflow.as_str(), kit.context("got")),
        ("test", json!({ "size": 8, "label": "{{ 7*7 }}" }))
    );
}

#[test]
fn a_bad_binding_or_an_endless_line_of_files_is_refused() {
    let error = |yaml| {
        Definition::compile(&bundle(yaml, &[("library.yaml", LIBRARY)])).unwrap_err().to_string()
    };
    assert_eq!(
        error("extends: library.yaml\nwith: { size: 1, lable: x }"),
        "main.yaml:3:18: unknown param `lable`; did you mean `label`?"
    );
    assert_eq!(
        error("extends: library.yaml\nwith: { size: x }"),
        "main.yaml:3:9: param `size` must be an integer, not a string"
    );
    assert!(error("extends: main.yaml").contains("main.yaml -> main.yaml"));
    assert!(error("use: main.yaml").contains("main.yaml -> main.yaml"));
    assert!(error("extends: taks").contains("did you mean `task`?"));
    assert!(error("extends: gone.yaml").contains("cannot read `gone.yaml`"));
}

#[test]
fn the_hash_covers_every_file_the_params_and_key_order() {
    let hash = |yaml: &str, library: &str| {
        Definition::compile(&bundle(yaml, &[("library.yaml", library), ("unused.yaml", yaml)]))
            .unwrap()
            .hash
    };
    let extends = "extends: library.yaml\nwith: { size: 1 }";
    assert_eq!(hash(extends, LIBRARY), hash(extends, LIBRARY));
    assert_ne!(hash(extends, LIBRARY), hash(extends, &LIBRARY.replace("plain", "fancy")));
    assert_ne!(hash("states: { a: {}, b: {} }", ""), hash("states: { b: {}, a: {} }", ""));
    let sized = |size: u32| {
        let mut files = bundle("params: { size: integer }", &[]);
        files.params.insert("size".into(), size.into());
        Definition::compile(&files).unwrap().hash
    };
    assert_ne!(sized(1), sized(2));
    let pinned = Definition::compile(&bundle("extends: task", &[])).unwrap().bundle;
    assert_eq!(pinned.files["shipped:task"], shipped::text("task").unwrap());
}
