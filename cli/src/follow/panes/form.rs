//! Questions on the bottom line. None has a default, so that a stray Enter decides nothing.

use serde_json::Value;
use sprag_protocol::{
    InvocationId, Object,
    api::{self, GateAnswer},
    steer::{Action, Steer},
};

use crate::{
    follow::{gates::complete, steer},
    look, pairs,
};

pub struct Form {
    pub question: Question,
    pub typed: String,
}

pub enum Question {
    Gate(Vec<api::Gate>),
    Event(api::Gate),
    /// The first field of this event that the data lacks.
    Field(api::Gate, api::Event, Object),
    Message(Action, InvocationId),
    Stop(InvocationId),
    Cancel,
}

/// What a person has asked for.
pub enum Deed {
    Answer(api::Gate, GateAnswer),
    Diff(Option<api::Gate>),
    Steer(Steer),
    Resume,
    Cancel,
    Attach,
    Leave,
}

pub enum Next {
    Ask(Question),
    /// The same question again, and what was wrong with its answer.
    Again(Question, String),
    Do(Deed),
    Nothing,
}

/// The name and schema of the first field that `data` lacks, and whether it is required.
fn lacking<'a>(event: &'a api::Event, data: &Object) -> Option<(&'a String, &'a Value, bool)> {
    let (name, schema) = event.schema["properties"]
        .as_object()?
        .iter()
        .find(|(name, _)| !data.contains_key(*name))?;
    Some((name, schema, crate::pairs::is_required(&event.schema, name)))
}

fn fill(gate: api::Gate, event: api::Event, data: Object) -> Next {
    if lacking(&event, &data).is_some() {
        return Next::Ask(Question::Field(gate, event, data));
    }
    let answer = GateAnswer { visit: gate.visit, event: event.event, data };
    Next::Do(Deed::Answer(gate, answer))
}

impl Form {
    pub fn new(question: Question) -> Self {
        Self { question, typed: String::new() }
    }

    /// Whether it asks about a visit that has ended.
    pub fn is_stale(&self, run: &api::Run) -> bool {
        matches!(&self.question, Question::Event(gate) | Question::Field(gate, ..)
            if run.gates.iter().all(|open| open.visit != gate.visit))
    }

    pub fn label(&self) -> String {
        match &self.question {
            Question::Gate(gates) => format!("Gate ({})", ids(gates).join(", ")),
            Question::Event(gate) => format!("Answer ({})", look::events(gate).join(", ")),
            Question::Field(_, event, data) => match lacking(event, data) {
                Some((name, _, true)) => name.clone(),
                other => format!("{} (optional)", other.map_or("", |(name, ..)| name)),
            },
            Question::Message(Action::Interrupt, _) => "Interrupt with".into(),
            Question::Message(..) => "Tell the agent".into(),
            Question::Stop(_) => "Stop this turn? (yes or no)".into(),
            Question::Cancel => "Cancel the run? (yes or no)".into(),
        }
    }

    pub fn enter(self) -> Next {
        let typed = self.typed.trim();
        let yes = crate::terminal::is_yes(typed);
        match self.question {
            Question::Field(gate, event, mut data) => {
                match lacking(&event, &data) {
                    Some((name, _, false)) if typed.is_empty() => {
                        data.insert(name.clone(), Value::Null)
                    }
                    Some((name, schema, _)) if !typed.is_empty() => {
                        data.insert(name.clone(), pairs::value_of(typed.to_owned(), schema))
                    }
                    _ => None,
                };
                fill(gate, event, data)
            }
            question if typed.is_empty() => Next::Ask(question),
            Question::Gate(gates) => {
                match gates.iter().find(|gate| gate.id == complete(typed, &ids(&gates))) {
                    Some(gate) => Next::Ask(Question::Event(gate.clone())),
                    None => {
                        let why = sprag_chart::unknown("gate", typed, ids(&gates));
                        Next::Again(Question::Gate(gates), why)
                    }
                }
            }
            Question::Event(gate) => {
                let events = look::events(&gate);
                match gate.accepts.iter().find(|one| one.event == complete(typed, &events)).cloned()
                {
                    Some(event) => fill(gate, event, Object::new()),
                    None => {
                        let why = sprag_chart::unknown("answer", typed, &events);
                        Next::Again(Question::Event(gate), why)
                    }
                }
            }
            Question::Message(action, turn) => {
                Next::Do(Deed::Steer(steer::request(action, typed.to_owned(), Some(turn))))
            }
            Question::Stop(turn) if yes => {
                Next::Do(Deed::Steer(steer::request(Action::Stop, String::new(), Some(turn))))
            }
            Question::Cancel if yes => Next::Do(Deed::Cancel),
            Question::Stop(_) | Question::Cancel => Next::Nothing,
        }
    }
}

fn ids(gates: &[api::Gate]) -> Vec<&str> {
    gates.iter().map(|gate| gate.id.as_str()).collect()
}
