//! Picks that can never be answered.

use sprag_protocol::api::Mistake;

use super::{
    search::Search,
    world::{Cause, Phase, World},
};
use crate::{Party, StateId, chart::Trigger};

impl Search<'_, '_> {
    /// For each turn, the nearest pick after which its state can neither come to rest nor be
    /// left, unless something goes wrong.
    pub fn unanswered(&self) -> Vec<Mistake> {
        let chart = self.facts.chart;
        let turns = chart
            .all()
            .filter(|(_, one)| one.party() == Some(Party::Agent) && !one.children.is_empty());
        let (sources, mut found) = (self.sources(|edge| !edge.mishap), Vec::new());
        for (turn, state) in turns {
            let mut answerable: Vec<_> =
                self.worlds.iter().map(|world| self.answers(world, turn)).collect();
            let mut stack: Vec<_> =
                (0..answerable.len()).filter(|world| answerable[*world]).collect();
            while let Some(world) = stack.pop() {
                let new = |source: &&usize| !std::mem::replace(&mut answerable[**source], true);
                stack.extend(sources[world].iter().filter(new));
            }
            let mut edges = self.order.iter().flat_map(|world| &self.edges[*world]);
            found.extend(edges.find_map(|edge| match edge.cause {
                Cause::Sent(sender, event) if sender == turn && !answerable[edge.to] => {
                    let trace = self.trace(edge.from) + &self.narrate(None, 0, &[*edge]);
                    let label = state.label();
                    Some(state.at.mistake(format!(
                        "the pick `{event}` can never be answered: the work that it starts in {label} never ends{trace}"
                    )))
                }
                _ => None,
            }));
        }
        found
    }

    fn answers(&self, world: &World, turn: StateId) -> bool {
        let chart = self.facts.chart;
        let moves_within = |state: &StateId| {
            let due = world.next_timer(self.facts, *state).map(Trigger::After);
            let first =
                chart[*state].transitions.iter().find(|one| Some(&one.trigger) == due.as_ref());
            let domain = first
                .filter(|one| one.guard.is_none())
                .and_then(|one| world.instance().domain(chart, one));
            domain.is_some_and(|domain| chart.within(domain, turn))
        };
        match world.phase {
            Phase::Ended => true,
            _ if !world.active.contains(&turn) => true,
            Phase::Settling => false,
            Phase::Stable => {
                !world.works_below(self.facts, turn) && !world.active.iter().any(moves_within)
            }
        }
    }
}
