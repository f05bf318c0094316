//! Takes answers to gates.

use axum::{Json, Router, extract::State, routing::post};
use sprag_protocol::api;
use sprag_run::{Input, Known};
use sprag_service::{
    Error, Service,
    http::{Body, Path, PersonOnRun},
};

/// This function's routes.
pub fn routes() -> Router<Service> {
    Router::new().route("/v1/runs/{run}/gates/{gate}", post(answer))
}

async fn answer(
    State(service): State<Service>,
    PersonOnRun(run, by): PersonOnRun,
    Path((_, gate)): Path<(String, String)>,
    Body(api::GateAnswer { visit, event, data }): Body<api::GateAnswer>,
) -> Result<Json<api::Run>, Error> {
    let mut known = Known::default();
    let input = Input::Answer { gate, visit, event, data: known.values.record(data)?, by };
    Ok(Json(service.apply(run, input, known).await?.view().await?))
}
