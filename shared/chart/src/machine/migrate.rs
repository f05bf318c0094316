//! Moving a machine onto a mended definition.

use std::{
    collections::{BTreeSet, HashMap},
    mem::discriminant,
};

use sprag_protocol::{InvocationId, Time};

use super::{Event, Instance, Machine, Place, Progress};
use crate::{Chart, ChartId, Definition, Invoke, State, StateId, Stored, Values, chart::Kind};

impl Machine {
    /// The same machine on `new`, where states go by their paths and variables by their names; or
    /// why it does not fit. A running invocation keeps its arguments until it is retried, and a new
    /// `after` counts from `now`. Follow it with [`Step::open_missing_workspaces`](super::Step).
    pub fn migrate(
        &self,
        old: &Definition,
        new: &Definition,
        now: Time,
    ) -> Result<Machine, String> {
        let mut machine = self.clone();
        if self.end.is_none() {
            Migration { before: self, old, new, tops: HashMap::new() }.apply(&mut machine, now)?;
            return Ok(machine);
        }
        // The states that it ended in are only shown, and may be the very ones that were mended.
        let checkpoint =
            self.checkpoint.as_ref().map(|one| one.migrate(old, new, now)).transpose()?;
        match &checkpoint {
            Some(checkpoint) => machine.instances = checkpoint.instances[..1].to_vec(),
            None => {
                let root = machine.instance_mut(Place::ROOT.instance);
                (root.active, root.history) = (BTreeSet::from([StateId::ROOT]), Vec::new());
                fit_input(root, new.root())?;
            }
        }
        machine.checkpoint = checkpoint.map(Box::new);
        Ok(machine)
    }
}

struct Migration<'a> {
    before: &'a Machine,
    old: &'a Definition,
    new: &'a Definition,
    /// Each instance's new chart and outermost state.
    tops: HashMap<InvocationId, (ChartId, StateId)>,
}

impl<'a> Migration<'a> {
    fn apply(mut self, machine: &mut Machine, now: Time) -> Result<(), String> {
        for instance in &mut machine.instances {
            self.instance(instance)?;
        }
        for workspace in &mut machine.workspaces {
            workspace.place = workspace.place.and_then(|place| self.find(place));
            workspace.place.take_if(|place| self.state(*place).workspace.is_none());
        }
        machine.invocations.clear();
        for invocation in &self.before.invocations {
            let place = self.place(invocation.place)?;
            if kind(self.before.state(self.old, invocation.place)) == kind(self.state(place)) {
                machine.invocations.push(super::Invocation { place, ..invocation.clone() });
            }
        }
        for from in self.before.active_places() {
            let (place, was) = (self.place(from)?, self.before.state(self.old, from));
            if kind(was) == kind(self.state(place)) {
                continue;
            } else if was.nests() && self.before.invocation_at(from).is_some() {
                return Err(self.misfit(from, "is under way, and now invokes something else"));
            } else if self.state(place).invoke.is_some() {
                let event = self.before.invocation_at(from).map(|invocation| invocation.event());
                machine.invoke(place, Progress::Waiting(event.unwrap_or_else(Event::start)));
            }
        }
        let invocations = &machine.invocations;
        machine.timers.retain_mut(|timer| {
            let Some(place) = self.find(timer.place) else { return false };
            let (was, state) = (self.before.state(self.old, timer.place), self.state(place));
            timer.place = place;
            if let Some(id) = timer.invocation {
                return invocations.iter().any(|invocation| invocation.id == id);
            }
            timer.delay = same_delay(was, timer.delay, state);
            timer.delay < state.delays.len()
        });
        for from in self.before.active_places() {
            let (place, was) = (self.place(from)?, self.before.state(self.old, from));
            let state = self.state(place);
            for (delay, length) in state.delays.iter().enumerate() {
                if (0..was.delays.len()).all(|old| same_delay(was, old, state) != delay) {
                    machine.set_timer(place, delay, None, now + *length);
                }
            }
        }
        self.add_variables(machine)
    }

