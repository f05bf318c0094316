use serde::{Deserialize, Serialize};

use crate::{Halt, Record, Stored, Values};

/// An event, as expressions see it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// `event.type`.
    pub name: String,
    /// `agent:NAME`, `gate:ID` or `chart`; from a gate's mapping, it starts with `github`.
    pub sender: String,
    /// Its other fields.
    pub data: Record,
}

impl Event {
    /// An event that no party sent.
    pub fn own<const N: usize>(name: &str, data: [(&str, Stored); N]) -> Self {
        let data = data.into_iter().map(|(field, value)| (field.to_owned(), value)).collect();
        Self { name: name.to_owned(), sender: "chart".to_owned(), data }
    }

    /// What the first states are entered by.
    pub(crate) fn start() -> Self {
        Self::own("start", [])
    }

    /// `agent.fault`, for `what` the agent did.
    pub fn fault(agent: &str, what: &str, values: &mut Values) -> Result<Self, Halt> {
        let reason = values.encode(&format!("Agent `{agent}` {what}"))?;
        Ok(Self::own("agent.fault", [("agent", values.encode(&agent)?), ("reason", reason)]))
    }
}
