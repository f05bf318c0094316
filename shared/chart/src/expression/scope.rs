//! What an expression can see. Only the parts that it names are converted, or loaded.

use indexmap::IndexSet;
use minijinja::{Error, ErrorKind, Value, value::Serde};
use serde_json::json;
use sprag_protocol::Object;

use super::{Expression, Name};
use crate::{
    Chart, Definition, Event, Halt, Log, Machine, Place, Record, Values, Workspace,
    machine::Instance, unknown,
};

/// Replies are loaded a few at a time, and each load repeats the step.
const LONGEST_CHAIN: usize = 1000;

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub params: &'a Object,
    /// The input of a run that has not started.
    pub input: Option<&'a Object>,
    /// What a trigger sees as `event`.
    pub payload: Option<&'a Object>,
    /// Absent until a run starts.
    pub running: Option<Running<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Running<'a> {
    pub machine: &'a Machine,
    pub definition: &'a Definition,
    pub place: Place,
    pub chart: &'a Chart,
    /// The instance whose input and context it sees, which is never an item.
    pub instance: &'a Instance,
    pub workspace: Option<&'a Workspace>,
    pub event: &'a Event,
    pub values: &'a Values,
    /// `agent.fresh`, in a prompt.
    pub fresh: Option<bool>,
    /// The hold's replies, in an `answer`.
    pub chain: Option<&'a Log<serde_json::Value>>,
    /// `loop.iteration`, in a loop's own expressions.
    pub iteration: Option<usize>,
    /// `loop.item`, in a pool's `key`.
    pub item: Option<&'a serde_json::Value>,
}

impl<'a> Scope<'a> {
    pub const VARIABLES: [&'static str; 10] = [
        "input",
        "params",
        "context",
        "event",
        "run",
        "workspace",
        "agent",
        "chain",
        "steps",
        "loop",
    ];

    /// A scope with nothing but params in it.
    pub fn of(params: &'a Object) -> Self {
        Self { params, input: None, payload: None, running: None }
    }

    pub fn with(mut self, change: impl FnOnce(&mut Running<'a>)) -> Self {
        if let Some(running) = &mut self.running {
            change(running);
        }
        self
    }

    pub(super) fn variables(&self, expression: &Expression) -> Result<Value, Halt> {
        let mut variables = Vec::new();
        for name in Self::VARIABLES {
            if !expression.paths().any(|path| path.root() == name) {
                continue;
            } else if let ("steps", Some(running)) = (name, self.running) {
                variables.push((name, running.steps(expression)?));
            } else {
                let wanted =
                    |field: &str| expression.paths().any(|p| p.touches(name, |f| f == field));
                variables.extend(self.variable(name, &wanted)?.map(|value| (name, value)));
            }
        }
        let asks = |name: &Name| matches!(name, Name::Function(function) if function == "in_state");
        if let Some(running) = self.running.filter(|_| expression.names.iter().any(asks)) {
            variables.push(("in_state", running.in_state()));
        }
        Ok(Value::from_pairs(variables))
    }

    /// The names under `path`, where [`variables`](Self::variables) may have left some out.
    pub(super) fn names_in(&self, path: &[String]) -> Option<Vec<String>> {
        match path {
            [] => {
                let present = |name: &&str| !matches!(self.variable(name, &|_| false), Ok(None));
                Some(Self::VARIABLES.into_iter().filter(present).map(str::to_owned).collect())
            }
            [root] => Some(self.running?.record(root)?.keys().cloned().collect()),
            _ => None,
        }
    }

    fn variable(&self, name: &str, wanted: &dyn Fn(&str) -> bool) -> Result<Option<Value>, Halt> {
        match (name, self.input, self.payload) {
            ("params", ..) => return Ok(Some(Serde(self.params).into())),
            ("input", Some(given), _) | ("event", _, Some(given)) => {
                return Ok(Some(Serde(given).into()));
            }
            _ => {}
        }
        let Some(running) = self.running else { return Ok(None) };
        if let Some(record) = running.record(name) {
            let mut fields: Vec<(&str, Value)> = Vec::new();
            if name == "event" {
                fields.push(("type", running.event.name.as_str().into()));
                fields.push(("sender", running.event.sender.as_str().into()));
            }
            for (field, stored) in record.iter().filter(|(field, _)| wanted(field)) {
                fields.push((field, Serde(running.values.get(stored)?).into()));
            }
            return Ok(Some(Value::from_pairs(fields)));
        }
        let origin = &running.machine.origin;
        let json = match name {
            "run" => Some(json!({
                "id": origin.id, "workflow": running.definition.root().name,
                "subject": origin.subject, "parent": origin.parent,
            })),
            "steps" => (!running.chart.steps.is_empty()).then(|| json!({})),
            "loop" => running.pass(wanted("item"))?,
            "workspace" => running.workspace.map(|workspace| workspace.variable(origin)),
            "agent" => running.fresh.map(|fresh| json!({ "fresh": fresh })),
            _ => running.chain.map(|chain| running.replies(chain)).transpose()?,
        };
        Ok(json.map(|json| Serde(json).into()))
    }
}

impl Running<'_> {
    fn record(&self, name: &str) -> Option<&Record> {
        match name {
            "input" => Some(&self.instance.input),
            "context" => Some(&self.instance.context),
            "event" => Some(&self.event.data),
            _ => None,
        }
    }

