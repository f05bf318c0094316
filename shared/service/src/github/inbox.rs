//! Deliveries: stored before the reply, worked on by `wake`, and asked for again if they failed.

use axum::http::StatusCode;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sprag_github::webhook;
use sprag_store::Record;

use super::Failure;
use crate::{Error, Service, records::Held};

pub(crate) const INBOX: &str = "inbox";
pub(crate) const REDELIVERIES: &str = "redeliveries";
const LEASE: TimeDelta = TimeDelta::seconds(60);
/// GitHub can send a delivery again for this long, so it is remembered as long.
const REMEMBERED: TimeDelta = TimeDelta::days(7);
/// With the back-off below, about a day.
const MOST_ATTEMPTS: u32 = 300;
const LONGEST_BACK_OFF: TimeDelta = TimeDelta::minutes(5);
const LOOK_EVERY: TimeDelta = TimeDelta::minutes(5);
const MOST_REDELIVERIES: usize = 10;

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

    /// Has `wake` look now, and from then on, for deliveries that never arrived.
    pub(crate) async fn look_for_failed_deliveries(&self) -> Result<(), Error> {
        let held = self
            .fetch(REDELIVERIES, "app")
            .await?
            .unwrap_or_else(|| Held::new(REDELIVERIES, "app", self.now() - LOOK_EVERY));
        self.keep(&mut held.due(self.now())).await.map(drop)
    }

    /// The record holds the time from which a delivery may still be outstanding.
    pub(crate) async fn redeliver(&self, record: Record) -> Result<(), Error> {
        let now = self.now();
        let mut since = Held::<sprag_protocol::Time>::read(record)?.due(now + LOOK_EVERY);
        if self.github_settings().is_none() {
            return self.erase(&since.record).await.map(drop);
        } else if !self.keep(&mut since).await? {
            return Ok(());
        }
        let ask = async {
            let app = self.app().await?;
            let failed =
                app.failed_deliveries(since.value.max(now - REMEMBERED), MOST_REDELIVERIES).await?;
            for delivery in &failed {
                app.redeliver(delivery.id).await?;
            }
            Ok::<_, Failure>(failed.is_empty())
        };
        if ask.await.map_err(|error| {
            Error::unavailable(format!("failed deliveries cannot be asked for: {error}"))
        })? {
            since.value = now - LOOK_EVERY * 2;
            self.keep(&mut since).await?;
        }
        Ok(())
    }
}
