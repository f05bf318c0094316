//! Waiting on a run: for a turn to step it, or for it to move.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use sprag_chart::Definition;
use sprag_protocol::{RunId, sandbox::Polled};
use sprag_run::{Known, Refusal, Run};
use tokio::{
    sync::{self, OwnedMutexGuard, watch},
    time::{Instant, timeout_at},
};

use crate::{Error, Service, feed::Sockets};

/// API Gateway gives up after 30 seconds.
const LONGEST_WAIT: Duration = Duration::from_secs(25);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const RETRY_AFTER_SECONDS: u64 = 2;

/// Those who wait on this process for news of a run.
#[derive(Default)]
pub(crate) struct Waiters {
    /// Woken when this process saves their run. Other processes' saves are found by reading.
    polls: Mutex<HashMap<RunId, watch::Sender<()>>>,
    turns: Mutex<HashMap<RunId, Arc<sync::Mutex<()>>>>,
    pub sockets: Sockets,
}

impl Waiters {
    /// This process steps a run for one caller at a time, in order. Were they to race, one that
    /// writes without a break would always win. Between processes the conditional write decides.
    pub async fn turn_at(&self, id: RunId) -> OwnedMutexGuard<()> {
        let line = {
            let mut turns = self.turns.lock();
            if turns.len() == turns.capacity() {
                turns.retain(|_, line| Arc::strong_count(line) > 1);
            }
            turns.entry(id).or_default().clone()
        };
        line.lock_owned().await
    }

    fn subscribe(&self, id: RunId) -> watch::Receiver<()> {
        let mut waiters = self.polls.lock();
        if waiters.len() == waiters.capacity() {
            waiters.retain(|_, sender| sender.receiver_count() > 0);
        }
        waiters.entry(id).or_default().subscribe()
    }

    /// Dropping the sender is what wakes its receivers.
    pub fn notify(&self, id: RunId) {
        self.polls.lock().remove(&id);
    }
}

impl Service {
    /// Like [`Self::wait`], for a sandbox, which polls for as long as it lives. On Lambda an open
    /// poll is billed and takes up concurrency, so there it is sent away instead of being held.
    pub async fn poll<T>(
        &self,
        id: RunId,
        seconds: f64,
        view: impl Fn(&Run, &Definition, &Known) -> Result<T, Refusal>,
        ready: impl Fn(&T) -> bool,
    ) -> Result<Polled<T>, Error> {
        let sent_away = !self.parts.warm && seconds > 0.0;
        let reading = self.wait(id, if sent_away { 0.0 } else { seconds }, view, &ready).await?;
        let retry_after = (sent_away && !ready(&reading)).then_some(RETRY_AFTER_SECONDS);
        Ok(Polled { reading, retry_after })
    }

    /// Reads `view` of a run until it is `ready`, or for `seconds`, and returns the last reading.
    pub async fn wait<T>(
        &self,
        id: RunId,
        seconds: f64,
        view: impl Fn(&Run, &Definition, &Known) -> Result<T, Refusal>,
        ready: impl Fn(&T) -> bool,
    ) -> Result<T, Error> {
        if seconds.is_nan() || seconds < 0.0 {
            return Err(Error::invalid("`wait` is a number of seconds, from 0"));
        }
        let deadline =
            Instant::now() + Duration::from_secs_f64(seconds.min(LONGEST_WAIT.as_secs_f64()));
        let mut pause = if self.parts.warm { LONGEST_PAUSE } else { FIRST_PAUSE };
        loop {
            let mut saved = self.waiters.subscribe(id);
            let reading = self.look(id).await?.read(&view).await?;
            if ready(&reading) || Instant::now() >= deadline {
                return Ok(reading);
            }
            let _ = timeout_at(deadline.min(Instant::now() + pause), saved.changed()).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
