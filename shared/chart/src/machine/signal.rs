//! From what happened on GitHub to a gate's events.

use sprag_protocol::Object;

use super::{Event, Machine, Place};
use crate::{Definition, Halt, Invoke, Stored, Values, convert};

impl Machine {
    /// The event, with its admitted data, that `signal` stands for at an open gate: that of the
    /// first of its mappings whose `if` holds. Those see `fields` as `event`.
    ///
    /// Send it with an `event.sender` that starts with `github`, which nothing else may have.
    pub fn signal(
        &self,
        definition: &Definition,
        values: &Values,
        gate: Place,
        signal: &str,
        fields: &Object,
    ) -> Result<Option<(String, Object)>, Halt> {
        let chart = self.chart(definition, gate);
        let Some(Invoke::Gate { github, .. }) = &chart[gate.state].invoke else { return Ok(None) };
        let data =
            fields.iter().map(|(name, value)| (name.clone(), Stored::Inline(value.clone().into())));
        let event =
            Event { name: signal.to_owned(), sender: "github".to_owned(), data: data.collect() };
        let scope = self.scope(definition, values, gate, &event);
        for mapping in github.iter().filter(|mapping| mapping.signal == signal) {
            if mapping.condition.as_ref().map_or(Ok(true), |one| one.matches(&scope))? {
                let declared = chart.declared(gate.state, &mapping.event).expect("it compiled");
                let data = mapping
                    .data
                    .read(&scope, |data| declared.data.admit(convert::object(data)?))?;
                return Ok(Some((mapping.event.clone(), data)));
            }
        }
        Ok(None)
    }
}
