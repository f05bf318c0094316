//! From the Agent Client Protocol's updates to transcript events.

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionUpdate, ToolCallContent, ToolCallId, ToolCallStatus,
};
use serde_json::{Value, json};
use sprag_protocol::transcript::{Body, Progress, Role};

type Events = Vec<(Role, Body)>;

/// The tool calls that have not ended. Agents announce a call before they know its input.
#[derive(Default)]
pub(super) struct Calls(Vec<Call>);

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    input: Value,
    content: String,
    raw_output: Value,
    told: bool,
}

impl Calls {
    pub fn translate(&mut self, update: &SessionUpdate) -> Events {
        let progress = |role, progress| vec![(role, Body::Progress(progress))];
        match update {
            SessionUpdate::AgentMessageChunk(chunk)
                if let ContentBlock::Text(text) = &chunk.content =>
            {
                vec![(Role::Assistant, Body::Delta { text: text.text.clone() })]
            }
            SessionUpdate::AgentThoughtChunk(chunk) => match &chunk.content {
                ContentBlock::Text(text) => {
                    progress(Role::Assistant, Progress::Thinking { text: text.text.clone() })
                }
                _ => Vec::new(),
            },
            SessionUpdate::ToolCall(new) => {
                let call = self.call(&new.tool_call_id);
                call.name.clone_from(&new.title);
                call.learn(&new.raw_input, Some(&new.content), &new.raw_output);
                self.advance(&new.tool_call_id, Some(new.status))
            }
            SessionUpdate::ToolCallUpdate(change) => {
                let (call, fields) = (self.call(&change.tool_call_id), &change.fields);
                fields.title.iter().for_each(|title| call.name.clone_from(title));
                call.learn(&fields.raw_input, fields.content.as_deref(), &fields.raw_output);
                self.advance(&change.tool_call_id, fields.status)
            }
            SessionUpdate::Plan(plan) => {
                let lines = plan.entries.iter().map(|entry| {
                    let mark = if json!(entry.status) == "completed" { 'x' } else { ' ' };
                    format!("[{mark}] {}", entry.content)
                });
                let text = lines.collect::<Vec<_>>().join("\n");
                progress(Role::Assistant, Progress::Note { text })
            }
            SessionUpdate::UsageUpdate(usage) => {
                progress(Role::System, Progress::Usage { tokens: usage.used, window: usage.size })
            }
            other => vec![(Role::System, Body::Raw { value: json!(other) })],
        }
    }

    /// Gives each open call its result, so that none is left without one.
    pub fn abandon(&mut self) -> Events {
        let cut_short = |mut call: Call| {
            call.content = format!("{}\n[sprag] It was cut short.", call.content).trim().to_owned();
            call.end(true)
        };
        self.0.drain(..).flat_map(cut_short).collect()
    }

    fn call(&mut self, id: &ToolCallId) -> &mut Call {
        let index = self.index(id);
        &mut self.0[index]
    }

    fn index(&mut self, id: &ToolCallId) -> usize {
        let id = id.to_string();
        self.0.iter().position(|call| call.id == id).unwrap_or_else(|| {
            self.0.push(Call { id, ..Call::default() });
            self.0.len() - 1
        })
    }

    fn advance(&mut self, id: &ToolCallId, status: Option<ToolCallStatus>) -> Events {
        let index = self.index(id);
        let call = &mut self.0[index];
        // opencode announces a shell call with its folder alone.
        let is_known = |input: &sprag_protocol::Object| input.keys().any(|key| key != "cwd");
        match status {
            Some(ToolCallStatus::Completed) => self.0.remove(index).end(false),
            Some(ToolCallStatus::Failed) => self.0.remove(index).end(true),
            Some(ToolCallStatus::InProgress) => call.tell(),
            _ if call.input.as_object().is_some_and(is_known) => call.tell(),
            _ => Vec::new(),
        }
    }
}

impl Call {
    fn learn(
        &mut self,
        input: &Option<Value>,
        content: Option<&[ToolCallContent]>,
        output: &Option<Value>,
    ) {
        input.iter().for_each(|input| self.input.clone_from(input));
        output.iter().for_each(|output| self.raw_output.clone_from(output));
        if let Some(content) = content {
            self.content = content.iter().filter_map(text_of).collect::<Vec<_>>().join("\n");
        }
    }

    fn tell(&mut self) -> Events {
        if std::mem::replace(&mut self.told, true) {
            return Vec::new();
        }
        let (id, name, input) = (self.id.clone(), self.name.clone(), self.input.clone());
        vec![(Role::Assistant, Body::ToolCall { id, name, input })]
    }

    fn end(mut self, failed: bool) -> Events {
        let mut events = self.tell();
        let output = match self.raw_output {
            Value::String(text) if self.content.is_empty() => text,
            raw if self.content.is_empty() && !raw.is_null() => raw.to_string(),
            _ => self.content,
        };
        events.push((Role::Tool, Body::ToolResult { id: self.id, output, failed }));
        events
    }
}

fn text_of(content: &ToolCallContent) -> Option<String> {
    match content {
        ToolCallContent::Content(content) => match &content.content {
            ContentBlock::Text(text) => Some(text.text.clone()),
            other => Some(format!("[{}]", json!(other)["type"].as_str()?)),
        },
        ToolCallContent::Diff(diff) => Some(format!("Changed {}", diff.path.display())),
        _ => None,
    }
}
