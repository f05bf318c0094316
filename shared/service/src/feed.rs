//! Reaching those who listen to a run: its watchers and its sandboxes.
//!
//! The protocol is here, once. [`sockets`] and [`gateway`] differ only in where they keep
//! listeners and how they send to one.

mod gateway;
mod sockets;
mod ticket;

use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use serde::{Deserialize, Serialize};
use sprag_protocol::{
    RunId, SandboxId, Time,
    transcript::{
        Body,
        live::{Frame, MAX_REQUEST, Request},
    },
};
use sprag_run::Refusal;

pub(crate) use self::sockets::Sockets;
use crate::{Error, Service};

/// All that telling listeners may add to a request. One who misses a hint has it at its next ping.
const TELL_WITHIN: Duration = Duration::from_millis(300);
/// With the event that passes it, this stays under API Gateway's 128 KB for a message.
const FULL_FRAME: usize = 96 << 10;

/// Sends text to one of API Gateway's connections, or with none closes it. False if it is gone.
type Post =
    dyn Fn(String, Option<String>) -> BoxFuture<'static, Result<bool, String>> + Send + Sync;

/// How watchers are reached.
#[derive(Default)]
pub enum Feed {
    /// They are connected to this process.
    #[default]
    Local,
    /// They are connected to API Gateway.
    Gateway {
        /// Where they connect.
        url: String,
        /// Sends to one of them.
        post: Box<Post>,
    },
}

/// One connection.
#[derive(Clone, Serialize, Deserialize)]
struct Listener {
    id: String,
    run: RunId,
    /// Absent for a watcher.
    sandbox: Option<SandboxId>,
    /// When it is closed, so that its token is checked again.
    until: Time,
}

impl Listener {
    fn watches(&self) -> bool {
        self.sandbox.is_none()
    }
}

impl Service {
    /// Called once a step is saved. Finding API Gateway's listeners takes a read, which only a run
    /// with a sandbox pays for. Any other's watchers hear of the step at their next ping.
    pub(crate) async fn announce(&self, id: RunId, seq: u64, has_sandbox: bool) {
        self.waiters.notify(id);
        if has_sandbox || matches!(self.parts.feed, Feed::Local) {
            self.tell(id, |_| true, Frame::Moved { seq }).await;
        }
    }

    pub(crate) async fn tell_watchers(&self, run: RunId, frame: Frame) {
        self.tell(run, Listener::watches, frame).await;
    }

    async fn tell(&self, run: RunId, whom: fn(&Listener) -> bool, frame: Frame) {
        let telling = async {
            let listeners = self.audience(run).await?;
            self.send_all(listeners.iter().filter(|one| whom(one)).collect(), &frame).await;
            Ok::<_, Error>(())
        };
        if !matches!(tokio::time::timeout(TELL_WITHIN, telling).await, Ok(Ok(()))) {
            tracing::debug!(%run, "not every listener was told");
        }
    }

    async fn audience(&self, run: RunId) -> Result<Vec<Listener>, Error> {
        match &self.parts.feed {
            Feed::Local => Ok(self.waiters.sockets.of(run, self.now())),
            Feed::Gateway { .. } => self.connections(run).await,
        }
    }

    async fn send_all(&self, listeners: Vec<&Listener>, frame: &Frame) {
        if listeners.is_empty() {
            return;
        }
        let text = serde_json::to_string(frame).expect("a frame encodes");
        match &self.parts.feed {
            Feed::Local => listeners.iter().for_each(|one| self.waiters.sockets.send(one, &text)),
            Feed::Gateway { .. } => {
                join_all(listeners.iter().map(|one| self.post(one, Some(text.clone())))).await;
            }
        }
    }

    /// Tells a run's sandboxes whether anybody watches, once a watcher has come or gone.
    async fn count_watchers(&self, run: RunId) {
        let Ok(listeners) = self.audience(run).await else { return };
        let (watchers, sandboxes): (Vec<_>, _) = listeners.iter().partition(|one| one.watches());
        self.send_all(sandboxes, &Frame::Watched { watched: !watchers.is_empty() }).await;
    }

    /// Carries out one request, and sends what comes of it.
    async fn hear(&self, from: &Listener, text: &str) {
        let replies = self.replies(from, text).await;
        for frame in replies.unwrap_or_else(|why| vec![Frame::Error { detail: why.to_string() }]) {
            self.send_all(vec![from], &frame).await;
        }
    }

    async fn replies(&self, from: &Listener, text: &str) -> Result<Vec<Frame>, Error> {
        if text.len() > MAX_REQUEST {
            return Err(Error::invalid(format!("a request is at most {MAX_REQUEST} bytes")));
        }
        let request = serde_json::from_str(text)
            .map_err(|why| Error::invalid(format!("bad request: {why}")))?;
        let run = from.run;
        Ok(match (request, from.sandbox) {
            (Request::Ping, None) => vec![
                Frame::Stored { seq: self.transcript_end(run).await? },
                Frame::Moved { seq: self.look(run).await?.seq() },
            ],
            (Request::Ping, Some(_)) => vec![
                Frame::Watched { watched: self.audience(run).await?.iter().any(Listener::watches) },
                Frame::Moved { seq: self.look(run).await?.seq() },
            ],
            (Request::Read { after }, None) => {
                let page = self.forwards(run, after, usize::MAX, FULL_FRAME).await?;
                vec![Frame::Events { items: page.items, more: page.next.is_some() }]
            }
            (Request::Live { mut items }, Some(_)) => {
                items.retain(|event| !matches!(event.body, Body::Intervention { .. }));
                items.iter_mut().for_each(|event| (event.seq, event.run) = (0, run));
                let listeners = self.audience(run).await?;
                let watchers: Vec<_> = listeners.iter().filter(|one| one.watches()).collect();
                if watchers.is_empty() {
                    return Ok(vec![Frame::Watched { watched: false }]);
                }
                self.send_all(watchers, &Frame::Live { items }).await;
                Vec::new()
            }
            (Request::Read { .. }, Some(_)) => {
                return Err(Error::forbidden("a sandbox cannot read the transcript"));
            }
            (Request::Live { .. }, None) => {
                return Err(Error::forbidden("only a sandbox sends `live`"));
            }
        })
    }

    /// Who a ticket lets in, as the connection `id`.
    async fn admit(&self, id: String, ticket: &str) -> Result<Listener, Error> {
        let listener = self.redeem(id, ticket)?;
        let run = self.look(listener.run).await?;
        if listener.sandbox.is_some_and(|sandbox| !run.loaded.run.wants_sandbox(sandbox)) {
            return Err(Refusal::Superseded.into());
        }
        Ok(listener)
    }
}
