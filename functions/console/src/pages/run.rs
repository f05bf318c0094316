//! A run's page, and what keeps it live.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{Path, Query},
};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use sprag_protocol::{
    access::Scope,
    api::{self, Status},
    transcript::live::Ticket,
};
use sprag_service::{Error, Snapshot};

use super::Page;
use crate::{
    assets,
    frame::{self, Tab},
    guard::FeedOrigin,
    links,
    parts::{
        chart, controls, gate, history,
        summary::{self, Summary},
        text::{clock, cost, pretty, sentence},
        transcript, values, work,
    },
    session::Viewer,
};

const VALUES_ROOM: usize = 5 << 10;

/// The parts of the page that a step can change, bar the chart and the gate's card. Each is one
/// element, which the script finds by its id.
struct Parts {
    title: String,
    heading: Markup,
    controls: Markup,
    outcome: Markup,
    gates: Markup,
    steer: Markup,
    work: Markup,
    history: Markup,
    context: Markup,
}

impl Parts {
    async fn of(viewer: &Viewer, snapshot: &mut Snapshot, run: &api::Run) -> Result<Self, Error> {
        let (now, summary) = (viewer.service.now(), Summary::of(snapshot).await?);
        let (title, raw) = (summary.title(run), links::under(run.id, "raw"));
        let heading = html! {
            #heading {
                h1 { (title) }
                p.meta {
                    (summary::badge(run))
                    span { (summary::states(&run.states)) }
                    a href={ (links::RUNS) "?workflow=" (links::encode(&run.workflow)) } { (run.workflow) }
                    code { (run.id.short()) }
                    @if let Some(subject) = &run.subject { span { (subject) } }
                    span { "Started " (clock(run.started_at)) }
                    span { "Time " (summary.time(run, now)) }
                    span { "Cost " (cost(run.usage)) }
                    @if has_diff(snapshot).await { a href=(links::under(run.id, "diff")) { "Diff" } }
                }
            }
        };
        let context = html! {
            section.panel #context aria-labelledby="context-name" {
                h2 #context-name { "Context" }
                (values::table(&run.context, VALUES_ROOM, &raw))
            }
        };
        Ok(Self {
            title,
            heading,
            controls: controls::buttons(viewer, run),
            outcome: outcome(run, &raw),
            gates: gate::all(run),
            steer: controls::steer(viewer, run),
            work: work::panel(snapshot, run, now).await?,
            history: history::panel(snapshot, run.id, None).await?,
            context,
        })
    }
}

async fn has_diff(snapshot: &mut Snapshot) -> bool {
    // Asking with no values loads none: a diff that is too large to be at hand is asked for.
    let ask = snapshot.read(|run, definition, _| {
        let diff = run.diff(definition, &Default::default(), None);
        Ok(matches!(diff, Ok(_) | Err(sprag_run::Refusal::Needs(_))))
    });
    ask.await.unwrap_or(false)
}

