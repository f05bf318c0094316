//! The custodian's end of the live feed: hints to poll come in, and deltas go out while somebody
//! watches. Everything works without it, only later.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use sprag_client::{Call, Error, live::Socket};
use sprag_protocol::{
    sandbox::Polled,
    transcript::{
        Event,
        live::{Frame, MAX_REQUEST, Request},
    },
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until, timeout},
};

use crate::custodian::Custodian;

/// Each ping brings the run's `seq`, so this is also the longest that a lost hint delays an order.
const PING_EVERY: Duration = Duration::from_secs(10);
/// How long a sandbox that hears hints goes without polling.
const TRUST_FOR: Duration = Duration::from_secs(60);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// The least time between two sends of deltas: on loopback, and where each send is billed.
const GAPS: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(150));
/// Beyond this many waiting events the oldest are dropped. Watchers get their text once it is stored.
const BACKLOG: usize = 512;

#[derive(Default)]
pub(in crate::custodian) struct Feed {
    /// The highest `seq` that has been hinted at; absent while there is no connection.
    moved: watch::Sender<Option<u64>>,
    /// What watchers have yet to be sent; absent while nobody watches.
    unsent: Mutex<Option<VecDeque<Event>>>,
    offered: Notify,
}

impl Feed {
    /// Whether the feed is there, and says that nobody watches.
    pub(super) fn is_unwatched(&self) -> bool {
        self.moved.borrow().is_some() && self.unsent.lock().is_none()
    }

    pub(super) fn offer(&self, event: &Event) {
        if let Some(unsent) = self.unsent.lock().as_mut() {
            unsent.drain(..unsent.len().saturating_sub(BACKLOG));
            unsent.push_back(event.clone());
            self.offered.notify_one();
        }
    }

    fn next_request(&self) -> Option<Request> {
        let (mut unsent, mut size) = (self.unsent.lock(), 64);
        let unsent = unsent.as_mut()?;
        let mut fits = |event: &mut Event| {
            size += event.size() + 1;
            size <= MAX_REQUEST
        };
        let items: Vec<_> = std::iter::from_fn(|| unsent.pop_front_if(&mut fits)).collect();
        if !unsent.is_empty() {
            self.offered.notify_one();
        }
        (!items.is_empty()).then_some(Request::Live { items })
    }

    async fn serve(&self, mut socket: Socket, gap: Duration) -> Result<(), Error> {
        let mut not_before = Instant::now();
        loop {
            let offered = async {
                sleep_until(not_before).await;
                self.offered.notified().await;
            };
            tokio::select! {
                frame = socket.next() => match frame? {
                    Frame::Moved { seq } => {
                        self.moved.send_if_modified(|known| {
                            (*known < Some(seq)).then(|| *known = Some(seq)).is_some()
                        });
                    }
                    Frame::Watched { watched: true } => _ = self.unsent.lock().get_or_insert_default(),
                    Frame::Watched { watched: false } => *self.unsent.lock() = None,
                    _ => {}
                },
                () = offered => if let Some(request) = self.next_request() {
                    socket.send(&request).await?;
                    not_before = Instant::now() + gap;
                },
            }
        }
    }
}

impl Custodian {
    pub(in crate::custodian) async fn keep_listening(self: Arc<Self>) {
        let mut pause = FIRST_PAUSE;
        loop {
            let ended = match self.api.listen(PING_EVERY).await {
                Ok((socket, near)) => {
                    self.feed.serve(socket, if near { GAPS.0 } else { GAPS.1 }).await
                }
                Err(error) if !error.is_passing() && error.status() != Some(500) => {
                    return tracing::debug!(%error, "there is no live feed");
                }
                Err(error) => Err(error),
            };
            tracing::debug!(?ended, "the live feed has ended");
            *self.feed.unsent.lock() = None;
            let worked = self.feed.moved.send_replace(None).is_some();
            pause = if worked { FIRST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            sleep(pause).await;
        }
    }

    /// Polls until the reply is not one that sends it away.
    pub(super) async fn poll<T: DeserializeOwned>(&self, call: &Call) -> Result<T, Error> {
        let mut hints = self.feed.moved.subscribe();
        loop {
            let listening = hints.borrow_and_update().is_some();
            let Polled { reading, retry_after } = self.api.send(call).await?;
            let Some(seconds) = retry_after else { return Ok(reading) };
            let pause = if listening { TRUST_FOR } else { Duration::from_secs(seconds) };
            let _ = timeout(pause, hints.changed()).await;
        }
    }
}
