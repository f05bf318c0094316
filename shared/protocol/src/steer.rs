//! A person's interventions in a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::InvocationId;

/// The body of an intervention.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Steer {
    /// Names it, so that sending it again changes nothing and says what became of it.
    pub key: String,
    /// What to do.
    #[serde(default)]
    pub action: Action,
    /// The message.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub text: String,
    /// The turn that it is meant for; else the one that is open.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub turn: Option<InvocationId>,
}

/// The kinds of intervention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Tells the agent something once its current tool call has ended.
    #[default]
    Message,
    /// Tells the agent something now, and cuts its current tool call short.
    Interrupt,
    /// Ends the turn. The chart is offered `agent.fault`.
    Stop,
    /// Stops every agent until the run is resumed. Their conversations and files are kept.
    Pause,
}

/// What a transcript says that a person did.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Intervention {
    /// Sent a message.
    Message,
    /// Sent one that interrupts.
    Interrupt,
    /// Stopped a turn.
    Stop,
    /// Paused the run.
    Pause,
    /// Let it go on.
    Resume,
}

impl Intervention {
    /// The words after a person's name. None is a later word on a message of theirs.
    pub fn words(action: Option<Self>) -> &'static str {
        match action {
            Some(Self::Message) => " sent a message",
            Some(Self::Interrupt) => " interrupted",
            Some(Self::Stop) => " stopped the turn",
            Some(Self::Pause) => " paused the run",
            Some(Self::Resume) => " resumed the run",
            None => "'s message",
        }
    }
}

/// What became of an intervention.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// It is saved, and waits for the agent.
    Queued,
    /// It took effect.
    Applied,
    /// This runner cannot take it.
    Unsupported,
    /// Its turn ended first.
    TooLate,
}

/// The reply to an intervention.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Steered {
    /// What has become of it so far.
    pub outcome: Outcome,
}

/// A message that a turn's agent has yet to hear. `T` is how its text is held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message<T = String> {
    /// Names it.
    pub key: String,
    /// Who sent it.
    pub by: String,
    /// What they say.
    pub text: T,
    /// Whether it cuts the current tool call short.
    pub interrupt: bool,
}
