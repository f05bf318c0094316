//! The proxy to a workspace's private services. It adds the secret, and masks it in refusals and
//! in replies of text. Other replies stream through as they are.

use std::sync::Arc;

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, Method, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::any,
};
use sprag_protocol::settings::{is_under, secret_variable};

use super::{Custodian, outbound::only};
use crate::loopback;

const LARGEST_REQUEST: usize = 64 << 20;
/// Without `range`, with which a reply that holds the secret could be read in unmasked pieces.
const PASSED_ON: [&str; 5] =
    ["accept", "content-type", "if-modified-since", "if-none-match", "user-agent"];
const PASSED_BACK: [&str; 6] =
    ["cache-control", "content-encoding", "content-type", "etag", "last-modified", "retry-after"];

type Refusal = (StatusCode, String);

pub(super) fn routes() -> Router<Arc<Custodian>> {
    Router::new()
        .route("/services/{*rest}", any(pass))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
}

async fn pass(
    State(custodian): State<Arc<Custodian>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Refusal> {
    let refuse = |status, why: &str| (status, format!("sprag: {why}\n"));
    let mut parts = uri.path().splitn(5, '/').skip(2);
    let [key, name, rest] = std::array::from_fn(|_| parts.next());
    let plan = custodian
        .repositories
        .get()
        .filter(|_| loopback::same(key.unwrap_or_default(), &custodian.fetch_key))
        .map(|all| &all.plan);
    let (name, service) = plan
        .and_then(|plan| plan.services.get_key_value(name?))
        .ok_or_else(|| refuse(StatusCode::NOT_FOUND, "there is no such service"))?;
    let base = service.url.trim_end_matches('/');
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let url = format!("{base}{}{query}", rest.map(|rest| format!("/{rest}")).unwrap_or_default());
    if !is_under(&url, base) {
        return Err(refuse(StatusCode::FORBIDDEN, "that path leaves the service"));
    } else if method == Method::TRACE
        || !(service.write || method == Method::GET || method == Method::HEAD)
    {
        return Err(refuse(
            StatusCode::FORBIDDEN,
            "this service is for reading; `write: true` allows more",
        ));
    }
    let secret = std::env::var(secret_variable(&service.secret)).unwrap_or_default();
    let secret = secret.trim();
    let failed = |error: reqwest::Error| {
        refuse(StatusCode::BAD_GATEWAY, &format!("{:#}", anyhow::Error::from(error)))
    };
    let request = custodian
        .outbound
        .to(&url)
        .await
        .map_err(failed)?
        .request(method, &url)
        .headers(only(&headers, &PASSED_ON))
        .body(body);
    let request = match &service.header {
        Some(name) => request.header(name, secret),
        None => request.bearer_auth(secret),
    };
    let reply = request.send().await.map_err(failed)?;

    // A registry's index links to its own files, which must be fetched through here too.
    let own = format!("{}/{name}", custodian.services_url());
    let rewrite = |text: &str| {
        if secret.is_empty() { text.to_owned() } else { text.replace(secret, "[secret]") }
            .replace(base, &own)
    };
    let (status, mut passed) = (reply.status(), only(reply.headers(), &PASSED_BACK));
    let location = reply
        .headers()
        .get(header::LOCATION)
        .and_then(|to| reply.url().join(to.to_str().ok()?).ok());
    passed.extend(
        location.and_then(|to| Some((header::LOCATION, rewrite(to.as_str()).parse().ok()?))),
    );
    let media =
        passed.get(header::CONTENT_TYPE).and_then(|media| media.to_str().ok()).unwrap_or_default();
    if status.is_success()
        && !["json", "html", "xml", "text/plain"].iter().any(|kind| media.contains(kind))
    {
        return Ok((status, passed, Body::from_stream(reply.bytes_stream())).into_response());
    }
    let bytes = reply.bytes().await.map_err(failed)?;
    Ok((
        status,
        passed,
        str::from_utf8(&bytes).map(rewrite).map_or_else(|_| Body::from(bytes.clone()), Body::from),
    )
        .into_response())
}
