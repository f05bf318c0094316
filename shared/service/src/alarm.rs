use std::{collections::BTreeSet, time::Duration};

use chrono::TimeDelta;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use sprag_protocol::Time;
use sprag_store::{Due, RunItem};
use tokio::{sync::mpsc, task::JoinSet};

use crate::{Service, apply::Session, snapshot::Loaded};

pub(crate) const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Anything due later than this is left for a sweep to find.
const HORIZON: TimeDelta = TimeDelta::seconds(90);

/// The end of a lease this long is left for a sweep too. A message would cost a third of a step, and
/// nearly always find nothing to do.
const LONG_LEASE: TimeDelta = TimeDelta::seconds(50);

/// A message this early was sent by a function whose clock differs, and is waited for.
pub(crate) const SKEW: TimeDelta = TimeDelta::seconds(1);

/// Wakes a run when it is due, sooner than the next sweep would.
pub enum Alarm {
    /// There is only the sweep.
    None,
    /// A timer in this process, kept by [`Service::keep_time`].
    Local(mpsc::UnboundedSender<(Time, Due)>),
    /// A message that calls [`Service::ring`] after a delay.
    Queue(Box<Delay>),
}

/// What an alarm carries.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ring {
    /// What to wake.
    #[serde(flatten)]
    pub what: Due,
    /// When that was due. One that is sent by hand need not say.
    pub at: Option<Time>,
}

type Delay = dyn Fn(Ring, Duration) -> BoxFuture<'static, Result<(), String>> + Send + Sync;

/// The alarm of the run that a request works on. It sets one however many steps it takes, so that
/// alarms cannot multiply.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Owed {
    #[default]
    Nothing,
    At(Time),
    SetFor(Time),
}

impl Owed {
    /// What is owed once `after` is written: nothing more if it has an alarm, or the sweep will do.
    pub fn after(self, before: Option<&RunItem>, after: &Loaded, now: Time) -> Self {
        match after.item.due_at {
            Some(due) if due > now && before.is_some_and(|item| item.due_at == Some(due)) => self,
            Some(due) if due - now > LONG_LEASE && after.run.has_lease_ending(due) => Self::Nothing,
            due => due.map_or(Self::Nothing, Self::At),
        }
    }
}

impl Session {
    pub async fn set_alarm(&mut self) {
        if let Owed::At(due) = self.alarm {
            self.alarm = Owed::SetFor(due);
            self.service.set_alarm(Due::Run(self.id), due).await;
        }
    }
}

impl Service {
    /// An alarm that cannot be set only makes its work late.
    pub(crate) async fn set_alarm(&self, what: Due, due: Time) {
        match (&self.parts.alarm, due - self.now()) {
            (Alarm::None, _) => {}
            (_, delay) if delay > HORIZON => {}
            (Alarm::Local(timers), _) => drop(timers.send((due, what))),
            (Alarm::Queue(send), delay) => {
                if let Err(error) =
                    send(Ring { what, at: Some(due) }, delay.to_std().unwrap_or_default()).await
                {
                    tracing::warn!(error, "an alarm could not be set");
                }
            }
        }
    }

    /// Answers an alarm, and says whether that went well. None can be withdrawn, so one whose run is
    /// now due at another time is dropped: waking would set a second alarm beside the newer one, and
    /// they would multiply for as long as the run is busy.
    pub async fn ring(&self, Ring { what, at }: Ring) -> bool {
        if let Due::Run(id) = &what
            && let Ok(Some(loaded)) = self.load(*id).await
        {
            match loaded
                .item
                .due_at
                .filter(|due| at.is_none_or(|at| at == *due))
                .map(|due| due - self.now())
            {
                Some(early) if early <= TimeDelta::zero() => {}
                Some(early) if early <= SKEW => {
                    tokio::time::sleep(early.to_std().unwrap_or_default()).await;
                }
                _ => return true,
            }
        }
        self.wake(what, false).await
    }

    /// Stands in for the schedule and the delay queue in a local server, for as long as it runs.
    /// It begins by taking over whatever the last server left unfinished.
    pub async fn keep_time(&self, mut alarms: mpsc::UnboundedReceiver<(Time, Due)>) {
        if let Err(error) = self.sweep(self.now() + HORIZON, true).await {
            tracing::error!(%error, "the first sweep failed");
        }
        let mut pending = BTreeSet::<(Time, Due)>::new();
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
            while pending.first().is_some_and(|(due, _)| *due <= self.now()) {
                let (due, what) = pending.pop_first().expect("it was just seen");
                let service = self.clone();
                tokio::spawn(async move { service.ring(Ring { what, at: Some(due) }).await });
            }
        }
    }
}
