//! What agents and commands say and do, in one format that names no agent's maker.

pub mod live;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    InvocationId, RunId, Time, is_default,
    steer::{Intervention, Outcome},
};

/// The most bytes of JSON in one event, so that any event fits in one of API Gateway's frames.
pub const MAX_EVENT: usize = 24 << 10;

/// The most bytes of events in one [`Batch`], so that any batch fits in one item of the table.
pub const MAX_BATCH: usize = 256 << 10;

/// One thing that was said or done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Its place in its run's transcript: from 1, with no gap. Absent until it is stored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub seq: u64,
    /// The run.
    pub run: RunId,
    /// Whose stream it belongs to.
    #[serde(flatten)]
    pub source: Source,
    /// Rises within its producer's stream, and counts what is never stored too.
    pub producer_seq: u64,
    /// When it happened, by its producer's clock.
    pub at: Time,
    /// Who speaks.
    pub role: Role,
    /// What happened.
    #[serde(flatten)]
    pub body: Body,
}

/// One attempt at one turn or command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// Names the stream. No two attempts share one.
    pub producer: String,
    /// The turn or the command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<InvocationId>,
    /// The path of the state or step that invoked it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// Counts from 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// The agent's name in its workflow.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
}

/// Who speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The workflow's prompt, or a person.
    User,
    /// The agent.
    Assistant,
    /// sprag, or the agent's runner.
    System,
    /// A tool, or a program's output.
    Tool,
}

/// The kinds of event.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Body {
    /// Text. A long one comes as several.
    Message {
        /// The text.
        text: String,
        /// The person who wrote it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
    },
    /// A fragment of the producer's next message. Never stored.
    Delta {
        /// The text.
        text: String,
    },
    /// The agent calls a tool.
    ToolCall {
        /// Joins it to its result, within its producer's stream.
        id: String,
        /// The tool, or what the call does.
        name: String,
        /// Its arguments.
        input: Value,
    },
    /// A tool call has ended.
    ToolResult {
        /// The call.
        id: String,
        /// What it gave.
        output: String,
        /// Whether it failed.
        failed: bool,
    },
    /// News of work under way.
    Progress(Progress),
    /// The agent or the program has stopped.
    Stop {
        /// Why.
        reason: Stop,
        /// More about that.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        detail: String,
    },
    /// A person intervened, or their queued message has met its outcome.
    Intervention {
        /// Joins a queued message to its outcome.
        key: String,
        /// Who.
        by: String,
        /// What they did. Absent where this only settles a queued message.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        action: Option<Intervention>,
        /// What they said.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        text: String,
        /// What became of it.
        outcome: Outcome,
    },
    /// Something that no other kind fits, as the agent sent it.
    Raw {
        /// What was sent.
        value: Value,
    },
}

/// News of work under way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "progress", rename_all = "snake_case")]
pub enum Progress {
    /// The agent's own count. A run's cost is its custodians' count instead.
    Usage {
        /// The tokens in its context.
        tokens: u64,
        /// How many its context can hold.
        window: u64,
    },
    /// A plan or a remark.
    Note {
        /// The text.
        text: String,
    },
    /// A fragment of the model's thinking. Never stored.
    Thinking {
        /// The text.
        text: String,
    },
}

/// Why an agent or a program stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It had no more to do.
    EndOfTurn,

    /// It ran out of tokens, requests or time.
    Limit,
    /// sprag ended it.
    Cancelled,
    /// It failed.
    Error,
    /// For another reason.
    Other,
}

/// Events that a sandbox sends in to be stored.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch {
    /// Higher than that of the sandbox's last batch, unless this repeats one.
    pub number: u64,
    /// The events.
    pub items: Vec<Event>,
}

/// The reply to a [`Batch`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Stored {
    /// The `seq` of the transcript's last event.
    pub seq: u64,
}

impl Body {
    /// Whether it goes to live watchers only.
    pub fn is_fleeting(&self) -> bool {
        matches!(self, Self::Delta { .. } | Self::Progress(Progress::Thinking { .. }))
    }

    /// Its texts, and its JSON value if it has one.
    pub fn contents(&mut self) -> (Vec<&mut String>, Option<&mut Value>) {
        match self {
            Self::Message { text, .. }
            | Self::Delta { text }
            | Self::Stop { detail: text, .. }
            | Self::Intervention { text, .. }
            | Self::Progress(Progress::Note { text } | Progress::Thinking { text }) => {
                (vec![text], None)
            }
            Self::ToolCall { id, name, input } => (vec![id, name], Some(input)),
            Self::ToolResult { id, output, .. } => (vec![id, output], None),
            Self::Raw { value } => (Vec::new(), Some(value)),
            Self::Progress(Progress::Usage { .. }) => (Vec::new(), None),
        }
    }
}

impl Event {
    /// Its length as JSON.
    pub fn size(&self) -> usize {
        serde_json::to_vec(self).expect("an event encodes").len()
    }

    /// Cuts its longest texts, each with a marker, until it is at most `most` bytes as JSON. A
    /// value that is cut becomes text. Returns its size.
    pub fn cut(&mut self, most: usize) -> usize {
        let mut size = self.size();
        let (whole, mut keep) = ((size > most).then(|| self.body.clone()), most);
        while let Some(whole) = whole.as_ref().filter(|_| size > most && keep > 0) {
            keep = keep * 3 / 4;
            self.body.clone_from(whole);
            let (texts, value) = self.body.contents();
            texts.into_iter().for_each(|text| _ = shorten(text, keep));
            if let Some(value) = value {
                let mut text = value.to_string();
                if shorten(&mut text, keep) {
                    *value = text.into();
                }
            }
            size = self.size();
        }
        size
    }
}

fn shorten(text: &mut String, keep: usize) -> bool {
    let end = text.floor_char_boundary(keep);
    let lost = text.len() - end;
    if lost > 0 {
        text.replace_range(end.., &format!("\n[sprag cut {lost} bytes]"));
    }
    lost > 0
}
