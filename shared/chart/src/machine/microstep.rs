//! Taking transitions: exits, actions, entries.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{End, Event, Instance, Place, Step, select::Selected, step::Internal};
use crate::{Chart, Halt, State, StateId, chart::Kind, convert};

impl Step<'_> {
    pub(super) fn microstep(
        &mut self,
        near: Place,
        selected: &[Selected],
        event: &Event,
    ) -> Result<(), Halt> {
        self.count(near.with(selected[0].transition.source))?;
        let chart = self.chart(near);
        let instance = self.machine.instance_mut(near.instance);
        let domains = selected.iter().filter_map(|one| one.domain);
        let exit_set: BTreeSet<StateId> = domains
            .flat_map(|domain| instance.active.range(chart.below(domain)))
            .copied()
            .collect();
        instance.record_history(chart, &exit_set);
        for state in exit_set.iter().rev() {
            self.perform(near.with(*state), &chart[*state].exit, event)?;
            self.machine.instance_mut(near.instance).active.remove(state);
        }
        for Selected { transition, .. } in selected {
            if let Some(taken) = &mut self.values.taken {
                taken.note(self.machine.instance(near.instance).chart, chart, transition);
            }
            self.perform(near.with(transition.source), &transition.actions, event)?;
        }
        // Only now, so that a transition's actions still see the workspace and the turn it leaves.
        self.release(&|place| place.instance == near.instance && exit_set.contains(&place.state));

        let instance = self.machine.instance(near.instance);
        let mut entry_set = BTreeSet::new();
        for Selected { transition, domain } in selected {
            if let Some(domain) = domain {
                instance.add_entries(chart, &transition.targets, *domain, &mut entry_set);
            }
        }
        self.enter(near, entry_set, event)
    }

    pub(super) fn enter(
        &mut self,
        near: Place,
        entry_set: BTreeSet<StateId>,
        event: &Event,
    ) -> Result<(), Halt> {
        for place in entry_set.into_iter().map(|state| near.with(state)) {
            let state = self.state(place);
            self.machine.instance_mut(place.instance).active.insert(place.state);
            let kept = self.bookmark_for(place).and_then(|bookmark| bookmark.workspace);
            self.reopen_workspace(place, kept, event)?;
            self.perform(place, &state.entry, event)?;
            self.set_delays(place);
            if state.invoke.is_some() {
                self.entered.push_back((place, event.clone()));
            }
            if matches!(state.kind, Kind::Final { .. }) {
                self.reach_final(place, event)?;
            }
        }
        Ok(())
    }

    pub(super) fn set_delays(&mut self, place: Place) {
        for (delay, length) in self.state(place).delays.iter().enumerate() {
            self.machine.set_timer(place, delay, None, self.now + *length);
        }
    }

    fn reach_final(&mut self, place: Place, event: &Event) -> Result<(), Halt> {
        let chart = self.chart(place);
        let (Kind::Final { output, fail }, Some(parent)) =
            (&chart[place.state].kind, chart[place.state].parent)
        else {
            return Ok(());
        };
        let scope = self.scope(place, event);
        if let Some(fail) = fail {
            let reason = fail.read(&scope, convert::text)?.unwrap_or_default();
            self.internal.push_back(match parent {
                StateId::ROOT => Internal::End(End::Failed(reason)),
                _ => Internal::Error { state: parent, reason },
            });
            return Ok(());
        }
        let output = output.as_ref().or(chart.output.as_ref().filter(|_| parent == StateId::ROOT));
        let output = output.map_or(Ok(Value::Null), |output| output.eval(&scope))?;
        let output = self.values.keep(output)?;
        if parent == StateId::ROOT {
            self.internal.push_back(Internal::End(End::Done(output)));
            return Ok(());
        }
        self.internal.push_back(Internal::Done { state: parent, output });
        for state in chart.lineage(parent).skip(1) {
            let instance = self.machine.instance(place.instance);
            if !matches!(chart[state].kind, Kind::Parallel)
                || !instance.is_in_final_state(chart, state)
            {
                break;
            }
            let output = self.values.keep(Value::Null)?;
            self.internal.push_back(Internal::Done { state, output });
        }
        Ok(())
    }
}

impl Instance {
    pub(crate) fn record_history(&mut self, chart: &Chart, exit_set: &BTreeSet<StateId>) {
        for state in exit_set {
            for history in &chart[*state].histories {
                let deep = matches!(chart[*history].kind, Kind::History { deep: true, .. });
                let counts = |inner: &StateId| match deep {
                    true => chart[*inner].children.is_empty() && chart[*inner].role.is_none(),
                    false => chart[*inner].parent == Some(*state),
                };
                let recorded =
                    self.active.range(chart.below(*state)).copied().filter(counts).collect();
                self.history.retain(|(other, _)| other != history);
                self.history.push((*history, recorded));
            }
        }
    }

    /// Adds `targets` and their ancestors below `domain`, then the default descendants of
    /// everything there, so that what is inside `domain` is a legal configuration.
    pub(crate) fn add_entries(
        &self,
        chart: &Chart,
        targets: &[StateId],
        domain: StateId,
        entry_set: &mut BTreeSet<StateId>,
    ) {
        let add = |targets: &[StateId], top: StateId, entry_set: &mut BTreeSet<StateId>| {
            for target in self.effective_targets(chart, targets) {
                entry_set.extend(chart.lineage(target).take_while(|state| *state != top));
            }
        };
        add(targets, domain, entry_set);
        let mut next = Some(domain);
        while let Some(state) = next {
            match &chart[state].kind {
                Kind::Compound { initial }
                    if entry_set.range(chart.below(state)).next().is_none() =>
                {
                    add(initial, state, entry_set);
                }
                Kind::Parallel => entry_set.extend(&chart[state].children),
                _ => {}
            }
            next = entry_set.range(chart.below(state).start..chart[domain].end).next().copied();
        }
    }

    /// Whether an active state has as many active children as its kind calls for.
    pub(super) fn is_whole(&self, state: &State) -> bool {
        let inside = state.children.iter().filter(|child| self.active.contains(child)).count();
        match state.kind {
            Kind::Parallel => inside == state.children.len(),
            Kind::Compound { .. } => inside == 1,
            Kind::History { .. } => false,
            Kind::Atomic | Kind::Final { .. } => true,
        }
    }

    pub(crate) fn is_in_final_state(&self, chart: &Chart, state: StateId) -> bool {
        match chart[state].kind {
            Kind::Parallel => {
                chart[state].children.iter().all(|region| self.is_in_final_state(chart, *region))
            }
            _ => {
                let child = self.active.range(chart.below(state)).next();
                child.is_some_and(|child| matches!(chart[*child].kind, Kind::Final { .. }))
            }
        }
    }
}
