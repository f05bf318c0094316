//! A run as it was after one of its steps.

use axum::{
    extract::{Path, Query},
    http::StatusCode,
};
use maud::html;
use serde::Deserialize;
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

/// An old context takes a replay from the first step. Past this one the page comes without it,
/// and asks again.
const SHORT_REPLAY: u64 = 200;

pub async fn entry(snapshot: &mut Snapshot, seq: u64) -> Result<api::Step, Error> {
    let last = snapshot.seq();
    let found = match (1..=last).contains(&seq) {
        true => snapshot.history(seq - 1, 1).await?.items.pop(),
        false => None,
    };
    let why = || format!("this run's steps are 1 to {last}");
    found.ok_or_else(|| Error::new(StatusCode::NOT_FOUND, why()))
}

pub async fn context(viewer: &Viewer, run: &api::Run, seq: u64) -> Result<Object, Error> {
    match seq == run.seq {
        true => Ok(run.context.clone()),
        false => Ok(viewer.service.run_at(run.id, seq).await?.context),
    }
}

#[derive(Deserialize)]
pub struct Wanted {
    #[serde(default)]
    context: bool,
}

pub async fn step(
    viewer: Viewer,
    Path((name, seq)): Path<(String, u64)>,
    Query(wanted): Query<Wanted>,
) -> Page {
    let mut snapshot = viewer.look(&name).await?;
    let (run, step) = (snapshot.view().await?, entry(&mut snapshot, seq).await?);
    let context = match wanted.context || seq <= SHORT_REPLAY || seq == run.seq {
        true => Some(context(&viewer, &run, seq).await),
        false => None,
    };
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
                        Some(Ok(context)) => (values::table(context, VALUES_ROOM, &raw)),
                        Some(Err(why)) => p.notice.warn { (sentence(&why.to_string())) },
                        None => p { a data-load href={ (link(seq)) "?context=true" } { "Work it out" } },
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
