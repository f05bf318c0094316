//! From `steps` to states.

use super::{Builder, invocations, policy};
use crate::{
    Declared, Invoke, State, StateId,
    chart::{Action, Kind, Senders, Site, Stage, Transition, Trigger},
    convert::arguments,
    source::Position,
    steps::{Control, FINISH, Role, Steps},
    yaml::{self, Node, Shape},
};

/// What can stand beside `steps`.
pub(super) const KEYS: [&str; 7] =
    ["while", "for_each", "parallel", "pool", "max", "concurrency", "fail_fast"];
const CONTROLS: [&str; 4] = ["while", "for_each", "parallel", "pool"];
const STEP_KEYS: [&str; 5] = ["name", "description", "if", "returns", "workspace"];
const SOURCES: [&str; 3] = ["command", "worker", "github"];

/// Each option, and the controls that take it.
const OPTIONS: [(&str, &[&str]); 3] = [
    ("max", &["while"]),
    ("concurrency", &["for_each", "pool"]),
    ("fail_fast", &["for_each", "parallel"]),
];

impl Builder<'_, '_> {
    /// Numbers the states of the steps in `node`, which is `holder`'s.
    pub fn outline_steps<'n>(
        &mut self,
        holder: StateId,
        node: &'n Node,
        nodes: &mut Vec<&'n Node>,
    ) {
        let Some(list) = inner_steps(node) else { return };
        if let Some(states) = node.entry("states") {
            return self.reader().refuse(&states.at, "a state has `steps` or `states`, not both");
        } else if !matches!(&list.shape, Shape::List(steps) if !steps.is_empty()) {
            return self.reader().refuse(&list.at, "expected a list of steps, with at least one");
        }
        if let Some(from) = node.get("pool").and_then(|pool| pool.get("from")) {
            self.add(holder, "from", Role::Source, &from.at, from, nodes);
        }
        let mut parent = holder;
        if node.entry("for_each").or(node.entry("pool")).is_some() {
            parent = self.add(holder, "", Role::Item { holder }, &list.at, node, nodes);
        }
        for step in list.items() {
            let Some(name) = self.step_name(parent, step) else { continue };
            let role = Role::Step { name: name.to_owned(), condition: None };
            let id = self.add(parent, name, role, &step.at, step, nodes);
            self.outline_steps(id, step, nodes);
        }
        for id in [parent, holder] {
            self.chart.states[id.0].end = StateId(nodes.len());
        }
    }

    /// A name is taken once among a state's steps, however they nest.
    fn step_name<'n>(&mut self, parent: StateId, step: &'n Node) -> Option<&'n str> {
        let written = self.reader().required(step, "name")?;
        let name = self.reader().text(written)?;
        self.reader().name(&written.at, name, "a step's name", "-_");
        let chart = &self.chart;
        let outermost = chart.enclosing(parent).find(|id| chart[*id].role.is_none())?;
        if chart.states[outermost.0..].iter().any(|other| other.step_name() == Some(name)) {
            self.reader().refuse(&written.at, format!("another step is named `{name}`"));
        }
        self.chart.steps.insert(name.to_owned(), false);
        Some(name)
    }

    fn add<'n>(
        &mut self,
        holder: StateId,
        name: &str,
        role: Role,
        at: &Position,
        node: &'n Node,
        nodes: &mut Vec<&'n Node>,
    ) -> StateId {
        let id = StateId(nodes.len());
        nodes.push(node);
        let parent = Some(holder).filter(|_| !matches!(role, Role::Item { .. }));
        let path = match parent.map(|parent| self.chart[parent].path.as_str()) {
            None | Some("") => name.to_owned(),
            Some(outer) => format!("{outer}.{name}"),
        };
        let state = State::new(path, at, parent, Kind::Atomic);
        self.chart.states.push(State { role: Some(role), end: StateId(nodes.len()), ..state });
        self.chart.states[holder.0].steps.push(id);
        id
    }

    pub fn fill_step(&mut self, id: StateId, node: &Node) {
        let (site, first) = (Site::at(id), self.chart.expressions.len());
        match self.chart[id].role {
            Some(Role::Item { .. }) => {
                self.chart.states[id.0].invoke =
                    Some(Invoke::Steps(Box::new(Steps(Control::Sequence))));
                return;
            }
            Some(Role::Source) => {
                self.reader().keys(node, &[&SOURCES[..], &["timeout", "retry"]].concat());
                let searches =
                    node.get("github").is_none_or(|github| github.get("search").is_some());
                if !searches || SOURCES.iter().all(|key| node.get(key).is_none()) {
                    self.reader().refuse(
                        &node.at,
                        "a pool draws from a `command`, a `worker` or a `github` search",
                    );
                }
                return self.invocation(id, node, first);
            }
            _ => {}
        }
        let mistakes = self.reader().mistakes.len();
        self.reader()
            .keys(node, &[&STEP_KEYS[..], &invocations::KEYS, &policy::KEYS, &KEYS].concat());
        let written = node.get("if").and_then(|written| self.expression(written, &site));
        if let Some(Role::Step { condition, .. }) = &mut self.chart.states[id.0].role {
            *condition = written;
        }
        self.invocation(id, node, first);
        self.chart.states[id.0].workspace =
            node.entry("workspace").map(|plan| self.workspace(&plan.value, &site));
        let sound = self.reader().mistakes.len() == mistakes;
        match (&self.chart[id].invoke, node.entry("returns")) {
            (Some(Invoke::Agent { .. }), _) => {
                let returns = node.get("returns").or_else(|| node.get("agent")?.get("returns"));
                let description = "Hand over the result of your work. This ends your turn.";
                self.declare(id, FINISH, Some(description), returns, "summary: string?");
                self.ends_on(id, FINISH);
            }
            (None, _) if sound => self.reader().refuse(
                &node.at,
                "a step needs an invocation, such as `command`, `agent` or `steps`",
            ),
            (Some(Invoke::Gate { .. }) | None, _) | (_, None) => {}
            (_, Some(returns)) => {
                self.reader().refuse(&returns.at, "`returns` goes beside `agent` or `ask`")
            }
        }
    }

    /// Declares one of a step's own events, with the fields in `returns` or else the `usual` ones.
    pub fn declare(
        &mut self,
        step: StateId,
        event: &str,
        description: Option<&str>,
        returns: Option<&Node>,
        usual: &str,
    ) {
        let usual = yaml::parse("", usual).ok();
        let data = self.reader().fields(returns.or(usual.as_ref()));
        let declared =
            Declared { data, description: description.map(str::to_owned), senders: Senders::Owner };
        self.chart.states[step.0].events.insert(event.to_owned(), declared);
    }

    pub fn ends_on(&mut self, step: StateId, event: &str) {
        let at = self.chart[step].at.clone();
        self.chart.states[step.0].transitions.push(Transition {
            at,
            source: step,
            trigger: Trigger::Event(event.to_owned()),
            guard: None,
            targets: Vec::new(),
            actions: vec![Action::Finish],
            reenter: false,
        });
    }

    /// The invocation of a state that holds steps.
    pub fn steps(&mut self, node: &Node, site: &Site) -> Option<Invoke> {
        let mut controls = CONTROLS.iter().filter_map(|key| node.entry(key));
        let written = controls.next();
        let key = written.map_or("", |entry| entry.key.as_str());
        if let Some(second) = controls.next() {
            self.reader().refuse(
                &second.at,
                format!("this already has `{key}`; put one inside the other's `steps`"),
            );
        }
        for (option, controls) in
            OPTIONS.into_iter().filter(|(_, controls)| !controls.contains(&key))
        {
            if let Some(stray) = node.entry(option) {
                self.reader().refuse(
                    &stray.at,
                    format!("`{option}` goes beside `{}`", controls.join("` or `")),
                );
            }
        }
        let branches = node.get("parallel").is_some_and(|one| matches!(one.shape, Shape::List(_)));
        if let Some(entry) = node.entry("steps").filter(|_| branches) {
            self.reader().refuse(&entry.at, "`parallel` already lists the steps");
        }
        if inner_steps(node).is_none() {
            self.reader().refuse(
                &written.or(node.entry("steps"))?.at,
                "this needs a list of `steps` to run",
            );
            return None;
        }
        let fail_fast = self.reader().flag(node, "fail_fast");
        let control = match written.map(|entry| &entry.value) {
            None => Control::Sequence,
            Some(condition) if key == "while" => Control::While {
                condition: self
                    .expression(condition, &Site { extra: Some("loop"), ..site.clone() })?,
                max: self.option(node, "max", site, arguments::count),
            },
            Some(items) if key == "for_each" => Control::ForEach {
                items: match &items.shape {
                    Shape::Text(bare) if !bare.contains("{{") => self.template(
                        &Node {
                            at: items.at.clone(),
                            shape: Shape::Text(format!("{{{{ {bare} }}}}")),
                        },
                        site,
                    ),
                    _ => self.converted(items, site, arguments::list),
                },
                concurrency: self.option(node, "concurrency", site, arguments::count),
                fail_fast,
            },
            Some(pool) if key == "pool" => {
                self.reader().keys(pool, &["from", "key", "concurrency"]);
                self.reader().required(pool, "from")?;
                let item = Site::at(*self.chart[site.state].steps.last()?);
                let capped = if pool.get("concurrency").is_some() { pool } else { node };
                Control::Pool {
                    key: pool.get("key").and_then(|key| self.expression(key, &item)),
                    concurrency: self.option(capped, "concurrency", site, arguments::count),
                }
            }
            Some(_) if branches || self.reader().flag(node, "parallel") => {
                Control::Parallel { fail_fast }
            }
            Some(_) => Control::Sequence,
        };
        Some(Invoke::Steps(Box::new(Steps(control))))
    }

    /// Notes what steps must keep for later expressions. Nothing is kept that none can read.
    pub fn note_reads(&mut self) {
        let chart = &mut self.chart;
        let mut holders = Vec::new();
        for (expression, site) in &chart.expressions {
            for (name, remembered) in &mut chart.steps {
                *remembered |= expression.paths().any(|path| path.touches_step(name, "executions"));
            }
            if site.stage == Stage::Running && expression.paths().any(|path| path.root() == "event")
            {
                let above = chart.enclosing(site.state).skip(1);
                holders.extend(above.filter(|id| !chart[*id].steps.is_empty()));
            }
        }
        for holder in holders {
            chart.states[holder.0].reads_event = true;
        }
    }
}

fn inner_steps(node: &Node) -> Option<&Node> {
    node.get("parallel").filter(|one| matches!(one.shape, Shape::List(_))).or(node.get("steps"))
}
