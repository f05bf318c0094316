//! Mistakes that do not stop a chart from compiling, but would fail or strand a run.

use sprag_protocol::api::Mistake;

use crate::{
    Chart, Definition, Invoke, State, StateId,
    chart::{Action, BUILT_IN, Site, Trigger},
    expression::{Expression, Name, Path, is_builtin},
    unknown,
};

pub(crate) fn all(definition: &Definition) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    for chart in &definition.charts {
        let checker = Checker { definition, chart };
        for (id, state) in chart.all() {
            mistakes.extend(checker.state(id, state));
        }
        for (expression, site) in &chart.expressions {
            mistakes.extend(
                expression.names.iter().filter_map(|name| checker.name(name, expression, site)),
            );
        }
    }
    mistakes
}

struct Checker<'a> {
    definition: &'a Definition,
    chart: &'a Chart,
}

impl<'a> Checker<'a> {
    /// `state` and the states above it, through every `use`.
    fn around(&self, state: StateId) -> impl Iterator<Item = &'a State> {
        let definition = self.definition;
        std::iter::successors(Some((self.chart, state)), move |(chart, _)| {
            chart.used_by.map(|(outer, state)| (&definition[outer], state))
        })
        .flat_map(|(chart, state)| chart.lineage(state).map(move |id| &chart[id]))
    }

    fn in_workspace(&self, state: StateId) -> bool {
        self.around(state).any(|state| state.workspace.is_some())
    }

    fn routes(&self, state: StateId, event: &str) -> bool {
        self.around(state).flat_map(|state| &state.transitions).any(|t| t.trigger.matches(event))
    }

    fn state(&self, id: StateId, state: &State) -> Vec<Mistake> {
        let mut found = Vec::new();
        let mut report = |message: String| found.push(state.at.mistake(message));
        let label = state.label();
        if let Some(Invoke::Agent { .. } | Invoke::Command(_) | Invoke::Push(_)) = state.invoke {
            if !self.in_workspace(id) {
                report(format!(
                    "{label} needs a sandbox; add `workspace: {{}}` to it or to a state above it"
                ));
            } else if !self.routes(id, "workspace.lost") {
                report(format!(
                    "`workspace.lost` has no route from {label}; add `on: {{workspace.lost: ...}}` to it or to a state above it"
                ));
            }
        }
        if let Some(Invoke::Agent { name, .. }) = &state.invoke {
            if !self.routes(id, "agent.fault") {
                report(format!(
                    "`agent.fault` has no route from {label}; add `on: {{agent.fault: ...}}` to it or to a state above it"
                ));
            }
            let same = |outer: &&State| matches!(&outer.invoke, Some(Invoke::Agent { name: other, .. }) if other == name);
            if let Some(outer) = self.chart.lineage(id).skip(1).map(|id| &self.chart[id]).find(same)
            {
                let outer = outer.label();
                report(format!(
                    "agent `{name}` in {label} is nested under its own turn in {outer}; declare a second agent"
                ));
            }
        }
        if !self.around(id).any(|state| matches!(state.invoke, Some(Invoke::Agent { .. }))) {
            let actions = state.transitions.iter().flat_map(|transition| &transition.actions);
            for action in actions.chain(&state.entry).chain(&state.exit) {
                if let Action::Answer(value) = action {
                    found.push(value.at.mistake(format!(
                        "`answer` has no agent to speak to: none is at or above {label}"
                    )));
                }
            }
        }
        found
    }

    fn name(&self, name: &Name, expression: &Expression, site: &Site) -> Option<Mistake> {
        let at = |word: &str| expression.at.find(word);
        match name {
            Name::Path(path) => self.path(path, expression, site),
            Name::State(id) if !self.chart.ids.contains_key(id) => {
                Some(at(id).mistake(unknown("state id", id, self.chart.ids.keys())))
            }
            Name::Function(word) if word != "in_state" && !is_builtin(name) => {
                Some(at(word).mistake(unknown("function", word, ["in_state", "range", "dict"])))
            }
            Name::Filter(word) if !is_builtin(name) => {
                Some(at(word).mistake(format!("unknown filter `{word}`")))
            }
            Name::Test(word) if !is_builtin(name) => {
                Some(at(word).mistake(format!("unknown test `{word}`")))
            }
            _ => None,
        }
    }

    fn path(&self, path: &Path, expression: &Expression, site: &Site) -> Option<Mistake> {
        (0..path.0.len()).find_map(|depth| {
            let known = self.names_in(&path.0[..depth], site)?;
            let owned = || known.iter().map(|name| name.to_string()).collect();
            (!known.contains(&path.0[depth].as_str()))
                .then(|| path.mistake(depth, &expression.at, owned()))
        })
    }

    /// The names under `path`, where the file alone decides them.
    fn names_in(&self, path: &[String], site: &Site) -> Option<Vec<&'a str>> {
        let chart = self.chart;
        let path: Vec<&str> = path.iter().map(String::as_str).collect();
        Some(match path[..] {
            [] => {
                let workspace = self.in_workspace(site.state).then_some("workspace");
                let always = ["input", "params", "context", "event", "run"];
                always.into_iter().chain(workspace).chain(site.extra).collect()
            }
            ["input"] => chart.input.names().collect(),
            ["params"] => chart.params.keys().map(String::as_str).collect(),
            ["context"] => chart.context.iter().map(|(name, _)| name.as_str()).collect(),
            ["run"] => vec!["id", "workflow"],
            ["agent"] => vec!["fresh"],
            ["workspace"] => vec!["branch", "repos", "services", "base", "head", "dirty"],
            ["event"] => self.event_fields(site.trigger.as_ref()),
            ["event", "output"] if site.trigger == Some(Trigger::Done) => {
                let state = &chart[site.state];
                match state.invoke.as_ref().filter(|_| state.children.is_empty())? {
                    Invoke::Command(_) => vec!["outcome", "exit_code", "tail"],
                    Invoke::Push(_) => vec!["outcome", "reason"],
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    fn event_fields(&self, trigger: Option<&Trigger>) -> Vec<&'a str> {
        let trigger = trigger.filter(|trigger| **trigger != Trigger::Always);
        let sees = |event: &str| trigger.is_none_or(|trigger| trigger.matches(event));
        let mut fields = vec!["type", "sender"];
        for (_, declared) in self.chart.events.iter().filter(|(event, _)| sees(event)) {
            fields.extend(declared.data.names().chain(["commit"]));
        }
        fields.extend(
            BUILT_IN.iter().filter(|(event, _)| sees(event)).flat_map(|(_, fields)| *fields),
        );
        if trigger.is_none_or(|trigger| *trigger == Trigger::Done) {
            fields.push("output");
        }
        if trigger.is_none_or(|trigger| *trigger == Trigger::Error) {
            fields.extend(["reason", "state"]);
        }
        fields.sort_unstable();
        fields.dedup();
        fields
    }
}
