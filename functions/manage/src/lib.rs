//! Workflows, listings, tokens, and what people do to runs.

mod queues;
mod replay;
mod runs;
mod steer;
mod tokens;
mod transcript;
mod workflows;

use axum::Json;
use serde_json::Value;
use sprag_protocol::access::Scope;
use sprag_service::{Access, Error, Routes};

/// Every function's routes. A test keeps it in step with the handlers, which this one lacks.
const OPENAPI: &str = include_str!("../openapi.json");

/// This function's routes.
pub fn routes() -> Routes {
    let openapi =
        async || Ok::<Json<Value>, Error>(Json(serde_json::from_str(OPENAPI).expect("it is JSON")));
    let own = Routes::default()
        .get("/healthz", Access::Anyone, "Say that the API is there", async || Json("ok"))
        .get("/v1/openapi.json", Access::Person(Scope::Read), "Read this document", openapi);
    [
        workflows::routes,
        runs::routes,
        queues::routes,
        replay::routes,
        steer::routes,
        transcript::routes,
        tokens::routes,
    ]
    .into_iter()
    .fold(own, |all, more| all.merge(more()))
}
