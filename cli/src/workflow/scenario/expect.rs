//! Holding a run to what a line expects.

use serde_json::Value;
use sprag_chart::unknown;

use crate::print::brief;

const LONGEST_QUOTED: usize = 600;

/// Where `found` first departs from `expected`, which needs only some of each map's keys.
pub fn difference(path: &str, expected: &Value, found: &Value) -> Option<String> {
    let part = expected
        .as_object()
        .filter(|map| map.len() == 1)
        .and_then(|map| map.get("contains")?.as_str());
    match (expected, found) {
        (_, Value::String(text)) if part.is_some_and(|part| text.contains(part)) => None,
        (Value::Object(expected), Value::Object(found)) => {
            expected.iter().find_map(|(key, inner)| {
                let path = format!("{path}.{key}");
                match found.get(key) {
                    Some(value) => difference(&path, inner, value),
                    None => Some(format!("{path}: {}", unknown("key", key, found.keys()))),
                }
            })
        }
        (Value::Array(expected), Value::Array(found))
            if expected.len() == found.len() && expected.iter().any(Value::is_object) =>
        {
            let mut pairs = expected.iter().zip(found).enumerate();
            pairs.find_map(|(index, (inner, value))| {
                difference(&format!("{path}.{index}"), inner, value)
            })
        }
        _ if expected == found => None,
        _ => Some(format!(
            "{path} is {expected}, but the run has {}",
            brief(&found.to_string(), LONGEST_QUOTED)
        )),
    }
}
