//! Actions.

use serde_json::Value;

use super::Builder;
use crate::{
    chart::{Action, Senders, Site},
    convert,
    expression::Template,
    yaml::{Entry, Node},
};

const KEYS: [&str; 4] = ["assign", "raise", "emit", "answer"];

impl Builder<'_, '_> {
    pub fn actions(&mut self, written: Option<&Node>, site: &Site) -> Vec<Action> {
        let mut actions = Vec::new();
        for node in written.map_or(&[][..], Node::items) {
            self.reader().note_keys(&KEYS);
            for entry in self.reader().entries(Some(node)) {
                actions.extend(self.action(entry, site));
            }
        }
        actions
    }

    fn action(&mut self, Entry { key, at, value: node }: &Entry, site: &Site) -> Option<Action> {
        match key.as_str() {
            "assign" => Some(self.assign(node, site)),
            "raise" => self.raise(node, site),
            "emit" => {
                self.reader().required(node, "type")?;
                Some(Action::Emit(self.template(node, site)))
            }
            "answer" => Some(Action::Answer(
                self.template(node, &Site { extra: Some("chain"), ..site.clone() }),
            )),
            _ => {
                self.reader().unknown(at, "action", key, KEYS);
                None
            }
        }
    }

    fn assign(&mut self, node: &Node, site: &Site) -> Action {
        let mut assignments = Vec::new();
        for Entry { key, at, value } in self.reader().entries(Some(node)) {
            let variables = self.chart.context.iter().map(|(name, _)| name);
            if !variables.clone().any(|name| name == key) {
                self.compiler.reader.unknown(at, "context variable", key, variables);
            }
            assignments.push((key.clone(), self.template(value, site)));
        }
        Action::Assign(assignments)
    }

    fn raise(&mut self, node: &Node, site: &Site) -> Option<Action> {
        let mut name = node;
        if node.is_map() {
            self.reader().keys(node, &["event", "data"]);
            name = self.reader().required(node, "event")?;
        }
        let event = self.reader().text(name)?;
        let Some(declared) = self.chart.events.get_mut(event) else {
            self.compiler.reader.unknown(&name.at, "event", event, self.chart.events.keys());
            return None;
        };
        if declared.senders == Senders::Owner {
            declared.senders = Senders::Nobody;
        }
        let fields = declared.data.clone();
        self.gives(node, "data", &fields);
        let data = match node.get("data") {
            Some(data) => self.converted(data, site, convert::object),
            None => Template::literal(&node.at, Value::Null),
        };
        Some(Action::Raise { event: event.to_owned(), data })
    }

    /// Where the map under `key` is written out, requires its names to be those of `fields`.
    pub fn gives(&mut self, parent: &Node, key: &str, fields: &crate::Fields) {
        let written = parent.get(key);
        if written.is_some_and(|node| !node.is_map()) {
            return;
        }
        if let Some(node) = written {
            self.reader().names(node, &fields.names().collect::<Vec<_>>());
        }
        for (name, field) in &fields.0 {
            if field.default.is_none() && written.and_then(|node| node.get(name)).is_none() {
                self.reader().refuse(&parent.at, format!("`{key}` must give `{name}`"));
            }
        }
    }
}
