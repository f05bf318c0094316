//! Holds both sides of each call to GitHub's OpenAPI description, when there is one to hand.

use std::{collections::HashMap, sync::LazyLock};

use jsonschema::Validator;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{Call, Reply};

/// Any call can get these, though few operations say so.
const GENERAL_ERRORS: [u16; 4] = [401, 403, 404, 429];

struct Description {
    document: Value,
    /// The document has thousands of schemas, so each is compiled when it is first needed.
    compiled: Mutex<HashMap<String, Validator>>,
}

static DESCRIPTION: LazyLock<Option<Result<Description, String>>> = LazyLock::new(|| {
    let path = std::env::var("SPRAG_GITHUB_OPENAPI").ok().filter(|path| !path.is_empty())?;
    let document = std::fs::read(&path).and_then(|bytes| Ok(serde_json::from_slice(&bytes)?));
    let description = document.map(|document| Description { document, compiled: Mutex::default() });
    Some(description.map_err(|error| format!("SPRAG_GITHUB_OPENAPI: {path}: {error}")))
});

pub fn violations(route: &str, call: &Call, reply: &Reply) -> Vec<String> {
    let found = match &*DESCRIPTION {
        None => Vec::new(),
        Some(Err(unreadable)) => vec![unreadable.clone()],
        Some(Ok(description)) => description.violations(route, call, reply),
    };
    found
        .into_iter()
        .map(|why| format!("{route} departs from the OpenAPI description: {why}"))
        .collect()
}

impl Description {
    fn violations(&self, route: &str, call: &Call, reply: &Reply) -> Vec<String> {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let operation = &self.document["paths"][path][method.to_lowercase()];
        if operation.is_null() {
            return vec!["there is no such operation".into()];
        }
        let mut found = self.parameters(route, operation, call);

        let request = self.follow(&operation["requestBody"]);
        let schema = self.follow(&request["content"]["application/json"]["schema"]);
        if !call.body.is_null() || request["required"] == true {
            found.extend(self.check(route, "request", schema, &call.body));
        }
        // The schemas allow other fields, which GitHub would ignore without a word.
        if let Some((sent, known)) = call.body.as_object().zip(schema["properties"].as_object()) {
            let unknown = sent.keys().filter(|name| !known.contains_key(*name));
            found.extend(unknown.map(|name| format!("the request has no field `{name}`")));
        }

        let what = format!("reply {}", reply.status);
        let response = self.follow(&operation["responses"][reply.status.to_string()]);
        let schema = match &response["content"]["application/json"]["schema"] {
            Value::Null if GENERAL_ERRORS.contains(&reply.status) => {
                &self.document["components"]["schemas"]["basic-error"]
            }
            schema => schema,
        };
        found.extend(self.check(route, &what, schema, &reply.body));
        found
    }

    fn parameters(&self, route: &str, operation: &Value, call: &Call) -> Vec<String> {
        let declared = operation["parameters"].as_array().into_iter().flatten();
        let declared: Vec<_> = declared.map(|parameter| self.follow(parameter)).collect();
        let mut found = Vec::new();
        for (place, given) in [("path", &call.path), ("query", &call.query)] {
            let here = || declared.iter().filter(|parameter| parameter["in"] == place);
            for (name, text) in given {
                let parameter = here().find(|parameter| parameter["name"] == *name);
                let schema = parameter.map_or(&Value::Null, |p| self.follow(&p["schema"]));
                let typed = text.parse().ok().filter(|_| schema["type"] != "string");
                let what = format!("{place} parameter {name}");
                found.extend(self.check(route, &what, schema, &typed.unwrap_or(json!(text))));
            }
            let required =
                here().filter(|p| p["required"] == true).filter_map(|p| p["name"].as_str());
            let missing = required.filter(|name| !given.contains_key(*name));
            found.extend(missing.map(|name| format!("{place} parameter {name} is missing")));
        }
        found
    }

    fn check(&self, route: &str, what: &str, schema: &Value, value: &Value) -> Vec<String> {
        if schema.is_null() {
            return vec![format!("{what} is not described")];
        }
        let mut compiled = self.compiled.lock();
        let validator = compiled.entry(format!("{route} {what}")).or_insert_with(|| {
            jsonschema::draft4::new(&self.standalone(schema)).expect("GitHub's schemas compile")
        });
        let errors = validator.iter_errors(value);
        errors.map(|error| format!("{what} at `{}`: {error}", error.instance_path())).collect()
    }

    fn follow<'a>(&'a self, value: &'a Value) -> &'a Value {
        match value["$ref"].as_str().and_then(|to| self.document.pointer(&to[1..])) {
            Some(target) => self.follow(target),
            None => value,
        }
    }

    /// As plain JSON Schema: references are put in place, and `nullable` is spelt out.
    fn standalone(&self, schema: &Value) -> Value {
        let Value::Object(keywords) = self.follow(schema) else { return schema.clone() };
        let converted = keywords.iter().filter_map(|(keyword, value)| {
            let value = match (keyword.as_str(), value) {
                ("example" | "examples" | "description" | "nullable", _) => return None,
                ("required", Value::Array(names)) if names.is_empty() => return None,
                ("properties", Value::Object(fields)) => {
                    fields.iter().map(|(name, field)| (name, self.standalone(field))).collect()
                }
                ("allOf" | "anyOf" | "oneOf", Value::Array(all)) => {
                    all.iter().map(|one| self.standalone(one)).collect()
                }
                ("items" | "additionalProperties" | "not", _) => self.standalone(value),
                _ => value.clone(),
            };
            Some((keyword, value))
        });
        let converted: Value = converted.collect();
        match keywords.get("nullable") {
            Some(Value::Bool(true)) => json!({ "anyOf": [{ "type": "null" }, converted] }),
            _ => converted,
        }
    }
}
