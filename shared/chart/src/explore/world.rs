//! A chart's configuration with its data left out, and the microstep that changes it.

use std::collections::{BTreeSet, VecDeque};

use super::facts::{Facts, Known};
use crate::{
    StateId,
    chart::{Action, Kind},
    machine::{Instance, Selected},
    rule::Claim,
};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct World<'d> {
    pub phase: Phase,
    pub active: BTreeSet<StateId>,
    pub history: Vec<(StateId, Vec<StateId>)>,
    pub marks: BTreeSet<(StateId, Mark)>,
    pub queue: VecDeque<Queued<'d>>,
    pub known: Vec<Known>,
    /// A bit for each rule whose event has happened, and still counts.
    pub granted: u64,
    /// A bit for each rule that the move to here broke.
    pub broken: u64,
    /// Whether the macrostep under way began with something going wrong.
    pub mishap: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) enum Phase {
    /// Within a macrostep.
    #[default]
    Settling,
    Stable,
    Ended,
}

/// What has happened in an active state.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Mark {
    /// A step whose `if` is still to be tested.
    Pending,
    /// Its steps are under way.
    Begun,
    /// One of its branches has failed.
    Spoilt,
    /// Its party has ended this step.
    Finished,
    /// Its invocation has ended.
    Over,
    Fired(usize),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Queued<'d> {
    Raised(&'d str),
    Done(StateId),
    Error(StateId),
}

/// Why a world changes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause<'d> {
    /// The chart goes on by itself.
    Own,
    Sent(StateId, &'d str),
    Output(StateId),
    Timeout(StateId),
    Error(StateId),
    Timer(StateId, usize),
    Fault(StateId),
    Lost,
}

/// A world on its way to being the next.
#[derive(Clone)]
pub(super) struct Move<'d, 'f> {
    pub facts: &'f Facts<'d>,
    pub world: World<'d>,
    pub cause: Cause<'d>,
    /// Whether a count was looked at.
    pub bounded: bool,
    /// A state that began to spend.
    pub spender: Option<StateId>,
    /// A bit for each rule whose event happened.
    pub met: u64,
    /// The transitions taken, by state and place there.
    pub taken: Vec<(StateId, usize)>,
}

impl World<'_> {
    pub fn has(&self, state: StateId, mark: Mark) -> bool {
        self.marks.contains(&(state, mark))
    }

    /// To a rule, a step is active only once its `if` has passed.
    pub fn runs(&self, state: StateId) -> bool {
        self.active.contains(&state) && !self.has(state, Mark::Pending)
    }

    /// For the parts of the algorithm that the machine has already.
    pub fn instance(&self) -> Instance {
        Instance::bare(self.active.clone(), self.history.clone())
    }
}

impl<'d, 'f> Move<'d, 'f> {
    pub fn new(facts: &'f Facts<'d>, world: &World<'d>, cause: Cause<'d>) -> Self {
        let mishap =
            world.mishap || matches!(cause, Cause::Error(_) | Cause::Fault(_) | Cause::Lost);
        let world = World { phase: Phase::Settling, broken: 0, mishap, ..world.clone() };
        Self { facts, world, cause, bounded: false, spender: None, met: 0, taken: Vec::new() }
    }

    pub fn start(facts: &'f Facts<'d>) -> Self {
        let known = vec![Some("null".into()); facts.variables.len()];
        let mut first = Self::new(facts, &World { known, ..World::default() }, Cause::Own);
        for (name, value) in &facts.chart.context {
            facts.assign(&mut first.world, name, value);
        }
        let mut entry_set = BTreeSet::from([StateId::ROOT]);
        first.world.instance().add_entries(facts.chart, &[], StateId::ROOT, &mut entry_set);
        entry_set.into_iter().for_each(|state| first.enter(state));
        first
    }

