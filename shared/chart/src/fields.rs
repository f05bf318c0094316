use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};
use sprag_protocol::Object;

use crate::unknown;

/// The declared fields of an input, of params or of an event's data.
#[derive(Clone, Debug, Default)]
pub struct Fields(pub(crate) IndexMap<String, Field>);

#[derive(Clone, Debug)]
pub(crate) struct Field {
    /// JSON Schema's names for the types that it takes. Empty takes any.
    pub types: Vec<&'static str>,
    pub schema: Object,
    /// What an absent or null value becomes. A field without one is required.
    pub default: Option<Value>,
    /// Present where the schema says more than the type.
    pub validator: Option<Arc<jsonschema::Validator>>,
}

impl Fields {
    /// The JSON Schema of an object with these fields.
    pub fn schema(&self) -> Value {
        let properties: Object = self
            .0
            .iter()
            .map(|(name, field)| (name.clone(), field.schema.clone().into()))
            .collect();
        let required: Vec<_> =
            self.names().filter(|name| self.0[*name].default.is_none()).collect();
        json!({
            "type": "object",
            "properties": properties,
            "required": required,
            "additionalProperties": false,
        })
    }

    /// Checks `given`, and returns every field in declared order with defaults filled in.
    pub fn admit(&self, mut given: Object) -> Result<Object, String> {
        if let Some(name) = given.keys().find(|name| !self.0.contains_key(*name)) {
            return Err(unknown("field", name, self.names()));
        }
        let admit = |(name, field): (&String, &Field)| {
            Ok((name.clone(), field.admit(name, given.swap_remove(name).unwrap_or_default())?))
        };
        self.0.iter().map(admit).collect()
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl Field {
    pub fn admit(&self, name: &str, value: Value) -> Result<Value, String> {
        if value.is_null() {
            return self.default.clone().ok_or_else(|| format!("`{name}` is required"));
        }
        let found = type_of(&value);
        let takes = |wanted: &&str| *wanted == found || (*wanted, found) == ("number", "integer");
        if !self.types.is_empty() && !self.types.iter().any(takes) {
            let wanted: Vec<_> = self.types.iter().map(|name| in_words(name)).collect();
            return Err(format!(
                "`{name}` must be {}, not {}",
                wanted.join(" or "),
                in_words(found)
            ));
        }
        if let Some(Err(error)) = self.validator.as_ref().map(|schema| schema.validate(&value)) {
            let cause = error.masked_with("the value");
            return Err(format!("`{name}{}` is not valid: {cause}", error.instance_path()));
        }
        Ok(value)
    }
}

/// What kind of value this is, as an error message says it.
pub(crate) fn kind_of(value: &Value) -> &'static str {
    in_words(type_of(value))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn in_words(name: &str) -> &'static str {
    match name {
        "boolean" => "a boolean",
        "number" => "a number",
        "integer" => "an integer",
        "string" => "a string",
        "array" => "a list",
        "object" => "an object",
        _ => "null",
    }
}
