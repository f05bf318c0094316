//! What outside workers send and are given.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{InvocationId, Object, RunId, Time};

/// A request for tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Poll {
    /// What the worker calls itself. Attempts record it beside its token's name.
    #[serde(default)]
    pub worker: Option<String>,
    /// The most tasks to take, up to 32; else one.
    #[serde(default)]
    pub most: Option<u8>,
    /// How many seconds to wait for the first.
    #[serde(default)]
    pub wait: f64,
}

/// A task under a lease.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    /// Names it and its lease, for every later call.
    pub id: String,
    /// Its run.
    pub run: RunId,
    /// Counts the times that it has been offered, from 1.
    pub attempt: u32,
    /// What the workflow gives it.
    pub input: Object,
    /// The lease lapses after this many milliseconds without a word.
    pub silence_ms: u64,
}

/// What a worker says of its task. `V` is how the output is held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Word<V = Object> {
    /// It is still at work.
    Heartbeat {},
    /// It is done, with this output.
    Complete(V),
    /// It cannot be done.
    Fail {
        /// Why.
        reason: String,
    },
    /// It should be offered again.
    Later {
        /// After how many seconds.
        seconds: u32,
    },
}

/// A person's completion of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ByHand {
    /// Its output.
    #[serde(default)]
    pub output: Object,
    /// Why no worker did it.
    pub reason: String,
}

/// One offer of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    /// From 1.
    pub attempt: u32,
    /// When it could first be taken.
    pub scheduled: Time,
    /// When it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub polled: Option<Time>,
    /// By whom.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

/// A task as its run shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pending {
    /// Its id within the run.
    pub id: InvocationId,
    /// Its queue.
    pub queue: String,
    /// The path of the state that invoked it.
    pub state: String,
    /// Its present attempt.
    #[serde(flatten)]
    pub attempt: Attempt,
}

/// A queue's settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rate {
    /// The most tasks that are handed out in a minute, evenly spaced; else any number.
    pub per_minute: Option<std::num::NonZeroU32>,
}

/// How a queue stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Queue {
    /// Its settings.
    pub rate: Rate,
    /// The first 200 tasks that no worker holds, each as its run and its id there.
    pub waiting: Vec<(RunId, InvocationId)>,
}
