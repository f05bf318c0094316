//! What an agent is shown of the events that it can pick.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};
use sprag_protocol::{Object, api};

use crate::{Chart, Declared, Invoke, State, StateId};

/// What an agent can pick anywhere in a chart.
#[derive(Debug)]
pub(crate) struct Menu {
    /// An event that ends steps has the form that fits them all.
    events: IndexMap<String, Option<api::Event>>,
    /// Whether any turn goes on in an earlier conversation.
    continues: bool,
}

impl Chart {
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
