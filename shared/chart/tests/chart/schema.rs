//! The schema for editors, held to the compiler and to the manual's examples.

use serde_json::{Value, json};
use sprag_chart::{Definition, parse_value, schema, shipped};
use sprag_protocol::api::Bundle;

const MANUAL: [&str; 4] = [
    include_str!("../../../../docs/workflows.md"),
    include_str!("../../../../docs/steps.md"),
    include_str!("../../../../docs/checking.md"),
    include_str!("../../../../docs/tutorial.md"),
];

pub const EVERYTHING: &str = include_str!("everything.yaml");

/// `text`, with the files that the examples name.
pub fn with_parts(text: &str) -> Bundle {
    let mut bundle = Bundle::of("main.yaml", text);
    for (name, text) in [
        ("part.yaml", "extends: one-task.yaml"),
        ("one-task.yaml", "name: one-task\ninput: { id: string? }\nworker: q"),
    ] {
        bundle.files.insert(name.into(), text.into());
    }
    bundle
}

fn schema() -> Value {
    serde_json::from_str(schema::TEXT).unwrap()
}

/// The manual's workflows. An example of a few keys is put in a workflow that has what it reads.
fn examples() -> Vec<String> {
    let blocks = MANUAL.iter().flat_map(|page| page.split("```yaml\n").skip(1));
    let whole = |block: &str| {
        let text = block.split("```").next().unwrap();
        let own = parse_value(text).unwrap_or_else(|| panic!("not YAML:\n{text}"));
        if own.get("scenarios").is_some() {
            return None;
        } else if own.get("name").or(own.get("extends")).is_some() {
            return Some(text.to_owned());
        }
        let mut file = json!({
            "name": "example",
            "params": { "api": { "default": "https://example.com" } },
            "input": { "ticket": "string?", "prompt": "string?" },
            "events": { "approve": {}, "hold": {}, "red": { "data": { "report": "string" } } },
            "workspace": {},
        });
        file.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        Some(file.to_string())
    };
    blocks.filter_map(whole).collect()
}

#[test]
fn every_shipped_workflow_and_example_checks_and_fits_the_schema() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let examples = examples();
    assert!(examples.len() > 8);
    let shipped = shipped::WORKFLOWS.map(|(_, text)| text);
    for text in examples.iter().map(String::as_str).chain(shipped).chain([EVERYTHING]) {
        let checked = Definition::compile(&with_parts(text)).and_then(|one| one.check());
        checked.unwrap_or_else(|why| panic!("{why}\n{text}"));
        let file = parse_value(text).unwrap();
        validator.validate(&file).unwrap_or_else(|why| panic!("{}: {why}", why.instance_path()));
    }
}

#[test]
fn the_schema_catches_a_misspelt_key_at_any_depth() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    for key in [
        "limits",
        "turns",
        "only_after",
        "gate",
        "target",
        "returns",
        "back_off",
        "secret",
        "pickup",
        "query",
    ] {
        let misspelt = EVERYTHING.replacen(&format!("{key}:"), &format!("{key}x:"), 1);
        assert!(!validator.is_valid(&parse_value(&misspelt).unwrap()), "{key}");
    }
}

#[test]
fn the_schema_knows_exactly_the_keys_that_the_compiler_does() {
    fn closed(schema: &Value, found: &mut schema::Vocabulary) {
        if schema["additionalProperties"] == false {
            found.insert(schema["properties"].as_object().unwrap().keys().cloned().collect());
        }
        schema
            .as_object()
            .into_iter()
            .flat_map(|map| map.values())
            .for_each(|inner| closed(inner, found));
    }
    let (mut known, compiler) =
        (Default::default(), schema::vocabulary(with_parts(EVERYTHING)).unwrap());
    closed(&schema(), &mut known);
    let differences: Vec<_> = known.symmetric_difference(&compiler).collect();
    assert!(differences.is_empty(), "{differences:#?}");
}
