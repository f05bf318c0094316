//! A compiled workflow file, with its params bound.

use std::{
    collections::BTreeMap,
    ops::Index,
    sync::{Arc, OnceLock},
    time::Duration,
};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sprag_protocol::{Object, runner::Runner, sandbox::Access, workspace::Service};

use crate::{
    Fields, Invoke, Party, StartTrigger,
    expression::{Expression, Template},
    menu::Menu,
    outcome::Policy,
    rule::Rule,
    source::Position,
    steps::Role,
};

/// A chart's place in its definition: the workflow itself, then each `use` in written order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartId(pub(crate) usize);

/// A state's place in document order. Saved runs hold these, so the numbering must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StateId(pub(crate) usize);

impl StateId {
    /// The file itself.
    pub const ROOT: Self = Self(0);
}

/// One statechart.
#[derive(Debug)]
pub struct Chart {
    /// The workflow's name.
    pub name: String,
    /// What a start must supply.
    pub input: Fields,
    /// The author's events, in written order.
    pub events: IndexMap<String, Declared>,
    /// What starts its runs, in written order.
    pub triggers: Vec<StartTrigger>,
    /// What its file says of `limits`.
    pub limits: sprag_protocol::usage::WorkflowLimits,
    pub(crate) params: Object,
    pub(crate) context: Vec<(String, Template)>,
    pub(crate) agents: IndexMap<String, Agent>,
    pub(crate) output: Option<Template>,
    pub(crate) states: Vec<State>,
    /// The names of its steps, and whether any expression reads each one's `executions`.
    pub(crate) steps: IndexMap<String, bool>,
    pub(crate) rules: Vec<Rule>,
    /// By `#id`.
    pub(crate) ids: Arc<BTreeMap<String, StateId>>,
    /// The state whose `use` runs this chart.
    pub(crate) used_by: Option<(ChartId, StateId)>,
    /// Every expression, with what `check` needs to know of where it stands.
    pub(crate) expressions: Vec<(Arc<Expression>, Site)>,
}

/// An event of the author's.
#[derive(Debug)]
pub struct Declared {
    /// Its data.
    pub data: Fields,
    pub(crate) description: Option<String>,
    pub(crate) senders: Senders,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Senders {
    /// Whoever a transition on it belongs to.
    Owner,
    Only(Party),
    /// A gate's `github` mapping.
    Github,
    /// Neither agents nor gates.
    Nobody,
}

#[derive(Debug)]
pub(crate) struct Agent {
    /// Absent only while a param that it reads is open.
    pub runner: Option<Runner>,
    pub access: Access,
    pub model: Template,
    pub thinking: Template,
    pub instructions: Template,
    /// Worked out at its first turn, since that takes a look at the whole chart.
    pub menu: OnceLock<Menu>,
}

/// A state.
#[derive(Debug)]
pub struct State {
    /// The names from the root down, joined by dots. The root's is empty.
    pub path: String,
    /// What runs while it is active.
    pub invoke: Option<Invoke>,
    pub(crate) at: Position,
    pub(crate) parent: Option<StateId>,
    /// Its descendants are the states between it and this one.
    pub(crate) end: StateId,
    /// Without history states.
    pub(crate) children: Vec<StateId>,
    pub(crate) histories: Vec<StateId>,
    pub(crate) kind: Kind,
    pub(crate) transitions: Vec<Transition>,
    pub(crate) delays: Vec<Duration>,
    pub(crate) entry: Vec<Action>,
    pub(crate) exit: Vec<Action>,
    pub(crate) workspace: Option<WorkspacePlan>,
    pub(crate) policy: Policy,
    /// The states that its `steps` compile to. They are below it, but its invocation enters them,
    /// so they are not among its children.
    pub(crate) steps: Vec<StateId>,
    /// Present on those states.
    pub(crate) role: Option<Role>,
    /// The events that end a step. They hide the author's of the same name.
    pub(crate) events: IndexMap<String, Declared>,
    /// Whether its invocation, or a step in it, reads the event that entered it.
    pub(crate) reads_event: bool,
    /// Whether its invocation reads what only a cloned workspace can tell.
    pub(crate) reads_checkout: bool,
}

#[derive(Debug)]
pub(crate) enum Kind {
    Atomic,
    Compound { initial: Vec<StateId> },
    Parallel,
    Final { output: Option<Template>, fail: Option<Template> },
    History { deep: bool, default: Vec<StateId> },
}

#[derive(Debug)]
pub(crate) struct Transition {
    pub at: Position,
    pub source: StateId,
    pub trigger: Trigger,
    pub guard: Option<Arc<Expression>>,
    pub targets: Vec<StateId>,
    pub actions: Vec<Action>,
    pub reenter: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Trigger {
    /// An event's name, `prefix.*` or `*`.
    Event(String),
    Always,
    /// An index into the state's delays.
    After(usize),
    Done,
    Error,
}

#[derive(Debug)]
pub(crate) enum Action {
    Assign(Vec<(String, Template)>),
    Raise {
        event: String,
        data: Template,
    },
    Emit(Template),
    Answer(Template),
    /// Ends a step, with the event as its output.
    Finish,
}

#[derive(Debug)]
pub(crate) struct WorkspacePlan {
    pub repos: Template,
    pub branch: Template,
    pub idle: Template,
    pub env: Template,
    pub setup: Template,
    pub pod: Template,
    /// Fixed, since run data must never choose where a secret is sent.
    pub services: IndexMap<String, Service>,
}

/// Where an expression stands.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// Whether it is computed before its state's own workspace opens.
    pub before_workspace: bool,
    pub state: StateId,
    /// What set it off, where that is one known thing.
    pub trigger: Option<Trigger>,
    /// A variable that only this kind of place has: `agent`, `chain` or `loop`.
    pub extra: Option<&'static str>,
    pub stage: Stage,
}

/// When an expression is computed, which decides what `event` is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// In a step.
    Running,
    /// On a signal from GitHub to an open gate.
    Signal,
    /// On a payload, before there is a run.
    Trigger,
}

