//! Forms made from a JSON Schema, and the data that they send.
//!
//! A field's name says how its text is read, so a post needs no schema. The service checks the
//! data, as it does any caller's.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use sprag_protocol::Object;
use sprag_service::Error;

use super::text::{label, plain};

const TEXT: &str = "text";
const JSON: &str = "json";
/// Followed by the other types that it takes: JSON of one of those, or else text.
const EITHER: &str = "either";

/// One control for each property of `schema`. `form` makes their ids unique in the page.
pub fn fields(form: &str, schema: &Value) -> Markup {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let required = |name: &str| items(&schema["required"]).iter().any(|one| one == name);
    html! {
        @for (index, (name, schema)) in properties.enumerate() {
            (field(&format!("{form}-{index}"), name, schema, required(name)))
        }
    }
}

/// A list's items, or a lone value.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

fn field(id: &str, name: &str, schema: &Value, required: bool) -> Markup {
    let types: Vec<_> = items(&schema["type"]).iter().filter_map(Value::as_str).collect();
    let choices: Vec<_> = match types[..] {
        ["boolean"] => vec![(true.into(), "Yes".to_owned()), (false.into(), "No".to_owned())],
        _ => items(&schema["enum"]).iter().map(|one| (one.clone(), plain(one))).collect(),
    };
    let number = matches!(types[..], ["integer" | "number"]);
    let (kind, advice) = match types[..] {
        _ if number || !choices.is_empty() => (JSON.to_owned(), None),
        ["string"] => (TEXT.to_owned(), None),
        ["array"] => (JSON.to_owned(), Some("A JSON list, such as [\"a\", \"b\"].")),
        ["object"] => (JSON.to_owned(), Some("A JSON object, such as {\"a\": 1}.")),
        [] => (format!("{EITHER} array object number boolean"), Some("Text, or JSON.")),
        _ if types.contains(&"string") => {
            (format!("{EITHER} {}", types.join(" ")), Some("Text, or JSON."))
        }
        _ => (JSON.to_owned(), Some("JSON.")),
    };
    let hints: Vec<_> = schema["description"].as_str().into_iter().chain(advice).collect();
    let hint = (!hints.is_empty()).then(|| format!("{id}-hint"));
    let default = Some(&schema["default"]).filter(|value| !value.is_null());
    let sent_as = format!("{kind}:{name}");
    html! {
        .field {
            label for=(id) {
                (schema["title"].as_str().map_or_else(|| label(name), str::to_owned))
                @if !required { " " span.hint { "optional" } }
            }
            @if !choices.is_empty() {
                select id=(id) name=(sent_as) required[required] aria-describedby=[&hint] {
                    @if default.is_none() { option value="" { "Choose…" } }
                    @for (value, words) in &choices {
                        option value=(value) selected[default == Some(value)] { (words) }
                    }
                }
            } @else if number {
                input id=(id) name=(sent_as) type="number" required[required] aria-describedby=[&hint]
                    step=[(types == ["number"]).then_some("any")] placeholder=[default]
                    min=[schema["minimum"].as_i64()] max=[schema["maximum"].as_i64()];
            } @else {
                textarea id=(id) name=(sent_as) required[required] aria-describedby=[&hint]
                    rows=(if required { 3 } else { 1 }) placeholder=[default.map(plain)] {}
            }
            @if let Some(id) = &hint { p.hint id=(id) { (hints.join(" ")) } }
        }
    }
}

/// What a form sent.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Sent(Vec<(String, String)>);

impl Sent {
    /// One of the form's own, hidden fields.
    pub fn get(&self, name: &str) -> Result<&str, Error> {
        let found = self.0.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str());
        found.ok_or_else(|| Error::invalid(format!("the form has no `{name}`; reload the page")))
    }

    /// The values of the schema's fields. One that is left empty is left out.
    pub fn data(&self) -> Result<Object, Error> {
        let filled = self.0.iter().filter(|(_, text)| !text.is_empty());
        let ours = filled.filter_map(|(name, text)| Some((name.split_once(':')?, text)));
        ours.map(|((kind, name), text)| Ok((name.to_owned(), read(kind, name, text)?))).collect()
    }
}

fn read(kind: &str, name: &str, text: &str) -> Result<Value, Error> {
    let as_text = || Value::from(text.replace("\r\n", "\n"));
    let taken = |value: &Value| match value {
        Value::Array(_) => kind.contains("array"),
        Value::Object(_) => kind.contains("object"),
        Value::Bool(_) => kind.contains("boolean"),
        Value::Number(number) => {
            kind.contains("number") || (kind.contains("integer") && !number.is_f64())
        }
        Value::Null | Value::String(_) => false,
    };
    if kind != JSON {
        return Ok(serde_json::from_str(text).ok().filter(taken).unwrap_or_else(as_text));
    }
    // A number's control also sends what JSON does not allow, such as `.5` and `007`.
    let number = || {
        let real = || text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::from);
        text.parse::<i64>().ok().map(Value::from).or_else(real)
    };
    serde_json::from_str(text).or_else(|why| {
        number().ok_or_else(|| Error::invalid(format!("`{name:.64}` is not valid JSON: {why}")))
    })
}
