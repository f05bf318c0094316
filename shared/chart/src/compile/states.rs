//! The tree of states.

use std::sync::Arc;

use super::{Builder, header, invocations, policy, steps};
use crate::{
    State, StateId,
    chart::{Kind, Site},
    source::Position,
    yaml::{Entry, Node},
};

const KEYS: [&str; 13] = [
    "id",
    "type",
    "description",
    "initial",
    "states",
    "on",
    "always",
    "after",
    "entry",
    "exit",
    "on_done",
    "on_error",
    "workspace",
];
const FINAL_KEYS: [&str; 7] = ["id", "type", "description", "entry", "exit", "output", "fail"];
const HISTORY_KEYS: [&str; 5] = ["id", "type", "description", "history", "target"];

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Parallel,
    Final,
    History,
}

const TYPES: [(&str, Type); 3] =
    [("parallel", Type::Parallel), ("final", Type::Final), ("history", Type::History)];

impl State {
    pub(super) fn new(path: String, at: &Position, parent: Option<StateId>, kind: Kind) -> Self {
        let (children, histories, transitions, delays, entry, exit) = Default::default();
        let (end, invoke, workspace, role) = (StateId::ROOT, None, None, None);
        let (policy, steps, events, reads_event, reads_checkout) = Default::default();
        Self {
            at: at.clone(),
            path,
            end,
            invoke,
            workspace,
            parent,
            kind,
            children,
            histories,
            transitions,
            delays,
            entry,
            exit,
            policy,
            steps,
            role,
            events,
            reads_event,
            reads_checkout,
        }
    }
}

impl Builder<'_, '_> {
    /// Numbers every state first, since a transition may name one that is written later.
    pub fn states(&mut self, root: &Node) {
        let mut nodes = Vec::new();
        self.outline(root, &root.at, String::new(), None, &mut nodes);
        for (index, node) in nodes.into_iter().enumerate() {
            self.fill(StateId(index), node);
        }
    }

