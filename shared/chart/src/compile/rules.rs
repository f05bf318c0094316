//! `rules`.

use super::Builder;
use crate::{
    Invoke, StateId,
    chart::Kind,
    rule::{Claim, MOST_RULES, Rule},
    steps::Role,
    yaml::Node,
};

const KINDS: [&str; 3] = ["enter", "never_together", "loops"];
const DONE: &str = "done";

impl Builder<'_, '_> {
    pub fn rules(&mut self, root: &Node) {
        for node in root.get("rules").map_or(&[][..], Node::items) {
            if self.chart.rules.len() == MOST_RULES {
                return self
                    .reader()
                    .refuse(&node.at, format!("a workflow has at most {MOST_RULES} rules"));
            }
            let Some((claim, words)) = self.claim(node) else { continue };
            let text = self.reader().text_at(node, "description").map_or(words, str::to_owned);
            self.chart.rules.push(Rule { at: node.at.clone(), text, claim });
        }
    }

    fn claim(&mut self, node: &Node) -> Option<(Claim, String)> {
        let Some((kind, written)) = KINDS.iter().find_map(|kind| Some((*kind, node.get(kind)?)))
        else {
            let all = [&KINDS[..], &["only_after", "at", "since", "description"]].concat();
            self.reader().names(node, &all);
            self.reader().refuse(&node.at, format!("a rule has one of: {}", KINDS.join(", ")));
            return None;
        };
        if kind == "enter" {
            return self.entry_claim(node, written);
        }
        self.reader().keys(node, &[kind, "description"]);
        if kind == "loops" {
            self.reader().choice(written, "claim about loops", &[("bounded", ())])?;
            let words = "every loop that spends has a person or a count on it";
            return Some((Claim::BoundedLoops, words.to_owned()));
        }
        let states = written.items().iter().map(|one| self.ruled_state(one));
        let states: Vec<_> = states.collect::<Option<_>>()?;
        if states.len() < 2 {
            self.reader().refuse(&written.at, "`never_together` lists two states or more");
        }
        let labels: Vec<_> = states.iter().map(|id| self.chart[*id].label()).collect();
        Some((Claim::Apart(states), format!("{} are never active together", labels.join(" and "))))
    }

    fn entry_claim(&mut self, node: &Node, written: &Node) -> Option<(Claim, String)> {
        self.reader().keys(node, &["enter", "only_after", "at", "since", "description"]);
        let (after, place) =
            (self.reader().required(node, "only_after"), self.reader().required(node, "at"));
        let (state, at) = (self.ruled_state(written)?, self.ruled_state(place?)?);
        let (name, chart) = (self.compiler.reader.text(after?)?, &self.chart);
        let event = chart
            .declared(at, name)
            .filter(|_| chart[at].party().is_some())
            .map(|_| name.to_owned());
        if event.is_none() && name != DONE {
            let (reader, label) = (&mut self.compiler.reader, chart[at].label());
            match chart[at].party() {
                Some(_) => reader.unknown(&after?.at, "event", name, chart.event_names(at)),
                None => reader.refuse(&place?.at, format!("{label} invokes no gate or agent to send `{name}`; of such a state, write `only_after: done`")),
            }
        }
        let (entered, sender) = (chart[state].label(), chart[at].label());
        let mut words = format!("{entered} is entered only after `{name}` at {sender}");
        let mut since = Vec::new();
        for (index, one) in node.get("since").map_or(&[][..], Node::items).iter().enumerate() {
            let (states, what) = self.since(one)?;
            since.extend(states);
            words += &format!("{} since {what}", if index == 0 { "," } else { " and" });
        }
        Some((Claim::Entry { state, event, at, since }, words))
    }

    /// A state, or all those in which an agent works.
    fn since(&mut self, node: &Node) -> Option<(Vec<StateId>, String)> {
        if !node.is_map() {
            let state = self.ruled_state(node)?;
            return Some((vec![state], format!("{} was last active", self.chart[state].label())));
        }
        self.reader().keys(node, &["agent"]);
        let written = self.reader().required(node, "agent")?;
        let (name, chart) = (self.compiler.reader.text(written)?, &self.chart);
        if !chart.agents.contains_key(name) {
            self.compiler.reader.unknown(&written.at, "agent", name, chart.agents.keys());
        }
        let works = chart.all().filter(|(_, state)| match &state.invoke {
            Some(
                Invoke::Agent { name: agent, .. } | Invoke::Interactive { agent: Some(agent), .. },
            ) => agent == name,
            _ => false,
        });
        // Items are not searched one by one, so the state that runs them stands for them.
        let outside = |id| chart.enclosing(id).find(|outer| chart.top(*outer) == StateId::ROOT);
        let states = works.filter_map(|(id, _)| outside(id)).collect();
        Some((states, format!("agent `{name}` last worked")))
    }

    /// By its path from the root, or its id.
    fn ruled_state(&mut self, node: &Node) -> Option<StateId> {
        let (name, chart) = (self.compiler.reader.text(node)?, &self.chart);
        let nameable = || {
            chart.all().skip(1).filter(|(id, state)| {
                chart.top(*id) == StateId::ROOT
                    && !matches!(state.kind, Kind::History { .. })
                    && !matches!(state.role, Some(Role::Source))
            })
        };
        let by_id = chart.ids.get(name);
        let found = nameable().find(|(id, state)| state.path == name || by_id == Some(id));
        if found.is_none() {
            let paths = nameable().map(|(_, state)| &state.path);
            self.compiler.reader.unknown(&node.at, "state for a rule:", name, paths);
        }
        found.map(|(id, _)| id)
    }
}
