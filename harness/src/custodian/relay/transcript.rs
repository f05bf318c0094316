//! The transcript on its way out: in batches to the store, and at once to whoever watches.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use parking_lot::Mutex;
use sprag_client::Call;
use sprag_protocol::sandbox::Site;
use sprag_protocol::transcript::{Batch, Event, MAX_BATCH, Stored};

use super::{masks::Masks, streams::Streams};
use crate::custodian::Custodian;

const STORE_EVERY: Duration = Duration::from_secs(2);
/// Batches are most of a pod's requests, so one that nobody watches sends one in so many ticks.
const UNWATCHED_TICKS: u64 = 3;
const LAST_WORDS_WITHIN: Duration = Duration::from_secs(2);

pub(in crate::custodian) struct Transcript {
    streams: Mutex<Streams>,
    unsent: Mutex<VecDeque<Event>>,
    /// Locked while a batch is sent. It stays until it has a reply, in case its sender is dropped.
    sending: tokio::sync::Mutex<Batch>,
}

impl Transcript {
    pub fn new() -> Self {
        // From the clock, so that even a custodian which is started twice never reuses a number.
        let number = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis();
        Self {
            streams: Mutex::new(Streams::new(Masks::from_environment())),
            unsent: Mutex::default(),
            sending: Batch { number: number as u64, items: Vec::new() }.into(),
        }
    }

    /// Masks a secret that is not in the custodian's environment.
    pub fn conceal(&self, secret: &str) {
        self.streams.lock().masks.learn(secret);
    }
}

impl Custodian {
    pub(super) fn transcribe(&self, change: impl FnOnce(&mut Streams)) {
        let mut streams = self.transcript.streams.lock();
        change(&mut streams);
        for event in streams.out.drain(..) {
            self.feed.offer(&event);
            if !event.body.is_fleeting() {
                self.transcript.unsent.lock().push_back(event);
            }
        }
    }

    /// Stores what is waiting now. One batch at a time, so that their numbers arrive in order.
    pub(super) async fn store_transcript(&self) {
        let mut batch = self.transcript.sending.lock().await;
        let mut waiting = self.transcript.unsent.lock().len();
        while waiting > 0 || !batch.items.is_empty() {
            if batch.items.is_empty() {
                let (mut unsent, mut size) = (self.transcript.unsent.lock(), 0);
                let mut fits = |event: &mut Event| {
                    size += event.size();
                    size <= MAX_BATCH || size == event.size()
                };
                batch.items.extend(std::iter::from_fn(|| unsent.pop_front_if(&mut fits)));
                batch.number += 1;
                waiting = waiting.saturating_sub(batch.items.len());
            }
            let call = Call::post(format!("{}/transcript", self.api.run), &*batch);
            if let Err(error) = self.api.send::<Stored>(&call).await {
                tracing::warn!(%error, "part of the transcript was not stored");
            }
            batch.items.clear();
        }
    }

    pub(in crate::custodian) async fn keep_transcript(self: Arc<Self>) {
        let in_pod = matches!(self.launch.site, Site::Pod { .. });
        for tick in 1.. {
            tokio::time::sleep(STORE_EVERY).await;
            self.transcribe(Streams::tick);
            if tick % UNWATCHED_TICKS == 0 || !(in_pod && self.feed.is_unwatched()) {
                self.store_transcript().await;
            }
        }
    }

    pub(in crate::custodian) async fn finish_transcript(&self) {
        self.transcribe(Streams::finish);
        let _ = tokio::time::timeout(LAST_WORDS_WITHIN, self.store_transcript()).await;
    }
}
