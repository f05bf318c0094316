//! A compiled workflow file, with its params bound.

use std::{collections::BTreeMap, ops::Index, sync::Arc, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use sprag_protocol::{Object, api, model::Runner, sandbox::Access, workspace::Service};

use crate::{
    Fields, Party,
    expression::{Expression, Template},
    source::Position,
};

/// A chart's place in its definition: the workflow itself, then each `use` in written order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChartId(pub(crate) usize);

/// A state's place in document order. Saved runs hold these, so the numbering must never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
    pub(crate) params: Object,
    pub(crate) context: Vec<(String, Template)>,
    pub(crate) agents: IndexMap<String, Agent>,
    pub(crate) output: Option<Template>,
    pub(crate) states: Vec<State>,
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
    Raise { event: String, data: Template },
    Emit(Template),
    Answer(Template),
}

/// What a state invokes.
#[derive(Debug)]
pub enum Invoke {
    /// One turn of an agent.
    Agent {
        /// The agent's name.
        name: String,
        /// Whether it goes on in that agent's conversation.
        continues: bool,
        /// The rest.
        options: Box<TurnOptions>,
    },
    /// A gate.
    Gate {
        /// Its id within its chart.
        id: String,
        /// What it shows.
        show: Argument,
    },
    /// A program.
    Command(Box<CommandOptions>),
    /// A push of this commit.
    Push(Argument),
    /// Another chart.
    Use {
        /// Which.
        chart: ChartId,
        /// Its input.
        input: Argument,
    },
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
    pub(crate) timeout: Template,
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
    pub state: StateId,
    /// What set it off, where that is one known thing.
    pub trigger: Option<Trigger>,
    /// A variable that only this kind of place has: `agent` or `chain`.
    pub extra: Option<&'static str>,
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
    /// A declared event as the API shows it.
    pub fn describe(&self, event: &str) -> api::Event {
        let declared = &self.events[event];
        let (description, schema) = (declared.description.clone(), declared.data.schema());
        api::Event { event: event.to_owned(), description, schema }
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = (StateId, &State)> {
        self.states.iter().enumerate().map(|(index, state)| (StateId(index), state))
    }

    /// `state`, then its ancestors from the nearest up.
    pub(crate) fn lineage(&self, state: StateId) -> impl Iterator<Item = StateId> + '_ {
        std::iter::successors(Some(state), |id| self[*id].parent)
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

impl State {
    /// How messages name it.
    pub(crate) fn label(&self) -> String {
        if self.path.is_empty() { "the root".to_owned() } else { format!("`{}`", self.path) }
    }
}
