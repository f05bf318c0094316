//! Transitions and their targets.

use std::sync::Arc;

use super::Builder;
use crate::{
    Invoke, StateId,
    chart::{BUILT_IN, Kind, Site, Transition, Trigger},
    convert,
    expression::Expression,
    yaml::{Entry, Node, Shape},
};

impl Builder<'_, '_> {
    pub fn transitions(&mut self, id: StateId, node: &Node) {
        for Entry { key, at, value } in self.reader().entries(node.get("on")) {
            let trigger = Trigger::Event(key.clone());
            let known = || {
                self.chart.events.keys().map(String::as_str).chain(BUILT_IN.map(|(name, _)| name))
            };
            if !self.chart.events.contains_key(key) && !known().any(|event| trigger.matches(event))
            {
                self.compiler.reader.unknown(at, "event", key, known());
            }
            self.choices(id, &trigger, value);
        }
        for Entry { key, at, value } in self.reader().entries(node.get("after")) {
            match convert::duration(key) {
                Ok(delay) => {
                    let trigger = Trigger::After(self.chart[id].delays.len());
                    self.chart.states[id.0].delays.push(delay);
                    self.choices(id, &trigger, value);
                }
                Err(why) => self.reader().refuse(at, why),
            }
        }
        for (key, trigger) in
            [("always", Trigger::Always), ("on_done", Trigger::Done), ("on_error", Trigger::Error)]
        {
            if let Some(written) = node.get(key) {
                self.choices(id, &trigger, written);
            }
        }
        let state = &self.chart[id];
        if state.party().is_none() {
            return;
        }
        // An agent that runs out of time has `agent.fault` to go by. A gate has nothing else.
        let timed = state.policy.timeout.is_some();
        let ends =
            state.policy.optional || (timed && matches!(state.invoke, Some(Invoke::Gate { .. })));
        match node.entry("on_done") {
            Some(written) if state.children.is_empty() && !timed && !ends => {
                let why =
                    "an agent or a gate is never done: it moves the chart by events, so use `on`";
                self.reader().refuse(&written.at, why);
            }
            None if ends => {
                let at = state.at.clone();
                self.reader().refuse(&at, "with `timeout` or `optional` this can end unanswered; add `on_done` to say where that leads");
            }
            _ => {}
        }
    }

    fn choices(&mut self, source: StateId, trigger: &Trigger, written: &Node) {
        let site = Site::on(source, trigger);
        for node in written.items() {
            if node.is_map() {
                self.reader().keys(node, &["target", "guard", "actions", "reenter", "description"]);
            }
            let target = if node.is_map() { node.get("target") } else { Some(node) };
            let base = self.chart[source].parent.unwrap_or(source);
            let transition = Transition {
                at: node.at.clone(),
                source,
                trigger: trigger.clone(),
                guard: node.get("guard").and_then(|guard| self.guard(guard, &site)),
                targets: target
                    .map(|target| self.targets(target, source, base))
                    .unwrap_or_default(),
                actions: self.actions(node.get("actions"), &site),
                reenter: self.reader().flag(node, "reenter"),
            };
            self.chart.states[source.0].transitions.push(transition);
        }
    }

    fn guard(&mut self, node: &Node, site: &Site) -> Option<Arc<Expression>> {
        let source = self.reader().text(node)?;
        if source.trim_start().starts_with("{{") {
            self.reader().refuse(&node.at, "a guard is a bare expression; leave out `{{` and `}}`");
            return None;
        }
        self.expression(node, site)
    }

    /// The targets of `initial` or of a history state, which must lie inside `parent`.
    pub fn targets_inside(&mut self, node: &Node, parent: StateId) -> Vec<StateId> {
        let mut targets = self.targets(node, parent, parent);
        if targets.iter().any(|target| !self.chart.below(parent).contains(target)) {
            let label = self.chart[parent].label();
            self.reader().refuse(&node.at, format!("this must name a state inside {label}"));
            targets.clear();
        }
        targets
    }

    /// `.name` is looked up in `own`, and a plain name in `base`.
    fn targets(&mut self, node: &Node, own: StateId, base: StateId) -> Vec<StateId> {
        let written = node.items().iter().filter(|item| !matches!(item.shape, Shape::Null));
        let targets: Vec<_> = written.filter_map(|item| self.target(item, own, base)).collect();
        for (index, first) in targets.iter().enumerate() {
            if let Some(second) =
                targets[index + 1..].iter().find(|second| !self.orthogonal(*first, **second))
            {
                let (first, second) = (self.chart[*first].label(), self.chart[*second].label());
                self.reader().refuse(
                    &node.at,
                    format!(
                        "{first} and {second} are not in different regions of a parallel state"
                    ),
                );
                break;
            }
        }
        targets
    }

    fn orthogonal(&self, first: StateId, second: StateId) -> bool {
        let chart = &self.chart;
        // A history state may stand for anything inside its parent.
        let [first, second] = [first, second].map(|id| match chart[id].kind {
            Kind::History { .. } => chart[id].parent.unwrap_or(id),
            _ => id,
        });
        let common = chart
            .lineage(first)
            .find(|outer| chart.within(second, *outer))
            .unwrap_or(StateId::ROOT);
        common != first && common != second && matches!(chart[common].kind, Kind::Parallel)
    }

    fn target(&mut self, node: &Node, own: StateId, base: StateId) -> Option<StateId> {
        let (chart, reader) = (&self.chart, &mut self.compiler.reader);
        let written = reader.text(node)?;
        let (mut state, path) = if let Some(state) = chart.ids.get(written) {
            return Some(*state);
        } else if written.starts_with('#') {
            let (id, path) = written.split_once('.').unwrap_or((written, ""));
            let Some(state) = chart.ids.get(id) else {
                reader.unknown(&node.at, "state id", id, chart.ids.keys());
                return None;
            };
            (*state, path)
        } else {
            written.strip_prefix('.').map_or((base, written), |path| (own, path))
        };
        let name = |id: StateId| chart[id].path.rsplit('.').next().unwrap_or_default();
        for part in path.split('.') {
            let inside = chart[state].children.iter().chain(&chart[state].histories).copied();
            let Some(found) = inside.clone().find(|id| name(*id) == part) else {
                match chart.all().find(|(id, _)| name(*id) == part) {
                    Some((id, other)) if other.parent == Some(own) => {
                        reader.refuse(&node.at, format!("unknown state `{written}`; did you mean `.{}`?", name(id)));
                    }
                    Some((_, other)) if !part.is_empty() => reader.refuse(
                        &node.at,
                        format!("unknown state `{written}` here; to reach `{}`, give it `id: {part}` and write \"#{part}\"", other.path),
                    ),
                    _ => reader.unknown(&node.at, "state", part, inside.map(name)),
                }
                return None;
            };
            state = found;
        }
        Some(state)
    }
}
