//! Macrosteps, and the start and end of an instance.

use std::collections::BTreeSet;

use serde_json::Value;
use sprag_protocol::InvocationId;

use super::{Arrival, End, Event, Instance, Place, Step, select::Selected, step::Internal};
use crate::{ChartId, Halt, Record, StateId, chart::Trigger};

impl<'a> Step<'a> {
    /// Offers one of sprag's own events to `starts` and the states above them, innermost instance
    /// first. If none takes it, the steps that it befell fail, or else the run. An agent's fault
    /// goes no further than the step that it is in.
    pub(super) fn offer(&mut self, mut starts: Vec<Place>, event: Event) -> Result<bool, Halt> {
        let data = self.values.object(&event.data)?;
        let reason = format!(
            "{}: {}",
            event.name,
            data.get("reason").and_then(Value::as_str).unwrap_or_default()
        );
        let told =
            std::iter::once(("type".to_owned(), event.name.as_str().into())).chain(data).collect();
        self.feed.push(told);
        let steps: Vec<_> = starts.iter().filter_map(|start| self.step_around(*start)).collect();
        while let Some(near) = starts.iter().copied().max_by_key(|place| place.instance) {
            let states: Vec<_> = starts
                .extract_if(.., |place| place.instance == near.instance)
                .map(|place| place.state)
                .collect();
            if event.name == "agent.fault" && self.state(near).role.is_some() {
                break;
            }
            let selected =
                self.select().upwards(near, &states, &event, |t| t.trigger.matches(&event.name))?;
            if !selected.is_empty() {
                return self.macrostep(near, &selected, event);
            }
            starts.extend(self.machine.instance(near.instance).parent);
        }
        if steps.is_empty() {
            self.end(Place::ROOT, End::Failed(reason), &event)?;
        } else {
            self.arrivals.extend(steps.into_iter().map(|id| Arrival::Error(id, reason.clone())));
        }
        Ok(true)
    }

    pub(super) fn handle(&mut self, near: Place, first: Internal) -> Result<bool, Halt> {
        let (selected, event) = self.select_internal(near, first)?;
        self.macrostep(near, &selected, event)
    }

    /// Takes `first`, then eventless transitions and internal events, until there are none.
    pub(super) fn macrostep(
        &mut self,
        near: Place,
        first: &[Selected],
        mut event: Event,
    ) -> Result<bool, Halt> {
        if !first.is_empty() {
            self.microstep(near, first, &event)?;
        }
        loop {
            let ending = self.internal.iter().find_map(|internal| match internal {
                Internal::End(end) => Some(end.clone()),
                _ => None,
            });
            if let Some(end) = ending {
                self.end(near, end, &event)?;
                return Ok(true);
            }
            let mut selected =
                self.select().anywhere(near, &event, |t| t.trigger == Trigger::Always)?;
            if selected.is_empty() {
                let Some(next) = self.internal.pop_front() else { return Ok(!first.is_empty()) };
                (selected, event) = self.select_internal(near, next)?;
            }
            if !selected.is_empty() {
                self.microstep(near, &selected, &event)?;
            }
        }
    }

    fn select_internal(
        &mut self,
        near: Place,
        internal: Internal,
    ) -> Result<(Vec<Selected<'a>>, Event), Halt> {
        let chart = self.chart(near);
        match internal {
            Internal::Raised(event) => {
                // Only its party ends a step, though the chart may raise an event of the same name.
                let selected = self.select().anywhere(near, &event, |t| {
                    t.trigger.matches(&event.name)
                        && (event.sender != "chart" || chart[t.source].role.is_none())
                })?;
                Ok((selected, event))
            }
            Internal::Done { state, output } => {
                let event = Event::own("done", [("output", output.clone())]);
                let mut selected = Vec::new();
                if self.machine.instance(near.instance).active.contains(&state) {
                    selected = self.select().own(near.with(state), &Trigger::Done, &event)?;
                }
                if selected.is_empty() && state == StateId::ROOT {
                    let own = chart
                        .output
                        .as_ref()
                        .map(|own| own.eval(&self.scope(near.with(state), &event)))
                        .transpose()?;
                    let output = own.map_or(Ok(output), |own| self.values.keep(own))?;
                    self.internal.push_back(Internal::End(End::Done(output)));
                }
                Ok((selected, event))
            }
            Internal::Error { state, reason } => {
                self.report(near.with(state), &reason);
                let path = self.machine.path(self.definition, near.with(state));
                let data = [
                    ("reason", self.values.encode(&reason)?),
                    ("state", self.values.encode(&path)?),
                ];
                let event = Event::own("error", data);
                let active = &self.machine.instance(near.instance).active;
                let start = chart.lineage(state).find(|state| active.contains(state));
                let selected = self
                    .select()
                    .upwards(near, start.as_slice(), &event, |t| t.trigger == Trigger::Error)?;
                if selected.is_empty() {
                    self.internal.push_back(Internal::End(End::Failed(reason)));
                }
                Ok((selected, event))
            }
            Internal::End(_) => unreachable!("a macrostep looks for its end before its next event"),
        }
    }

    pub(super) fn instantiate(
        &mut self,
        id: InvocationId,
        chart: ChartId,
        parent: Option<Place>,
        input: Record,
    ) -> Result<(), Halt> {
        self.machine.instances.push(Instance { input, ..Instance::new(id, chart, parent) });
        let (root, chart) = (Place { instance: id, state: StateId::ROOT }, &self.definition[chart]);
        let event = Event::start();
        self.fill_context(root, &event)?;
        let mut entry_set = BTreeSet::from([StateId::ROOT]);
        self.machine.instance(id).add_entries(chart, &[], StateId::ROOT, &mut entry_set);
        self.enter(root, entry_set, &event)?;
        self.macrostep(root, &[], event).map(drop)
    }

    /// Gives the variables that an instance lacks their first values.
    pub(super) fn fill_context(&mut self, root: Place, event: &Event) -> Result<(), Halt> {
        for (name, first) in &self.chart(root).context {
            if !self.machine.instance(root.instance).context.contains_key(name) {
                let value = first.eval(&self.scope(root, event))?;
                let stored = self.values.keep(value)?;
                self.machine.instance_mut(root.instance).context.insert(name.clone(), stored);
            }
        }
        Ok(())
    }

    /// Ends an instance. The root keeps its last states, to be shown.
    fn end(&mut self, near: Place, end: End, event: &Event) -> Result<(), Halt> {
        let (id, chart) = (near.instance, self.chart(near));
        for state in
            self.machine.instance(id).active.clone().range(chart.below(StateId::ROOT)).rev()
        {
            self.perform(near.with(*state), &chart[*state].exit, event)?;
        }
        self.internal.clear();
        self.release(&|place| place.instance == id);
        if id == Place::ROOT.instance {
            self.machine.checkpoint =
                self.checkpoint.take().filter(|_| matches!(end, End::Failed(_)));
            self.machine.end = Some(end);
        } else {
            self.machine.instances.retain(|instance| instance.id != id);
            if matches!(end, End::Failed(_)) {
                self.bookmark_failed_use(id);
            }
            self.arrivals.push_back(match end {
                End::Done(output) => Arrival::Output(id, output),
                End::Failed(reason) => Arrival::Error(id, reason),
            });
        }
        Ok(())
    }
}
