//! Field declarations: `input`, `params` and an event's `data`.

use std::sync::Arc;

use serde_json::Value;
use sprag_protocol::Object;

use super::Reader;
use crate::{
    Fields,
    fields::Field,
    yaml::{Entry, Node},
};

const TYPES: [(&str, &str); 7] = [
    ("string", "string"),
    ("integer", "integer"),
    ("number", "number"),
    ("boolean", "boolean"),
    ("list", "array"),
    ("array", "array"),
    ("object", "object"),
];

const OWN_KEYS: [&str; 4] = ["type", "description", "default", "optional"];

/// JSON Schema ignores keywords that it does not know, so a misspelt one would check nothing.
const KEYWORDS: &str = "title examples deprecated readOnly writeOnly format enum const minimum \
    maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern items \
    prefixItems contains minContains maxContains minItems maxItems uniqueItems unevaluatedItems \
    properties patternProperties additionalProperties unevaluatedProperties propertyNames required \
    minProperties maxProperties dependentRequired dependentSchemas allOf anyOf oneOf not if then \
    else contentEncoding contentMediaType contentSchema $defs $ref $comment $anchor $id $schema";

impl Reader {
    pub fn fields(&mut self, node: Option<&Node>) -> Fields {
        Fields(
            self.entries(node).iter().map(|entry| (entry.key.clone(), self.field(entry))).collect(),
        )
    }

    fn field(&mut self, entry: &Entry) -> Field {
        let node = &entry.value;
        let mut optional = self.flag(node, "optional");
        let mut schema = Object::new();
        let mut types = Vec::new();
        let written = if node.is_map() { node.get("type") } else { Some(node) };
        for item in written.map_or(&[][..], Node::items) {
            let Some(word) = self.text(item) else { continue };
            optional |= word.ends_with('?');
            types.extend(self.word(&item.at, word.trim_end_matches('?'), "type", &TYPES));
        }
        match types[..] {
            [] => None,
            [one] => schema.insert("type".into(), one.into()),
            _ => schema.insert("type".into(), types.clone().into()),
        };
        if let Value::Object(mut keywords) = node.to_json() {
            self.keys(
                node,
                &OWN_KEYS.into_iter().chain(KEYWORDS.split_whitespace()).collect::<Vec<_>>(),
            );
            keywords.retain(|key, _| key != "type" && key != "optional");
            schema.extend(keywords);
        }
        let mut field =
            Field { types, schema, default: optional.then_some(Value::Null), validator: None };
        if field.schema.keys().any(|key| !OWN_KEYS.contains(&key.as_str())) {
            match jsonschema::validator_for(&field.schema.clone().into()) {
                Ok(validator) => field.validator = Some(Arc::new(validator)),
                Err(error) => self.refuse(&node.at, format!("bad JSON Schema: {error}")),
            }
        }
        if let Some(Entry { value: default, .. }) = node.entry("default") {
            field.default = Some(Value::Null);
            match field.admit(&entry.key, default.to_json()) {
                Ok(value) => field.default = Some(value),
                Err(why) => self.refuse(&default.at, format!("the default does not fit: {why}")),
            }
        }
        field
    }
}
