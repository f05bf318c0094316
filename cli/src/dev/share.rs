//! What stands in for DynamoDB, SQS and the schedule when the functions are processes of their own.

use std::time::Duration;

use axum::{
    Router,
    body::Bytes,
    extract,
    http::{HeaderMap, StatusCode, header},
    routing::post,
};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_embedded::Embedded;
use subtle::ConstantTimeEq;

/// The `wake` function, by its address under `cargo lambda watch`.
#[derive(Clone)]
pub struct Wake {
    client: reqwest::Client,
    url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Message {
    message_body: String,
    delay_seconds: u64,
}

impl Wake {
    pub fn at(emulator: &str) -> reqwest::Result<Self> {
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self { client, url: format!("{emulator}/2015-03-31/functions/wake/invocations") })
    }

    async fn invoke(&self, event: Value) {
        let reply = self.client.post(&self.url).json(&event).send().await;
        if let Err(error) = reply.and_then(|reply| reply.error_for_status()) {
            tracing::warn!(%error, "`wake` failed");
        }
    }

    pub async fn every_minute(&self) {
        loop {
            tokio::join!(self.invoke(json!({})), tokio::time::sleep(Duration::from_secs(60)));
        }
    }

    /// Delivers a message once. The schedule covers for one that fails, as it does on AWS.
    fn queue(&self, body: &[u8]) -> (u16, Vec<u8>) {
        let Ok(message) = serde_json::from_slice::<Message>(body) else { return (400, Vec::new()) };
        let (wake, id) = (self.clone(), uuid::Uuid::new_v4());
        tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(message.delay_seconds)).await;
            let record = json!({ "messageId": id, "body": message.message_body });
            wake.invoke(json!({ "Records": [record] })).await;
        });
        (200, json!({ "MessageId": id }).to_string().into_bytes())
    }
}

/// No signature is checked, so the path is the secret.
pub fn routes(store: Embedded, wake: Wake, secret: String) -> Router {
    let serve = async move |extract::Path(given): extract::Path<String>,
                            headers: HeaderMap,
                            body: Bytes| {
        if !bool::from(given.as_bytes().ct_eq(secret.as_bytes())) {
            return Err(StatusCode::NOT_FOUND);
        }
        let (status, reply) = match headers.get("x-amz-target").and_then(|one| one.to_str().ok()) {
            Some("AmazonSQS.SendMessage") => wake.queue(&body),
            target => store.answer(target.unwrap_or_default(), &body).await,
        };
        Ok((
            StatusCode::from_u16(status).unwrap_or_default(),
            [(header::CONTENT_TYPE, "application/x-amz-json-1.0")],
            reply,
        ))
    };
    Router::new().route("/aws/{secret}/", post(serve))
}
