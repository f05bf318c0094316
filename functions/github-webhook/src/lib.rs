//! Takes GitHub's deliveries. It only checks and stores them, so that its reply never waits.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode},
};
use sprag_service::{Access, Error, Routes, Service, http::Bytes};

/// What Lambda can be given, allowing for base64.
const LARGEST_DELIVERY: usize = 4 << 20;

/// This function's routes.
pub fn routes() -> Routes {
    Routes::default().post(
        "/v1/github",
        Access::Anyone,
        "Take a delivery that GitHub has signed",
        receive,
    )
}

async fn receive(
    State(service): State<Service>,
    headers: HeaderMap,
    Bytes(body): Bytes<LARGEST_DELIVERY>,
) -> Result<(StatusCode, Json<&'static str>), Error> {
    let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
    let [id, event] =
        ["x-github-delivery", "x-github-event"].map(|name| header(name).unwrap_or_default());
    service.receive_delivery(id, event, header("x-hub-signature-256"), &body).await?;
    Ok((StatusCode::ACCEPTED, Json("stored")))
}
