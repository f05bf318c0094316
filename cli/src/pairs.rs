//! `NAME=VALUE` arguments.

use std::str::FromStr;

use anyhow::{Context, bail};
use serde_json::Value;
use sprag_protocol::Object;

use crate::workflow::text;

#[derive(Clone, Debug)]
pub struct Pair {
    pub name: String,
    pub value: String,
}

impl FromStr for Pair {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, value) = text
            .split_once('=')
            .filter(|(name, _)| !name.is_empty())
            .ok_or("write it as NAME=VALUE")?;
        Ok(Self { name: name.to_owned(), value: value.to_owned() })
    }
}

/// Reads each pair as the type that `schema`, an object's JSON Schema, gives its name.
pub fn typed(pairs: &[Pair], schema: &Value) -> anyhow::Result<Object> {
    let mut object = Object::new();
    for Pair { name, value } in pairs {
        let text = match value.strip_prefix('@') {
            Some(literal) if literal.starts_with('@') => literal.to_owned(),
            Some(path) => read(path).with_context(|| {
                format!("cannot read {path} for `{name}` (for text that starts with @, write @@)")
            })?,
            None => value.clone(),
        };
        if object.insert(name.clone(), value_of(text, &schema["properties"][name])).is_some() {
            bail!("`{name}` is given twice");
        }
    }
    Ok(object)
}

/// Text that is not of its field's type stays text, for the workflow's own check to name.
pub fn value_of(text: String, schema: &Value) -> Value {
    let types = &schema["type"];
    let takes = |name: &str| {
        types == name || types.as_array().is_some_and(|types| types.iter().any(|one| one == name))
    };
    if types == "string" || schema.is_null() {
        return text.into();
    }
    match sprag_chart::parse_value(&text) {
        // Where text would do as well, only brackets mean anything else: `make: all` is no map.
        Some(value) if takes("string") || types.is_null() => {
            let bracketed = text.trim_start().starts_with(['[', '{']);
            let fits = types.is_null() || takes(if value.is_array() { "array" } else { "object" });
            if bracketed && fits { value } else { text.into() }
        }
        Some(value) => value,
        None => text.into(),
    }
}

/// A file's text, the same whichever system saved it.
fn read(path: &str) -> anyhow::Result<String> {
    let text = if path == "-" {
        text::read(std::io::stdin())
    } else {
        text::read(std::fs::File::open(path)?)
    };
    let text = text.map_err(anyhow::Error::msg)?;
    Ok(text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n"))
}

pub fn is_required(schema: &Value, field: &str) -> bool {
    schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == field))
}