    fn steps(&self, expression: &Expression) -> Result<Value, Halt> {
        let mut steps = Vec::new();
        let all = &self.chart.steps;
        let paths = || expression.paths().filter(|path| path.root() == "steps");
        let named: Option<IndexSet<_>> =
            paths().map(|path| Some(all.get_key_value(path.field()?)?.0)).collect();
        for name in named.unwrap_or_else(|| all.keys().collect()) {
            let reads = |field| expression.paths().any(|path| path.touches_step(name, field));
            let listed = |one: &Name| matches!(one, Name::Path(path) if path.touches_step(name, "executions"));
            let ran = self.machine.ran(self.place.instance, name);
            let mut fields: Vec<(&str, Value)> = Vec::new();
            if reads("output") {
                let output = ran.and_then(|ran| ran.output.as_ref());
                fields.push((
                    "output",
                    Serde(output.map(|one| self.values.get(one)).transpose()?).into(),
                ));
            }
            if expression.names.iter().any(listed) {
                let kept =
                    ran.map(|ran| ran.earlier.read(self.values)).transpose()?.unwrap_or_default();
                let earlier = kept.iter().map(|one| self.values.get(one));
                fields.push(("executions", Serde(earlier.collect::<Result<Vec<_>, _>>()?).into()));
            } else if reads("executions") {
                let count = ran.map_or(0, |ran| ran.earlier.len());
                fields.push(("executions", Value::make_iterable(move || 0..count)));
            }
            steps.push((name.as_str(), Value::from_pairs(fields)));
        }
        Ok(Value::from_pairs(steps))
    }

    /// `loop`: the count of the nearest loop, and the nearest item.
    fn pass(&self, with_item: bool) -> Result<Option<serde_json::Value>, Halt> {
        let (iteration, item) = self.machine.pass(self.definition, self.place);
        let Some(iteration) = self.iteration.or(iteration) else { return Ok(None) };
        let mut pass = json!({ "iteration": iteration });
        match (self.item, item) {
            (Some(item), _) => pass["item"] = item.clone(),
            (_, Some(item)) if with_item => pass["item"] = self.values.get(item)?.clone(),
            _ => {}
        }
        Ok(Some(pass))
    }

    fn replies(&self, chain: &Log<serde_json::Value>) -> Result<serde_json::Value, Halt> {
        match chain.len() {
            ..=LONGEST_CHAIN => Ok(chain.read(self.values)?.into()),
            length => Err(Halt::Failed(format!(
                "`chain` has {length} replies, and an expression can read {LONGEST_CHAIN}; keep what the answer needs in `context`"
            ))),
        }
    }

    fn in_state(&self) -> Value {
        let (ids, active) = (self.chart.ids.clone(), self.instance.active.clone());
        Value::from_function(move |id: String| match ids.get(&id) {
            Some(state) => Ok(active.contains(state)),
            None => {
                Err(Error::new(ErrorKind::InvalidOperation, unknown("state id", &id, ids.keys())))
            }
        })
    }
}
