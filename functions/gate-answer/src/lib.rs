//! Takes answers to gates.

use axum::{Json, extract::State};
use sprag_protocol::{access::Scope, api};
use sprag_run::{Input, Known};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, Path, PersonOnRun},
};

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default().post(
        "/v1/runs/{run}/gates/{gate}",
        Access::Person(Scope::Answer),
        "Answer a gate",
        answer,
    )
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
