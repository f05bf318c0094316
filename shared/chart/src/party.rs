//! Who may send which event.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use sprag_protocol::{Object, api};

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

/// What an agent can pick anywhere in a chart.
#[derive(Debug)]
pub(crate) struct Menu {
    /// An event that ends steps has the form that fits them all.
    events: IndexMap<String, Option<api::Event>>,
    /// Whether any turn goes on in an earlier conversation.
    continues: bool,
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

    /// Every event that `agent` can pick anywhere in the chart, in declared order.
    pub fn menu(&self, agent: &str) -> Vec<&str> {
        self.menu_of(agent)
            .into_iter()
            .flat_map(|menu| menu.events.keys())
            .map(String::as_str)
            .collect()
    }

    /// An event that is allowed or on the menu at `sender`, as the API shows it there.
    ///
    /// A menu never changes within a conversation. So where one conversation can span steps that
    /// return different things, `finish` is shown with the fields of them all.
    pub fn describe(&self, sender: StateId, event: &str) -> api::Event {
        let own = self.declared(sender, event);
        if let Some(Invoke::Agent { name, .. }) = &self[sender].invoke
            && let Some(menu) = self.menu_of(name).filter(|menu| own.is_none() || menu.continues)
            && let Some(Some(shared)) = menu.events.get(event)
        {
            return shared.clone();
        }
        shown(event, own.into_iter())
    }

    fn menu_of(&self, agent: &str) -> Option<&Menu> {
        Some(self.agents.get(agent)?.menu.get_or_init(|| {
            let invokes = |state: &State| matches!(&state.invoke, Some(Invoke::Agent { name, .. }) if name == agent);
            let turns: Vec<_> = self.all().filter(|(_, state)| invokes(state)).map(|(id, _)| id).collect();
            let own: IndexSet<_> = turns.iter().flat_map(|turn| self[*turn].events.keys()).collect();
            let mut events = IndexMap::new();
            for event in self.events.keys().chain(own.iter().copied()) {
                let transitions = self.states.iter().flat_map(|state| &state.transitions);
                let takers: Vec<_> = transitions.filter(|one| one.trigger.matches(event)).collect();
                let can_pick = |turn: &&StateId| {
                    let mut near = takers.iter().filter(|one| self.top(one.source) == self.top(**turn));
                    self[**turn].events.contains_key(event) || near.any(|one| self.may_send(**turn, "", event, one))
                };
                let mut pickers = turns.iter().filter(can_pick).peekable();
                if pickers.peek().is_some() {
                    let forms = pickers.filter_map(|turn| self.declared(*turn, event));
                    events.insert(event.clone(), own.contains(event).then(|| shown(event, forms)));
                }
            }
            let continues = |turn: &StateId| matches!(self[*turn].invoke, Some(Invoke::Agent { continues: true, .. }));
            Menu { events, continues: turns.iter().any(continues) }
        }))
    }
}

fn shown<'d>(event: &str, forms: impl Iterator<Item = &'d Declared>) -> api::Event {
    let forms: Vec<_> = forms.collect();
    let schemas: Vec<_> = forms.iter().map(|declared| declared.data.schema()).collect();
    let description = forms.first().and_then(|declared| declared.description.clone());
    api::Event { event: event.to_owned(), description, schema: widest(&schemas) }
}

/// An object's schema that admits whatever one of `schemas` does.
fn widest(schemas: &[Value]) -> Value {
    let mut forms = IndexMap::<&String, Vec<&Value>>::new();
    for (name, form) in schemas.iter().filter_map(|one| one["properties"].as_object()).flatten() {
        let known = forms.entry(name).or_default();
        if !known.contains(&form) {
            known.push(form);
        }
    }
    let requires = |schema: &Value, name: &str| {
        schema["required"].as_array().is_some_and(|names| names.iter().any(|one| one == name))
    };
    let required: Vec<_> =
        forms.keys().filter(|name| schemas.iter().all(|one| requires(one, name))).collect();
    let property = |(name, forms): (&&String, &Vec<&Value>)| match forms[..] {
        [only] => (name.to_string(), only.clone()),
        _ => (name.to_string(), json!({ "anyOf": forms })),
    };
    let properties: Object = forms.iter().map(property).collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}
