//! Asking GitHub again for the deliveries that failed.

use chrono::TimeDelta;
use sprag_store::Record;

use super::Failure;
use super::inbox::REMEMBERED;
use crate::{Error, Service, records::Held};

pub(crate) const REDELIVERIES: &str = "redeliveries";
const LOOK_EVERY: TimeDelta = TimeDelta::minutes(5);
const MOST_REDELIVERIES: usize = 10;

impl Service {
    /// Has `wake` look now, and from then on, for deliveries that never arrived.
    pub(crate) async fn look_for_failed_deliveries(&self) -> Result<(), Error> {
        let held = self
            .fetch(REDELIVERIES, "app")
            .await?
            .unwrap_or_else(|| Held::new(REDELIVERIES, "app", self.now() - LOOK_EVERY));
        self.keep(&mut held.due(self.now())).await.map(drop)
    }

    /// The same, unless it is looking already. The App may be newer than the last push.
    pub(super) async fn keep_looking_for_failed_deliveries(&self) -> Result<(), Error> {
        match self.parts.store.record(REDELIVERIES, "app").await? {
            Some(_) => Ok(()),
            None => self.look_for_failed_deliveries().await,
        }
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