/// The events that sprag itself offers, with their fields.
pub const BUILT_IN: [(&str, &[&str]); 2] =
    [("agent.fault", &["agent", "reason"]), ("workspace.lost", &["reason"])];

impl Trigger {
    pub fn matches(&self, event: &str) -> bool {
        let Self::Event(pattern) = self else { return false };
        match pattern.strip_suffix(".*") {
            Some(prefix) => {
                event.strip_prefix(prefix).is_some_and(|r| r.is_empty() || r.starts_with('.'))
            }
            None => pattern == "*" || pattern == event,
        }
    }
}

impl Index<StateId> for Chart {
    type Output = State;

    fn index(&self, id: StateId) -> &State {
        &self.states[id.0]
    }
}

impl Chart {
    /// The state with this path among those whose outermost state is `top`.
    pub(crate) fn at_path(&self, top: StateId, path: &str) -> Option<StateId> {
        self.all().find(|(id, state)| state.path == path && self.top(*id) == top).map(|(id, _)| id)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (StateId, &State)> {
        self.states.iter().enumerate().map(|(index, state)| (StateId(index), state))
    }

    /// `state`, then its ancestors from the nearest up.
    pub(crate) fn lineage(&self, state: StateId) -> impl Iterator<Item = StateId> + '_ {
        std::iter::successors(Some(state), |id| self[*id].parent)
    }

    /// Like [`lineage`](Self::lineage), and on from an item to the state that runs it.
    pub(crate) fn enclosing(&self, state: StateId) -> impl Iterator<Item = StateId> + '_ {
        std::iter::successors(Some(state), |id| match self[*id].role {
            Some(Role::Item { holder }) => Some(holder),
            _ => self[*id].parent,
        })
    }

    /// The outermost state of the instances that `state` is active in: the root, or an item.
    pub(crate) fn top(&self, state: StateId) -> StateId {
        self.lineage(state).last().unwrap_or(state)
    }

    /// The ids strictly below `state`.
    pub(crate) fn below(&self, state: StateId) -> std::ops::Range<StateId> {
        StateId(state.0 + 1)..self[state].end
    }

    /// Whether `inner` is `outer` or below it.
    pub(crate) fn within(&self, inner: StateId, outer: StateId) -> bool {
        (outer..self[outer].end).contains(&inner)
    }
}

impl Transition {
    /// Its place among its state's transitions.
    pub fn index(&self, chart: &Chart) -> usize {
        let mut own = chart[self.source].transitions.iter();
        own.position(|other| std::ptr::eq(other, self)).expect("it is its state's")
    }

    /// What sets it off, in the file's words.
    pub fn cause(&self, chart: &Chart) -> String {
        match &self.trigger {
            Trigger::Event(event) => event.clone(),
            Trigger::Always => "always".to_owned(),
            Trigger::After(delay) => {
                format!("after {}", humantime::format_duration(chart[self.source].delays[*delay]))
            }
            Trigger::Done => "done".to_owned(),
            Trigger::Error => "error".to_owned(),
        }
    }
}

impl State {
    /// Whether what it invokes has states of its own.
    pub(crate) fn nests(&self) -> bool {
        matches!(self.invoke, Some(Invoke::Steps(_) | Invoke::Use { .. }))
    }

    /// How messages name it.
    pub(crate) fn label(&self) -> String {
        if self.path.is_empty() { "the root".to_owned() } else { format!("`{}`", self.path) }
    }
}