    pub fn microstep(&mut self, selected: &[Selected<'d>]) {
        let (chart, mut instance) = (self.facts.chart, self.world.instance());
        let domains = selected.iter().filter_map(|one| one.domain);
        let exit_set: BTreeSet<_> = domains
            .flat_map(|domain| instance.active.range(chart.below(domain)))
            .copied()
            .collect();
        instance.record_history(chart, &exit_set);
        for state in exit_set.iter().rev() {
            self.perform(*state, &chart[*state].exit);
            self.leave(*state);
        }
        if let Cause::Sent(sender, event) = self.cause {
            self.grant(sender, Some(event));
        }
        let mut entry_set = BTreeSet::new();
        for Selected { transition, domain } in selected {
            self.perform(transition.source, &transition.actions);
            self.taken.push((transition.source, transition.index(chart)));
            if let Some(domain) = domain {
                instance.add_entries(chart, &transition.targets, *domain, &mut entry_set);
            }
        }
        instance.history.sort();
        self.world.history = instance.history;
        entry_set.into_iter().for_each(|state| self.enter(state));
    }

    pub fn leave(&mut self, state: StateId) {
        self.world.active.remove(&state);
        self.world.marks.retain(|(marked, _)| *marked != state);
    }

    pub fn enter(&mut self, id: StateId) {
        let (chart, state) = (self.facts.chart, &self.facts.chart[id]);
        self.world.active.insert(id);
        self.begin(id);
        self.perform(id, &state.entry);
        let (Kind::Final { fail, .. }, Some(parent)) = (&state.kind, state.parent) else { return };
        if parent == StateId::ROOT {
            self.world.phase = Phase::Ended;
        } else if fail.is_some() {
            self.world.queue.push_back(Queued::Error(parent));
        } else {
            let instance = self.world.instance();
            let whole = |outer: &StateId| {
                matches!(chart[*outer].kind, Kind::Parallel)
                    && instance.is_in_final_state(chart, *outer)
            };
            for done in
                std::iter::once(parent).chain(chart.lineage(parent).skip(1).take_while(whole))
            {
                self.grant(done, None);
                self.world.queue.push_back(Queued::Done(done));
            }
        }
    }

    /// Holds the rules to a state that has just become active.
    pub fn begin(&mut self, id: StateId) {
        if self.facts.work[id.0].spends {
            self.spender = Some(id);
        }
        for (index, rule) in self.facts.chart.rules.iter().enumerate() {
            let (bit, world) = (1 << index, &mut self.world);
            match &rule.claim {
                Claim::Entry { state, since, .. } => {
                    if *state == id {
                        world.broken |= bit & !world.granted;
                    }
                    if since.contains(&id) {
                        world.granted &= !bit;
                    }
                }
                Claim::Apart(states)
                    if states.contains(&id)
                        && states.iter().any(|other| *other != id && world.runs(*other)) =>
                {
                    world.broken |= bit;
                }
                _ => {}
            }
        }
    }

    /// Notes that the party at `place` sent an event, or with none that `place` is done. It
    /// counts for nothing while a state that would undo it is still active.
    pub fn grant(&mut self, place: StateId, sent: Option<&str>) {
        for (index, rule) in self.facts.chart.rules.iter().enumerate() {
            if let Claim::Entry { event, at, since, .. } = &rule.claim
                && (*at, event.as_deref()) == (place, sent)
            {
                self.met |= 1 << index;
                if !since.iter().any(|state| self.world.runs(*state)) {
                    self.world.granted |= 1 << index;
                }
            }
        }
    }

    fn perform(&mut self, state: StateId, actions: &'d [Action]) {
        for action in actions {
            match (action, self.cause) {
                (Action::Assign(assignments), _) => {
                    for (name, value) in assignments {
                        self.facts.assign(&mut self.world, name, value);
                    }
                }
                (Action::Raise { event, .. }, _) => {
                    self.world.queue.push_back(Queued::Raised(event))
                }
                (Action::Finish, Cause::Sent(_, event)) if self.world.active.contains(&state) => {
                    self.facts.answer(&mut self.world, state, Some(event));
                    self.world.marks.insert((state, Mark::Finished));
                }
                _ => {}
            }
        }
    }
}
