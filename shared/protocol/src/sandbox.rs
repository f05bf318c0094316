//! What a sandbox is told to do, and what it reports.
//!
//! [`Orders`] are a statement of what should be running, not a queue: a sandbox starts what is new
//! and stops what is no longer listed, so a lost or repeated reply does no harm.

mod launch;
mod report;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    launch::{Health, Launch, Site, layout},
    report::{Checkout, News, Quit, Report},
};
use crate::{
    InvocationId,
    api::Event,
    invocation::{Commit, Interactive, Worktree},
    runner::Runner,
    steer::Message,
    turn::Notice,
    workspace::Plan,
};

/// The most bytes that a sandbox's request may hold: a diff and a pick's data.
pub const MAX_REPORT: usize = 4 << 20;

/// Everything that a sandbox should be doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Orders {
    /// The run's sequence number when they were read.
    pub seq: u64,
    /// The workspace.
    pub workspace: Plan,
    /// Whether the volume has been filled before. If not, that comes first.
    pub prepared: bool,
    /// The commit whose diff the run holds.
    pub head: Option<String>,
    /// What should be running.
    pub orders: Vec<Order>,
    /// Orders that were withdrawn, whose end the run waits to hear of.
    pub stop: Vec<InvocationId>,
}

/// The reply to a sandbox's poll.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Polled<T> {
    /// What it asked for, as that stands.
    #[serde(flatten)]
    pub reading: T,
    /// Set where there is no news and the poll was not held: the seconds to stay away for, unless
    /// the live feed says that the run has moved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after: Option<u64>,
}

/// One piece of work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    /// The invocation that it carries out.
    pub id: InvocationId,
    /// The path of the state or step that invoked it.
    pub state: String,
    /// What to do.
    pub work: Work,
}

/// The kinds of order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    /// Run an agent.
    Turn(Box<Turn>),
    /// Run a program, at most once.
    Command(Command),
    /// Push this commit to the branch.
    Push(String),
    /// Commit what has changed.
    Commit(Commit),
    /// Add a worktree.
    Worktree(Worktree),
    /// Take in what others have pushed to the branch.
    Sync,
    /// Run a program on a terminal that people can attach to, at most once.
    Interactive {
        /// Which.
        program: Box<Interactive>,
        /// The way to its agent's model, added by the custodian.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        stand_in: Option<StandIn>,
    },
}

/// A program to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// The program and its arguments.
    pub argv: Vec<String>,
    /// Environment variables on top of the workspace's.
    pub env: IndexMap<String, String>,
    /// Where to run it: a path, from the first checkout if relative.
    pub cwd: Option<String>,
    /// How long it may take.
    pub timeout_ms: u64,
}

/// What an agent may do with the checkouts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    /// Change the one that it works in, and read the rest.
    #[default]
    Write,
    /// Read them.
    Read,
    /// Nothing.
    None,
}

/// What a workflow says about one turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Brief {
    /// The program.
    pub runner: Runner,
    /// The model.
    pub model: Option<String>,
    /// How hard the model should think.
    pub thinking: Option<String>,
    /// What opens every conversation.
    pub instructions: Option<String>,
    /// What it may do with the checkouts.
    pub access: Access,
    /// Where it works, as for a [`Command`].
    pub cwd: Option<String>,
    /// The prompt, for an empty conversation.
    pub prompt: String,
    /// The prompt for a conversation under way, where that differs. The harness chooses, since
    /// only it can know that a conversation failed to load.
    pub follow_up: Option<String>,
}

/// One attempt at a turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// The agent's name.
    pub agent: String,
    /// Counts from 1. A new attempt runs the agent again.
    pub attempt: u32,
    /// The workflow's part.
    pub brief: Brief,
    /// The conversation to speak in. One that the volume does not hold is empty.
    pub conversation: u64,
    /// Why the agent is run again, for any attempt but the first.
    pub again: Option<Again>,
    /// Whether the conversation has had this turn's prompt.
    pub prompted: bool,
    /// Whether a pick is outstanding. An attempt does not begin until it is answered.
    pub held: bool,
    /// How many picks the turn has made.
    pub picks: u32,
    /// Answers that the model has not heard.
    pub notices: Vec<Notice>,
    /// What people have said that the model has not heard.
    pub messages: Vec<Message>,
    /// Every event that the agent can pick anywhere in its chart.
    pub menu: Vec<Event>,
    /// Those that the chart would take now.
    pub allowed: Vec<String>,
    /// The way to the model, added by the custodian.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stand_in: Option<StandIn>,
}

/// What an agent gets in place of its provider's address and key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandIn {
    /// The custodian's proxy.
    pub url: String,
    /// Opens that proxy, for one model, until the turn ends.
    pub key: String,
}

/// Why an agent is run again within one turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Again {
    /// It stopped with its turn open.
    Nudge,
    /// It ran away.
    Restart,
    /// Its model failed.
    Retry,
    /// Its sandbox was lost, or its run was paused.
    Resume,
}

/// Whether `text` is a commit's full hash, in either of git's formats.
pub fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}
