use axum::{Json, extract::State};
use sprag_protocol::{
    access::Scope,
    api,
    steer::{Steer, Steered},
};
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
    Ok(Json(Steered { outcome: service.steer(id, request, by).await? }))
}

async fn resume(
    State(service): State<Service>,
    PersonOnRun(id, by): PersonOnRun,
    Body(request): Body<api::Resume>,
) -> Result<Json<api::Run>, Error> {
    Ok(Json(service.resume(id, request, by).await?.view().await?))
}
