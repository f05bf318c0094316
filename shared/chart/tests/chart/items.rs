//! `for_each`.

use serde_json::json;
use sprag_chart::Origin;

use crate::kit::{AGENTS, HOSTILE, Kit, bundle, compile, says};

const THREE: &str = "for_each: [a, b, c]\nconcurrency: 2\nsteps: [{ name: s, worker: q }]";

#[test]
fn every_item_ends_before_one_fails_them_unless_it_fails_fast() {
    let mut kit = Kit::new(THREE);
    kit.error("0.s", "no");
    kit.done("1.s", json!(1));
    kit.done("2.s", json!(2));
    assert_eq!(kit.failure(), "1 of 3 items failed; step `0.s` failed: no");

    let mut kit = Kit::new(&format!("fail_fast: true\n{THREE}"));
    kit.error("0.s", "no");
    says(kit.failure(), "step `0.s` failed");
    assert!(kit.running().is_empty());
}

#[test]
fn no_items_give_an_empty_list_and_what_is_no_list_fails() {
    let yaml =
        "input: { all: list? }\nfor_each: '{{ input.all }}'\nsteps: [{ name: s, worker: q }]";
    assert_eq!(Kit::with(yaml, json!({ "all": [] })).output(), json!([]));
    says(Kit::new(yaml).failure(), "`for_each` needs a list, not null");
}

#[test]
fn an_item_has_its_own_steps_and_sees_all_that_is_outside_it() {
    let mut kit = Kit::new(
        "context: { c: 9 }
steps:
  - { name: first, worker: q }
  - name: each
    for_each: [x, y]
    concurrency: 2
    steps:
      - { name: a, worker: q }
      - name: again
        while: loop.iteration < 1
        steps:
          - name: b
            worker: { queue: q, input: { all: '{{ [context.c, steps.first.output, steps.a.output, loop.item, loop.iteration] }}' } }",
    );
    kit.done("first", json!("f"));
    kit.done("each.1.a", json!("one"));
    kit.done("each.0.a", json!("zero"));
    assert_eq!(kit.arguments("each.0.again.b")["input"]["all"], json!([9, "f", "zero", "x", 0]));
    assert_eq!(kit.arguments("each.1.again.b")["input"]["all"], json!([9, "f", "one", "y", 0]));
}

#[test]
fn a_thousand_items_do_not_grow_the_machine() {
    let mut kit = Kit::new(
        "for_each: range(1000)\nconcurrency: 4\nsteps: [{ name: s, worker: { queue: q, input: { n: '{{ loop.item }}' } } }]",
    );
    while let Some(path) = kit.running().pop() {
        assert!(kit.running().len() <= 4 && serde_json::to_vec(&kit.machine).unwrap().len() < 4000);
        kit.done(&path, kit.arguments(&path)["input"]["n"].clone());
    }
    assert_eq!(kit.output(), json!((0..1000).collect::<Vec<_>>()));
}

#[test]
fn a_thousand_items_that_end_at_once_are_no_cycle() {
    let mut files = bundle(
        "for_each: range(1000)\nsteps: [{ name: s, use: { workflow: twice.yaml, input: { n: '{{ loop.item }}' } } }]",
    );
    let twice = "name: twice\ninput: { n: integer }\nstates: { a: { always: b }, b: { type: final, output: '{{ input.n * 2 }}' } }";
    files.files.insert("twice.yaml".into(), twice.into());
    assert_eq!(Kit::start(compile(&files), Origin::default(), json!({})).output()[999], 1998);
}

#[test]
fn item_text_arrives_as_that_text() {
    let yaml = format!(
        "{AGENTS}input: {{ all: list }}
for_each: input.all
concurrency: 3
steps:
  - name: p
    parallel:
      - {{ name: c, command: [echo, '{{{{ loop.item }}}}'] }}
      - {{ name: h, http: 'https://a.test/v/{{{{ loop.item }}}}' }}
      - {{ name: t, agent: {{ name: a, prompt: 'Do {{{{ loop.item }}}}' }} }}"
    );
    let kit = Kit::with(&yaml, json!({ "all": HOSTILE }));
    let encoded = ["%22%3B%20rm%20-rf%20.%20%23", "..%2Fx", "%7B%7B%207%2A7%20%7D%7D"];
    for (index, text) in HOSTILE.iter().enumerate() {
        assert_eq!(kit.arguments(&format!("{index}.p.c"))["argv"], json!(["echo", text]));
        assert_eq!(
            kit.arguments(&format!("{index}.p.h"))["url"],
            format!("https://a.test/v/{}", encoded[index])
        );
        assert_eq!(kit.arguments(&format!("{index}.p.t"))["prompt"], format!("Do {text}"));
    }
}
