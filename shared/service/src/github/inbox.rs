//! Deliveries: stored before the reply, and worked on by `wake`.

use axum::http::StatusCode;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sprag_github::webhook;
use sprag_store::Record;

use super::Failure;
use crate::{Error, Service, records::Held};

pub(crate) const INBOX: &str = "inbox";
const LEASE: TimeDelta = TimeDelta::seconds(60);
/// GitHub can send a delivery again for this long, so it is remembered as long.
pub(super) const REMEMBERED: TimeDelta = TimeDelta::days(7);
/// With the back-off below, about a day.
const MOST_ATTEMPTS: u32 = 300;
const LONGEST_BACK_OFF: TimeDelta = TimeDelta::minutes(5);

#[derive(Serialize, Deserialize)]
struct Stored {
    event: String,
    /// Dropped once it has been dealt with.
    payload: Option<Value>,
    attempts: u32,
}

impl Service {
    /// Checks a delivery's signature and stores it. Nothing here waits for GitHub or Kubernetes.
    pub async fn receive_delivery(
        &self,
        id: &str,
        event: &str,
        signature: Option<&str>,
        body: &[u8],
    ) -> Result<(), Error> {
        let secrets = self.secret("SPRAG_GITHUB_WEBHOOK_SECRET").await?.unwrap_or_default();
        let secrets: Vec<_> =
            secrets.lines().map(str::trim).filter(|secret| !secret.is_empty()).collect();
        if !webhook::verify(&secrets, signature, body) {
            return Err(Error::new(
                StatusCode::UNAUTHORIZED,
                "the signature is not one of this deployment's webhook secret",
            ));
        } else if [id, event].iter().any(|header| !(1..=128).contains(&header.len())) {
            return Err(Error::new(
                StatusCode::BAD_REQUEST,
                "X-GitHub-Delivery and X-GitHub-Event are required",
            ));
        }
        let payload = webhook::payload(body)
            .map_err(|why| Error::new(StatusCode::BAD_REQUEST, why.to_string()))?;
        let stored = Stored { event: event.to_owned(), payload: Some(payload), attempts: 0 };
        self.keep(&mut Held::new(format!("{INBOX}#{id}"), "delivery", stored).due(self.now()))
            .await
            .map(drop)
    }

    /// Takes a lease on a delivery, and routes it. All that routing does is safe to repeat.
    pub(crate) async fn process_delivery(&self, record: Record) -> Result<(), Error> {
        let mut held = Held::<Stored>::read(record)?.due(self.now() + LEASE);
        let Some(payload) = held.value.payload.clone() else {
            return self.erase(&held.record).await.map(drop);
        };
        held.value.attempts += 1;
        if !self.keep(&mut held).await? {
            return Ok(());
        }
        self.keep_looking_for_failed_deliveries().await?;
        let (id, attempts) =
            (held.record.partition[INBOX.len() + 1..].to_owned(), held.value.attempts);
        let again = match self.route(&id, &held.value.event, payload).await {
            Ok(()) => None,
            Err(Failure::Github(sprag_github::Error::RateLimited { until })) => Some(until),
            Err(error) if error.is_passing() && attempts < MOST_ATTEMPTS => {
                tracing::warn!(delivery = id, %error, "a delivery will be tried again");
                Some(
                    self.now()
                        + TimeDelta::milliseconds(125 << attempts.min(12)).min(LONGEST_BACK_OFF),
                )
            }
            Err(error) => {
                tracing::error!(delivery = id, %error, "a delivery could not be dealt with");
                None
            }
        };
        held.value.payload.take_if(|_| again.is_none());
        self.keep(&mut held.due(again.unwrap_or(self.now() + REMEMBERED))).await.map(drop)
    }
}
