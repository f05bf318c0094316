//! The live feed: JSON text frames over a WebSocket.
//!
//! A watcher pulls stored events by its own cursor, and all else is a hint that may be lost, late
//! or repeated. So the server keeps no cursor, and never waits for anyone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Event;
use crate::Time;

/// The most bytes in a [`Request`], which is API Gateway's limit on a frame.
pub const MAX_REQUEST: usize = 32 << 10;

/// The way to one run's feed: connect to `url` with the query `?ticket=TICKET`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ticket {
    /// A WebSocket's address, or its path on the API's own host.
    pub url: String,
    /// Opens the feed. It needs no escaping.
    pub ticket: String,
    /// Until when it does.
    pub expires_at: Time,
}

/// What a listener sends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Request {
    /// Asks for the hints as they stand. Send it on connecting, and every few seconds after.
    Ping,
    /// Asks for the stored events after a cursor. For watchers.
    Read {
        /// The last `seq` that the watcher has.
        after: u64,
    },
    /// Passes on events that are not stored, or not yet. For sandboxes.
    Live {
        /// The events.
        items: Vec<Event>,
    },
}

/// What a listener is sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Frame {
    /// The run has taken this step.
    Moved {
        /// The run's `seq`.
        seq: u64,
    },
    /// The transcript reaches this far. A watcher whose cursor is behind sends a `read`.
    Stored {
        /// The last event's `seq`.
        seq: u64,
    },
    /// The reply to a `read`.
    Events {
        /// The events after its cursor, in order and with no gap.
        items: Vec<Event>,
        /// Whether another `read` would give more.
        more: bool,
    },
    /// Deltas, thinking, and events ahead of their storing. Each is provisional: a stored event
    /// replaces all those of its producer whose `producer_seq` is no higher than its own.
    Live {
        /// The events.
        items: Vec<Event>,
    },
    /// Tells a sandbox whether to send `live`.
    Watched {
        /// Whether anybody watches.
        watched: bool,
    },
    /// A request was not carried out.
    Error {
        /// Why.
        detail: String,
    },
}
