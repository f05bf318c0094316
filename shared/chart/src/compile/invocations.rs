//! Invocations.

use serde_json::Value;

use super::{Builder, MOST_CHARTS, files::Given};
use crate::{
    Invoke, StateId,
    chart::{Argument, CommandOptions, Site, TurnOptions},
    expression::Template,
    machine::convert,
    yaml::Node,
};

pub(super) const KEYS: [&str; 5] = ["agent", "gate", "command", "push", "use"];

impl Builder<'_, '_> {
    pub fn invocation(&mut self, id: StateId, state: &Node) -> Option<Invoke> {
        let mut written = KEYS.iter().filter_map(|key| state.entry(key));
        let first = written.next();
        if let Some(timeout) = state.entry("timeout")
            && first.is_none_or(|entry| entry.key != "command")
        {
            self.reader()
                .refuse(&timeout.at, "`timeout` goes beside a `command`; elsewhere use `after`");
        }
        let (key, node) = first.map(|entry| (&entry.key, &entry.value))?;
        if let Some(second) = written.next() {
            self.reader().refuse(
                &second.at,
                format!("a state has one invocation, and this one has `{key}`"),
            );
        }
        let site = Site::at(id);
        match key.as_str() {
            "agent" => self.turn(node, &site),
            "gate" => Some(self.gate(node, &site)),
            "command" => self.command(node, state, &site),
            "push" => {
                self.reader().keys(node, &["commit"]);
                self.reader().required(node, "commit")?;
                Some(Invoke::Push(Argument(self.option(node, "commit", &site, convert::commit))))
            }
            _ => self.nested(node, &site),
        }
    }

    fn turn(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        self.reader().keys(node, &["name", "prompt", "continue", "cwd", "model", "thinking"]);
        let written = self.reader().required(node, "name")?;
        let name = self.reader().text(written)?;
        let Some(agent) = self.chart.agents.get(name) else {
            self.compiler.reader.unknown(&written.at, "agent", name, self.chart.agents.keys());
            return None;
        };
        let own = [&agent.model, &agent.thinking, &agent.instructions]
            .into_iter()
            .flat_map(Template::expressions);
        self.chart.expressions.extend(own.map(|expression| (expression.clone(), site.clone())));
        self.reader().required(node, "prompt")?;
        let options = Box::new(TurnOptions {
            prompt: self.option(
                node,
                "prompt",
                &Site { extra: Some("agent"), ..site.clone() },
                convert::text,
            ),
            cwd: self.option(node, "cwd", site, convert::text),
            model: self.option(node, "model", site, convert::text),
            thinking: self.option(node, "thinking", site, convert::text),
        });
        Some(Invoke::Agent {
            name: name.to_owned(),
            continues: self.reader().flag(node, "continue"),
            options,
        })
    }

    fn gate(&mut self, node: &Node, site: &Site) -> Invoke {
        self.reader().keys(node, &["id", "show"]);
        let id = match (self.reader().text_at(node, "id"), self.chart[site.state].path.as_str()) {
            (Some(id), _) => id.to_owned(),
            (None, "") => self.chart.name.clone(),
            (None, path) => path.to_owned(),
        };
        if let Some(written) = node.get("id") {
            self.reader().name(&written.at, &id, "a gate's id", "-_.");
        }
        Invoke::Gate { id, show: self.object(node, "show", site) }
    }

    fn command(&mut self, node: &Node, state: &Node, site: &Site) -> Option<Invoke> {
        if node.is_map() {
            self.reader().keys(node, &["argv", "shell", "env", "cwd"]);
        }
        let argv =
            match (if node.is_map() { node.get("argv") } else { Some(node) }, node.get("shell")) {
                (Some(argv), None) => self.converted(&argv.as_written(), site, convert::argv),
                (None, Some(shell)) => {
                    let words = ["sh", "-c", self.reader().text(shell)?];
                    Template::literal(&shell.at, words.to_vec().into())
                }
                _ => {
                    self.reader().refuse(&node.at, "a command has either `argv` or `shell`");
                    return None;
                }
            };
        Some(Invoke::Command(Box::new(CommandOptions {
            argv,
            env: self.option(node, "env", site, convert::env),
            cwd: self.option(node, "cwd", site, convert::text),
            timeout: self.option(state, "timeout", site, convert::milliseconds),
        })))
    }

    fn nested(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let mut reference = node;
        if node.is_map() {
            self.reader().keys(node, &["workflow", "with", "input"]);
            reference = self.reader().required(node, "workflow")?;
        }
        if self.compiler.charts.len() >= MOST_CHARTS {
            self.reader()
                .refuse(&node.at, format!("a workflow can use at most {MOST_CHARTS} charts"));
            return None;
        }
        let resolved =
            self.compiler.resolve_named(reference, node.get("with"), &self.bound, Given::new())?;
        for param in resolved.params.iter().filter(|param| param.open) {
            self.reader().refuse(&node.at, format!("`with` must give the param `{}`", param.name));
        }
        let chart = self.compiler.build(resolved, Some((self.id, site.state)));
        let fields = self.compiler.charts[chart.0].as_ref()?.input.clone();
        self.gives(node, "input", &fields);
        Some(Invoke::Use { chart, input: self.object(node, "input", site) })
    }

    fn object(&mut self, parent: &Node, key: &str, site: &Site) -> Argument {
        Argument(match parent.get(key) {
            Some(node) => self.converted(node, site, convert::object),
            None => Template::literal(&parent.at, Value::Null),
        })
    }
}