    fn outline<'n>(
        &mut self,
        node: &'n Node,
        at: &Position,
        path: String,
        parent: Option<StateId>,
        nodes: &mut Vec<&'n Node>,
    ) {
        let id = StateId(nodes.len());
        nodes.push(node);
        let kind = self.kind(node, parent);
        if let Some(parent) = parent {
            let parent = &mut self.chart.states[parent.0];
            let siblings = if matches!(kind, Kind::History { .. }) {
                &mut parent.histories
            } else {
                &mut parent.children
            };
            siblings.push(id);
        }
        if let Some(written) = node.get("id")
            && let Some(name) = self.reader().text(written)
            && Arc::make_mut(&mut self.chart.ids).insert(format!("#{name}"), id).is_some()
        {
            self.reader().refuse(&written.at, format!("another state has the id `{name}`"));
        }
        let nests = matches!(kind, Kind::Atomic | Kind::Parallel);
        self.chart.states.push(State::new(path.clone(), at, parent, kind));
        if nests {
            self.outline_steps(id, node, nodes);
        }
        for Entry { key, at, value } in self.reader().entries(node.get("states").filter(|_| nests))
        {
            self.reader().name(at, key, "a state's name", "-_");
            let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
            self.outline(value, at, path, Some(id), nodes);
        }
        let state = &mut self.chart.states[id.0];
        state.end = StateId(nodes.len());
        match (&state.kind, state.children.first()) {
            (Kind::Atomic, Some(first)) => state.kind = Kind::Compound { initial: vec![*first] },
            (_, None) if matches!(state.kind, Kind::Parallel) || !state.histories.is_empty() => {
                self.reader().refuse(at, "this state needs `states` to be in");
            }
            _ => {}
        }
    }

    /// Reads a state's `type`, and holds its keys to those of that type.
    fn kind(&mut self, node: &Node, parent: Option<StateId>) -> Kind {
        let in_parallel =
            parent.is_some_and(|parent| matches!(self.chart[parent].kind, Kind::Parallel));
        let reader = self.reader();
        let written = node.get("type");
        let mut chosen = written.and_then(|word| reader.choice(word, "type", &TYPES));
        if let Some(word) = written {
            if parent.is_none() && chosen.take_if(|chosen| *chosen != Type::Parallel).is_some() {
                reader.refuse(&word.at, "the root's type can only be `parallel`");
            } else if in_parallel && chosen == Some(Type::Final) {
                reader.refuse(&word.at, "a region cannot be final; put the final state inside it");
            } else if chosen.is_none() {
                return Kind::Atomic;
            }
        }
        let mut keys = [&KEYS[..], &invocations::KEYS, &policy::KEYS, &steps::KEYS].concat();
        if parent.is_none() {
            keys.extend(header::KEYS);
        }
        match chosen {
            Some(Type::Final) => {
                reader.keys(node, &FINAL_KEYS);
                Kind::Final { output: None, fail: None }
            }
            Some(Type::History) => {
                reader.keys(node, &HISTORY_KEYS);
                let depths = [("shallow", false), ("deep", true)];
                let deep =
                    node.get("history").and_then(|word| reader.choice(word, "history", &depths));
                Kind::History { deep: deep.unwrap_or(false), default: Vec::new() }
            }
            _ => {
                reader.keys(node, &keys);
                if chosen.is_some() { Kind::Parallel } else { Kind::Atomic }
            }
        }
    }

    fn fill(&mut self, id: StateId, node: &Node) {
        if self.chart[id].role.is_some() {
            return self.fill_step(id, node);
        }
        let site = Site::at(id);
        match self.chart[id].kind {
            Kind::History { deep, .. } => {
                let default = self.history_default(id, node);
                self.chart.states[id.0].kind = Kind::History { deep, default };
                return;
            }
            Kind::Final { .. } => {
                let [output, fail] = ["output", "fail"]
                    .map(|key| node.get(key).map(|value| self.template(value, &site)));
                if let (Some(_), Some(fail)) = (&output, &fail) {
                    self.reader()
                        .refuse(&fail.at, "a final state has `output` or `fail`, not both");
                }
                self.chart.states[id.0].kind = Kind::Final { output, fail };
            }
            _ => {
                self.initial(id, node);
                self.chart.states[id.0].workspace =
                    node.entry("workspace").map(|plan| self.workspace(&plan.value, &site));
                self.invocation(id, node, self.chart.expressions.len());
                self.transitions(id, node);
            }
        }
        self.chart.states[id.0].entry = self.actions(node.get("entry"), &site);
        self.chart.states[id.0].exit = self.actions(node.get("exit"), &site);
    }

    fn initial(&mut self, id: StateId, node: &Node) {
        let Some(written) = node.get("initial") else { return };
        if !matches!(self.chart[id].kind, Kind::Compound { .. }) {
            return self
                .reader()
                .refuse(&written.at, "`initial` needs `states`, and a state that is not parallel");
        }
        let initial = self.targets_inside(written, id);
        if !initial.is_empty() {
            self.chart.states[id.0].kind = Kind::Compound { initial };
        }
    }

    /// Where a history state leads before its parent was ever left. It is never another history
    /// state, so resolving one always ends.
    fn history_default(&mut self, id: StateId, node: &Node) -> Vec<StateId> {
        let parent = self.chart[id].parent.expect("the root is no history state");
        let written =
            node.get("target").map(|target| (target, self.targets_inside(target, parent)));
        let chart = &self.chart;
        let plain = |states: &[StateId]| {
            !states.iter().any(|id| matches!(chart[*id].kind, Kind::History { .. }))
        };
        match (written, &chart[parent].kind) {
            (Some((_, targets)), _) if plain(&targets) => targets,
            (Some((target, _)), _) => {
                self.reader()
                    .refuse(&target.at, "a history state's target cannot be a history state");
                Vec::new()
            }
            (None, Kind::Compound { initial }) if plain(initial) => initial.clone(),
            (None, Kind::Compound { .. }) => chart[parent].children[..1].to_vec(),
            (None, _) => chart[parent].children.clone(),
        }
    }
}
