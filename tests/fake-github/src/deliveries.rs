//! Webhook deliveries, which wait in a queue until the test sends them.

use std::time::Duration;

use aws_lc_rs::hmac;
use serde_json::{Value, json};

use crate::{FakeGitHub, WEBHOOK_SECRET};

/// Only a bound on hanging.
const PATIENCE: Duration = Duration::from_secs(120);

/// One event, ready to send any number of times.
#[derive(Clone, Debug)]
pub struct Delivery {
    /// Its `X-GitHub-Delivery`.
    pub guid: String,
    /// Its `X-GitHub-Event`.
    pub event: String,
    /// What it says.
    pub payload: Value,
    pub(crate) redelivery: bool,
}

impl Delivery {
    pub(crate) fn new(guid: String, event: &str, payload: Value) -> Self {
        Self { guid, event: event.into(), payload, redelivery: false }
    }

    /// `event.action`, or just the event if it has no action.
    pub fn name(&self) -> String {
        match self.payload["action"].as_str() {
            Some(action) => format!("{}.{action}", self.event),
            None => self.event.clone(),
        }
    }

    /// The request's body.
    pub fn body(&self) -> Vec<u8> {
        self.payload.to_string().into_bytes()
    }

    /// Its `X-Hub-Signature-256`.
    pub fn signature(&self) -> String {
        let key = hmac::Key::new(hmac::HMAC_SHA256, WEBHOOK_SECRET.as_bytes());
        format!("sha256={}", hex::encode(hmac::sign(&key, &self.body())))
    }

    /// The request's headers.
    pub fn headers(&self) -> [(&'static str, String); 4] {
        [
            ("content-type", "application/json".into()),
            ("x-github-event", self.event.clone()),
            ("x-github-delivery", self.guid.clone()),
            ("x-hub-signature-256", self.signature()),
        ]
    }
}

impl FakeGitHub {
    /// Sends deliveries in order until none is queued, and gives the status of each reply.
    pub async fn deliver(&self, url: &str) -> Vec<u16> {
        let mut statuses = Vec::new();
        loop {
            let queued = self.take_deliveries();
            if queued.is_empty() {
                return statuses;
            }
            for delivery in queued {
                statuses.push(self.send(url, &delivery).await);
            }
        }
    }

    /// Empties the queue, for the test to [`send`](Self::send) or [`lose`](Self::lose) at will.
    pub fn take_deliveries(&self) -> Vec<Delivery> {
        std::mem::take(&mut self.world.lock().hub.queue)
    }

    /// Sends one delivery, and gives the reply's status, or 0 if none came in time.
    pub async fn send(&self, url: &str, delivery: &Delivery) -> u16 {
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        let mut request = http.build().expect("a plain client").post(url).body(delivery.body());
        for (name, value) in delivery.headers() {
            request = request.header(name, value);
        }
        let status = request.send().await.map_or(0, |reply| reply.status().as_u16());
        self.record(delivery, status);
        status
    }

    /// Drops a delivery, which the deliveries API then lists as failed.
    pub fn lose(&self, delivery: &Delivery) {
        self.record(delivery, 0);
    }

    /// Lists an attempt that the test made by other means, such as by calling a handler.
    pub fn record(&self, delivery: &Delivery, status: u16) {
        let hub = &mut self.world.lock().hub;
        let payload = &delivery.payload;
        let attempt = json!({
            "id": hub.id(), "guid": delivery.guid, "delivered_at": hub.stamp(),
            "redelivery": delivery.redelivery, "duration": 0.1, "status_code": status,
            "status": if (200..300).contains(&status) { "OK" } else { "failed" },
            "event": delivery.event, "action": payload["action"],
            "installation_id": payload["installation"]["id"],
            "repository_id": payload["repository"]["id"],
        });
        hub.attempts.push((attempt, delivery.clone()));
    }
}
