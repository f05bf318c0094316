//! The live feed: its tickets, its WebSocket under `sprag dev`, and API Gateway's events.

use axum::{
    Json, Router,
    extract::{
        State, WebSocketUpgrade,
        ws::{Message, WebSocket},
    },
    http::StatusCode,
    response::Response,
    routing::get,
};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_protocol::{
    access::Scope,
    transcript::live::{MAX_REQUEST, Ticket},
};
use sprag_service::{
    Access, Caller, Error, Routes, Service,
    http::{OnRun, Query},
};

/// This function's routes.
pub fn routes() -> Routes {
    let summary = "Get the address of a run's live feed, and a ticket to it";
    Routes::default()
        .get("/v1/runs/{run}/live", Access::SandboxOr(Scope::Read), summary, ticket)
        .beside(Router::new().route(Service::LIVE_PATH, get(upgrade)))
}

async fn ticket(
    State(service): State<Service>,
    OnRun(run, caller): OnRun,
) -> Result<Json<Ticket>, Error> {
    let sandbox = if let Caller::Sandbox(_, sandbox) = caller { Some(sandbox) } else { None };
    service.look(run).await?;
    Ok(Json(service.ticket(run, sandbox)?))
}

#[derive(Deserialize)]
struct Shown {
    #[serde(default)]
    ticket: String,
}

async fn upgrade(
    State(service): State<Service>,
    Query(Shown { ticket }): Query<Shown>,
    upgrade: WebSocketUpgrade,
) -> Result<Response, Error> {
    let mut feed = service.open_socket(&ticket).await?;
    Ok(upgrade.max_message_size(MAX_REQUEST).on_upgrade(async move |mut socket: WebSocket| {
        let life = feed.life();
        let serving = async {
            loop {
                // Frames go first, so that a listener who does not read is not listened to.
                tokio::select! {
                    biased;
                    frame = feed.next() => socket.send(Message::text(frame?)).await.ok()?,
                    message = socket.recv() => match message?.ok()? {
                        Message::Text(text) => feed.hear(&text).await,
                        Message::Close(_) => return Some(()),
                        _ => {}
                    },
                }
            }
        };
        let _ = tokio::time::timeout(life, serving).await;
    }))
}

/// Handles `$connect`, `$default` or `$disconnect`, and returns the reply that API Gateway expects.
pub async fn socket_event(service: &Service, event: &Value) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let context = &event["requestContext"];
    let id = text(&context["connectionId"]);
    let handled = match context["eventType"].as_str() {
        Some("CONNECT") => {
            service.connected(&id, &text(&event["queryStringParameters"]["ticket"])).await
        }
        Some("MESSAGE") => service.received(&id, &text(&event["body"])).await,
        Some("DISCONNECT") => service.disconnected(&id).await,
        _ => Err(Error::new(StatusCode::BAD_REQUEST, "this is no event of a WebSocket API")),
    };
    match handled {
        Ok(()) => json!({ "statusCode": 200 }),
        Err(error) => json!({ "statusCode": error.status().as_u16(), "body": error.to_string() }),
    }
}
