//! Gates, as states and as steps, and their `github` mappings.

use sprag_protocol::github::SIGNALS;

use super::{Builder, triggers};
use crate::{
    Invoke, Party,
    chart::{Senders, Site, Stage},
    convert,
    invoke::{Argument, Mapping},
    unknown,
    yaml::{Entry, Node, Shape},
};

/// The event that answers an `ask` that names none.
const REPLY: &str = "reply";

impl Builder<'_, '_> {
    pub fn gate(&mut self, node: &Node, site: &Site) -> Invoke {
        self.reader().keys(node, &["id", "show", "github"]);
        let show = self.object(node, "show", site);
        self.gate_showing(show, node, site)
    }

    pub fn ask(&mut self, node: &Node, step: &Node, site: &Site) -> Invoke {
        let node = &node.or_under("question");
        self.reader().keys(node, &["question", "accepts", "returns", "id", "show", "github"]);
        let returns = step.get("returns").or(node.get("returns"));
        for field in self.reader().entries(returns) {
            if ["event", "commit"].contains(&field.key.as_str()) {
                let why = format!(
                    "sprag sets `{}` in an answer; give this field another name",
                    field.key
                );
                self.reader().refuse(&field.at, why);
            }
        }
        let accepts = node.get("accepts").map_or(&[][..], Node::items);
        for written in accepts {
            let Some(event) = self.reader().text(written) else { continue };
            self.reader().name(&written.at, event, "an event's name", "-_.");
            if !self.chart.events.contains_key(event) {
                self.declare(site.state, event, None, returns, "text: string?");
            }
            self.ends_on(site.state, event);
        }
        if accepts.is_empty() {
            self.declare(site.state, REPLY, Some("Answer the question."), returns, "text: string");
            self.ends_on(site.state, REPLY);
        }
        let shown = self.reader().entries(node.get("show"));
        let shown = node.entry("question").into_iter().chain(shown).cloned().collect();
        let show = self.template(&Node { at: node.at.clone(), shape: Shape::Map(shown) }, site);
        self.gate_showing(Argument(show), node, site)
    }

    fn gate_showing(&mut self, show: Argument, node: &Node, site: &Site) -> Invoke {
        let id = match (self.reader().text_at(node, "id"), self.chart[site.state].path.as_str()) {
            (Some(id), _) => id.to_owned(),
            (None, "") => self.chart.name.clone(),
            (None, path) => path.to_owned(),
        };
        if let Some(written) = node.get("id") {
            self.reader().name(&written.at, &id, "a gate's id", "-_.");
        }
        let site = Site { stage: Stage::Signal, ..site.clone() };
        let mut github = Vec::new();
        for Entry { key, at, value } in self.reader().entries(node.get("github")) {
            if let Err(why) = signal(key) {
                self.reader().refuse(at, why);
            }
            github.extend(value.items().iter().filter_map(|one| self.mapping(key, one, &site)));
        }
        Invoke::Gate { id, show, github }
    }

    fn mapping(&mut self, signal: &str, node: &Node, site: &Site) -> Option<Mapping> {
        let node = &node.or_under("event");
        self.reader().keys(node, &["event", "data", "if"]);
        let written = self.reader().required(node, "event")?;
        let event = self.reader().text(written)?;
        let Some(declared) = self.chart.declared(site.state, event) else {
            self.compiler.reader.unknown(
                &written.at,
                "event",
                event,
                self.chart.event_names(site.state),
            );
            return None;
        };
        let fields = declared.data.clone();
        if matches!(declared.senders, Senders::Only(Party::Agent) | Senders::Nobody) {
            self.reader().refuse(
                &written.at,
                format!("a gate cannot send `{event}`; give it `from: github`"),
            );
        }
        self.gives(node, "data", &fields);
        Some(Mapping {
            signal: signal.to_owned(),
            event: event.to_owned(),
            condition: node.get("if").and_then(|written| self.expression(written, site)),
            data: self.typed(node, "data", site, convert::object),
        })
    }
}

fn signal(name: &str) -> Result<(), String> {
    let near = |own: &&str| {
        strsim::osa_distance(name, own) <= 2 || own.split('.').next() == name.split('.').next()
    };
    match name {
        _ if SIGNALS.contains(&name) => Ok(()),
        _ if name != "push" && SIGNALS.iter().any(near) => Err(unknown("signal", name, SIGNALS)),
        _ => triggers::webhook(name).map(drop),
    }
}
