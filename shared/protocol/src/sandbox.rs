//! What a sandbox is told to do, and what it reports.
//!
//! [`Orders`] are a statement of what should be running, not a queue: a sandbox starts what is new
//! and stops what is no longer listed, so a lost or repeated reply does no harm.

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    InvocationId, RunId,
    api::{Event, LocalOptions},
    invocation::{Commit, Interactive, Worktree},
    model::Runner,
    settings::Repos,
    steer::Message,
    turn::Notice,
    usage::{Prices, Usage},
    workspace::Plan,
};

/// The most bytes that a sandbox's request may hold: a diff and a pick's data.
pub const MAX_REPORT: usize = 4 << 20;

/// What a custodian is started with.
#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    /// The run that it serves.
    pub run: RunId,
    /// The workspace's volume, as the harness sees it.
    pub volume: PathBuf,
    /// Where it runs.
    pub site: Site,
    /// The repositories that have a secret.
    pub logins: Vec<Repos>,
    /// The deployment's own prices.
    pub prices: Prices,
}

/// Where a sandbox runs.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Site {
    /// On the user's machine.
    Local {
        /// The local deployment's data folder, which says where the API is.
        data: PathBuf,
        /// The user's home, which stays unreadable bar the toolchains in it.
        home: Option<PathBuf>,
        /// How its agents and commands are kept in.
        options: LocalOptions,
    },
    /// In a pod.
    Pod {
        /// The API's address.
        api: String,
        /// Whether the workflow has at most one agent, so that there is nobody to keep apart.
        solitary: bool,
    },
}

/// What a driver and the programs of a sandbox agree on.
pub mod layout {
    /// The custodian's environment variable for its [`Launch`](super::Launch).
    pub const LAUNCH: &str = "SPRAG_LAUNCH";
    /// The custodian's environment variable for its token.
    pub const TOKEN: &str = "SPRAG_SANDBOX_TOKEN";
    /// The harness's environment variable for its custodian's address.
    pub const CUSTODIAN: &str = "SPRAG_CUSTODIAN";
    /// In a pod, the work container's part of the volume.
    pub const WORK: &str = "/work";
    /// In a pod, the custodian's part of the volume.
    pub const CUSTODY: &str = "/custody";
    /// In a pod, where the custodian leaves its binary (`sprag`) and its address (`custodian`).
    pub const HANDOVER: &str = "/sprag";
}

/// How a sandbox was found to be. Each variant but the first says why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    /// It is running, or about to.
    Running,
    /// It cannot start yet.
    Waiting(String),
    /// It has ended, and another may do better.
    Gone(String),
    /// No sandbox of its workspace can work. The volume is still there.
    Broken(String),
    /// Its volume is gone.
    Lost(String),
}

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

/// The state of a workspace's checkouts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Checkout {
    /// The first checkout's commit, once the custodian holds it.
    pub head: Option<String>,
    /// Whether the first checkout has uncommitted changes.
    pub dirty: bool,
    /// Whether there is work that `head` does not reach: a stash, a branch, another checkout.
    pub elsewhere: bool,
    /// The diff of `head`, added by the custodian when the run does not hold it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

/// What a sandbox sends in.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// What happened.
    pub news: News,
    /// The checkouts after it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<Checkout>,
}

/// What can happen in a sandbox. `V` is how an outcome's value is held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum News<V = serde_json::Value> {
    /// The volume was filled.
    Prepared {
        /// The commit that the first checkout starts from.
        base: Option<String>,
    },
    /// The volume could not be filled, or is gone.
    Lost {
        /// Why.
        reason: String,
    },
    /// The volume is whole, but nothing can run in it.
    Broken {
        /// Why.
        reason: String,
    },
    /// The sandbox was told to end, and has stopped all of its work.
    Leaving {},
    /// The custodian's count of what this sandbox has used, from its start.
    Spent(Usage),
    /// A command is about to run, and must never be run again.
    Began {
        /// Which.
        order: InvocationId,
    },
    /// A command or a push ended.
    Output {
        /// Which.
        order: InvocationId,
        /// Its output.
        output: V,
    },
    /// A command or a push could not be carried out.
    Error {
        /// Which.
        order: InvocationId,
        /// Why.
        reason: String,
    },
    /// An attempt's prompt, with its notices, reached the agent.
    Prompted {
        /// The turn.
        order: InvocationId,
        /// The attempt.
        attempt: u32,
    },
    /// An answer reached the model.
    Heard {
        /// The turn.
        order: InvocationId,
        /// The pick.
        pick: u32,
    },
    /// A person's message reached the model, or cannot.
    Steered {
        /// The turn.
        order: InvocationId,
        /// The message.
        key: String,
        /// False if this runner has no way to take it.
        applied: bool,
    },
    /// An agent ended with its turn open.
    Quit {
        /// The turn.
        order: InvocationId,
        /// The attempt.
        attempt: u32,
        /// In what way.
        how: Quit,
        /// What it said or did last.
        detail: String,
    },
    /// Withdrawn orders are no longer running.
    Stopped {
        /// Which.
        orders: Vec<InvocationId>,
    },
}

impl<V> News<V> {
    /// The same news with its value, if it has one, in another form.
    pub fn try_map<W, E>(self, convert: impl FnOnce(V) -> Result<W, E>) -> Result<News<W>, E> {
        Ok(match self {
            Self::Output { order, output } => News::Output { order, output: convert(output)? },
            Self::Prepared { base } => News::Prepared { base },
            Self::Lost { reason } => News::Lost { reason },
            Self::Broken { reason } => News::Broken { reason },
            Self::Steered { order, key, applied } => News::Steered { order, key, applied },
            Self::Leaving {} => News::Leaving {},
            Self::Spent(usage) => News::Spent(usage),
            Self::Began { order } => News::Began { order },
            Self::Error { order, reason } => News::Error { order, reason },
            Self::Prompted { order, attempt } => News::Prompted { order, attempt },
            Self::Heard { order, pick } => News::Heard { order, pick },
            Self::Quit { order, attempt, how, detail } => {
                News::Quit { order, attempt, how, detail }
            }
            Self::Stopped { orders } => News::Stopped { orders },
        })
    }
}

/// The ways in which an agent ends with its turn open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quit {
    /// It exited, or said that it was done.
    Stopped,
    /// It made too many tool calls, or the same one over and over.
    RanAway,
    /// Its model failed.
    ModelError,
    /// It could not be started.
    Unavailable,
}

/// Whether `text` is a commit's full hash, in either of git's formats.
pub fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}
