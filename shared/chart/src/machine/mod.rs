//! A running workflow as plain data, and the SCXML algorithm that moves it.

mod actions;
mod bookmark;
mod conclude;
mod event;
mod flow;
mod invocation;
mod invoke;
mod items;
mod macrostep;
mod microstep;
mod migrate;
mod pool;
mod query;
mod retry;
mod select;
mod sequence;
mod signal;
mod step;
mod workspace;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sprag_protocol::{InvocationId, RunId, Time, WorkspaceId, api::LocalOptions, github::Subject};

use self::flow::{Item, Records};
pub(crate) use self::select::{Selected, remove_conflicts};
pub use self::{
    event::Event,
    invocation::{Invocation, Progress},
    step::{Arrival, Step},
    workspace::Workspace,
};
use crate::{ChartId, Definition, Record, StateId, Stored};

/// A tree of chart instances: the root, and one for each running `use` and item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// What it was started with.
    pub origin: Origin,
    /// The invocations of its active states, in the order in which they started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub invocations: Vec<Invocation>,
    /// Its workspaces. One whose state was left stays, closed, until its owner removes it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workspaces: Vec<Workspace>,
    /// How it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    instances: Vec<Instance>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    timers: Vec<Timer>,
    /// Once it has failed: the machine as it was just before, which a retry goes on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    checkpoint: Option<Box<Machine>>,
    /// The last number given to an invocation, a timer or a workspace.
    numbered: u64,
}

/// The facts about a run that come from outside its workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The run's id.
    pub id: RunId,
    /// The folder in which a sandbox finds its volume, under the workspace's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub volumes: String,
    /// Present where its sandboxes are local processes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub local: Option<LocalOptions>,
    /// The issue or pull request that it was started for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<Subject>,
    /// The run that started it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<RunId>,
}

impl Default for Origin {
    /// With the nil id.
    fn default() -> Self {
        let (id, volumes, local, subject, parent) = Default::default();
        Self { id: RunId(id), volumes, local, subject, parent }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Instance {
    /// That of the `use` that runs it; 0 for the root. An item has a number of its own.
    pub id: InvocationId,
    pub chart: ChartId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<Place>,
    pub input: Record,
    pub context: Record,
    /// SCXML's configuration, with the root in it.
    pub active: BTreeSet<StateId>,
    /// What each history state recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<(StateId, Vec<StateId>)>,
    #[serde(default, skip_serializing_if = "Records::is_empty")]
    pub steps: Records,
    /// Present on an item, which runs the inner steps of its parent's state, in its parent's chart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub item: Option<Item>,
}

impl Instance {
    fn new(id: InvocationId, chart: ChartId, parent: Option<Place>) -> Self {
        let (input, context, active, history, steps, item) = Default::default();
        Self { id, chart, parent, input, context, active, history, steps, item }
    }

    /// One that is nothing but a configuration.
    pub fn bare(active: BTreeSet<StateId>, history: Vec<(StateId, Vec<StateId>)>) -> Self {
        Self { active, history, ..Self::new(Place::ROOT.instance, ChartId(0), None) }
    }

    /// Its outermost state.
    fn top(&self) -> Place {
        Place { instance: self.id, state: self.active.first().copied().unwrap_or(StateId::ROOT) }
    }
}

/// A state of one instance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    /// The instance.
    pub instance: InvocationId,
    /// The state.
    pub state: StateId,
}

impl Place {
    /// The root state of the root instance.
    pub const ROOT: Self = Self { instance: InvocationId(0), state: StateId::ROOT };

    fn with(self, state: StateId) -> Self {
        Self { state, ..self }
    }
}

/// Whose conversation it is: one agent's, in one instance and one workspace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Speaker {
    /// The instance.
    pub instance: InvocationId,
    /// The workspace, whose volume holds the conversation.
    pub workspace: WorkspaceId,
    /// The agent's name.
    pub agent: String,
}

impl Speaker {
    /// The speaker that `agent` is at `place`, if that is in a workspace.
    pub fn at(
        machine: &Machine,
        definition: &Definition,
        place: Place,
        agent: &str,
    ) -> Option<Self> {
        let workspace = machine.workspace_at(definition, place)?.id;
        Some(Self { instance: place.instance, workspace, agent: agent.to_owned() })
    }
}

/// Names a pending timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TimerId(u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Timer {
    id: TimerId,
    place: Place,
    /// An index into the state's delays.
    delay: usize,
    due: Time,
    /// Present where it ends this invocation's back-off or its time, and is none of the delays.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    invocation: Option<InvocationId>,
}

/// How a chart ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    /// With this output.
    Done(Stored),
    /// For this reason.
    Failed(String),
}

impl Machine {
    /// A machine that [`Step::start`] has yet to start.
    pub fn new(origin: Origin) -> Self {
        let (invocations, workspaces, instances, timers) = Default::default();
        Self {
            origin,
            invocations,
            workspaces,
            instances,
            timers,
            end: None,
            checkpoint: None,
            numbered: 0,
        }
    }

    fn invoke(&mut self, place: Place, progress: Progress) -> &mut Invocation {
        let id = InvocationId(self.number());
        let (retries, event, flow, timed_out) = Default::default();
        self.invocations.push(Invocation { id, place, progress, retries, event, flow, timed_out });
        self.invocations.last_mut().expect("it was just added")
    }

    fn active_places(&self) -> impl Iterator<Item = Place> {
        self.instances.iter().flat_map(|one| one.active.iter().map(|state| one.top().with(*state)))
    }

    fn invocation_at(&self, place: Place) -> Option<&Invocation> {
        self.invocations.iter().find(|invocation| invocation.place == place)
    }

    fn invocation_mut(&mut self, place: Place) -> &mut Invocation {
        let found = self.invocations.iter_mut().find(|invocation| invocation.place == place);
        found.expect("the state's invocation has not ended")
    }

    fn set_timer(
        &mut self,
        place: Place,
        delay: usize,
        invocation: Option<InvocationId>,
        due: Time,
    ) {
        let id = TimerId(self.number());
        self.timers.push(Timer { id, place, delay, due, invocation });
    }

    fn number(&mut self) -> u64 {
        self.numbered += 1;
        self.numbered
    }

    fn find(&self, id: InvocationId) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.id == id)
    }

    fn instance(&self, id: InvocationId) -> &Instance {
        self.find(id).expect("a place's instance is running")
    }

    fn instance_mut(&mut self, id: InvocationId) -> &mut Instance {
        self.instances
            .iter_mut()
            .find(|instance| instance.id == id)
            .expect("a place's instance is running")
    }

    /// Ends the timers, invocations, workspaces and nested instances of the places that were `left`.
    fn release(&mut self, left: &dyn Fn(Place) -> bool) {
        self.timers.retain(|timer| !left(timer.place));
        self.invocations.retain(|invocation| !left(invocation.place));
        for workspace in &mut self.workspaces {
            workspace.place.take_if(|place| left(*place));
        }
        let inner = self.instances.extract_if(.., |instance| instance.parent.is_some_and(left));
        for id in inner.map(|instance| instance.id).collect::<Vec<_>>() {
            self.release(&|place| place.instance == id);
        }
    }
}
