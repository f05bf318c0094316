//! The model proxy. An agent holds a stand-in key, which buys inference from its own model while
//! its turn lasts, and nothing else.

mod gemini;
mod grants;

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{
    Json, Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, Path, RawQuery, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use sprag_protocol::{
    model::{Dialect, Model},
    runner::Runner,
};
use tokio::sync::mpsc;

use self::grants::Grant;
pub(super) use self::grants::Grants;
use super::{Custodian, meter::Meter, outbound::only};

const LARGEST_REQUEST: usize = 64 << 20;
const LONGEST_HOLD: Duration = Duration::from_secs(30);
const NOT_OPEN: &str = "this key is not that of an open turn";

/// Some agents retry a failing provider for ever. After this many failures in a row they are given
/// an error that none retries, and the run decides what comes next.
const MOST_FAILURES: u32 = 5;

const PASSED_ON: [&str; 7] = [
    "accept",
    "anthropic-beta",
    "anthropic-version",
    "content-type",
    "openai-beta",
    "user-agent",
    "x-openai-internal-codex-responses-lite",
];
const PASSED_BACK: [&str; 3] = ["content-type", "retry-after", "retry-after-ms"];

pub(super) fn routes() -> Router<Arc<Custodian>> {
    Router::new()
        .route("/model/sprag/hold", post(hold))
        .route("/model/sprag/wind-up", post(wind_up))
        .route("/model/{*path}", post(infer))
        .layer(DefaultBodyLimit::max(LARGEST_REQUEST))
}

/// Keeps this stand-in's calls waiting for as long as the reply is being read, and sends a byte for
/// each. That is the one moment at which an agent can be stopped with no tool call cut short.
async fn hold(State(custodian): State<Arc<Custodian>>, headers: HeaderMap) -> Response {
    let Some(arrivals) = custodian.grants.with(&headers, |grant| grant.holders.subscribe()) else {
        return refusal(StatusCode::UNAUTHORIZED, NOT_OPEN);
    };
    let bytes = futures::stream::unfold(arrivals, async |mut arrivals| {
        arrivals.changed().await.ok().map(|()| (Ok::<_, Infallible>("\n"), arrivals))
    });
    Body::from_stream(bytes).into_response()
}

/// Answers Gemini CLI's waiting calls in the model's place, so that its prompt ends by itself.
async fn wind_up(State(custodian): State<Arc<Custodian>>, headers: HeaderMap) -> Response {
    match custodian.grants.with(&headers, |grant| grant.wind_up.notify_waiters()) {
        Some(()) => StatusCode::NO_CONTENT.into_response(),
        None => refusal(StatusCode::UNAUTHORIZED, NOT_OPEN),
    }
}

async fn infer(
    State(custodian): State<Arc<Custodian>>,
    Path(path): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let grants = &custodian.grants;
    let Some(grant) = grants.with(&headers, |grant| grant.clone()) else {
        return refusal(StatusCode::UNAUTHORIZED, NOT_OPEN);
    };
    let (path, body) = match permitted(&grant, path, body) {
        Ok(request) => request,
        Err(why) => return refusal(StatusCode::FORBIDDEN, &why),
    };
    if !only_counts(&path) {
        let wound_up = grant.wind_up.notified();
        grant.holders.send_replace(());
        tokio::select! {
            biased;
            () = wound_up, if path.ends_with(":streamGenerateContent") => return gemini::last_word(),
            _ = tokio::time::timeout(LONGEST_HOLD, grant.holders.closed()) => {}
        }
    }
    // The count of its last call may take the run to a limit, and so suspend this stand-in.
    custodian.ledger.settle().await;
    if grants.with(&headers, |_| ()).is_none() {
        return refusal(StatusCode::UNAUTHORIZED, NOT_OPEN);
    }
    // It goes on if the agent hangs up, so that no call escapes the count.
    let call = call(custodian.clone(), grant, path, query, headers, body);
    tokio::spawn(call).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn only_counts(path: &str) -> bool {
    path.ends_with("count_tokens") || path.ends_with("countTokens")
}

async fn call(
    custodian: Arc<Custodian>,
    grant: Grant,
    path: String,
    query: Option<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let (grants, sent) = (&custodian.grants, body.len());
    let url = format!(
        "{}/{path}{}",
        grant.credential.url,
        query.map(|query| format!("?{query}")).unwrap_or_default()
    );
    let (status, passed, complaint) = match forward(&custodian, &grant, &url, &headers, body).await
    {
        Ok(reply) if reply.status().is_success() => {
            grants.with(&headers, |grant| grant.failures = 0);
            let (status, passed) = (reply.status(), only(reply.headers(), &PASSED_BACK));
            let body = match only_counts(&path) {
                true => Body::from_stream(reply.bytes_stream()),
                false => metered(custodian, grant.model, sent, reply),
            };
            return (status, passed, body).into_response();
        }
        Ok(reply) => (
            reply.status(),
            only(reply.headers(), &PASSED_BACK),
            reply.text().await.unwrap_or_default(),
        ),
        Err(error) => {
            let why = format!(
                "the provider cannot be reached: {:#}",
                anyhow::Error::from(error.without_url())
            );
            (StatusCode::BAD_GATEWAY, HeaderMap::new(), error_body(&why).to_string())
        }
    };
    // Providers quote a key that they refuse.
    let complaint = complaint.replace(&grant.credential.key, &grant.stand_in);
    let exhausted = grants.with(&headers, |grant| {
        grant.failures = (grant.failures + 1) % MOST_FAILURES;
        grant.failures == 0
    });
    if exhausted == Some(true) {
        tracing::warn!(%status, complaint, "the model's provider keeps failing");
        let reason = status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "-");
        return refusal(
            StatusCode::BAD_REQUEST,
            &format!("the provider failed {MOST_FAILURES} times in a row, last with {reason}"),
        );
    }
    (status, passed, complaint).into_response()
}

/// The reply's body, which is read to its end and counted whether or not the agent reads it.
fn metered(
    custodian: Arc<Custodian>,
    model: Model,
    sent: usize,
    mut reply: reqwest::Response,
) -> Body {
    let streamed = reply
        .headers()
        .get(header::CONTENT_TYPE)
        .is_some_and(|media| media.as_bytes().starts_with(b"text/event-stream"));
    let (mut meter, reading) =
        (Meter::new(model.dialect(), streamed, sent), custodian.ledger.begin());
    let (pieces, mut passed) = mpsc::unbounded_channel();
    tokio::spawn(async move {
        while let Some(piece) = reply.chunk().await.transpose() {
            let whole = piece.as_ref().map(|piece| meter.feed(piece)).is_ok();
            let _ = pieces.send(piece);
            if !whole {
                break;
            }
        }
        custodian
            .spend(meter.finish(super::prices::price(&model, &custodian.launch.prices)), reading)
            .await;
    });
    Body::from_stream(futures::stream::poll_fn(move |context| passed.poll_recv(context)))
}

async fn forward(
    custodian: &Custodian,
    grant: &Grant,
    url: &str,
    headers: &HeaderMap,
    body: Bytes,
) -> reqwest::Result<reqwest::Response> {
    let request =
        custodian.outbound.to(url).await?.post(url).headers(only(headers, &PASSED_ON)).body(body);
    let key = &grant.credential.key;
    match grant.model.dialect() {
        Dialect::Anthropic => request.header("x-api-key", key),
        Dialect::Gemini => request.header("x-goog-api-key", key),
        Dialect::OpenAi => request.bearer_auth(key),
    }
    .send()
    .await
}

/// Only inference, only from the model that the workflow chose, and only where the reply will state
/// its usage. The body is written anew, so that the provider reads it as it was read here.
fn permitted(grant: &Grant, mut path: String, body: Bytes) -> Result<(String, Bytes), String> {
    let model = &grant.model;
    let mut request: serde_json::Map<String, Value> = serde_json::from_slice(&body)
        .map_err(|why| format!("the request is no JSON object: {why}"))?;
    if grant.runner == Some(Runner::Gemini) {
        let fitted = gemini::fit(&path, &mut request, &model.name, grant.thinking.as_deref());
        path = fitted.unwrap_or(path);
    }
    let asked = match (model.dialect(), path.as_str()) {
        (Dialect::Anthropic, "v1/messages" | "v1/messages/count_tokens")
        | (Dialect::OpenAi, "chat/completions" | "responses") => {
            request.get("model").and_then(Value::as_str).ok_or("the request names no model")?
        }
        (Dialect::Gemini, _)
            if let Some((name, method)) =
                path.strip_prefix("v1beta/models/").and_then(|rest| rest.rsplit_once(':'))
                && ["generateContent", "streamGenerateContent", "countTokens"]
                    .contains(&method) =>
        {
            name
        }
        _ => return Err(format!("/{path} is not an inference path")),
    };
    let is_set =
        |key: &str| request.get(key).is_some_and(|value| !value.is_null() && *value != false);
    if asked != model.name {
        return Err(format!("this turn's model is {}, not {asked}", model.name));
    } else if let Some(key) = ["background", "models"].into_iter().find(|key| is_set(key)) {
        return Err(format!("a request with `{key}` cannot be counted"));
    } else if path == "chat/completions" && is_set("stream") {
        request.insert("stream_options".into(), json!({ "include_usage": true }));
    }
    Ok((path, Value::from(request).to_string().into()))
}

/// In the shape that all three dialects' clients read.
fn error_body(message: &str) -> serde_json::Value {
    json!({ "type": "error", "error": { "type": "invalid_request_error", "message": format!("sprag: {message}") } })
}

fn refusal(status: StatusCode, message: &str) -> Response {
    (status, [(header::CONNECTION, "close")], Json(error_body(message))).into_response()
}
