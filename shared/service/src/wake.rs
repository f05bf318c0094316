//! What happens to a run when nobody asks: timers, lapsed leases, dead sandboxes, retention.

use axum::http::StatusCode;
use futures::StreamExt;
use sprag_protocol::Time;
use sprag_run::{Input, Known};
use sprag_store::{Due, Room, RunItem};

use crate::{
    Error, Service,
    alarm::{Owed, SKEW, SWEEP_EVERY},
    apply::Session,
    github::{INBOX, REDELIVERIES, SUBJECT},
    schedules::SCHEDULES,
    snapshot::Loaded,
};

const MOST_PER_SHARD: usize = 500;
const AT_ONCE: usize = 16;

impl Service {
    /// Wakes every run that is due by `time`, and returns how many there were. One that fails is
    /// logged and stays due, and holds up no other.
    pub async fn sweep(&self, time: Time, reclaim: bool) -> Result<usize, Error> {
        let due = self.parts.store.due(time, MOST_PER_SHARD).await?;
        let count = due.len();
        futures::stream::iter(due)
            .for_each_concurrent(AT_ONCE, async |(_, what)| _ = self.wake(what, reclaim).await)
            .await;
        Ok(count)
    }

    /// Sets alarms for what falls due before the next sweep, having been too far off for one.
    pub async fn look_ahead(&self) -> Result<(), Error> {
        let now = self.now();
        let soon = self.parts.store.due(now + SWEEP_EVERY + SKEW, MOST_PER_SHARD).await?;
        futures::stream::iter(soon.into_iter().filter(|(due, _)| *due > now))
            .for_each_concurrent(AT_ONCE, |(due, what)| self.set_alarm(what, due))
            .await;
        Ok(())
    }

    /// Whether any run is due by `time`.
    pub async fn is_anything_due(&self, time: Time) -> Result<bool, Error> {
        Ok(!self.parts.store.due(time, 1).await?.is_empty())
    }

    /// Does whatever one run or record is due for, and says whether that went well. Harmless when it
    /// is due for nothing.
    pub async fn wake(&self, what: Due, reclaim: bool) -> bool {
        let woken = match &what {
            Due::Run(id) => {
                let mut session = self.session(*id, Known::default());
                self.uninterrupted(*id, async move { session.wake(reclaim).await }).await
            }
            Due::Record(partition, sort) => self.wake_record(partition, sort).await,
        };
        if woken.as_ref().is_err_and(|error| error.status() == StatusCode::INTERNAL_SERVER_ERROR) {
            tracing::info!(target: "metric", unreadable_runs = 1);
        }
        let failure = woken.err().filter(|error| error.status() != StatusCode::NOT_FOUND);
        failure.inspect(|error| tracing::error!(?what, %error, "it could not be woken")).is_none()
    }

    /// Does what a record is due for. Unless its kind has something else to do, it has expired.
    async fn wake_record(&self, partition: &str, sort: &str) -> Result<(), Error> {
        let Some(record) = self.parts.store.record(partition, sort).await? else { return Ok(()) };
        match record.due_at {
            Some(due) if due <= self.now() => match partition.split('#').next().unwrap_or_default()
            {
                SCHEDULES => self.keep_schedule(record).await,
                INBOX => self.process_delivery(record).await,
                REDELIVERIES => self.redeliver(record).await,
                SUBJECT => self.expire_subject(record).await,
                _ => self.erase(&record).await.map(drop),
            },
            later => {
                if let Some(due) = later {
                    self.set_alarm(Due::Record(record.partition, record.sort), due).await;
                }
                Ok(())
            }
        }
    }
}

impl Session {
    async fn wake(&mut self, reclaim: bool) -> Result<(), Error> {
        let service = self.service.clone();
        let loaded = self.reload().await?;
        if loaded.run.expires_at().is_some_and(|expiry| expiry <= service.now()) {
            service.cache.values.clear();
            return Ok(service.parts.store.purge(self.id).await?);
        }
        if let Some(driver) = &service.parts.driver {
            for sandbox in loaded.run.running_sandboxes() {
                match driver.health(&loaded.run, sandbox).await {
                    Ok(health) => drop(self.apply(&Input::Found { sandbox, health }).await?),
                    Err(error) => tracing::warn!(%error, "a sandbox could not be looked at"),
                }
            }
        }
        // A step above may have leased a task, which reclaiming would lease a second time.
        self.apply(&Input::Wake { reclaim: reclaim && self.tasks.is_empty() }).await?;
        self.perform().await;
        self.postpone().await
    }

    /// Moves `due_at` on where no step has. Losing that race is fine: the winner moved it.
    async fn postpone(&mut self) -> Result<(), Error> {
        let Some(loaded) = self.loaded.clone() else { return Ok(()) };
        let (now, stored) = (self.service.now(), loaded.item.due_at);
        match self.service.due_at(&loaded.run, stored, now) {
            due_at if due_at != stored => {
                let item = RunItem { due_at, ..loaded.item.clone() };
                let after = Loaded::new(loaded.run.clone(), item, loaded.definition.clone());
                let _ = self.write(Some(&loaded.item), after, Room::All).await?;
            }
            Some(due) if self.alarm != Owed::SetFor(due) => self.alarm = Owed::At(due),
            _ => {}
        }
        self.set_alarm().await;
        Ok(())
    }
}
