//! What holds for every request: no post from another site, errors as pages, and strict headers.

use axum::{
    body::to_bytes,
    extract::Request,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use sprag_protocol::api::{MAX_BODY, Problem};

use crate::frame;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'; connect-src 'self'";

/// On a response, the origin of a live feed that its page may connect to.
#[derive(Clone)]
pub struct FeedOrigin(String);

impl FeedOrigin {
    /// None for a path, which is on the page's own origin.
    pub fn of(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        Some(Self(format!("{scheme}://{}", rest.split('/').next()?)))
    }
}

pub async fn guard(request: Request, next: Next) -> Response {
    let mut response = if request.method().is_safe() || is_same_origin(request.headers()) {
        as_page(next.run(request).await).await
    } else {
        let why = "this form was not sent from the console; open the console and send it there";
        frame::failure(StatusCode::FORBIDDEN, why)
    };
    let policy = response
        .extensions()
        .get()
        .and_then(|FeedOrigin(origin)| HeaderValue::from_str(&format!("{POLICY} {origin}")).ok());
    let headers = response.headers_mut();
    headers.insert(
        header::CONTENT_SECURITY_POLICY,
        policy.unwrap_or(HeaderValue::from_static(POLICY)),
    );
    for (name, value) in [
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ] {
        headers.entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// No page can forge either header. `SameSite` alone would trust other ports and sibling hosts.
fn is_same_origin(headers: &HeaderMap) -> bool {
    match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => site == "same-origin",
        (None, Some(origin)) => {
            origin.split_once("://").is_some_and(|(_, host)| Some(host) == text(headers, "host"))
        }
        (None, None) => false,
    }
}

/// Turns the service's problem documents, and the extractors' plain refusals, into pages.
async fn as_page(response: Response) -> Response {
    let status = response.status();
    let kind = text(response.headers(), "content-type").unwrap_or_default();
    if status.as_u16() < 400 || kind.starts_with("text/html") {
        return response;
    }
    let body = to_bytes(response.into_body(), 4 * MAX_BODY).await.unwrap_or_default();
    let detail = serde_json::from_slice(&body)
        .map_or_else(|_| String::from_utf8_lossy(&body).into(), |problem: Problem| problem.detail);
    frame::failure(status, &detail).into_response()
}
