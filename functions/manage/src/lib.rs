//! Workflows, listings and cancelling.

mod runs;
mod workflows;

use axum::{
    Router,
    routing::{get, post},
};
use sprag_service::Service;

/// This function's routes.
pub fn routes() -> Router<Service> {
    Router::new()
        .route("/healthz", get(async || "ok"))
        .route("/v1/definitions", post(workflows::store))
        .route("/v1/workflows/{name}", get(workflows::describe).put(workflows::push))
        .route("/v1/runs", get(runs::list))
        .route("/v1/gates", get(runs::gates))
        .route("/v1/runs/{run}/history", get(runs::history))
        .route("/v1/runs/{run}/diff", get(runs::diff))
        .route("/v1/runs/{run}/attach", post(runs::attach))
        .route("/v1/runs/{run}/cancel", post(runs::cancel))
}
