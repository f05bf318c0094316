//! What an agent is doing, as far as its updates tell.

use std::collections::HashMap;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCall, ToolCallId, ToolCallStatus,
};
use serde_json::json;

use crate::harness::{profiles, runaway::Calls};

#[derive(Default)]
pub(super) struct Watch {
    /// Whether a prompt has been sent. Loading a conversation replays older updates.
    pub begun: bool,
    /// How many tool calls have ended.
    pub ended: u32,
    /// The end of what it has said since its last tool call.
    pub said: String,
    /// Whether its model failed, whatever the prompt's reply says.
    pub failed: bool,
    /// Whether the prompt was cancelled, so that a call which ends now has no result.
    pub cancelled: bool,
    /// The prompt, until the model has replied to it.
    pub unanswered: String,
    open: HashMap<ToolCallId, ToolCall>,
    calls: Calls,
}

impl Watch {
    pub fn begin_prompt(&mut self, text: &str) {
        self.unanswered = text.to_owned();
        (self.begun, self.failed, self.cancelled) = (true, false, false);
        self.open.clear();
        self.said.clear();
    }

    pub fn is_between_calls(&self) -> bool {
        self.open.is_empty()
    }

    /// An error says how the agent ran away. A call is counted when it ends, since only then is its
    /// input certain to be known.
    pub fn note(&mut self, update: SessionUpdate) -> Result<(), String> {
        let call = match update {
            SessionUpdate::ToolCall(call) => {
                self.said.clear();
                self.unanswered.clear();
                call
            }
            SessionUpdate::ToolCallUpdate(change) => {
                self.unanswered.clear();
                let Some(mut call) = self.open.remove(&change.tool_call_id) else { return Ok(()) };
                call.update(change.fields);
                call
            }
            SessionUpdate::AgentMessageChunk(chunk) => {
                self.unanswered.clear();
                if let ContentBlock::Text(text) = chunk.content {
                    self.said.push_str(&text.text);
                    let excess = self.said.len().saturating_sub(4096);
                    self.said.drain(..self.said.floor_char_boundary(excess));
                }
                return Ok(());
            }
            SessionUpdate::SessionInfoUpdate(update) => {
                self.failed |= profiles::failed(&update);
                return Ok(());
            }
            _ => return Ok(()),
        };
        if !matches!(call.status, ToolCallStatus::Completed | ToolCallStatus::Failed) {
            self.open.insert(call.tool_call_id.clone(), call);
            return Ok(());
        }
        self.open.remove(&call.tool_call_id);
        self.ended += 1;
        // Where an agent does not show a call's input, its diff or its result tells calls apart.
        let input = call.raw_input.unwrap_or_else(|| json!(call.content));
        self.calls.count(format!("{} {input}", call.title))
    }
}
