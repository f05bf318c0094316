use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_chart::{Halt, Origin, Record, Stored, TimerId, Values};
use sprag_protocol::{
    InvocationId, SandboxId, api, is_default,
    sandbox::{Checkout, Health, News},
    steer::{Action, Message, Steer},
    worker::Word,
};

use crate::{Heard, Performed, WorkerInput};

/// Everything that can move a run. Each names what it settles, so a repeat changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(clippy::large_enum_variant, reason = "few are held at a time")]
pub enum Input {
    /// Makes the run.
    Start {
        /// Its id and whereabouts.
        origin: Origin,
        /// The workflow's input.
        input: Record,
        /// What the deployment decides for it.
        #[serde(default, skip_serializing_if = "is_default")]
        terms: Terms,
        /// Who started it.
        by: String,
    },
    /// Answers a gate.
    Answer {
        /// The gate's id.
        gate: String,
        /// The visit that the sender saw.
        visit: u64,
        /// The event.
        event: String,
        /// Its data.
        data: Record,
        /// Who answered.
        by: String,
    },
    /// An agent's pick.
    Pick {
        /// The sandbox that relays it.
        sandbox: SandboxId,
        /// The turn.
        turn: InvocationId,
        /// Its number within the turn.
        pick: u32,
        /// The event.
        event: String,
        /// Its data.
        data: Record,
        /// The checkouts at that moment.
        seen: Option<Seen>,
    },
    /// News from a sandbox.
    Report {
        /// Which.
        sandbox: SandboxId,
        /// What happened.
        news: News<Stored>,
        /// The checkouts after it.
        seen: Option<Seen>,
    },
    /// A timer is due.
    Timer {
        /// Which.
        id: TimerId,
    },
    /// Ends the run.
    Cancel {
        /// Who cancelled.
        by: String,
    },
    /// Time has passed: leases, deadlines and idle sandboxes are looked at.
    Wake {
        /// Whether every lease's holder is known to be dead, as when a local server starts.
        reclaim: bool,
    },
    /// An attempt at an outbox entry ended.
    Performed {
        /// The entry.
        task: u64,
        /// The attempt.
        attempt: u32,
        /// How it went.
        outcome: Performed,
    },
    /// A sandbox that should be running was looked at.
    Found {
        /// Which.
        sandbox: SandboxId,
        /// How it is.
        health: Health,
    },
    /// A slot has been given to the run.
    Admit {},
    /// The step that another input called for was too large to store.
    Outgrown {
        /// By how much.
        reason: String,
    },
    /// A child run has ended.
    Child {
        /// The invocation that started it.
        invocation: InvocationId,
        /// Its id, status and output.
        output: Stored,
    },
    /// A worker or a person acts on a task.
    Work {
        /// Which.
        task: InvocationId,
        /// How.
        input: WorkerInput,
        /// Who.
        by: String,
    },
    /// Something was said on one of its subjects.
    Github(Heard),
    /// Goes on from a failure.
    Retry {
        /// What is asked.
        request: api::Retry,
        /// Who asks.
        by: String,
    },
    /// Moves to another definition.
    Migrate {
        /// Its hash.
        definition: String,
        /// Who asks.
        by: String,
    },
    /// A person intervenes.
    Steer {
        /// How.
        action: Action,
        /// In which turn, if they say.
        turn: Option<InvocationId>,
        /// Its key, who they are and what they say.
        message: Message<Stored>,
    },
    /// A person lets a paused run go on.
    Resume {
        /// What they ask.
        request: api::Resume,
        /// Who they are.
        by: String,
    },
    /// A person keeps a workspace awake, or lets it go.
    Attach {
        /// What they ask.
        request: api::Attach,
        /// Who they are.
        by: String,
    },
}

/// What a deployment decides for a run when it starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// The namespace of its pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// How long a pod stays with nothing to do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_seconds: Option<u32>,
    /// For its children's sandboxes, where it has none of its own.
    #[serde(skip_serializing_if = "api::LocalOptions::is_empty")]
    pub local: api::LocalOptions,
    /// What its parent passes down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Parent>,
    /// The delivery that started it, which it must not also hear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delivery: Option<String>,
}

