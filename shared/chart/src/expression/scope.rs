//! What an expression can see. Only the parts that it names are converted, or loaded.

use minijinja::{Error, ErrorKind, Value, value::Serde};
use serde_json::json;
use sprag_protocol::Object;

use super::{Expression, Name};
use crate::{
    Chart, Event, Halt, Origin, Record, Stored, Values, Workspace, machine::Instance, unknown,
};

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub params: &'a Object,
    /// The input of a run that has not started.
    pub input: Option<&'a Object>,
    /// Absent until a run starts.
    pub running: Option<Running<'a>>,
}

#[derive(Clone, Copy)]
pub(crate) struct Running<'a> {
    pub workflow: &'a str,
    pub origin: &'a Origin,
    pub chart: &'a Chart,
    pub instance: &'a Instance,
    pub workspace: Option<&'a Workspace>,
    pub event: &'a Event,
    pub values: &'a Values,
    /// `agent.fresh`, in a prompt.
    pub fresh: Option<bool>,
    /// The hold's replies, as lists to be joined, in an `answer`.
    pub chain: Option<&'a [Stored]>,
}

impl<'a> Scope<'a> {
    pub const VARIABLES: [&'static str; 8] =
        ["input", "params", "context", "event", "run", "workspace", "agent", "chain"];

    pub fn with(mut self, change: impl FnOnce(&mut Running<'a>)) -> Self {
        if let Some(running) = &mut self.running {
            change(running);
        }
        self
    }

    pub(super) fn variables(&self, expression: &Expression) -> Result<Value, Halt> {
        let mut variables = Vec::new();
        for name in Self::VARIABLES {
            if expression.paths().any(|path| path.root() == name) {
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
        match (name, self.input) {
            ("params", _) => return Ok(Some(Serde(self.params).into())),
            ("input", Some(input)) => return Ok(Some(Serde(input).into())),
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
        let json = match name {
            "run" => Some(json!({ "id": running.origin.id, "workflow": running.workflow })),
            "workspace" => running.workspace.map(|workspace| workspace.variable(running.origin)),
            "agent" => running.fresh.map(|fresh| json!({ "fresh": fresh })),
            _ => running.chain.map(|lists| running.join(lists)).transpose()?,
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

    fn join(&self, lists: &[Stored]) -> Result<serde_json::Value, Halt> {
        let lists = lists.iter().map(|list| self.values.decode::<Vec<serde_json::Value>>(list));
        Ok(lists.collect::<Result<Vec<_>, _>>()?.concat().into())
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
