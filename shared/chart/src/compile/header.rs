//! The keys of a file that are not its root state's.

use serde_json::Value;
use sprag_protocol::{runner::Runner, sandbox::Access};

use super::Builder;
use crate::{
    Declared, Party, StateId,
    chart::{Agent, Senders, Site},
    convert, unknown,
    yaml::{Entry, Node},
};

pub(super) const KEYS: [&str; 11] = [
    "name",
    "description",
    "input",
    "params",
    "context",
    "events",
    "agents",
    "output",
    "triggers",
    "limits",
    "rules",
];

const SENDERS: [(&str, Senders); 4] = [
    ("agent", Senders::Only(Party::Agent)),
    ("gate", Senders::Only(Party::Gate)),
    ("github", Senders::Github),
    ("chart", Senders::Nobody),
];

const ACCESS: [(&str, Access); 3] =
    [("write", Access::Write), ("read", Access::Read), ("none", Access::None)];

impl Builder<'_, '_> {
    pub fn header(&mut self, root: &Node) {
        let site = Site::at(StateId::ROOT);
        self.chart.input = self.reader().fields(root.get("input"));
        for entry in self.reader().entries(root.get("context")) {
            let first =
                self.template(&entry.value, &Site { before_workspace: true, ..site.clone() });
            self.chart.context.push((entry.key.clone(), first));
        }
        for entry in self.reader().entries(root.get("events")) {
            let declared = self.event(entry);
            self.chart.events.insert(entry.key.clone(), declared);
        }
        for entry in self.reader().entries(root.get("agents")) {
            let agent = self.agent(entry);
            self.chart.agents.insert(entry.key.clone(), agent);
        }
        self.limits(root);
        self.chart.output = root.get("output").map(|node| self.template(node, &site));
    }

    fn event(&mut self, Entry { key, at, value: node }: &Entry) -> Declared {
        let reader = self.reader();
        reader.name(at, key, "an event's name", "-_.");
        if key.starts_with("agent.") || key.starts_with("workspace.") {
            reader.refuse(at, "events under `agent.` and `workspace.` are sprag's own; route them without declaring them");
        }
        reader.keys(node, &["description", "data", "from"]);
        for name in ["type", "sender", "commit"] {
            if let Some(field) = node.get("data").and_then(|data| data.entry(name)) {
                reader.refuse(
                    &field.at,
                    format!("sprag sets `event.{name}`; give this field another name"),
                );
            }
        }
        Declared {
            description: reader.text_at(node, "description").map(str::to_owned),
            data: reader.fields(node.get("data")),
            senders: node
                .get("from")
                .and_then(|from| reader.choice(from, "sender", &SENDERS))
                .unwrap_or(Senders::Owner),
        }
    }

    fn agent(&mut self, Entry { key, at, value: node }: &Entry) -> Agent {
        self.reader().name(at, key, "an agent's name", "-_");
        self.reader().keys(node, &["runner", "model", "thinking", "instructions", "access"]);
        let runner = self
            .reader()
            .required(node, "runner")
            .and_then(|written| self.fixed_as(&written.as_written(), runner));
        let access = node.get("access").and_then(|written| {
            let word = convert::text(self.fixed(written)?).ok()??;
            self.reader().word(&written.at, &word, "access", &ACCESS)
        });
        // These are computed at each turn. They are checked there, where the workspace is known.
        let mut option = |key| match node.get(key) {
            Some(written) => self.reader().template(&written.as_written()),
            None => crate::expression::Template::literal(at, Value::Null),
        };
        let (model, thinking, instructions) =
            (option("model"), option("thinking"), option("instructions"));
        Agent {
            runner,
            access: access.unwrap_or_default(),
            model,
            thinking,
            instructions,
            menu: Default::default(),
        }
    }
}

fn runner(value: Value) -> Result<Runner, String> {
    const FORMS: [&str; 2] = ["{acp: [PROGRAM, ...]}", "{command: [PROGRAM, ...]}"];
    let known = || Runner::NAMED.map(|(name, _)| name).into_iter().chain(FORMS);
    match value {
        Value::String(word) => Runner::NAMED
            .into_iter()
            .find_map(|(name, runner)| (name == word).then_some(runner))
            .ok_or_else(|| unknown("runner", &word, known())),
        Value::Object(map) if map.len() == 1 => match map.into_iter().next().expect("one entry") {
            (kind, argv) if kind == "acp" => convert::argv(argv).map(Runner::Acp),
            (kind, argv) if kind == "command" => convert::argv(argv).map(Runner::Command),
            (kind, _) => Err(unknown("kind of runner", &kind, ["acp", "command"])),
        },
        _ => Err(format!("a runner is one of: {}", known().collect::<Vec<_>>().join(", "))),
    }
}
