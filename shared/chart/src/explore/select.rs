//! Selecting transitions, once for each way that the guards can go.

use super::{
    search::Budget,
    world::{Move, World},
};
use crate::{
    Chart, StateId,
    chart::Transition,
    machine::{Selected, remove_conflicts},
};

impl World<'_> {
    /// The active states at or below `outer` that have none below them.
    pub fn leaves(&self, chart: &Chart, outer: StateId) -> Vec<StateId> {
        let innermost = |state: &StateId| self.active.range(chart.below(*state)).next().is_none();
        self.active.range(outer..chart[outer].end).copied().filter(innermost).collect()
    }
}

impl<'d> Move<'d, '_> {
    /// This move continued by each selection from `starts`, and whether that took a transition.
    pub fn select(
        &self,
        starts: &[StateId],
        eligible: impl Fn(&Transition) -> bool,
        budget: &mut Budget,
    ) -> Vec<(Self, bool)> {
        let (facts, chart, instance) = (self.facts, self.facts.chart, self.world.instance());
        let candidates = |start: &StateId| -> Vec<&'d Transition> {
            let all = chart.lineage(*start).flat_map(|state| &chart[state].transitions);
            all.inspect(|_| budget.spend(1)).filter(|one| eligible(one)).collect()
        };
        let candidates: Vec<_> = starts.iter().map(candidates).collect();
        // The open guards that have been met, in order, and which way each goes this time.
        let mut choices: Vec<(&Transition, bool)> = Vec::new();
        let mut all = Vec::new();
        while budget.afford(&self.world) {
            let (mut next, mut enabled) = (self.clone(), Vec::<&Transition>::new());
            let mut holds = |transition: &&'d Transition| {
                let Some(guard) = &transition.guard else { return true };
                next.bounded |= facts.counts(guard);
                budget.spend(1 + choices.len() / 8);
                let chosen = choices.iter().find(|(met, _)| std::ptr::eq(*met, *transition));
                facts.decide(guard, &self.world).or(chosen.map(|(_, way)| *way)).unwrap_or_else(
                    || {
                        choices.push((transition, true));
                        true
                    },
                )
            };
            for found in candidates.iter().filter_map(|own| own.iter().copied().find(&mut holds)) {
                if !enabled.iter().any(|other| std::ptr::eq(*other, found)) {
                    enabled.push(found);
                }
            }
            let selected = enabled.into_iter().map(|transition| Selected {
                domain: instance.domain(chart, transition),
                transition,
            });
            let selected = remove_conflicts(chart, selected);
            if !selected.is_empty() {
                next.microstep(&selected);
            }
            all.push((next, !selected.is_empty()));
            let Some(last) = choices.iter().rposition(|(_, way)| *way) else { break };
            choices.truncate(last + 1);
            choices[last].1 = false;
        }
        all
    }
}
