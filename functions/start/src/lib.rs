//! Starts runs.

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use sprag_protocol::api;
use sprag_service::{
    Error, Service,
    http::{Body, Path, Person},
};

/// This function's routes.
pub fn routes() -> Router<Service> {
    Router::new().route("/v1/workflows/{name}/runs", post(start))
}

async fn start(
    State(service): State<Service>,
    Person(by): Person,
    Path(name): Path<String>,
    headers: HeaderMap,
    Body(request): Body<api::Start>,
) -> Result<(StatusCode, Json<api::Run>), Error> {
    let key =
        headers.get("idempotency-key").map(|key| key.as_bytes()).filter(|key| !key.is_empty());
    let mut run = service.start(&name, request, key, by).await?;
    Ok((if run.moved { StatusCode::CREATED } else { StatusCode::OK }, Json(run.view().await?)))
}
