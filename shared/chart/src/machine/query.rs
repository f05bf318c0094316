//! Questions about a machine that change nothing.

use sprag_protocol::{InvocationId, Time, WorkspaceId};

use super::{Event, Instance, Invocation, Machine, Place, Progress, TimerId, Workspace};
use crate::{
    Chart, Definition, Halt, Record, State, Values,
    chart::{Transition, Trigger},
    expression::{Running, Scope},
};

impl Machine {
    /// What the root instance was started with.
    pub fn input(&self) -> &Record {
        &self.instance(Place::ROOT.instance).input
    }

    /// The root instance's variables.
    pub fn context(&self) -> &Record {
        &self.instance(Place::ROOT.instance).context
    }

    /// The chart that a place is in.
    pub fn chart<'d>(&self, definition: &'d Definition, place: Place) -> &'d Chart {
        &definition[self.instance(place.instance).chart]
    }

    /// The state at a place.
    pub fn state<'d>(&self, definition: &'d Definition, place: Place) -> &'d State {
        &self.chart(definition, place)[place.state]
    }

    /// Whether this instance is running.
    pub fn runs(&self, instance: InvocationId) -> bool {
        self.find(instance).is_some()
    }

    /// The invocation with this id, if its state is still active.
    pub fn invocation(&self, id: InvocationId) -> Option<&Invocation> {
        self.invocations.iter().find(|invocation| invocation.id == id)
    }

    /// The workspace with this id, open or closed.
    pub fn workspace(&self, id: WorkspaceId) -> Option<&Workspace> {
        self.workspaces.iter().find(|workspace| workspace.id == id)
    }

    /// The nearest workspace at or above a place.
    pub fn workspace_at(&self, definition: &Definition, place: Place) -> Option<&Workspace> {
        if self.workspaces.is_empty() {
            return None;
        }
        self.around(definition, place)
            .find_map(|outer| self.workspaces.iter().find(|w| w.place == Some(outer)))
    }

    /// `name`, which is within the instance of `place`, as seen from the root instance.
    pub fn qualify(&self, definition: &Definition, place: Place, name: &str) -> String {
        let instance = self.instance(place.instance);
        let outer = instance.parent.map(|parent| self.path(definition, parent));
        let outer = outer.map(|outer| match &instance.item {
            Some(item) if outer.is_empty() => item.index.to_string(),
            Some(item) => format!("{outer}.{}", item.index),
            None => outer,
        });
        match outer.filter(|outer| !outer.is_empty()) {
            Some(outer) if name.is_empty() => outer,
            Some(outer) => format!("{outer}.{name}"),
            None => name.to_owned(),
        }
    }

    /// A state's path from the root instance.
    pub fn path(&self, definition: &Definition, place: Place) -> String {
        self.qualify(definition, place, &self.state(definition, place).path)
    }

    /// The paths of the active leaf states, in document order.
    pub fn states(&self, definition: &Definition) -> Vec<String> {
        let leaves = self.leaves_below(definition, Place::ROOT).into_iter();
        leaves.map(|leaf| self.path(definition, leaf)).filter(|path| !path.is_empty()).collect()
    }

    /// The instances that are running, outermost first.
    pub fn instances(&self) -> impl Iterator<Item = Place> {
        self.instances.iter().map(Instance::top)
    }

    /// Whether `inner` is strictly below `outer`, in its instance or in one that it uses.
    pub fn is_below(&self, definition: &Definition, inner: Place, outer: Place) -> bool {
        self.around(definition, inner).skip(1).any(|place| place == outer)
    }

    /// The timer that is due first.
    pub fn next_timer(&self) -> Option<(TimerId, Time)> {
        self.timers.iter().map(|timer| (timer.id, timer.due)).min_by_key(|(_, due)| *due)
    }

    /// Whether an active state below `place` has a running invocation.
    pub fn works_below(&self, definition: &Definition, place: Place) -> bool {
        let mut running =
            self.invocations.iter().filter(|invocation| invocation.progress != Progress::Over);
        running.any(|invocation| self.is_below(definition, invocation.place, place))
    }

    /// Whether no work runs below `place` and no pending timer would move the chart within it.
    pub fn at_rest(
        &self,
        definition: &Definition,
        values: &Values,
        place: Place,
    ) -> Result<bool, Halt> {
        if self.works_below(definition, place) {
            return Ok(false);
        }
        let (instance, chart) = (self.instance(place.instance), self.chart(definition, place));
        let event = Event::own("after", []);
        let delays = self.timers.iter().filter(|timer| timer.invocation.is_none());
        for timer in delays.filter(|timer| timer.place.instance == place.instance) {
            for transition in &chart[timer.place.state].transitions {
                if transition.trigger == Trigger::After(timer.delay)
                    && self.may_pass(definition, values, timer.place, transition, &event)?
                {
                    match instance.domain(chart, transition) {
                        Some(domain) if chart.within(domain, place.state) => return Ok(false),
                        _ => break,
                    }
                }
            }
        }
        Ok(true)
    }

    /// The events that the chart would take now from the party at `sender`, in declared order.
    /// `stamp` is what their `event.sender` would be.
    pub fn allowed<'d>(
        &self,
        definition: &'d Definition,
        values: &Values,
        sender: Place,
        stamp: &str,
    ) -> Result<Vec<&'d str>, Halt> {
        let (instance, chart) = (self.instance(sender.instance), self.chart(definition, sender));
        let mut allowed = Vec::new();
        for name in chart.events_in(sender.state, instance.active.iter().copied()) {
            let transitions = instance.active.iter().flat_map(|state| &chart[*state].transitions);
            for transition in transitions
                .filter(|t| t.trigger.matches(name) && chart.may_send(sender.state, stamp, name, t))
            {
                let event =
                    Event { name: name.to_owned(), sender: stamp.to_owned(), data: Record::new() };
                if self.may_pass(definition, values, sender, transition, &event)? {
                    allowed.push(name);
                    break;
                }
            }
        }
        Ok(allowed)
    }

    /// A guard that reads the event's data may pass. So may one that fails: whoever sends the
    /// event is told why, where leaving it unlisted would hide the mistake.
    fn may_pass(
        &self,
        definition: &Definition,
        values: &Values,
        near: Place,
        transition: &Transition,
        event: &Event,
    ) -> Result<bool, Halt> {
        let Some(guard) = &transition.guard else { return Ok(true) };
        if guard
            .paths()
            .any(|path| path.touches("event", |field| field != "type" && field != "sender"))
        {
            return Ok(true);
        }
        match guard.test(&self.scope(definition, values, near.with(transition.source), event)) {
            Err(Halt::Failed(_)) => Ok(true),
            other => other,
        }
    }

    /// `place` and the states above it, through every `use`.
    pub(super) fn around<'a>(
        &'a self,
        definition: &'a Definition,
        place: Place,
    ) -> impl Iterator<Item = Place> + 'a {
        std::iter::successors(Some(place), |place| match self.state(definition, *place).parent {
            Some(parent) => Some(place.with(parent)),
            None => self.instance(place.instance).parent,
        })
    }

    /// The active states at or below `place` that have none below them, through every `use`.
    pub(super) fn leaves_below(&self, definition: &Definition, place: Place) -> Vec<Place> {
        let (instance, chart) = (self.instance(place.instance), self.chart(definition, place));
        let mut leaves = Vec::new();
        for state in instance.active.range(place.state..chart[place.state].end) {
            let here = place.with(*state);
            let before = leaves.len();
            for inner in self.instances.iter().filter(|inner| inner.parent == Some(here)) {
                leaves.extend(self.leaves_below(definition, inner.top()));
            }
            if leaves.len() == before && instance.active.range(chart.below(*state)).next().is_none()
            {
                leaves.push(here);
            }
        }
        leaves
    }

    pub(super) fn scope<'a>(
        &'a self,
        definition: &'a Definition,
        values: &'a Values,
        place: Place,
        event: &'a Event,
    ) -> Scope<'a> {
        let instance = self.outwards(place.instance).last().expect("it starts with one");
        let chart = &definition[instance.chart];
        let running = Running {
            machine: self,
            iteration: None,
            item: None,
            definition,
            place,
            workspace: self.workspace_at(definition, place),
            fresh: None,
            chain: None,
            chart,
            instance,
            event,
            values,
        };
        Scope { running: Some(running), ..Scope::of(&chart.params) }
    }
}
