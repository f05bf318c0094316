//! Programs that are started before they are needed, since starting one takes longer than what
//! most of them do. Each is used once.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::{sync::Notify, time::timeout};

use super::{Harness, process::Process};

/// More are started only once none has been taken for this long, so as not to slow that work.
const QUIET: Duration = Duration::from_millis(50);

/// What a held pick needs: a look before it, a command, and a look after that.
const WANTED: [Kind; 3] = [Kind::Look, Kind::Warden, Kind::Look];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A look at the checkouts, waiting for the word.
    Look,
    /// A warden, waiting for its errand.
    Warden,
}

#[derive(Default)]
pub(super) struct Spares {
    waiting: Mutex<[Option<Process>; WANTED.len()]>,
    taken: Notify,
}

impl Spares {
    pub async fn end(&self) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        futures::future::join_all(waiting.into_iter().flatten().map(Process::end)).await;
    }
}

impl Harness {
    /// One that is waiting, or else a new one.
    pub(super) fn spare(&self, kind: Kind) -> anyhow::Result<Process> {
        self.spares.taken.notify_one();
        let mut waiting = self.spares.waiting.lock();
        let mut ready = waiting
            .iter_mut()
            .zip(WANTED)
            .filter(|(_, its)| *its == kind)
            .filter_map(|(one, _)| one.take());
        ready.find_map(Process::if_alive).map_or_else(|| self.start_spare(kind), Ok)
    }

    /// Replaces those that are taken, for ever.
    pub(super) async fn keep_spares(&self) {
        loop {
            self.spares.taken.notified().await;
            while timeout(QUIET, self.spares.taken.notified()).await.is_ok() {}
            for (one, kind) in self.spares.waiting.lock().iter_mut().zip(WANTED) {
                *one = one.take().or_else(|| self.start_spare(kind).ok());
            }
        }
    }

    fn start_spare(&self, kind: Kind) -> anyhow::Result<Process> {
        match kind {
            Kind::Look => self.start_look(),
            Kind::Warden => Process::idle(),
        }
    }
}
