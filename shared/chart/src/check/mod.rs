//! Mistakes that do not stop a chart from compiling, but would fail or strand a run.

mod scripts;

use sprag_protocol::api::Mistake;

pub(crate) use self::scripts::scripts;
use crate::{
    Chart, Definition, Invoke, State, StateId,
    chart::{Action, BUILT_IN, Site, Stage, Trigger},
    expression::{Expression, Name, Path, is_builtin},
    steps::{Control, Role},
    unknown,
};

pub(crate) fn all(definition: &Definition) -> Vec<Mistake> {
    let mut mistakes: Vec<_> = definition.children.iter().flat_map(all).collect();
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
        .flat_map(|(chart, state)| chart.enclosing(state).map(move |id| &chart[id]))
    }

    fn in_workspace(&self, state: StateId) -> bool {
        self.around(state).any(|state| state.workspace.is_some())
    }

    /// A step needs no route: what befalls it fails its sequence.
    fn routes(&self, state: StateId, event: &str) -> bool {
        self.around(state).any(|state| {
            state.role.is_some() || state.transitions.iter().any(|t| t.trigger.matches(event))
        })
    }

    fn state(&self, id: StateId, state: &State) -> Vec<Mistake> {
        let mut found = Vec::new();
        let mut report = |message: String| found.push(state.at.mistake(message));
        let label = state.label();
        if state.invoke.as_ref().is_some_and(Invoke::needs_sandbox) {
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
            if let Some(outer) =
                self.chart.enclosing(id).skip(1).map(|id| &self.chart[id]).find(same)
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
            Name::Path(path) | Name::Count(path) => self.path(path, expression, site),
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
            [] if site.stage == Stage::Trigger => vec!["event", "params"],
            [] => {
                let steps = (!chart.steps.is_empty()).then_some("steps");
                let pass = (!self.loop_fields(site).is_empty()).then_some("loop");
                let extra = site.extra.filter(|extra| *extra != "loop");
                let workspace = self
                    .around(site.state)
                    .skip(site.before_workspace.into())
                    .any(|state| state.workspace.is_some())
                    .then_some("workspace");
                let always = ["input", "params", "context", "event", "run"];
                always.into_iter().chain(workspace).chain(steps).chain(pass).chain(extra).collect()
            }
            ["input"] => chart.input.names().collect(),
            ["params"] => chart.params.keys().map(String::as_str).collect(),
            ["context"] => chart.context.iter().map(|(name, _)| name.as_str()).collect(),
            ["run"] => vec!["id", "workflow", "subject", "parent"],
            ["run", "subject"] => vec!["repo", "number"],
            ["loop"] => self.loop_fields(site),
            ["steps"] => self.steps(site).filter_map(State::step_name).collect(),
            ["steps", _] => vec!["output", "executions"],
            ["steps", name, "output"] => {
                let named = self.steps(site).filter(|step| step.step_name() == Some(name));
                named.map(|step| chart.output_fields(step)).collect::<Option<Vec<_>>>()?.concat()
            }
            ["event", ..] if site.stage != Stage::Running => return None,
            ["agent"] => vec!["fresh"],
            ["workspace"] => vec!["branch", "repos", "services", "base", "head", "dirty"],
            ["event"] => self.event_fields(site.trigger.as_ref()),
            ["event", "output"] if site.trigger == Some(Trigger::Done) => {
                let state = &chart[site.state];
                chart.output_fields(state).filter(|_| state.children.is_empty())?
            }
            _ => return None,
        })
    }

    /// The steps that `site` can read. Those of an item are gone once it ends.
    fn steps(&self, site: &Site) -> impl Iterator<Item = &'a State> {
        let (chart, from) = (self.chart, site.state);
        let visible = move |id: StateId| chart.enclosing(from).any(|outer| outer == chart.top(id));
        chart.all().filter(move |(id, _)| visible(*id)).map(|(_, state)| state)
    }

    fn loop_fields(&self, site: &Site) -> Vec<&'a str> {
        let around = || self.chart.enclosing(site.state).map(|id| &self.chart[id]);
        let repeats = |state: &State| matches!(state.control(), Some(Control::While { .. }));
        if around().any(|state| matches!(state.role, Some(Role::Item { .. }))) {
            vec!["iteration", "item"]
        } else if site.extra == Some("loop") || around().skip(1).any(repeats) {
            vec!["iteration"]
        } else {
            Vec::new()
        }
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