fn outcome(run: &api::Run, raw: &str) -> Markup {
    html! {
        #outcome {
            @if let Some(why) = &run.error {
                section.panel.failure { h2 { "It failed" } (values::verbatim(why, VALUES_ROOM, raw)) }
            }
            @if let Some(why) = &run.paused { p.notice.warn { b { "Paused. " } (sentence(why)) } }
            @if run.status == Status::Queued {
                p.notice { "Queued. It starts when another of its workflow's runs ends." }
            }
            @if !run.output.is_null() {
                section.panel {
                    h2 { "Output" }
                    @match run.output.as_object() {
                        Some(object) => (values::table(object, VALUES_ROOM, raw)),
                        None => (values::verbatim(&pretty(&run.output), VALUES_ROOM, raw)),
                    }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub struct Showing {
    gate: Option<String>,
    /// Show the transcript up to this event, and not its end.
    before: Option<u64>,
}

pub async fn run(viewer: Viewer, Path(name): Path<String>, Query(showing): Query<Showing>) -> Page {
    let mut snapshot = viewer.look(&name).await?;
    let run = snapshot.view().await?;
    let parts = Parts::of(&viewer, &mut snapshot, &run).await?;
    let card = gate::card(&viewer, &mut snapshot, &run, showing.gate.as_deref()).await?;
    let chart = snapshot.read(|_, definition, _| Ok(chart::panel(definition, &run.states))).await?;
    let said = viewer.service.transcript_before(run.id, showing.before, transcript::EVENTS).await?;
    let (items, first) = transcript::from_end(&said.items);
    let cursor = showing.before.is_none().then(|| said.items.last().map_or(0, |event| event.seq));
    let here = links::run(run.id);
    let body = html! {
        header.title #run data-url=(here) data-seq=(run.seq) data-said=[cursor] { (parts.heading) (parts.controls) }
        .columns {
            div {
                (parts.outcome) (parts.gates) (card)
                section.panel #transcript aria-labelledby="transcript-name" {
                    header { h2 #transcript-name { "Transcript" } span.hint #feed role="status" {} }
                    .scroll #scroller tabindex="0" role="group" aria-label="What was said" {
                        @if let Some(first) = first.filter(|first| *first > 1) {
                            p.pager { a href={ (here) "?before=" (first) "#transcript" } { "Earlier" } }
                        }
                        ol.said #said { (items) }
                        ol.said #saying {}
                        p.hint.silence { "Nothing has been said. Agents and commands appear here as they work." }
                        @if cursor.is_none() { p.pager { a href={ (here) "#transcript" } { "Latest" } } }
                    }
                    (parts.steer)
                }
            }
            div { (parts.work) (chart) (parts.history) (parts.context) }
        }
        script type="module" src=(assets::link("live.js")) {}
    };
    let mut page = frame::page(&viewer, Tab::Runs, &parts.title, body);
    let feed = viewer.service.ticket(run.id, None).ok();
    if let Some(origin) = feed.and_then(|ticket| FeedOrigin::of(&ticket.url)) {
        page.extensions_mut().insert(origin);
    }
    Ok(page)
}

/// None where the deployment has no live feed, and the script must poll.
pub async fn ticket(
    viewer: Viewer,
    Path(name): Path<String>,
) -> Result<Json<Option<Ticket>>, Error> {
    let id = viewer.run(Scope::Read, &name).await?;
    Ok(Json(viewer.service.ticket(id, None).ok()))
}

/// What a page has.
#[derive(Deserialize)]
pub struct Cursor {
    seq: u64,
    said: Option<u64>,
    /// The visit of its card.
    visit: Option<u64>,
}

/// What it lacks.
#[derive(Default, Serialize)]
pub struct Changes {
    seq: u64,
    /// Elements to take the place of those with their ids.
    parts: String,
    /// Whether its card's visit has closed. A card is never replaced under its reader.
    stale: bool,
    said: Option<u64>,
    /// Items to add to the transcript.
    items: String,
    /// How far those go in each producer's stream.
    producers: BTreeMap<String, u64>,
    more: bool,
}

pub async fn changes(
    viewer: Viewer,
    Path(name): Path<String>,
    Query(has): Query<Cursor>,
) -> Result<Json<Changes>, Error> {
    let id = viewer.run(Scope::Read, &name).await?;
    let mut snapshot = viewer.service.look(id).await?;
    let mut changes = Changes { seq: snapshot.seq(), said: has.said, ..Changes::default() };
    if changes.seq != has.seq {
        let run = snapshot.view().await?;
        let Parts { title: _, heading, controls, outcome, gates, steer, work, history, context } =
            Parts::of(&viewer, &mut snapshot, &run).await?;
        let chart = snapshot.read(|_, chart, _| Ok(chart::drawing(chart, &run.states))).await?;
        changes.stale = has.visit.is_some_and(|own| run.gates.iter().all(|gate| gate.visit != own));
        let parts = html! {
            (heading) (controls) (outcome) (gates) (steer) (work) (history) (context) (chart)
            @if has.visit.is_none() { (gate::card(&viewer, &mut snapshot, &run, None).await?) }
        };
        changes.parts = parts.into_string();
    }
    if let Some(after) = has.said {
        let page = viewer.service.transcript_after(id, after, transcript::EVENTS).await?;
        let (items, last) = transcript::from_start(&page.items);
        let (sent, unsent): (Vec<_>, _) =
            page.items.into_iter().partition(|one| Some(one.seq) <= last);
        changes.more = page.next.is_some() || !unsent.is_empty();
        changes.producers =
            sent.into_iter().map(|one| (one.source.producer, one.producer_seq)).collect();
        (changes.items, changes.said) = (items.into_string(), last.or(has.said));
    }
    Ok(Json(changes))
}