/// What a child run knows of its parent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    /// The invocation that started it.
    pub invocation: InvocationId,
    /// How many runs are above it.
    pub depth: u32,
    /// The workflow whose day it counts towards.
    pub account: String,
    /// That day's limit.
    pub dollars_per_day: f64,
}

/// A [`Checkout`] as a run holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seen {
    pub(crate) head: Option<String>,
    pub(crate) dirty: bool,
    pub(crate) elsewhere: bool,
    pub(crate) diff: Option<Stored>,
}

impl Seen {
    /// Holds a checkout's diff in `values`.
    pub fn keep(checkout: Option<Checkout>, values: &mut Values) -> Result<Option<Self>, Halt> {
        let Some(Checkout { head, dirty, elsewhere, diff }) = checkout else { return Ok(None) };
        let diff = diff.map(|text| values.keep(text.into())).transpose()?;
        Ok(Some(Self { head, dirty, elsewhere, diff }))
    }
}

impl Input {
    /// An intervention, with its text held in `values`.
    pub fn steer(
        Steer { key, action, text, turn }: Steer,
        by: String,
        values: &mut Values,
    ) -> Result<Self, Halt> {
        let message = Message {
            key,
            by,
            text: values.keep(text.into())?,
            interrupt: action == Action::Interrupt,
        };
        Ok(Self::Steer { action, turn, message })
    }

    /// Whether somebody waits to hear that it failed. Other inputs fail the run instead.
    pub fn is_request(&self) -> bool {
        matches!(
            self,
            Self::Start { .. }
                | Self::Answer { .. }
                | Self::Pick { .. }
                | Self::Attach { .. }
                | Self::Steer { .. }
                | Self::Resume { .. }
                | Self::Retry { .. }
                | Self::Migrate { .. }
                | Self::Work { input: WorkerInput::ByHand { .. }, .. }
        )
    }

    /// The input with its values written out, and without its diff.
    pub(crate) fn view(&self, values: &Values) -> Result<Value, Halt> {
        let head = |seen: &Option<Seen>| seen.as_ref().and_then(|seen| seen.head.clone());
        Ok(match self {
            Self::Start { input, by, .. } => {
                json!({ "start": { "input": values.object(input)?, "by": by } })
            }
            Self::Answer { gate, visit, event, data, by } => json!({
                "answer": { "gate": gate, "visit": visit, "event": event, "data": values.object(data)?, "by": by }
            }),
            Self::Pick { turn, pick, event, data, seen, .. } => json!({
                "pick": { "turn": turn, "pick": pick, "event": event, "data": values.object(data)?, "head": head(seen) }
            }),
            Self::Report { sandbox, news, seen } => {
                let news = news.clone().try_map(|output| values.get(&output).cloned())?;
                json!({ "report": { "sandbox": sandbox, "news": news, "head": head(seen) } })
            }
            Self::Steer { action, turn, message: Message { key, by, text, .. } } => json!({
                "steer": { "key": key, "action": action, "turn": turn, "text": values.get(text)?, "by": by }
            }),
            Self::Work {
                task,
                input: WorkerInput::Say { word: Word::Complete(output), .. },
                by,
            } => {
                json!({ "work": { "task": task, "output": values.get(output)?, "by": by } })
            }
            Self::Work { task, input: WorkerInput::ByHand { output, reason }, by } => {
                json!({ "work": { "task": task, "output": values.get(output)?, "reason": reason, "by": by } })
            }
            Self::Work { task, input: WorkerInput::Say { word, .. }, by } => {
                json!({ "work": { "task": task, "word": word, "by": by } })
            }
            Self::Work { task, by, .. } => {
                json!({ "work": { "task": task, "word": "take", "by": by } })
            }
            Self::Child { invocation, output } => {
                json!({ "child": { "invocation": invocation, "output": values.get(output)? } })
            }
            Self::Performed { task, attempt, outcome: Performed::Output(output) } => {
                json!({ "performed": { "task": task, "attempt": attempt, "outcome": { "output": values.get(output)? } } })
            }
            Self::Github(heard) => {
                let mut view = json!(heard);
                view["fields"] = values.get(&heard.fields)?.clone();
                json!({ "github": view })
            }
            plain => json!(plain),
        })
    }
}
