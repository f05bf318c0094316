//! The arguments of invocations, as a chart computes them when each one starts.
//!
//! Those of a turn and a command are in [`sandbox`](crate::sandbox), and those of `github` in
//! [`github`](crate::github). `sync` has none.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Object, github::Subject, runner::Runner};

/// Commits everything in a checkout. Gives `{sha}`, which is null when there was nothing to commit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Commit {
    /// The message. It is never blank.
    pub message: String,
    /// The checkout: a path, from the first checkout if relative.
    pub cwd: Option<String>,
}

/// Adds a git worktree to the first checkout. Gives `{path}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Worktree {
    /// One path component, which starts with neither `.` nor `-`.
    pub name: String,
    /// What it starts from; else the head. It never starts with `-`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
}

/// A terminal for a person to attach to. Gives `{exit_code}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Interactive {
    /// The program. With neither this nor an agent, it is a shell.
    pub argv: Option<Vec<String>>,
    /// The agent whose own interface to open.
    pub agent: Option<String>,
    /// That agent's program.
    pub runner: Option<Runner>,
    /// That agent's model.
    pub model: Option<String>,
    /// What it may do with the checkouts. An agent can plant settings in its home, so its interface
    /// gets no more than its turns do.
    #[serde(default, skip_serializing_if = "crate::is_default")]
    pub access: crate::sandbox::Access,
    /// Where it runs: a path, from the first checkout if relative.
    pub cwd: Option<String>,
}

/// An HTTP request. Gives `{outcome, status, body}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Http {
    /// In capitals.
    pub method: String,
    /// Encoded, with the query in it.
    pub url: String,
    /// By lower-case name.
    pub headers: IndexMap<String, Header>,
    /// The body.
    pub json: Option<Value>,
    /// Whether it is safe to send twice, by its method or by the author's word.
    pub idempotent: bool,
    /// The invocation's `timeout`, which the chart also enforces.
    pub timeout_ms: Option<u64>,
}

/// A header's value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Header {
    /// This text.
    Text(String),
    /// A secret, which only the workflow's file and params can name.
    Secret {
        /// Its name.
        secret: String,
        /// What goes before it.
        #[serde(default)]
        prefix: String,
    },
}

/// A task for an outside program. Gives the fields that the program returns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worker {
    /// The queue.
    pub queue: String,
    /// What the program is given.
    pub input: Object,
    /// How long it may take.
    pub timeouts: Timeouts,
}

/// A worker task's limits. One that is absent has sprag's default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    /// Until a worker takes it.
    pub pickup_ms: Option<u64>,
    /// Between two heartbeats.
    pub silence_ms: Option<u64>,
    /// From being taken to being completed.
    pub completion_ms: Option<u64>,
}

/// A child run. Gives `{id, status, output}`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChildRun {
    /// What it runs.
    pub workflow: Workflow,
    /// Its input.
    pub input: Object,
    /// Whether the invocation lasts until the child has ended.
    pub wait: bool,
    /// Its subject.
    pub subject: Option<Subject>,
}

/// Where a child's workflow is found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Workflow {
    /// Among the children of the parent's definition, by hash.
    Bundled(String),
    /// In the deployment, by name.
    Pushed(String),
}
