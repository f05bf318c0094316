//! What a sandbox tells its run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{InvocationId, usage::Usage};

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
    /// A command, a terminal or a git order ended.
    Output {
        /// Which.
        order: InvocationId,
        /// Its output.
        output: V,
    },
    /// A command, a terminal or a git order could not be carried out.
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
