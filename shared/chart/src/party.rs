//! Who may send which event.

use crate::{
    Chart, Invoke, State, StateId,
    chart::{Senders, Transition},
};

/// Those who send events from outside a chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Party {
    /// An agent, by picking.
    Agent,
    /// A person or a program, by answering a gate.
    Gate,
}

impl State {
    /// The party that this state invokes.
    pub fn party(&self) -> Option<Party> {
        match self.invoke {
            Some(Invoke::Agent { .. }) => Some(Party::Agent),
            Some(Invoke::Gate { .. }) => Some(Party::Gate),
            _ => None,
        }
    }
}

impl Chart {
    /// Whether the party that `sender` invokes may take `transition` with `event`.
    pub(crate) fn may_send(&self, sender: StateId, event: &str, transition: &Transition) -> bool {
        let (Some(party), Some(declared)) = (self[sender].party(), self.events.get(event)) else {
            return false;
        };
        let source = transition.source;
        let nearest = self.lineage(source).find(|id| self[*id].party().is_some());
        let usual = nearest.and_then(|id| self[id].party()).unwrap_or(Party::Gate);
        let entitled = match declared.senders {
            Senders::Owner => usual,
            Senders::Only(only) => only,
            Senders::Nobody => return false,
        };
        // `from` changes which kind of party owns a transition. It never lets one turn speak for
        // another, so the nearest party of that kind still has first claim.
        let owner = self.lineage(source).find(|id| self[*id].party() == Some(entitled));
        transition.trigger.matches(event)
            && party == entitled
            && (owner.is_none_or(|owner| owner == sender)
                || (entitled != usual && self.within(sender, source)))
    }

    /// Every event that `agent` can pick anywhere in the chart, in declared order.
    pub fn menu(&self, agent: &str) -> Vec<&str> {
        let invokes = |state: &State| matches!(&state.invoke, Some(Invoke::Agent { name, .. }) if name == agent);
        let turns: Vec<_> =
            self.all().filter(|(_, state)| invokes(state)).map(|(id, _)| id).collect();
        let can_pick = |event: &&str| {
            let transitions = self.states.iter().flat_map(|state| &state.transitions);
            transitions
                .filter(|transition| transition.trigger.matches(event))
                .any(|transition| turns.iter().any(|turn| self.may_send(*turn, event, transition)))
        };
        self.events.keys().map(String::as_str).filter(can_pick).collect()
    }
}
