//! Requests and replies of the public HTTP API.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    InvocationId, Object, RunId, Time, WorkspaceId,
    github::Subject,
    is_default,
    usage::{Limits, Usage},
    worker::Pending,
};

/// The most bytes that a request body may hold.
pub const MAX_BODY: usize = 1 << 20;

/// The media type of a [`Bundle`].
pub const BUNDLE_TYPE: &str = "application/vnd.sprag.bundle+json";

/// A workflow file together with every file that it names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// The name, in `files`, of the workflow itself.
    pub main: String,
    /// Each file's text, by its path from the main file's folder.
    pub files: BTreeMap<String, String>,
    /// Values for the workflow's params.
    #[serde(default)]
    pub params: Object,
}

impl Bundle {
    /// A bundle of one file.
    pub fn of(name: &str, text: &str) -> Self {
        Self {
            main: name.to_owned(),
            files: BTreeMap::from([(name.to_owned(), text.to_owned())]),
            params: Object::new(),
        }
    }
}

/// A stored workflow.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Workflow {
    /// Its name.
    pub name: String,
    /// The hash of its definition.
    pub hash: String,
    /// The JSON Schema of its input.
    pub input: Value,
}

/// The body of a start.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The workflow's input.
    #[serde(default)]
    pub input: Object,
    /// The hash of the definition to run, in place of the one that the name points to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definition: Option<String>,
    /// For the local driver.
    #[serde(default, skip_serializing_if = "LocalOptions::is_empty")]
    pub local: LocalOptions,
}

/// What a run on the local driver needs to know of the machine.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LocalOptions {
    /// The folder that relative repository paths start from.
    pub directory: Option<String>,
    /// More files and folders that its agents and commands may read.
    pub allow_read: Vec<PathBuf>,
    /// Whether they may run even where they cannot be confined.
    pub unconfined: bool,
}

impl LocalOptions {
    /// Whether it says nothing.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// The body of an answer to a gate.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GateAnswer {
    /// The visit that the sender saw.
    pub visit: u64,
    /// One of the events that the gate accepts.
    pub event: String,
    /// The event's data.
    #[serde(default)]
    pub data: Object,
}

/// The body of a request to resume a paused run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Resume {
    /// Limits to take the place of the run's own.
    pub limits: Limits,
}

/// The body of a request to go on from a failure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// The run's `seq` as the sender saw it. With it, a late repeat never retries a later failure.
    pub seq: Option<u64>,
    /// The hash of a mended definition to go on with.
    pub definition: Option<String>,
}

/// The body of a request to move a run to another definition.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Migrate {
    /// Its hash; else the one that the workflow's name points to.
    pub definition: Option<String>,
}

/// Where a run stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Waiting for one of its workflow's other runs to end.
    Queued,
    /// Working or waiting.
    Active,
    /// Its agents are stopped until it is resumed.
    Paused,
    /// Reached a final state.
    Done,
    /// Reached a failing final state, or met an error that nothing handled.
    Failed,
    /// Ended by a person, its parent, or the closing of its subject.
    Cancelled,
}

impl Status {
    /// Whether the run has ended.
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// A run as its users see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    /// Its id.
    pub id: RunId,
    /// Its workflow's name.
    pub workflow: String,
    /// How many steps it has taken.
    pub seq: u64,
    /// Where it stands.
    pub status: Status,
    /// The paths of its active leaf states, in document order.
    pub states: Vec<String>,
    /// Its variables.
    pub context: Object,
    /// Its open gates.
    pub gates: Vec<Gate>,
    /// What it ended with; null until it is done.
    pub output: Value,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why it is paused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paused: Option<String>,
    /// Its open turns.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Turn>,
    /// The workspaces that still have a volume.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workspaces: Vec<Workspace>,
    /// Its tasks for outside workers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Pending>,
    /// The runs that it has started, until each has ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<RunId>,
    /// The run that started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
    /// Its issue or pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// What its agents have used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// When it started.
    pub started_at: Time,
}

/// An open gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gate {
    /// Its id.
    pub id: String,
    /// What an answer must name. It changes when the gate opens, is answered, or its commit moves.
    pub visit: u64,
    /// The events that it takes now.
    pub accepts: Vec<Event>,
    /// What the workflow wants the reviewer to read.
    pub show: Object,
    /// The commit under review.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

/// An event that a gate accepts or an agent's menu offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Its name.
    pub event: String,
    /// What sending it means.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON Schema of its data.
    pub schema: Value,
}

/// An open gate in the list of all of them.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListedGate {
    /// The run that waits.
    pub run: RunId,
    /// The run's workflow.
    pub workflow: String,
    /// The gate.
    #[serde(flatten)]
    pub gate: Gate,
}

/// An open turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Turn {
    /// Its id.
    pub id: InvocationId,
    /// The agent's name.
    pub agent: String,
    /// The path of the state that invoked it.
    pub state: String,
    /// The event of its outstanding pick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<String>,
}

/// A workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workspace {
    /// Its id.
    pub id: WorkspaceId,
    /// The branch that work goes to.
    pub branch: String,
    /// Where its checkouts are.
    pub path: String,
    /// Its pod and volume claim, as `namespace/name`, unless it is local.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    /// Whether a terminal there waits for a person to attach.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interactive: bool,
    /// Whether it has a sandbox now.
    pub awake: bool,
    /// What its sandbox is waiting for, if that cannot start yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting: Option<String>,
    /// Set once it has ended with work that was never pushed: when that work will be deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Time>,
}

/// The body of a request to keep a workspace awake for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// Which workspace.
    pub workspace: WorkspaceId,
    /// Names this attachment. Sending it again keeps the workspace for five more minutes.
    pub key: String,
    /// Whether the person has left.
    #[serde(default)]
    pub leave: bool,
}

/// The change under review.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diff {
    /// The commit that the workspace started from.
    pub base: String,
    /// The commit under review.
    pub commit: String,
    /// The commits, a summary and the patch.
    pub text: String,
}

/// One step of a run's history.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Its number, from 1.
    pub seq: u64,
    /// The time that it was given.
    pub at: Time,
    /// What it was given: an object with one key, the input's kind.
    pub input: Value,
    /// The hash of the definition that it ran under.
    pub definition: String,
    /// A digest of the run after it.
    pub digest: String,
    /// The active leaf states after it.
    pub states: Vec<String>,
    /// What it told watchers: emitted events, errors and faults, each with a `type`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub feed: Vec<Value>,
}

/// Part of a listing.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Page<T> {
    /// The items.
    pub items: Vec<T>,
    /// Pass this as `after` to read on; null at the end.
    pub next: Option<String>,
}

/// An RFC 9457 problem document.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    /// The HTTP status's name.
    pub title: String,
    /// The HTTP status.
    pub status: u16,
    /// The cause, and the mend where there is one.
    pub detail: String,
    /// Every mistake in a workflow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<Mistake>,
    /// The picks that would have been taken.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed: Vec<String>,
}

/// Something wrong at one place in a workflow file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Mistake {
    /// The file's name in its bundle.
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
    /// What is wrong, and what was probably meant.
    pub message: String,
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}:{}: {}", self.file, self.line, self.column, self.message)
    }
}

impl Problem {
    /// A problem with nothing but its cause.
    pub fn new(status: u16, title: &str, detail: String) -> Self {
        Self { title: title.to_owned(), status, detail, problems: Vec::new(), allowed: Vec::new() }
    }
}
