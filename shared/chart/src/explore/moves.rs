//! Everything that can happen next in a world.

use super::{
    facts::Facts,
    search::Budget,
    world::{Cause, Mark, Move, Phase, Queued, World},
};
use crate::{
    Invoke, Party, StateId,
    chart::{Transition, Trigger},
};

/// Collects the moves from one world.
pub(super) struct Moves<'d, 'f, 'w> {
    pub facts: &'f Facts<'d>,
    pub world: &'w World<'d>,
    pub budget: &'w mut Budget,
    pub found: Vec<Move<'d, 'f>>,
}

impl<'d> World<'d> {
    /// Whether a state below `state` has an invocation that has not ended.
    pub fn works_below(&self, facts: &Facts, state: StateId) -> bool {
        let mut below = self.active.range(facts.chart.below(state));
        below.any(|id| facts.chart[*id].invoke.is_some() && !self.has(*id, Mark::Over))
    }

    /// The delay of `state` that is due first.
    pub fn next_timer(&self, facts: &Facts, state: StateId) -> Option<usize> {
        let delays = &facts.chart[state].delays;
        (0..delays.len())
            .filter(|delay| !self.has(state, Mark::Fired(*delay)))
            .min_by_key(|delay| delays[*delay])
    }
}

impl<'d, 'f> Moves<'d, 'f, '_> {
    pub fn all(mut self) -> Vec<Move<'d, 'f>> {
        match self.world.phase {
            Phase::Settling => self.settle(),
            Phase::Stable => self.arrivals(),
            Phase::Ended => {}
        }
        self.found
    }

    pub fn by(&mut self, cause: Cause<'d>) -> Move<'d, 'f> {
        self.budget.afford(self.world);
        Move::new(self.facts, self.world, cause)
    }

    /// One microstep of a macrostep: eventless transitions, or else the next internal event.
    fn settle(&mut self) {
        let chart = self.facts.chart;
        let leaves = self.world.leaves(chart, StateId::ROOT);
        let own = Move::new(self.facts, self.world, Cause::Own);
        for (mut next, moved) in
            own.select(&leaves, |one| one.trigger == Trigger::Always, self.budget)
        {
            if moved {
                self.found.push(next);
                continue;
            }
            let (after, ends) = match next.world.queue.pop_front() {
                None => {
                    (next.world.phase, next.world.mishap) = (Phase::Stable, false);
                    (vec![(next, true)], false)
                }
                Some(Queued::Raised(event)) => {
                    let takes = |one: &Transition| {
                        one.trigger.matches(event) && chart[one.source].role.is_none()
                    };
                    (next.select(&leaves, takes, self.budget), false)
                }
                Some(Queued::Done(state)) => {
                    let starts = Vec::from_iter(next.world.active.get(&state).copied());
                    let after = next.select(
                        &starts,
                        |one| one.source == state && one.trigger == Trigger::Done,
                        self.budget,
                    );
                    (after, state == StateId::ROOT)
                }
                Some(Queued::Error(state)) => {
                    let start =
                        chart.lineage(state).find(|outer| next.world.active.contains(outer));
                    (
                        next.select(
                            start.as_slice(),
                            |one| one.trigger == Trigger::Error,
                            self.budget,
                        ),
                        true,
                    )
                }
            };
            self.keep(after, ends);
        }
    }

    /// Where no transition was taken, the chart `ends` or stays.
    fn keep(&mut self, selections: Vec<(Move<'d, 'f>, bool)>, ends: bool) {
        for (mut next, moved) in selections {
            if ends && !moved {
                next.world.phase = Phase::Ended;
            }
            self.found.push(next);
        }
    }

    fn arrivals(&mut self) {
        let (chart, world) = (self.facts.chart, self.world);
        // A step that its party has ended is left before anything else can arrive.
        if let Some((step, _)) = world.marks.iter().find(|(_, mark)| *mark == Mark::Finished) {
            let mut next = self.by(Cause::Own);
            next.succeed(*step);
            return self.found.push(next);
        }
        let leaves = world.leaves(chart, StateId::ROOT);
        for &id in &world.active {
            if let Some(delay) = world.next_timer(self.facts, id) {
                let mut next = self.by(Cause::Timer(id, delay));
                next.world.marks.insert((id, Mark::Fired(delay)));
                let due = Trigger::After(delay);
                let after =
                    next.select(&[id], |one| one.source == id && one.trigger == due, self.budget);
                self.keep(after, false);
            }
            if world.has(id, Mark::Pending) {
                self.test_step(id);
            } else if chart[id].invoke.is_some() && !world.has(id, Mark::Over) {
                self.sends(id, &leaves);
                self.invocation(id);
            }
        }
        for &id in &world.active {
            if chart[id].workspace.is_some() || (id == StateId::ROOT && chart.used_by.is_some()) {
                self.offer(Cause::Lost, &world.leaves(chart, id), "workspace.lost");
            }
        }
    }

    /// The picks or the answers of the party at `sender`, if there is one.
    fn sends(&mut self, sender: StateId, leaves: &[StateId]) {
        let (chart, world) = (self.facts.chart, self.world);
        let stamp = match chart[sender].party() {
            Some(Party::Agent) if !world.works_below(self.facts, sender) => "",
            Some(Party::Gate) => "github",
            _ => return,
        };
        for event in chart.events_in(sender, world.active.iter().copied()) {
            let next = self.by(Cause::Sent(sender, event));
            let takes = |one: &Transition| {
                one.trigger.matches(event) && chart.may_send(sender, stamp, event, one)
            };
            let taken =
                next.select(leaves, takes, self.budget).into_iter().filter(|(_, moved)| *moved);
            self.found.extend(taken.map(|(next, _)| next));
        }
    }

    /// The ways in which the invocation at `id` can end.
    fn invocation(&mut self, id: StateId) {
        let (state, work) = (&self.facts.chart[id], self.facts.work[id.0]);
        let (party, is_step) = (state.party(), state.role.is_some());
        if work.stepped && !self.world.has(id, Mark::Begun) {
            self.begin_steps(id);
        } else if self.world.has(id, Mark::Spoilt) && !self.world.works_below(self.facts, id) {
            let next = self.by(Cause::Own);
            self.fail(next, id);
        } else if !work.stepped && party.is_none() {
            let mut next = self.by(Cause::Output(id));
            next.succeed(id);
            self.found.push(next);
        }
        let routed = state.transitions.iter().any(|one| one.trigger == Trigger::Done);
        let is_turn = matches!(state.invoke, Some(Invoke::Agent { .. }));
        if state.policy.timeout.is_some() && (!is_turn || routed || is_step) {
            let next = self.by(Cause::Timeout(id));
            self.fail(next, id);
        }
        if is_turn && !is_step && !state.policy.optional {
            self.offer(Cause::Fault(id), &[id], "agent.fault");
        } else if is_step || (party != Some(Party::Gate) && !work.stepped) {
            let next = self.by(Cause::Error(id));
            self.fail(next, id);
        }
        if work.faults {
            self.offer(Cause::Fault(id), &[id], "agent.fault");
        }
        if work.loses {
            self.offer(Cause::Lost, &[id], "workspace.lost");
        }
    }

    /// Where no transition takes it, the run fails or a step does, which any step can anyway.
    fn offer(&mut self, cause: Cause<'d>, starts: &[StateId], event: &str) {
        let mut next = self.by(cause);
        if let Cause::Fault(turn) = cause
            && self.facts.chart[turn].party().is_some()
        {
            next.world.marks.insert((turn, Mark::Over));
        }
        let after = next.select(starts, |one| one.trigger.matches(event), self.budget);
        self.keep(after, true);
    }
}
