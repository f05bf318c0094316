//! Who may send which event.

use crate::{
    Chart, Declared, Invoke, State, StateId,
    chart::{Senders, Transition, Trigger},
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

    fn maps(&self, event: &str) -> bool {
        matches!(&self.invoke, Some(Invoke::Gate { github, .. }) if github.iter().any(|one| one.event == event))
    }
}

impl Chart {
    /// What `event` is when the party at `sender` sends it. A step declares those that end it.
    pub fn declared(&self, sender: StateId, event: &str) -> Option<&Declared> {
        self[sender].events.get(event).or_else(|| self.events.get(event))
    }

    /// The names that [`declared`](Self::declared) knows at `sender`, the author's first.
    pub(crate) fn event_names(&self, sender: StateId) -> impl Iterator<Item = &String> {
        let own = self[sender].events.keys().filter(|name| !self.events.contains_key(*name));
        self.events.keys().chain(own)
    }

    /// Whether the party that `sender` invokes may take `transition` with `event`, which has
    /// `stamp` as its `event.sender`.
    pub(crate) fn may_send(
        &self,
        sender: StateId,
        stamp: &str,
        event: &str,
        transition: &Transition,
    ) -> bool {
        let (Some(party), Some(declared)) = (self[sender].party(), self.declared(sender, event))
        else {
            return false;
        };
        let source = transition.source;
        let private = self[source].role.is_some() || self[sender].events.contains_key(event);
        if private && source != sender {
            return false;
        }
        let nearest = self.lineage(source).find(|id| self[*id].party().is_some());
        let usual = nearest.and_then(|id| self[id].party()).unwrap_or(Party::Gate);
        let entitled = match declared.senders {
            Senders::Owner => usual,
            Senders::Only(only) => only,
            Senders::Github if stamp.starts_with("github") && self[sender].maps(event) => {
                Party::Gate
            }
            Senders::Github | Senders::Nobody => return false,
        };
        // `from` changes which kind of party owns a transition. It never lets one turn speak for
        // another, so the nearest party of that kind still has first claim.
        let owner = self.lineage(source).find(|id| self[*id].party() == Some(entitled));
        transition.trigger.matches(event)
            && party == entitled
            && (owner.is_none_or(|owner| owner == sender)
                || (entitled != usual && self.within(sender, source)))
    }

    /// Those of [`event_names`](Self::event_names) that a transition of `states` is on.
    pub(crate) fn events_in(
        &self,
        sender: StateId,
        states: impl Iterator<Item = StateId>,
    ) -> Vec<&str> {
        let place = |name: &str| {
            let own =
                || self[sender].events.get_index_of(name).map(|index| self.events.len() + index);
            self.events.get_index_of(name).or_else(own)
        };
        let mut names = Vec::new();
        for Transition { trigger, .. } in states.flat_map(|state| &self[state].transitions) {
            match trigger {
                Trigger::Event(pattern) if pattern.ends_with('*') => {
                    names.extend(self.event_names(sender).filter(|name| trigger.matches(name)));
                }
                Trigger::Event(name) if place(name).is_some() => names.push(name),
                _ => {}
            }
        }
        names.sort_by_key(|name| place(name));
        names.dedup();
        names.into_iter().map(String::as_str).collect()
    }
}
