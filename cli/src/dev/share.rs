//! Sharing the embedded store with functions that run under `cargo lambda watch`.

use std::path::Path;

use axum::{
    Router,
    body::Bytes,
    extract,
    http::{HeaderMap, StatusCode, header},
    routing::post,
};
use sprag_client::local::write_private;
use subtle::ConstantTimeEq;

use sprag_embedded::{Embedded, REGION, TABLE};

/// The store checks no signature, so its path is the secret.
pub fn routes(store: Embedded, secret: String) -> Router {
    let serve = async move |extract::Path(given): extract::Path<String>,
                            headers: HeaderMap,
                            body: Bytes| {
        if !bool::from(given.as_bytes().ct_eq(secret.as_bytes())) {
            return Err(StatusCode::NOT_FOUND);
        }
        let target =
            headers.get("x-amz-target").and_then(|target| target.to_str().ok()).unwrap_or_default();
        let (status, reply) = store.answer(target, &body).await;
        Ok((
            StatusCode::from_u16(status).unwrap_or_default(),
            [(header::CONTENT_TYPE, "application/x-amz-json-1.0")],
            reply,
        ))
    };
    Router::new().route("/store/{secret}/", post(serve))
}

/// Writes the functions' environment: `own`, and what points the AWS SDK at this store alone.
pub fn write_env(file: &Path, endpoint: &str, own: &[(&str, &str)]) -> std::io::Result<()> {
    let aws = [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "local"),
        ("AWS_SECRET_ACCESS_KEY", "local"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("SPRAG_TABLE", TABLE),
    ];
    let lines: String =
        aws.iter().chain(own).map(|(name, value)| format!("{name}=\"{value}\"\n")).collect();
    write_private(file, lines.as_bytes())
}
