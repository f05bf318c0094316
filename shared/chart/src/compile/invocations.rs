//! Invocations.

use serde_json::Value;

use super::Builder;
use crate::{
    Invoke, StateId,
    chart::{Site, Stage},
    convert::{self, arguments},
    expression::{Path, Template},
    invoke::{Argument, CommandOptions, TurnOptions},
    yaml::{Node, Shape},
};

pub(super) const KEYS: [&str; 15] = [
    "agent",
    "gate",
    "ask",
    "command",
    "push",
    "commit",
    "worktree",
    "sync",
    "interactive",
    "http",
    "github",
    "worker",
    "use",
    "run",
    "steps",
];

impl Builder<'_, '_> {
    /// Compiles a state's invocation and what stands beside it. The chart's expressions from
    /// `first` on are computed when it starts.
    pub fn invocation(&mut self, id: StateId, state: &Node, first: usize) {
        self.chart.states[id.0].invoke = self.invoke(id, state);
        self.chart.states[id.0].policy = self.policy(id, state);
        let own = || {
            self.chart.expressions[first..].iter().filter(|(_, site)| site.stage == Stage::Running)
        };
        let reads = |wanted: &dyn Fn(&Path) -> bool| own().any(|(one, _)| one.paths().any(wanted));
        let reads_event = reads(&|path| path.root() == "event");
        let reads_checkout =
            reads(&|path| path.touches("workspace", |field| field == "base" || field == "head"));
        let state = &mut self.chart.states[id.0];
        (state.reads_event, state.reads_checkout) = (reads_event, reads_checkout);
    }

    fn invoke(&mut self, id: StateId, state: &Node) -> Option<Invoke> {
        let site = Site::at(id);
        let steps = self.steps(state, &site);
        let mut written = KEYS.iter().filter_map(|key| state.entry(key));
        let Some(first) = written.next() else { return steps };
        let (key, node) = (&first.key, &first.value);
        if let Some(second) = written.next().or(state.entry("parallel").filter(|_| key != "steps"))
        {
            self.reader().refuse(
                &second.at,
                format!("a state has one invocation, and this one has `{key}`"),
            );
        }
        match (key.as_str(), self.chart[id].role.is_some()) {
            ("agent", _) => self.turn(node, &site),
            ("gate", false) => Some(self.gate(node, &site)),
            ("ask", true) => Some(self.ask(node, state, &site)),
            ("gate" | "ask", _) => {
                self.reader().refuse(
                    &first.at,
                    "a step waits for a person with `ask`, and a state with `gate`",
                );
                None
            }
            ("command", _) => self.command(node, &site),
            ("push", _) => {
                self.reader().keys(node, &["commit"]);
                self.reader().required(node, "commit")?;
                Some(Invoke::Push(Argument(self.option(node, "commit", &site, convert::commit))))
            }
            ("commit", _) => self
                .options(node, &["message", "cwd"], &site, arguments::commit)
                .map(Invoke::Commit),
            ("worktree", _) => self
                .options(node, &["name", "ref"], &site, arguments::worktree)
                .map(Invoke::Worktree),
            ("sync", _) => {
                if node.to_json() != true {
                    self.reader().keys(node, &[]);
                }
                Some(Invoke::Sync)
            }
            ("interactive", _) => self.interactive(node, &site),
            ("http", _) => self.http(node, &site),
            ("github", _) => self.github(node, &site),
            ("worker", _) => self.worker(node, &site),
            ("use", _) => self.nested(node, &site),
            ("run", _) => self.child(node, &site),
            _ => steps,
        }
    }

    /// Options that are all text. The first is required, and may stand alone.
    fn options<T>(
        &mut self,
        node: &Node,
        keys: &[&str],
        site: &Site,
        convert: fn(Value) -> Result<T, String>,
    ) -> Option<Argument> {
        let node = node.or_under(keys[0]);
        self.reader().keys(&node, keys);
        self.reader().required(&node, keys[0])?;
        Some(Argument(self.converted(&node.as_written(), site, convert)))
    }

    fn interactive(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let node = &node.or_under("argv");
        self.reader().keys(node, &["argv", "agent", "cwd"]);
        let mut agent = None;
        if let Some(written) = node.get("agent") {
            agent = Some(self.agent_name(written, site)?);
            if node.get("argv").is_some() {
                self.reader().refuse(&written.at, "`interactive` has `argv` or `agent`, not both");
            }
        }
        let argv = Argument(self.option(node, "argv", site, convert::setup));
        Some(Invoke::Interactive {
            agent,
            argv,
            cwd: Argument(self.option(node, "cwd", site, convert::text)),
        })
    }

    fn github(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let mistakes = self.reader().mistakes.len();
        let actions = arguments::ACTIONS.map(|(name, _)| name);
        self.reader().keys(node, &[&["repo", "number"][..], &actions].concat());
        for (action, keys) in arguments::ACTIONS {
            if let Some(written) = node.get(action).filter(|written| written.is_map()) {
                self.reader().keys(written, keys);
                if let Some(first @ (&"title" | &"commit")) = keys.first() {
                    self.reader().required(written, first);
                }
            }
        }
        if self.reader().mistakes.len() > mistakes {
            return None;
        } else if actions.iter().filter(|action| node.get(action).is_some()).count() != 1 {
            self.reader()
                .refuse(&node.at, format!("`github` does exactly one of: {}", actions.join(", ")));
            return None;
        }
        Some(Invoke::Github(Argument(self.converted(&node.losslessly(), site, arguments::github))))
    }

    fn worker(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let node = &node.or_under("queue");
        self.reader().keys(node, &["queue", "input", "timeouts"]);
        let written = self.reader().required(node, "queue")?;
        let queue =
            self.fixed_as(written, |value| arguments::name(value, "a queue")).unwrap_or_default();
        if let Some(timeouts @ Node { shape: Shape::Map(_), .. }) = node.get("timeouts") {
            self.reader().keys(timeouts, &["pickup", "silence", "completion"]);
        }
        let timeouts = Argument(self.option(node, "timeouts", site, arguments::timeouts));
        Some(Invoke::Worker { queue, input: self.object(node, "input", site), timeouts })
    }

    /// Reads a declared agent's name, and has that agent's own expressions checked at `site`.
    fn agent_name(&mut self, written: &Node, site: &Site) -> Option<String> {
        let name = self.reader().text(written)?;
        let Some(agent) = self.chart.agents.get(name) else {
            self.compiler.reader.unknown(&written.at, "agent", name, self.chart.agents.keys());
            return None;
        };
        let own = [&agent.model, &agent.thinking, &agent.instructions]
            .into_iter()
            .flat_map(Template::expressions);
        self.chart.expressions.extend(own.map(|expression| (expression.clone(), site.clone())));
        Some(name.to_owned())
    }

    fn turn(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let mut keys = vec!["name", "prompt", "continue", "cwd", "model", "thinking"];
        keys.extend(self.chart[site.state].role.as_ref().map(|_| "returns"));
        self.reader().keys(node, &keys);
        let written = self.reader().required(node, "name")?;
        let name = self.agent_name(written, site)?;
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
        Some(Invoke::Agent { name, continues: self.reader().flag(node, "continue"), options })
    }

    fn command(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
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
        })))
    }

    pub fn object(&mut self, parent: &Node, key: &str, site: &Site) -> Argument {
        Argument(self.typed(parent, key, site, convert::object))
    }
}
