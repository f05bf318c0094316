//! Warnings: what a search shows to be probably wrong.

use std::collections::{BTreeSet, HashSet};

use sprag_protocol::{api::Mistake, usage::Limits};

use super::{search::Search, world::Phase};
use crate::{
    BUILT_IN, StateId,
    chart::{Kind, Transition, Trigger},
    rule::Claim,
};

const MOST_STANDSTILLS: usize = 5;

impl Search<'_, '_> {
    /// `limits` are the root's, since no others are enforced.
    pub fn findings(&self, limits: &Limits) -> Vec<Mistake> {
        let chart = self.facts.chart;

        let capped = limits.dollars.is_some() || limits.tokens.is_some() || limits.turns.is_some();
        let ruled = chart.rules.iter().any(|rule| matches!(rule.claim, Claim::BoundedLoops));
        let mut found = Vec::new();
        for (id, trace) in if capped || ruled { Vec::new() } else { self.loops() } {
            found.push(chart[id].at.mistake(format!(
                "{} spends in a loop that has no person or count on it; add one, or set `limits`{trace}",
                chart[id].label()
            )));
        }
        if !chart[StateId::ROOT].exit.is_empty() {
            found.push(
                chart[StateId::ROOT].at.mistake("the root is never left, so its `exit` never runs"),
            );
        }
        if !self.complete {
            found.push(chart[StateId::ROOT].at.mistake(format!(
                "the search of `{}` was cut short after {} configurations, so it proves nothing; \
                 a chart in a `use` is searched by itself",
                chart.name,
                self.worlds.len()
            )));
            return found;
        }
        let reached: BTreeSet<_> =
            self.worlds.iter().flat_map(|world| &world.active).copied().collect();
        [
            found,
            self.unreached(&reached),
            self.dead_ends(&reached),
            self.unsent(&reached),
            self.unanswered(),
        ]
        .concat()
    }

    /// Only the outermost, since what is inside follows.
    fn unreached(&self, reached: &BTreeSet<StateId>) -> Vec<Mistake> {
        let lost = self.facts.chart.all().filter(|(id, state)| {
            state.role.is_none()
                && !matches!(state.kind, Kind::History { .. })
                && !reached.contains(id)
                && state.parent.is_some_and(|parent| reached.contains(&parent))
        });
        lost.map(|(_, state)| state.at.mistake(format!("{} can never be reached", state.label())))
            .collect()
    }

    /// A way out that needs something to go wrong is none.
    fn dead_ends(&self, reached: &BTreeSet<StateId>) -> Vec<Mistake> {
        let chart = self.facts.chart;
        let mut left = BTreeSet::<StateId>::new();
        for edge in self.edges.iter().flatten().filter(|edge| !edge.mishap) {
            let (from, to) = (&self.worlds[edge.from], &self.worlds[edge.to]);
            left.extend(
                from.active
                    .iter()
                    .filter(|state| to.phase == Phase::Ended || !to.active.contains(state)),
            );
        }
        let mut waited = BTreeSet::new();
        for world in self.worlds.iter().filter(|world| world.phase == Phase::Stable) {
            waited.extend(world.active.iter().copied());
        }
        let is_trap = |id: &StateId| {
            let state = &chart[*id];
            matches!(state.kind, Kind::Atomic)
                && state.role.is_none()
                && waited.contains(id)
                && !left.contains(id)
        };
        let traps: BTreeSet<_> = reached.iter().copied().filter(is_trap).collect();
        let mut found = Vec::new();
        for (index, id) in traps.iter().enumerate() {
            let there = (index < MOST_STANDSTILLS)
                .then(|| self.nearest(|_, world| world.active.contains(id)));
            let trace = there.flatten().map(|world| self.trace(world)).unwrap_or_default();
            found.push(chart[*id].at.mistake(format!(
                "{} is not final, and can never be left{trace}",
                chart[*id].label()
            )));
        }
        let still = self.order.iter().copied().filter(|world| {
            self.is_stable(*world)
                && self.edges[*world].iter().all(|edge| edge.mishap)
                && self.worlds[*world].active.is_disjoint(&traps)
        });
        let mut told = HashSet::new();
        for world in
            still.filter(|world| told.insert(&self.worlds[*world].active)).take(MOST_STANDSTILLS)
        {
            let last = self.worlds[world].active.last().copied().unwrap_or(StateId::ROOT);
            found.push(chart[last].at.mistake(format!(
                "a run can wait for ever in `{}`: nothing is running, and no transition is sure to be taken{}",
                self.whereabouts(world),
                self.trace(world)
            )));
        }
        found
    }

    fn unsent(&self, reached: &BTreeSet<StateId>) -> Vec<Mistake> {
        let (chart, mut found) = (self.facts.chart, Vec::new());
        for id in reached.iter().filter(|id| chart[**id].role.is_none()) {
            let state = &chart[*id];
            let taken = self.taken.range((*id, 0)..=(*id, usize::MAX));
            let taken: Vec<_> =
                taken.map(|(_, index)| &state.transitions[*index].trigger).collect();
            for Transition { trigger, at, .. } in &state.transitions {
                if let Trigger::Event(event) = trigger
                    && !taken.contains(&trigger)
                    && !BUILT_IN.iter().any(|(own, _)| trigger.matches(own))
                {
                    found.push(at.mistake(format!(
                        "`{event}` is never taken at {}: nobody there can send it, or its guard or another transition keeps it out",
                        state.label()
                    )));
                }
            }
        }
        found
    }
}
