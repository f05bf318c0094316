//! Picks and their receipts.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Object, is_default, sandbox::Checkout};

/// An event that an agent sends.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pick {
    /// Counts the turn's picks from 1.
    pub pick: u32,
    /// The event's name.
    pub event: String,
    /// The event's data.
    #[serde(default)]
    pub data: Object,
    /// The checkout as it stood at the pick.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkout: Option<Checkout>,
}

/// What became of a pick. `A` is how the answer is held; on the wire it is an [`Answer`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt<A = Value> {
    /// The pick's number.
    pub pick: u32,
    /// Whether the chart took it.
    pub moved: bool,
    /// Whether its answer is still to come.
    pub outstanding: bool,
    /// Whether the turn is over.
    pub turn_complete: bool,
    /// The picks that would be taken now.
    pub allowed: Vec<String>,
    /// Why it moved nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
    /// Whether the work that it waited for was ended rather than finished.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stopped: bool,
    /// What the pick came to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<A>,
}

impl<A> Receipt<A> {
    /// The receipt of a pick that moved nothing.
    pub fn refusal(pick: u32, reason: String, allowed: Vec<String>) -> Self {
        Self {
            moved: false,
            outstanding: false,
            allowed,
            refused: Some(reason),
            ..Self::held(pick)
        }
    }

    /// The receipt of an outstanding pick.
    pub fn held(pick: u32) -> Self {
        Self {
            pick,
            moved: true,
            outstanding: true,
            turn_complete: false,
            allowed: Vec::new(),
            refused: None,
            stopped: false,
            answer: None,
        }
    }

    /// The same receipt with its answer in another form.
    pub fn with_answer<B>(&self, answer: Option<B>) -> Receipt<B> {
        let Self { pick, moved, outstanding, turn_complete, stopped, .. } = *self;
        let (allowed, refused) = (self.allowed.clone(), self.refused.clone());
        Receipt { pick, moved, outstanding, turn_complete, allowed, refused, stopped, answer }
    }

    /// Whether it tells the model something that is owed as a notice if it goes unheard.
    pub fn is_news(&self) -> bool {
        self.stopped || self.answer.is_some()
    }
}

/// The shapes of a receipt's answer.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Answer<'a> {
    /// An invocation below the agent's state ended.
    Output {
        /// The path of the state that invoked it.
        state: &'a str,
        /// Its output.
        output: &'a Value,
    },
    /// A gate or an agent below the agent's state sent an event.
    Event {
        /// The event's name.
        event: &'a str,
        /// Who sent it.
        sender: &'a str,
        /// Its data.
        data: &'a Object,
    },
    /// The chart ran an `answer` action.
    Answer {
        /// The action's value.
        value: &'a Value,
    },
}

/// An answer that never reached the model, told with its next prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Notice<A = Value> {
    /// The event that was picked.
    pub event: String,
    /// What became of it.
    pub receipt: Receipt<A>,
}