    /// Parents come before the instances that they run, so theirs are already known.
    fn instance(&mut self, instance: &mut Instance) -> Result<(), String> {
        let from = instance.top();
        let (id, top) = match instance.parent {
            None => (ChartId(0), StateId::ROOT),
            Some(was) => {
                let parent = self.place(was)?;
                instance.parent = Some(parent);
                let state = self.state(parent);
                match (&state.invoke, state.steps.last()) {
                    _ if kind(state) != kind(self.before.state(self.old, was)) => {
                        return Err(
                            self.misfit(was, "is under way, and now invokes something else")
                        );
                    }
                    (Some(Invoke::Use { chart, .. }), _) => (*chart, StateId::ROOT),
                    (_, item) => (self.tops[&parent.instance].0, *item.expect("it runs items")),
                }
            }
        };
        self.tops.insert(instance.id, (id, top));
        let chart = &self.new[id];
        let active: Vec<_> = instance
            .active
            .iter()
            .map(|state| Ok((*state, self.place(from.with(*state))?.state)))
            .collect::<Result<_, String>>()?;
        instance.chart = id;
        instance.active = active.iter().map(|(_, state)| *state).collect();
        for (was, state) in active {
            let (before, state) = (self.before.state(self.old, from.with(was)), &chart[state]);
            let ends = |state: &State| matches!(state.kind, Kind::Final { .. });
            let whole = instance.is_whole(state) && (ends(before) || !ends(state));
            if !whole
                || before.role.as_ref().map(discriminant) != state.role.as_ref().map(discriminant)
            {
                return Err(self
                    .misfit(from.with(was), "is now another kind of state, or has other regions"));
            }
        }
        let moved = |state: &StateId| self.find(from.with(*state)).map(|place| place.state);
        let recorded = |(history, states): &(StateId, Vec<StateId>)| {
            Some((moved(history)?, states.iter().map(moved).collect::<Option<_>>()?))
        };
        instance.history = instance.history.iter().filter_map(recorded).collect();
        instance.steps.retain(|name, _| chart.steps.contains_key(name));
        instance.context.retain(|name, _| chart.context.iter().any(|(kept, _)| kept == name));
        if instance.item.is_none() { fit_input(instance, chart) } else { Ok(()) }
    }

    /// Gives new variables their first values. No large value can be read or stored here.
    fn add_variables(&self, machine: &mut Machine) -> Result<(), String> {
        let (mut values, event) = (Values::default(), Event::start());
        for root in machine.instances().filter(|top| top.state == StateId::ROOT).collect::<Vec<_>>()
        {
            for (name, first) in &machine.chart(self.new, root).context {
                if machine.instance(root.instance).context.contains_key(name) {
                    continue;
                }
                match first
                    .eval(&machine.scope(self.new, &values, root, &event))
                    .and_then(|value| values.keep(value))
                {
                    Ok(value @ Stored::Inline(_)) => {
                        machine.instance_mut(root.instance).context.insert(name.clone(), value)
                    }
                    _ => {
                        return Err(format!(
                            "the new variable `{name}` needs a small first value that reads nothing large"
                        ));
                    }
                };
            }
        }
        Ok(())
    }

    fn find(&self, was: Place) -> Option<Place> {
        let (chart, top) = self.tops[&was.instance];
        let (chart, path) = (&self.new[chart], &self.before.state(self.old, was).path);
        chart.at_path(top, path).map(|state| was.with(state))
    }

    fn place(&self, was: Place) -> Result<Place, String> {
        self.find(was).ok_or_else(|| self.misfit(was, "the new workflow does not have"))
    }

    fn state(&self, place: Place) -> &'a State {
        &self.new[self.tops[&place.instance].0][place.state]
    }

    fn misfit(&self, was: Place, why: &str) -> String {
        match self.before.path(self.old, was) {
            path if path.is_empty() => format!("the run is in the root, which {why}"),
            path => format!("the run is in `{path}`, which {why}"),
        }
    }
}

/// Which of the delays of `state` stands for that of `was`: one of the same length, or else the one
/// in the same position.
fn same_delay(was: &State, delay: usize, state: &State) -> usize {
    state.delays.iter().position(|length| *length == was.delays[delay]).unwrap_or(delay)
}

/// Equal for states whose invocations keep the same kind of progress.
fn kind(state: &State) -> impl PartialEq + use<> {
    (state.invoke.as_ref().map(discriminant), state.control().map(discriminant))
}

fn fit_input(instance: &mut Instance, chart: &Chart) -> Result<(), String> {
    instance.input.retain(|name, _| chart.input.0.contains_key(name));
    for (name, field) in &chart.input.0 {
        if !instance.input.contains_key(name) {
            let default = field
                .default
                .clone()
                .ok_or_else(|| format!("the new input `{name}` needs a default"))?;
            instance.input.insert(name.clone(), Stored::Inline(default.into()));
        }
    }
    Ok(())
}
