//! What a state can invoke.

use std::sync::Arc;

use sprag_protocol::invocation::Workflow;

use crate::{
    ChartId,
    expression::{Expression, Template},
    http::HttpOptions,
    steps::Steps,
};

/// What a state invokes. Each kind says what its running arguments decode as; the types are in
/// `sprag_protocol`.
#[derive(Debug)]
pub enum Invoke {
    /// One turn of an agent: `sandbox::Brief`.
    Agent {
        /// The agent's name.
        name: String,
        /// Whether it goes on in that agent's conversation.
        continues: bool,
        /// The rest.
        options: Box<TurnOptions>,
    },
    /// A gate: the object that it shows.
    Gate {
        /// Its id within its chart.
        id: String,
        /// What it shows.
        show: Argument,
        /// What on GitHub sends which of its events, in written order.
        github: Vec<Mapping>,
    },
    /// A program: `sandbox::Command`.
    Command(Box<CommandOptions>),
    /// A push: the commit's hash.
    Push(Argument),
    /// A commit of everything: `invocation::Commit`.
    Commit(Argument),
    /// A new worktree: `invocation::Worktree`.
    Worktree(Argument),
    /// A merge of what others have pushed to the branch: null.
    Sync,
    /// A terminal: `invocation::Interactive`.
    Interactive {
        /// The agent whose interface it opens.
        agent: Option<String>,
        /// Its program.
        argv: Argument,
        /// Where it runs.
        cwd: Argument,
    },
    /// A request: `invocation::Http`.
    Http(Box<HttpOptions>),
    /// An act of the App: `github::Request`.
    Github(Argument),
    /// A task for an outside program: `invocation::Worker`.
    Worker {
        /// The queue.
        queue: String,
        /// The task's input.
        input: Argument,
        /// Its limits.
        timeouts: Argument,
    },
    /// A child run: `invocation::ChildRun`.
    Run(Box<RunOptions>),
    /// Another chart, which the machine runs itself.
    Use {
        /// Which.
        chart: ChartId,
        /// Its input.
        input: Argument,
    },
    /// Steps, which the machine runs itself.
    Steps(Box<Steps>),
}

/// A value that is computed when its invocation starts.
#[derive(Debug)]
pub struct Argument(pub(crate) Template);

/// The computed parts of an `agent` invocation.
#[derive(Debug)]
pub struct TurnOptions {
    pub(crate) prompt: Template,
    pub(crate) cwd: Template,
    pub(crate) model: Template,
    pub(crate) thinking: Template,
}

/// The parts of a `command` invocation.
#[derive(Debug)]
pub struct CommandOptions {
    pub(crate) argv: Template,
    pub(crate) env: Template,
    pub(crate) cwd: Template,
}

/// The parts of a `run` invocation.
#[derive(Debug)]
pub struct RunOptions {
    /// What it runs.
    pub workflow: Workflow,
    pub(crate) input: Template,
    pub(crate) wait: Template,
    pub(crate) subject: Template,
}

/// One entry of a gate's `github`.
#[derive(Debug)]
pub struct Mapping {
    /// One of `github::SIGNALS`, or a webhook's `event` or `event.action`.
    pub signal: String,
    /// The event that it sends.
    pub event: String,
    pub(crate) condition: Option<Arc<Expression>>,
    pub(crate) data: Template,
}

impl Invoke {
    /// The key that it is written under.
    pub fn key(&self) -> &'static str {
        match self {
            Self::Agent { .. } => "agent",
            Self::Gate { .. } => "gate",
            Self::Command(_) => "command",
            Self::Push(_) => "push",
            Self::Commit(_) => "commit",
            Self::Worktree(_) => "worktree",
            Self::Http(_) => "http",
            Self::Github(_) => "github",
            Self::Run(_) => "run",
            Self::Steps(_) => "steps",
            Self::Sync => "sync",
            Self::Interactive { .. } => "interactive",
            Self::Worker { .. } => "worker",
            Self::Use { .. } => "use",
        }
    }

    /// Whether a sandbox carries it out.
    pub fn needs_sandbox(&self) -> bool {
        matches!(
            self,
            Self::Agent { .. }
                | Self::Command(_)
                | Self::Push(_)
                | Self::Commit(_)
                | Self::Worktree(_)
                | Self::Sync
                | Self::Interactive { .. }
        )
    }

    /// Whether someone outside the machine ends it, with an output or an error.
    pub fn awaits_output(&self) -> bool {
        !matches!(self, Self::Agent { .. } | Self::Gate { .. } | Self::Use { .. } | Self::Steps(_))
    }
}
