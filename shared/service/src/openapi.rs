//! The OpenAPI document, read off the handlers' types.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};
use sprag_protocol::api::{BUNDLE_TYPE, Bundle, Problem};

use crate::{
    Access, Caller, Error, Person, Routes, Service,
    http::{
        Body, Bytes, IdempotencyKey, OnRun, Path, PersonOnRun, Query, SandboxOnRun, WorkflowFile,
    },
};

/// One operation's description, under way.
pub struct Draft {
    operation: Value,
    schemas: SchemaGenerator,
}

impl Draft {
    fn content<T: JsonSchema>(&mut self, media: &str) -> Value {
        json!({ media: { "schema": self.schemas.subschema_for::<T>() } })
    }

    fn parameter(&mut self, parameter: Value) {
        self.operation["parameters"].as_array_mut().expect("it starts as a list").push(parameter);
    }
}

/// An extractor or a reply, and what it adds to its operation's description.
pub trait Part {
    fn describe(_: &mut Draft) {}
}

/// A handler whose arguments `A` and reply are all [`Part`]s.
pub trait Described<A> {
    fn describe(draft: &mut Draft);
}

macro_rules! handlers {
    ($(($($argument:ident),*)),*) => {$(
        impl<F: FnOnce($($argument),*) -> R, R: Future<Output: Part>, $($argument: Part),*> Described<($($argument,)*)> for F {
            fn describe(draft: &mut Draft) {
                $($argument::describe(draft);)*
                R::Output::describe(draft);
            }
        }
    )*};
}

handlers!((), (A), (A, B), (A, B, C), (A, B, C, D), (A, B, C, D, E), (A, B, C, D, E, G));

impl Part for State<Service> {}
impl Part for HeaderMap {}
impl Part for Caller {}
impl Part for Person {}
impl Part for OnRun {}
impl Part for PersonOnRun {}
impl Part for SandboxOnRun {}
impl<T> Part for Path<T> {}

impl Part for IdempotencyKey {
    fn describe(draft: &mut Draft) {
        draft.parameter(
            json!({ "name": "Idempotency-Key", "in": "header", "schema": { "type": "string" } }),
        );
    }
}

impl<T: JsonSchema> Part for Query<T> {
    fn describe(draft: &mut Draft) {
        let object = json!(T::json_schema(&mut draft.schemas));
        for (name, schema) in object["properties"].as_object().into_iter().flatten() {
            let required =
                object["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
            draft.parameter(
                json!({ "name": name, "in": "query", "required": required, "schema": schema }),
            );
        }
    }
}

impl<T: JsonSchema, const LIMIT: usize> Part for Body<T, LIMIT> {
    fn describe(draft: &mut Draft) {
        draft.operation["requestBody"] =
            json!({ "content": draft.content::<T>("application/json") });
    }
}

impl<const LIMIT: usize> Part for Bytes<LIMIT> {
    fn describe(draft: &mut Draft) {
        draft.operation["requestBody"] =
            json!({ "content": draft.content::<Value>("application/json") });
    }
}

impl Part for WorkflowFile {
    fn describe(draft: &mut Draft) {
        let mut content = draft.content::<Bundle>(BUNDLE_TYPE);
        content["application/yaml"] = json!({ "schema": { "type": "object" } });
        draft.operation["requestBody"] = json!({ "required": true, "content": content });
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(draft: &mut Draft) {
        draft.operation["responses"]["2XX"] =
            json!({ "description": "Success", "content": draft.content::<T>("application/json") });
    }
}

impl<T: Part> Part for (StatusCode, T) {
    fn describe(draft: &mut Draft) {
        T::describe(draft);
    }
}

impl<T: Part> Part for Result<T, Error> {
    fn describe(draft: &mut Draft) {
        T::describe(draft);
        let content = draft.content::<Problem>("application/problem+json");
        draft.operation["responses"]["default"] =
            json!({ "description": "A refusal or a failure", "content": content });
    }
}

impl Routes {
    /// The OpenAPI document of these routes.
    pub fn openapi(&self) -> Value {
        let settings = SchemaSettings::draft2020_12()
            .with(|settings| settings.definitions_path = "/components/schemas".into());
        let (mut draft, mut paths) =
            (Draft { operation: Value::Null, schemas: settings.into_generator() }, json!({}));
        for one in &self.operations {
            let named =
                one.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
            let parameters: Value = named.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } })).collect();
            let who = match one.access {
                Access::Anyone => "Takes no token.".to_owned(),
                Access::Person(scope) => format!("Takes the scope `{scope}`."),
                Access::Owner => "Takes an admin's token with no limit.".to_owned(),
                Access::Sandbox => "Takes the token of one of the run's sandboxes.".to_owned(),
                Access::SandboxOr(scope) => format!(
                    "Takes the scope `{scope}`, or the token of one of the run's sandboxes."
                ),
            };
            let security =
                if one.access == Access::Anyone { json!([]) } else { json!([{ "token": [] }]) };
            draft.operation = json!({ "summary": one.summary, "description": who, "security": security, "parameters": parameters });
            (one.describe)(&mut draft);
            paths[one.path][one.method.as_str().to_lowercase()] = draft.operation.take();
        }
        json!({
            "openapi": "3.1.0",
            "info": { "title": "sprag", "version": env!("CARGO_PKG_VERSION") },
            "paths": paths,
            "components": {
                "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
                "schemas": draft.schemas.take_definitions(true),
            },
        })
    }
}
