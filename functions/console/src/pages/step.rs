//! A run as it was after one of its steps.

use axum::{extract::Path, http::StatusCode};
use maud::html;
use sprag_protocol::{Object, api};
use sprag_service::{Error, Snapshot};

use super::Page;
use crate::{
    frame::{self, Tab},
    links,
    parts::{
        chart, history, summary,
        text::{clock, pretty, sentence},
        values,
    },
    session::Viewer,
};

const VALUES_ROOM: usize = 20 << 10;

pub struct Past {
    pub step: api::Step,
    /// The history says where the run was even when its context cannot be worked out again.
    pub context: Result<Object, Error>,
}

impl Past {
    pub async fn of(snapshot: &mut Snapshot, seq: u64) -> Result<Self, Error> {
        let last = snapshot.seq();
        let found = match (1..=last).contains(&seq) {
            true => snapshot.history(seq - 1, 1).await?.items.pop(),
            false => None,
        };
        let step = found.ok_or_else(|| {
            Error::new(StatusCode::NOT_FOUND, format!("this run's steps are 1 to {last}"))
        })?;
        Ok(Self { step, context: snapshot.view().await.map(|run| run.context) })
    }
}

pub async fn step(viewer: Viewer, Path((name, seq)): Path<(String, u64)>) -> Page {
    let mut snapshot = viewer.look(&name).await?;
    let run = snapshot.view().await?;
    let Past { step, context } = Past::of(&mut snapshot, seq).await?;
    let definition = viewer.service.workflow(&run.workflow, Some(&step.definition)).await?;
    let raw = links::under(run.id, format!("raw?step={seq}"));
    let link = |step: u64| links::under(run.id, format!("steps/{step}"));
    let title = format!("Step {seq}: {}", history::describe(&step));
    let given = step.input.as_object().and_then(|tagged| tagged.values().next()?.as_object());
    let body = html! {
        header.title {
            div {
                h1 { (title) }
                p.meta {
                    span { (summary::states(&step.states)) }
                    span { (run.workflow) } code { (run.id.short()) } (clock(step.at))
                }
            }
            nav.pager aria-label="Steps" {
                @if seq > 1 { a href=(link(seq - 1)) rel="prev" { "Previous" } }
                @if seq < run.seq { a href=(link(seq + 1)) rel="next" { "Next" } }
                a href=(links::run(run.id)) { "Back to now" }
            }
        }
        .columns {
            div { (chart::panel(&definition, &step.states)) }
            div {
                section.panel #context aria-labelledby="context-name" {
                    h2 #context-name { "Context after this step" }
                    @match &context {
                        Ok(context) => (values::table(context, VALUES_ROOM, &raw)),
                        Err(why) => p.notice.warn { (sentence(&why.to_string())) },
                    }
                }
                section.panel aria-labelledby="given-name" {
                    h2 #given-name { "What it was given" }
                    (values::table(given.unwrap_or(&Object::new()), VALUES_ROOM, &raw))
                    @if !step.feed.is_empty() {
                        h3 { "What it told watchers" }
                        (values::verbatim(&pretty(&step.feed.clone().into()), VALUES_ROOM, &raw))
                    }
                }
                (history::panel(&mut snapshot, run.id, Some(seq)).await?)
            }
        }
    };
    Ok(frame::page(&viewer, Tab::Runs, &title, body))
}
