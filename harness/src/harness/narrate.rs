//! Telling the transcript what an agent or a command does.

use agent_client_protocol::v1::schema::{SessionUpdate, StopReason};
use sprag_protocol::{InvocationId, sandbox::Turn};

use super::Harness;

/// Speaks for one attempt at one order.
#[derive(Clone)]
pub(super) struct Narrator;

impl Harness {
    pub(super) fn narrator(&self, _order: InvocationId, _turn: Option<&Turn>) -> Narrator {
        Narrator
    }
}

impl Narrator {
    /// Text that the agent was given: by sprag, or `by` a person.
    pub fn prompt(&self, _text: &str, _by: Option<&str>) {}

    /// What an ACP agent sent after its prompt.
    pub fn update(&self, _update: &SessionUpdate) {}

    /// How a prompt ended: for the agent's own reason, or with an error.
    pub fn stop(&self, _how: Result<StopReason, &str>) {}
}
