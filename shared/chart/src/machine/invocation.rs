use serde::{Deserialize, Serialize};
use sprag_protocol::{InvocationId, is_default};

use super::{Event, Place, flow::Flow};
use crate::Stored;

/// What an active state has invoked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    /// Differs each time that the state is entered, and for each attempt.
    pub id: InvocationId,
    /// The state.
    pub place: Place,
    /// How far it has got.
    pub progress: Progress,
    /// How many attempts came before this one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retries: u32,
    /// The event that entered its state, where starting it again or starting a step will read that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) event: Option<Event>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) flow: Option<Box<Flow>>,
    #[serde(skip)]
    pub(super) timed_out: bool,
}

impl Invocation {
    pub(super) fn event(&self) -> Event {
        match (&self.progress, &self.event) {
            (Progress::Waiting(event), _) | (_, Some(event)) => event.clone(),
            _ => Event::start(),
        }
    }

    /// Has its expressions computed anew before the step ends.
    pub(super) fn rewind(&mut self) {
        self.progress = Progress::Waiting(self.event());
    }
}

/// How far an invocation has got. One that ends with an output or an error is removed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// It reads facts of a workspace that is not cloned yet. This event entered its state.
    Waiting(Event),
    /// It runs with these arguments: see [`Invoke`](crate::Invoke) for each kind's.
    Running(Stored),
    /// It is a turn whose agent faulted, and whose state is still active.
    Over,
    /// It waits out the back-off after an attempt that failed.
    Delayed,
}
