//! Which transitions an event takes: SCXML's `selectTransitions` and what it rests on.

use super::{Event, Instance, Machine, Place};
use crate::{
    Chart, Definition, Halt, StateId, Values,
    chart::{Kind, Transition, Trigger},
};

/// A transition that will be taken.
pub(crate) struct Selected<'d> {
    pub transition: &'d Transition,
    /// The state within which it exits and enters. One without a target has none.
    pub domain: Option<StateId>,
}

/// Selects transitions, which changes nothing.
pub(super) struct Selector<'d, 'm> {
    pub machine: &'m Machine,
    pub definition: &'d Definition,
    pub values: &'m Values,
}

impl Machine {
    /// Whether the party at `sender` would move the chart with this event.
    pub fn takes(
        &self,
        definition: &Definition,
        values: &Values,
        sender: Place,
        event: &Event,
    ) -> Result<bool, Halt> {
        Ok(!Selector { machine: self, definition, values }.sent(sender, event)?.is_empty())
    }
}

impl<'d> Selector<'d, '_> {
    /// For an event from the party at `sender`.
    pub fn sent(&self, sender: Place, event: &Event) -> Result<Vec<Selected<'d>>, Halt> {
        let chart = self.machine.chart(self.definition, sender);
        self.anywhere(sender, event, |t| {
            t.trigger.matches(&event.name)
                && chart.may_send(sender.state, &event.sender, &event.name, t)
        })
    }

    /// For something that concerns one state alone.
    pub fn own(
        &self,
        place: Place,
        trigger: &Trigger,
        event: &Event,
    ) -> Result<Vec<Selected<'d>>, Halt> {
        self.upwards(place, &[place.state], event, |t| {
            t.source == place.state && t.trigger == *trigger
        })
    }

    /// From every active atomic state of an instance, in document order.
    pub fn anywhere(
        &self,
        near: Place,
        event: &Event,
        eligible: impl Fn(&Transition) -> bool,
    ) -> Result<Vec<Selected<'d>>, Halt> {
        let (active, chart) = (
            &self.machine.instance(near.instance).active,
            self.machine.chart(self.definition, near),
        );
        let innermost = |state: &StateId| active.range(chart.below(*state)).next().is_none();
        let atomic: Vec<_> = active.iter().copied().filter(innermost).collect();
        self.upwards(near, &atomic, event, eligible)
    }

    /// From each of `starts`, finds the first enabled transition that is `eligible` on that state
    /// or the nearest one above, then removes conflicts.
    pub fn upwards(
        &self,
        near: Place,
        starts: &[StateId],
        event: &Event,
        eligible: impl Fn(&Transition) -> bool,
    ) -> Result<Vec<Selected<'d>>, Halt> {
        let (instance, chart) =
            (self.machine.instance(near.instance), self.machine.chart(self.definition, near));
        let mut enabled: Vec<&Transition> = Vec::new();
        for start in starts {
            let transitions = chart.lineage(*start).flat_map(|state| &chart[state].transitions);
            for transition in transitions.filter(|transition| eligible(transition)) {
                if enabled.iter().any(|other| std::ptr::eq(*other, transition)) {
                    break;
                }
                let scope = || {
                    self.machine.scope(
                        self.definition,
                        self.values,
                        near.with(transition.source),
                        event,
                    )
                };
                if transition.guard.as_ref().map_or(Ok(true), |guard| guard.test(&scope()))? {
                    enabled.push(transition);
                    break;
                }
            }
        }
        let selected = enabled
            .into_iter()
            .map(|transition| Selected { domain: instance.domain(chart, transition), transition });
        Ok(remove_conflicts(chart, selected))
    }
}

/// Of two transitions that would exit the same state, a descendant's wins, and else the earlier.
pub(crate) fn remove_conflicts<'d>(
    chart: &Chart,
    enabled: impl Iterator<Item = Selected<'d>>,
) -> Vec<Selected<'d>> {
    let mut kept: Vec<Selected> = Vec::new();
    for next in enabled {
        let conflicts = |other: &Selected| {
            next.domain
                .zip(other.domain)
                .is_some_and(|(a, b)| chart.within(a, b) || chart.within(b, a))
        };
        let outranks = |other: &Selected| {
            chart.below(other.transition.source).contains(&next.transition.source)
        };
        if kept.iter().filter(|other| conflicts(other)).all(outranks) {
            kept.retain(|other| !conflicts(other));
            kept.push(next);
        }
    }
    kept
}

impl Instance {
    /// SCXML's `getTransitionDomain`, except that a transition which stays within its own state
    /// does not leave it unless it says `reenter`.
    pub(crate) fn domain(&self, chart: &Chart, transition: &Transition) -> Option<StateId> {
        let Transition { source, targets, reenter, .. } = transition;
        if targets.is_empty() {
            return None;
        }
        let stays = targets.iter().all(|target| chart.within(*target, *source));
        if *source == StateId::ROOT || (stays && !reenter) {
            return Some(*source).filter(|source| !chart[*source].children.is_empty());
        }
        let targets = self.effective_targets(chart, targets);
        let holds_all = |outer: &StateId| {
            matches!(chart[*outer].kind, Kind::Compound { .. })
                && targets.iter().all(|target| chart.below(*outer).contains(target))
        };
        Some(chart.lineage(*source).skip(1).find(holds_all).unwrap_or(StateId::ROOT))
    }

    /// `targets`, with each history state replaced by what it stands for.
    pub(super) fn effective_targets(&self, chart: &Chart, targets: &[StateId]) -> Vec<StateId> {
        let mut effective = Vec::new();
        for target in targets {
            match &chart[*target].kind {
                Kind::History { default, .. } => {
                    let recorded = self.history.iter().find(|(history, _)| history == target);
                    effective.extend(recorded.map_or(default, |(_, states)| states));
                }
                _ => effective.push(*target),
            }
        }
        effective
    }
}
