use std::{collections::BTreeSet, time::Duration};

use chrono::TimeDelta;
use sprag_protocol::{RunId, Time};
use tokio::{sync::mpsc, task::JoinSet};

use crate::Service;

const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Anything due later than this is left for a sweep to find.
const HORIZON: TimeDelta = TimeDelta::seconds(90);

/// Wakes a run when it is due, sooner than the next sweep would.
pub enum Alarm {
    /// There is only the sweep.
    None,
    /// A timer in this process, kept by [`Service::keep_time`].
    Local(mpsc::UnboundedSender<(Time, RunId)>),
}

impl Alarm {
    pub(crate) fn set(&self, id: RunId, due: Time, now: Time) {
        match self {
            Self::Local(timers) if due <= now + HORIZON => drop(timers.send((due, id))),
            _ => {}
        }
    }
}

impl Service {
    /// Stands in for the schedule and the delay queue in a local server, for as long as it runs.
    /// It begins by taking over whatever the last server left unfinished.
    pub async fn keep_time(&self, mut alarms: mpsc::UnboundedReceiver<(Time, RunId)>) {
        if let Err(error) = self.sweep(self.now() + HORIZON, true).await {
            tracing::error!(%error, "the first sweep failed");
        }
        let mut pending = BTreeSet::<(Time, RunId)>::new();
        let (mut sweeps, service) = (tokio::time::interval(SWEEP_EVERY), self.clone());
        let mut tidying = JoinSet::new();
        tidying.spawn(async move {
            for minute in 0.. {
                service.remove_orphans(minute % 60 == 0).await;
                tokio::time::sleep(SWEEP_EVERY).await;
            }
        });
        loop {
            let pause = pending
                .first()
                .map_or(SWEEP_EVERY, |(due, _)| (*due - self.now()).to_std().unwrap_or_default());
            tokio::select! {
                Some(alarm) = alarms.recv() => drop(pending.insert(alarm)),
                _ = sweeps.tick() => match self.parts.store.due(self.now() + HORIZON, usize::MAX).await {
                    Ok(due) => pending.extend(due),
                    Err(error) => tracing::error!(%error, "a sweep failed"),
                },
                () = tokio::time::sleep(pause) => {}
            }
            while let Some(&(_, id)) = pending.first().filter(|(due, _)| *due <= self.now()) {
                pending.pop_first();
                let service = self.clone();
                tokio::spawn(async move { service.wake(id, false).await });
            }
        }
    }
}
