//! Entering and leaving steps: sequences, `while` and `parallel`.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sprag_protocol::InvocationId;

use super::{Arrival, Event, Place, Step, flow::Flow};
use crate::{
    Halt, Party, StateId, Stored,
    convert::arguments,
    steps::{Control, FINISH, Role},
};

const MOST_PASSES: usize = 100;

/// A step's output, which one that was skipped lacks; or why it failed.
pub(super) type Ending = Result<Option<Stored>, String>;

impl Step<'_> {
    /// Starts the steps at `place`, or goes on from as far as its flow has got.
    pub(super) fn proceed(
        &mut self,
        place: Place,
        control: &Control,
        event: &Event,
    ) -> Result<(), Halt> {
        let flow = self.machine.flow(place);
        flow.failure = None;
        if let Some(output) = flow.output.clone() {
            self.finish(place, output);
            return Ok(());
        }
        let (at, count) = (flow.at.clone(), flow.count);
        let steps = &self.state(place).steps;
        match (control, at) {
            (Control::ForEach { items, concurrency, .. }, _) => {
                self.begin_items(place, items, concurrency, event)
            }
            (Control::Pool { concurrency, .. }, _) => self.begin_pool(place, concurrency, event),
            (Control::Parallel { .. }, _) => {
                for branch in steps {
                    let name = self.state(place.with(*branch)).step_name().unwrap_or_default();
                    if !self.machine.flow(place).branches.contains_key(name) {
                        self.enter_step(place, *branch)?;
                    }
                }
                self.join(place)
            }
            (_, Some(name)) => {
                match steps
                    .iter()
                    .find(|step| self.state(place.with(**step)).step_name() == Some(&name))
                {
                    Some(step) => return self.enter_step(place, *step),
                    None => self.fail(place, format!("there is no step `{name}` to go on from")),
                }
                Ok(())
            }
            (Control::Sequence, None) => self.enter_step(place, steps[0]),
            (Control::While { condition, max }, None) => {
                let scope = self.scope(place, event);
                let most = max.read(&scope, arguments::count)?.unwrap_or(MOST_PASSES);
                match condition
                    .truth(&condition.eval(&scope.with(|one| one.iteration = Some(count)))?)
                {
                    Ok(true) if count < most => {
                        self.count_pass(place)?;
                        return self.enter_step(place, steps[0]);
                    }
                    Ok(true) => {
                        let why =
                            format!("`while` still holds after {most} passes, which is its `max`");
                        self.fail(place, condition.at.mistake(why).to_string());
                    }
                    Ok(false) => {
                        let output = self.values.keep(json!({ "iterations": count }))?;
                        self.finish(place, output);
                    }
                    Err(why) => self.fail(place, why),
                }
                Ok(())
            }
        }
    }

    /// Enters one of a holder's states, unless it is active. It sees the event that the holder saw.
    pub(super) fn enter_step(&mut self, holder: Place, step: StateId) -> Result<(), Halt> {
        if self.is_active(holder.with(step)) {
            return Ok(());
        }
        if matches!(self.state(holder).control(), Some(Control::Sequence | Control::While { .. })) {
            self.machine.flow(holder).at =
                self.state(holder.with(step)).step_name().map(str::to_owned);
        }
        let event = self.machine.invocation_mut(holder).event();
        self.enter(holder, BTreeSet::from([step]), &event)
    }

    /// Leaves a state that steps compile to, and whatever is below it.
    pub(super) fn leave(&mut self, place: Place) {
        let chart = self.chart(place);
        self.release(&|other| {
            other.instance == place.instance && chart.within(other.state, place.state)
        });
        self.machine
            .instance_mut(place.instance)
            .active
            .retain(|state| !chart.within(*state, place.state));
    }

    /// Moves on from a state that steps compile to, whose invocation has ended.
    pub(super) fn step_ended(
        &mut self,
        place: Place,
        ending: Ending,
        bookmark: Option<Flow>,
    ) -> Result<(), Halt> {
        let state = self.state(place);
        let (Some(role), Some(parent)) = (&state.role, state.parent) else {
            return self.item_ended(place, ending, bookmark);
        };
        let holder = place.with(parent);
        self.leave(place);
        let Role::Step { name, .. } = role else { return self.source_ended(holder, ending) };
        let output = match ending {
            Ok(output) => {
                self.record(place, output.clone());
                output.map_or_else(|| self.values.keep(Value::Null), Ok)?
            }
            Err(why) => {
                let flow = self.machine.flow(holder);
                flow.inner.extend(bookmark.map(|bookmark| (name.clone(), bookmark)));
                let why = flow.failure.get_or_insert(why).clone();
                if matches!(self.state(holder).control(), Some(Control::Parallel { .. })) {
                    return self.join(holder);
                }
                self.fail(holder, why);
                return Ok(());
            }
        };
        let next = self.state(holder).step_after(place.state);
        match (self.state(holder).control(), next) {
            (Some(Control::Parallel { .. }), _) => {
                self.machine.flow(holder).branches.insert(name.clone(), output);
                return self.join(holder);
            }
            (_, Some(next)) => return self.enter_step(holder, next),
            (Some(Control::While { .. }), None) => {
                let flow = self.machine.flow(holder);
                (flow.at, flow.count) = (None, flow.count + 1);
                self.machine.invocation_mut(holder).rewind();
            }
            _ => self.finish(holder, output),
        }
        Ok(())
    }

    /// Ends a `parallel` if nothing is left to wait for.
    fn join(&mut self, place: Place) -> Result<(), Halt> {
        let state = self.state(place);
        let running = state.steps.iter().any(|step| self.is_active(place.with(*step)));
        let hasty = matches!(state.control(), Some(Control::Parallel { fail_fast: true }));
        match self.machine.flow(place).failure.clone() {
            Some(why) if hasty || !running => {
                self.mark();
                self.fail(place, why);
            }
            None if !running => {
                let (chart, branches) =
                    (self.chart(place), self.machine.flow(place).branches.clone());
                let names = state.steps.iter().filter_map(|step| chart[*step].step_name());
                let ordered =
                    names.filter_map(|name| Some((name.to_owned(), branches.get(name)?.clone())));
                let output = self.values.object(&ordered.collect())?;
                let output = self.values.keep(output.into())?;
                self.finish(place, output);
            }
            _ => {}
        }
        Ok(())
    }

    /// Makes `output` the latest of the step at `place`, if that is a step.
    pub(super) fn record(&mut self, place: Place, output: Option<Stored>) {
        let Some(name) = self.state(place).step_name() else { return };
        let remembered = self.chart(place).steps[name];
        let ran =
            self.machine.instance_mut(place.instance).steps.entry(name.to_owned()).or_default();
        if let Some(previous) = std::mem::replace(&mut ran.output, output).filter(|_| remembered) {
            ran.earlier.push(previous, self.values);
        }
    }

    /// Ends an agent step or an `ask` with what its party sent.
    pub(super) fn finish_by(&mut self, place: Place, event: &Event) -> Result<(), Halt> {
        let state = self.state(place);
        let mut output = self.values.object(&event.data)?;
        if state.party() == Some(Party::Gate) {
            output.shift_insert(0, "event".into(), event.name.as_str().into());
        } else {
            output.retain(|field, _| state.events[FINISH].data.0.contains_key(field));
        }
        let output = self.values.keep(output.into())?;
        let id = self.machine.invocation_at(place).map(|invocation| invocation.id);
        self.arrivals.extend(id.map(|id| Arrival::Output(id, output)));
        Ok(())
    }

    /// Ends the steps at `place`. That is an arrival, so that a hold above sees it as a reply.
    pub(super) fn finish(&mut self, place: Place, output: Stored) {
        self.machine.flow(place).output = Some(output.clone());
        self.arrivals.push_back(Arrival::Output(self.machine.invocation_mut(place).id, output));
    }

    /// A failure goes before other arrivals, so that nothing moves between it and its checkpoint.
    pub(super) fn fail(&mut self, place: Place, why: String) {
        self.arrivals.push_front(Arrival::Error(self.machine.invocation_mut(place).id, why));
    }

    /// The invocation of the nearest step at or above `place`.
    pub(super) fn step_around(&self, place: Place) -> Option<InvocationId> {
        let mut around = self.machine.around(self.definition, place);
        let step = around.find(|outer| self.state(*outer).role.is_some())?;
        self.machine.invocation_at(step).map(|invocation| invocation.id)
    }

    pub(super) fn is_active(&self, place: Place) -> bool {
        self.machine.instance(place.instance).active.contains(&place.state)
    }
}
