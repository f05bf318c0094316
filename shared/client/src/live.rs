//! A connection to a run's live feed.

use std::time::Duration;

use futures::{SinkExt, StreamExt};
use sprag_protocol::transcript::{
    Event,
    live::{Frame, Request, Ticket},
};
use tokio::{
    net::TcpStream,
    time::{Instant, sleep_until, timeout},
};
use tokio_tungstenite::{
    MaybeTlsStream, WebSocketStream, connect_async_with_config, tungstenite::Message,
};

use crate::Error;

const REPLY_WITHIN: Duration = Duration::from_secs(15);

/// One connection. After an error, make another.
pub struct Socket {
    stream: WebSocketStream<MaybeTlsStream<TcpStream>>,
    ping_every: Duration,
    next_ping: Instant,
    /// When the oldest ping that nothing has followed was sent.
    unanswered: Option<Instant>,
}

fn lost(why: impl std::fmt::Display) -> Error {
    Error::Unreachable(format!("the live feed was lost: {why}"))
}

impl Socket {
    /// Connects with a ticket that the API at `api` gave.
    pub async fn open(api: &str, ticket: &Ticket, ping_every: Duration) -> Result<Self, Error> {
        let host = match ticket.url.starts_with('/') {
            true => api.trim_end_matches('/').replacen("http", "ws", 1),
            false => String::new(),
        };
        let url = format!("{host}{}?ticket={}", ticket.url, ticket.ticket);
        let opened = timeout(REPLY_WITHIN, connect_async_with_config(url, None, true)).await;
        let (stream, _) = opened.map_err(lost)?.map_err(lost)?;
        Ok(Self { stream, ping_every, next_ping: Instant::now(), unanswered: None })
    }

    /// Sends a request.
    pub async fn send(&mut self, request: &Request) -> Result<(), Error> {
        let text = serde_json::to_string(request).expect("a request encodes");
        timeout(REPLY_WITHIN, self.stream.send(Message::text(text)))
            .await
            .map_err(lost)?
            .map_err(lost)
    }

    /// The next frame, with pings meanwhile. Dropping the future loses no frame.
    pub async fn next(&mut self) -> Result<Frame, Error> {
        loop {
            tokio::select! {
                biased;
                message = self.stream.next() => {
                    self.unanswered = None;
                    match message.ok_or_else(|| lost("it was closed"))?.map_err(lost)? {
                        // A frame of a later release is passed over.
                        Message::Text(text) if let Ok(frame) = serde_json::from_str(&text) => {
                            return Ok(frame);
                        }
                        _ => {}
                    }
                }
                () = sleep_until(self.next_ping) => {
                    if self.unanswered.get_or_insert_with(Instant::now).elapsed() > REPLY_WITHIN {
                        return Err(lost("it has gone silent"));
                    }
                    self.send(&Request::Ping).await?;
                    self.next_ping = Instant::now() + self.ping_every;
                }
            }
        }
    }
}

/// A watcher's place in a transcript: the last `seq` that it has. It outlives any connection.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor(pub u64);

impl Cursor {
    /// Keeps the events that come next, and moves past them.
    pub fn advance(&mut self, mut events: Vec<Event>) -> Vec<Event> {
        events.retain(|event| (event.seq == self.0 + 1).then(|| self.0 += 1).is_some());
        events
    }

    /// The new stored events of a frame, and the request that it calls for.
    pub fn take(&mut self, frame: Frame) -> (Vec<Event>, Option<Request>) {
        let (events, behind) = match frame {
            Frame::Stored { seq } => (Vec::new(), seq > self.0),
            Frame::Events { items, more } => {
                let events = self.advance(items);
                let behind = more && !events.is_empty();
                (events, behind)
            }
            _ => (Vec::new(), false),
        };
        (events, behind.then_some(Request::Read { after: self.0 }))
    }
}
