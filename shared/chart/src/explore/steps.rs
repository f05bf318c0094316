//! How invocations end, and how steps follow each other.

use super::{
    moves::Moves,
    world::{Cause, Mark, Move, Queued},
};
use crate::{
    StateId,
    steps::{Control, Role},
};

impl<'d, 'f> Moves<'d, 'f, '_> {
    /// Runs a step that has an `if`, skips it, or fails it for a condition that is no boolean.
    pub fn test_step(&mut self, step: StateId) {
        let Some(Role::Step { condition: Some(condition), .. }) = &self.facts.chart[step].role
        else {
            return;
        };
        let decided = self.facts.decide(condition, self.world);
        for holds in [true, false].into_iter().filter(|holds| decided != Some(!holds)) {
            let mut next = self.by(Cause::Own);
            next.bounded = self.facts.counts(condition);
            if holds {
                next.world.marks.remove(&(step, Mark::Pending));
                next.begin(step);
            } else {
                self.facts.answer(&mut next.world, step, None);
                next.advance(step);
            }
            self.found.push(next);
        }
        let next = self.by(Cause::Error(step));
        self.fail(next, step);
    }

    /// Starts a holder's steps, or the next pass of its loop.
    pub fn begin_steps(&mut self, holder: StateId) {
        let state = &self.facts.chart[holder];
        let mut next = self.by(Cause::Own);
        next.world.marks.insert((holder, Mark::Begun));
        let count =
            if matches!(state.control(), Some(Control::Parallel { .. })) { usize::MAX } else { 1 };
        state.steps.iter().take(count).for_each(|step| next.enter_step(*step));
        if let Some(Control::While { condition, max }) = state.control() {
            next.bounded = self.facts.counts(condition) || !max.is_null();
            let (mut over, exhausted) =
                (self.by(Cause::Output(holder)), self.by(Cause::Error(holder)));
            over.succeed(holder);
            self.found.push(over);
            self.fail(exhausted, holder);
        }
        self.found.push(next);
    }

    /// Ends the invocation at `id` by an error or a timeout, and each one that this fails in turn.
    pub fn fail(&mut self, mut next: Move<'d, 'f>, id: StateId) {
        let (chart, state) = (self.facts.chart, &self.facts.chart[id]);
        self.try_again(&next, id);
        let Some(holder) = state.parent.filter(|_| state.role.is_some()) else {
            next.stop(id);
            let is_output = state.policy.optional || next.cause == Cause::Timeout(id);
            next.world.queue.push_back(if is_output {
                Queued::Done(id)
            } else {
                Queued::Error(id)
            });
            return self.found.push(next);
        };
        self.facts.answer(&mut next.world, id, None);
        if state.policy.optional {
            next.advance(id);
            return self.found.push(next);
        }
        next.stop(id);
        next.leave(id);
        let patient =
            matches!(chart[holder].control(), Some(Control::Parallel { fail_fast: false }));
        if patient && next.world.active.range(chart.below(holder)).next().is_some() {
            next.world.marks.insert((holder, Mark::Spoilt));
            return self.found.push(next);
        }
        self.fail(next, holder);
    }

    /// Another attempt at steps starts from the first. Any other looks just like the one before.
    fn try_again(&mut self, failed: &Move<'d, 'f>, id: StateId) {
        if self.facts.chart[id].policy.retry.is_some() && self.facts.work[id.0].stepped {
            let mut again = failed.clone();
            again.stop(id);
            again.world.marks.remove(&(id, Mark::Over));
            again.bounded = true;
            self.found.push(again);
        }
    }
}

impl Move<'_, '_> {
    /// Ends the invocation at `id` with its output.
    pub fn succeed(&mut self, id: StateId) {
        if self.facts.chart[id].role.is_some() {
            self.stop(id);
            self.leave(id);
            self.grant(id, None);
            return self.advance(id);
        }
        self.stop(id);
        self.grant(id, None);
        self.world.queue.push_back(Queued::Done(id));
    }

    /// Marks the invocation at `id` as over, and leaves its steps.
    fn stop(&mut self, id: StateId) {
        let chart = self.facts.chart;
        if chart[id].control().is_some() {
            let inner: Vec<_> = self.world.active.range(chart.below(id)).copied().collect();
            inner.into_iter().for_each(|state| self.leave(state));
        }
        let progress = [Mark::Begun, Mark::Spoilt].map(|mark| (id, mark));
        self.world.marks.retain(|mark| !progress.contains(mark));
        self.world.marks.insert((id, Mark::Over));
    }

    fn enter_step(&mut self, step: StateId) {
        if matches!(self.facts.chart[step].role, Some(Role::Step { condition: Some(_), .. })) {
            self.world.active.insert(step);
            self.world.marks.insert((step, Mark::Pending));
        } else {
            self.enter(step);
        }
    }

    /// Leaves a step for whatever comes after it.
    fn advance(&mut self, step: StateId) {
        let chart = self.facts.chart;
        let holder = chart[step].parent.expect("only steps outside items are searched");
        self.stop(step);
        self.leave(step);
        match (chart[holder].control(), chart[holder].step_after(step)) {
            (Some(Control::Parallel { .. }), _) => {
                let running = self.world.active.range(chart.below(holder)).next().is_some();
                if !running && !self.world.has(holder, Mark::Spoilt) {
                    self.succeed(holder);
                }
            }
            (_, Some(next)) => self.enter_step(next),
            (Some(Control::While { .. }), None) => {
                self.world.marks.remove(&(holder, Mark::Begun));
            }
            _ => self.succeed(holder),
        }
    }
}
