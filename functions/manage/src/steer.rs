use axum::{Json, extract::State};
use sprag_protocol::{
    access::Scope,
    api,
    steer::{Outcome, Steer, Steered},
};
use sprag_run::{Input, Known};
use sprag_service::{
    Access, Error, Routes, Service,
    http::{Body, PersonOnRun},
};

pub fn routes() -> Routes {
    let access = Access::Person(Scope::Steer);
    Routes::default()
        .post(
            "/v1/runs/{run}/steer",
            access,
            "Message an agent, stop its turn or pause the run",
            steer,
        )
        .post("/v1/runs/{run}/resume", access, "Let a paused run go on", resume)
}

async fn steer(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Body(request): Body<Steer>,
) -> Result<Json<Steered>, Error> {
    let (mut known, key) = (Known::default(), request.key.clone());
    let input = Input::steer(request, by, &mut known.values)?;
    let mut after = service.apply(id, input, known).await?;
    let outcome = after.read(|run, _, known| run.steered(known, &key)).await?;
    after.record_interventions().await;
    Ok(Json(Steered { outcome: outcome.unwrap_or(Outcome::TooLate) }))
}

async fn resume(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Body(request): Body<api::Resume>,
) -> Result<Json<api::Run>, Error> {
    let mut after = service.apply(id, Input::Resume { request, by }, Known::default()).await?;
    after.record_interventions().await;
    Ok(Json(after.view().await?))
}
