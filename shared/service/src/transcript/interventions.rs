//! Interventions are steps of the run. The transcript takes them from its history, so each is
//! there once, whichever function saved it and wherever that function died.

use serde::Deserialize;
use serde_json::Value;
use sprag_protocol::{
    InvocationId, RunId, api,
    steer::{Intervention, Outcome},
    transcript::{Body, Event, MAX_EVENT, Role, Source},
};
use sprag_run::{Entry, Input, Name};

use crate::{Error, Snapshot};

const ENTRIES_AT_ONCE: usize = 256;

#[derive(Deserialize)]
struct Asked {
    key: String,
    by: String,
    action: Intervention,
    text: String,
    turn: Option<InvocationId>,
}

#[derive(Deserialize)]
struct Concluded {
    key: String,
    by: String,
    outcome: Outcome,
}

impl Snapshot {
    /// The first step after `after` that has interventions, with those; else the last step.
    pub(super) async fn next_interventions(
        &mut self,
        mut after: u64,
    ) -> Result<(u64, Vec<Event>), Error> {
        loop {
            let entries = self.entries(after, ENTRIES_AT_ONCE).await?;
            let Some(last) = entries.last() else { return Ok((after, Vec::new())) };
            after = last.seq;
            for entry in entries.iter().filter(|entry| intervenes(entry)) {
                let step = self.read(|_, _, known| entry.view(known)).await?;
                let events = events(self.loaded.item.id, &step);
                if !events.is_empty() {
                    return Ok((step.seq, events));
                }
            }
        }
    }
}

fn intervenes(entry: &Entry) -> bool {
    matches!(entry.input, Input::Steer { .. } | Input::Resume { .. })
        || entry.settled.iter().any(|settled| matches!(settled.name, Name::Steer(_)))
}

fn events(run: RunId, step: &api::Step) -> Vec<Event> {
    let steers = step.feed.iter().filter(|item| item["type"] == "steer");
    let mut concluded: Vec<_> =
        steers.filter_map(|item| Concluded::deserialize(item).ok()).collect();
    let (mut bodies, mut order) = (Vec::new(), None);
    if let Ok(Asked { key, by, action, text, turn }) = Asked::deserialize(&step.input["steer"]) {
        let own = concluded.extract_if(.., |one| one.key == key).next();
        let outcome = own.map_or(Outcome::Queued, |own| own.outcome);
        bodies.push(Body::Intervention { key, by, action: Some(action), text, outcome });
        order = turn;
    } else if let Value::String(by) = &step.input["resume"]["by"] {
        bodies.push(Body::Intervention {
            key: format!("resume-{}", step.seq),
            by: by.clone(),
            action: Some(Intervention::Resume),
            text: String::new(),
            outcome: Outcome::Applied,
        });
    }
    bodies.extend(concluded.into_iter().map(|Concluded { key, by, outcome }| Body::Intervention {
        key,
        by,
        action: None,
        text: String::new(),
        outcome,
    }));
    let source = Source { producer: format!("step-{}", step.seq), order, ..Source::default() };
    let event = |(body, producer_seq)| {
        let (source, at) = (source.clone(), step.at);
        let mut event = Event { seq: 0, run, source, producer_seq, at, role: Role::User, body };
        event.cut(MAX_EVENT);
        event
    };
    bodies.into_iter().zip(1..).map(event).collect()
}
