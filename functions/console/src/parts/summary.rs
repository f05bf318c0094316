//! What says which run this is, and how it stands.

use maud::{Markup, html};
use serde_json::Value;
use sprag_protocol::{
    Time,
    api::{self, Status},
};
use sprag_service::{Error, Snapshot};

use super::text::{brief, duration, since};

const MOST_STATES: usize = 4;

/// What the API's view of a run leaves out.
#[derive(Default)]
pub struct Summary {
    /// The first line of its input's `title`, `prompt` or first text.
    subject: Option<String>,
    pub waiting_since: Option<Time>,
    ended_at: Option<Time>,
}

impl Summary {
    pub async fn of(snapshot: &mut Snapshot) -> Result<Self, Error> {
        let read = snapshot.read(|run, _, known| {
            let (input, mut subject) = (run.input(), None);
            let named = ["title", "prompt"].into_iter().filter_map(|name| input.get(name));
            for stored in named.chain(input.values()) {
                if let Value::String(text) = known.values.get(stored)?
                    && !text.trim().is_empty()
                {
                    subject = Some(brief(text, 140));
                    break;
                }
            }
            Ok(Self { subject, waiting_since: run.waiting_since, ended_at: run.ended_at })
        });
        read.await
    }

    pub fn title(&self, run: &api::Run) -> String {
        self.subject.clone().unwrap_or_else(|| format!("{} {}", run.workflow, run.id.short()))
    }

    /// How long it took, or has taken so far.
    pub fn time(&self, run: &api::Run, now: Time) -> Markup {
        match self.ended_at {
            Some(end) => html! { (duration(end - run.started_at)) },
            None if run.status.is_over() => html! { "–" },
            None => since(run.started_at, now),
        }
    }
}

pub fn badge(run: &api::Run) -> Markup {
    let word = match run.status {
        Status::Active if !run.gates.is_empty() => "waiting".to_owned(),
        status => status.to_string(),
    };
    html! { span class={ "badge " (word) } { (word) } }
}

pub fn states(paths: &[String]) -> Markup {
    html! {
        @for path in paths.iter().take(MOST_STATES) { code.chip { (brief(path, 80)) } " " }
        @if paths.len() > MOST_STATES { span.hint { "+" (paths.len() - MOST_STATES) } }
    }
}
