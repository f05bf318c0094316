//! Starts runs.

use axum::{Json, extract::State, http::StatusCode};
use sprag_protocol::{access::Scope, api};
use sprag_service::{
    Access, Error, Person, Routes, Service,
    http::{Body, IdempotencyKey, Path},
};

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default().post(
        "/v1/workflows/{name}/runs",
        Access::Person(Scope::Start),
        "Start a run",
        start,
    )
}

async fn start(
    State(service): State<Service>,
    person: Person,
    Path(name): Path<String>,
    IdempotencyKey(key): IdempotencyKey,
    Body(request): Body<api::Start>,
) -> Result<(StatusCode, Json<api::Run>), Error> {
    let widens = request.local.unconfined || !request.local.allow_read.is_empty();
    if !person.grant.has(Scope::Admin) {
        let current = service.describe(&name).await?.hash;
        if widens || request.definition.as_ref().is_some_and(|hash| *hash != current) {
            return Err(Error::forbidden(
                "only an admin can choose a run's definition or loosen its sandbox",
            ));
        }
    }
    let mut run = service.start(&name, request, key.as_deref(), person.name).await?;
    Ok((if run.moved { StatusCode::CREATED } else { StatusCode::OK }, Json(run.view().await?)))
}
