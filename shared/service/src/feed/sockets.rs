//! Listeners that are connected to this process.

use std::collections::HashMap;

use parking_lot::Mutex;
use sprag_protocol::{RunId, Time};
use tokio::sync::mpsc;
use uuid::Uuid;

use super::Listener;
use crate::{Error, Service};

/// A listener that is this many frames behind misses the next.
const BACKLOG: usize = 256;

type Line = (Listener, mpsc::Sender<String>);

#[derive(Default)]
pub(crate) struct Sockets(Mutex<HashMap<RunId, Vec<Line>>>);

impl Sockets {
    pub(super) fn of(&self, run: RunId, now: Time) -> Vec<Listener> {
        let all = self.0.lock();
        let listeners = all.get(&run).into_iter().flatten().map(|(listener, _)| listener);
        listeners.filter(|listener| now < listener.until).cloned().collect()
    }

    pub(super) fn send(&self, to: &Listener, text: &str) {
        let all = self.0.lock();
        let line = all.get(&to.run).into_iter().flatten().find(|(one, _)| one.id == to.id);
        line.inspect(|(_, frames)| drop(frames.try_send(text.to_owned())));
    }

    fn remove(&self, listener: &Listener) {
        let mut all = self.0.lock();
        let lines = all.entry(listener.run).or_default();
        lines.retain(|(one, _)| one.id != listener.id);
        if lines.is_empty() {
            all.remove(&listener.run);
        }
    }
}

/// A listener's end of the feed. It leaves when this is dropped.
pub struct Socket {
    service: Service,
    listener: Listener,
    frames: mpsc::Receiver<String>,
}

impl Service {
    /// Lets in the holder of a ticket, who is connected to this process.
    pub async fn open_socket(&self, ticket: &str) -> Result<Socket, Error> {
        let listener = self.admit(Uuid::new_v4().to_string(), ticket).await?;
        let (sender, frames) = mpsc::channel(BACKLOG);
        let line = (listener.clone(), sender);
        self.waiters.sockets.0.lock().entry(listener.run).or_default().push(line);
        let socket = Socket { service: self.clone(), listener, frames };
        self.count_watchers(socket.listener.run).await;
        Ok(socket)
    }
}

impl Socket {
    /// Carries out a request.
    pub async fn hear(&self, text: &str) {
        self.service.hear(&self.listener, text).await;
    }

    /// The next frame to send.
    pub async fn next(&mut self) -> Option<String> {
        self.frames.recv().await
    }

    /// How long it may stay open.
    pub fn life(&self) -> std::time::Duration {
        (self.listener.until - self.service.now()).to_std().unwrap_or_default()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.service.waiters.sockets.remove(&self.listener);
        let (service, run) = (self.service.clone(), self.listener.run);
        tokio::spawn(async move { service.count_watchers(run).await });
    }
}
