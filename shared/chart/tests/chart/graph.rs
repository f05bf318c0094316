//! Drawings.

use sprag_chart::{Definition, shipped};
use sprag_protocol::api::Bundle;

use crate::kit::{Kit, bundle, says};

const NESTED: &str = "
events: { go: {}, back: {} }
type: parallel
states:
  left:
    states:
      first: { gate: {}, on: { go: { target: second.deep, guard: \"event.type != '<b>&'\" } } }
      second: { states: { deep: { on: { back: '#left' } }, last: { type: history } } }
    id: left
  each: { for_each: [1, 2], concurrency: 2, steps: [{ name: work, worker: q }] }
  inner: { use: part.yaml }
";

fn nested() -> Definition {
    let mut bundle = bundle(NESTED);
    bundle.files.insert("part.yaml".into(), "name: part\nstates: { wait: { gate: {} } }".into());
    Definition::compile(&bundle).unwrap()
}

fn paths(svg: &str, marker: &str) -> Vec<String> {
    svg.split(marker).skip(1).map(|rest| rest.split('"').next().unwrap().to_owned()).collect()
}

#[test]
fn a_runs_states_are_marked_through_items_and_uses() {
    let kit = Kit::start(nested(), Default::default(), serde_json::json!({}));
    let svg = kit.definition.svg(&kit.machine.states(&kit.definition));
    assert_eq!(
        paths(&svg, "active\" data-state=\""),
        ["left", "left.first", "each", "each.*.work", "inner", "inner.wait"]
    );
    assert!(paths(&svg, "data-state=\"").contains(&"left.second.last".to_owned()));
}

#[test]
fn text_stays_text_and_nothing_needs_a_loose_policy() {
    let (svg, mermaid) = (nested().svg(&[]), nested().mermaid());
    says(&svg, "&#60;b&#62;&#38;");
    says(&mermaid, "#60;b#62;#38;");
    for banned in ["<b>", "style", "<script", " id="] {
        assert!(!svg.contains(banned), "{banned}");
    }
}

#[test]
fn every_shipped_workflow_and_a_huge_chart_are_drawn() {
    let ring = (0..1000).map(|n| format!("  s{n}: {{ after: {{ 1s: s{} }} }}\n", (n + 1) % 1000));
    let ring = format!("name: ring\nstates:\n{}", ring.collect::<String>());
    for (name, text) in shipped::WORKFLOWS.into_iter().chain([("ring", ring.as_str())]) {
        let definition = Definition::compile(&Bundle::of(name, text)).unwrap();
        let svg = definition.svg_file(&[]);
        assert!(!paths(&svg, "data-state=\"").is_empty() && !svg.contains("NaN"), "{name}");
        assert_eq!(svg.matches("<g ").count(), svg.matches("</g>").count());
    }
}
