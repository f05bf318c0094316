//! What this sandbox has used, and seeing to it that the run hears.

use std::time::Duration;

use sprag_protocol::{sandbox::News, usage::Usage};
use tokio::sync::{RwLock, watch};

use super::Custodian;

/// A call that is still going after this is another agent's, and holds up nobody.
const SETTLE_WITHIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Ledger {
    total: parking_lot::Mutex<Usage>,
    /// Has a receiver for each reply that is being read.
    reading: watch::Sender<()>,
    /// Held for reading while the run is told.
    telling: RwLock<()>,
}

/// Held while a reply is read and counted.
pub(super) type Reading = watch::Receiver<()>;

impl Ledger {
    pub fn begin(&self) -> Reading {
        self.reading.subscribe()
    }

    /// Waits for the run to have heard of every call so far, since the next step may end the sandbox.
    pub async fn settle(&self) {
        let _ = tokio::time::timeout(SETTLE_WITHIN, self.reading.closed()).await;
        drop(self.telling.write().await);
    }
}

impl Custodian {
    pub(super) async fn spend(&self, usage: Usage, reading: Reading) {
        let _telling = self.ledger.telling.read().await;
        drop(reading);
        let total = {
            let mut total = self.ledger.total.lock();
            *total = *total + usage;
            *total
        };
        // The reply withdraws the turns of a run that has reached a limit, before their next call.
        match self.tell(News::Spent(total)).await {
            Ok(orders) => self.grants.keep_only(&orders),
            Err(error) => {
                tracing::debug!(%error, "no orders came after a count");
                self.grants.suspend_all();
            }
        }
    }
}
