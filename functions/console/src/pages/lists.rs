//! The inbox, and the list of runs.

use axum::extract::Query;
use futures::future::try_join_all;
use maud::{Markup, html};
use serde::Deserialize;
use sprag_protocol::api;
use sprag_service::{Error, Snapshot};
use sprag_store::Listing;

use super::Page;
use crate::{
    frame::{self, Tab},
    links,
    parts::{
        summary::{self, Summary},
        text::{brief, clock, cost, label, since},
    },
    session::Viewer,
};

const ROWS: usize = 25;
/// How many pages are read to fill one, for a token that may see only some workflows.
const MOST_READS: usize = 8;
const MOST_GATES: usize = 3;
const STATUSES: [&str; 6] = ["queued", "active", "paused", "done", "failed", "cancelled"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Which {
    after: String,
    workflow: String,
    status: String,
}

type Rows = Vec<(api::Run, Summary)>;

async fn list(
    viewer: &Viewer,
    listing: Listing,
    after: &str,
) -> Result<(Rows, Option<String>), Error> {
    let (mut runs, mut next) = (Vec::new(), given(after));
    for _ in 0..MOST_READS {
        let page =
            viewer.service.list(&viewer.person, listing.clone(), next.as_deref(), ROWS).await?;
        runs.extend(page.items);
        next = page.next;
        if next.is_none() || runs.len() >= ROWS {
            break;
        }
    }
    Ok((try_join_all(runs.into_iter().map(row)).await?, next))
}

/// A run that cannot be read is listed all the same, and its page says why.
async fn row((run, snapshot): (api::Run, Option<Snapshot>)) -> Result<(api::Run, Summary), Error> {
    let Some(mut snapshot) = snapshot else { return Ok((run, Summary::default())) };
    match Summary::of(&mut snapshot).await {
        Err(error) if error.is_passing() => Err(error),
        summary => Ok((run, summary.unwrap_or_default())),
    }
}

fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

fn origin(run: &api::Run) -> Markup {
    html! {
        (run.workflow) " · " code { (run.id.short()) }
        @if let Some(subject) = &run.subject { " · " (subject) }
    }
}

pub async fn inbox(viewer: Viewer, Query(which): Query<Which>) -> Page {
    let (mut rows, next) = list(&viewer, Listing::Waiting, &which.after).await?;
    rows.retain(|(run, _)| !run.gates.is_empty());
    let now = viewer.service.now();
    let body = html! {
        header.title { h1 { "Inbox" } p.hint { "Open gates, longest waiting first." } }
        #inbox data-refresh {
            @if rows.is_empty() && next.is_none() {
                .panel.empty {
                    h2 { "Nothing is waiting for you" }
                    p { "A run appears here when it needs a decision. "
                        a href=(links::WORKFLOWS) { "Start one" } ", or " a href=(links::RUNS) { "see the runs" } "." }
                }
            } @else {
                ul.panel.rows { @for (run, summary) in &rows { (waiting(run, summary, now)) } }
            }
            @if let Some(next) = next { p.pager { a href={ "/?after=" (links::encode(&next)) } { "Next page" } } }
        }
    };
    Ok(frame::page(&viewer, Tab::Inbox, "Inbox", body))
}

fn waiting(run: &api::Run, summary: &Summary, now: sprag_protocol::Time) -> Markup {
    let first = &run.gates[0];
    let words = first.show.values().find_map(|value| value.as_str());
    html! {
        li {
            div {
                a.lead href=(links::gate(run.id, &first.id)) { (summary.title(run)) }
                @if let Some(words) = words { p { (brief(words, 200)) } }
                p.hint { (origin(run)) }
            }
            .aside {
                @for gate in run.gates.iter().take(MOST_GATES) {
                    a.badge.waiting href=(links::gate(run.id, &gate.id)) { (brief(&gate.id, 80)) }
                }
                @if run.gates.len() > MOST_GATES { span.hint { "+" (run.gates.len() - MOST_GATES) } }
                @if let Some(time) = summary.waiting_since { span.hint { "for " (since(time, now)) } }
            }
        }
    }
}

pub async fn runs(viewer: Viewer, Query(Which { after, workflow, status }): Query<Which>) -> Page {
    if !status.is_empty() && !STATUSES.contains(&status.as_str()) {
        return Err(Error::invalid(format!("`status` is one of {}", STATUSES.join(", "))));
    }
    let workflow = format!("{workflow:.65}");
    let listing = Listing::Runs { workflow: given(&workflow), status: given(&status) };
    let (rows, next) = list(&viewer, listing, &after).await?;
    // A workflow that was run from its file has runs and no name in the table.
    let mut names = viewer.workflow_names().await?;
    names.extend(rows.iter().map(|(run, _)| run.workflow.clone()).chain(given(&workflow)));
    names.sort();
    names.dedup();
    let body = html! {
        header.title {
            h1 { "Runs" }
            form.buttons action=(links::RUNS) aria-label="Filter" {
                select name="workflow" aria-label="Workflow" {
                    option value="" { "Every workflow" }
                    @for name in &names { option selected[*name == workflow] { (name) } }
                }
                select name="status" aria-label="Status" {
                    option value="" { "Every status" }
                    @for one in STATUSES { option value=(one) selected[one == status] { (label(one)) } }
                }
                button { "Filter" }
            }
        }
        #runs data-refresh {
            @if !rows.is_empty() { (table(&rows, viewer.service.now())) } @else {
                .panel.empty {
                    @if next.is_some() {
                        h2 { "None among these" }
                        p { "There are older runs to look through." }
                    } @else if workflow.is_empty() && status.is_empty() {
                        h2 { "No runs yet" }
                        p { a href=(links::WORKFLOWS) { "Start a workflow" } " here, or with " code { "sprag run" } "." }
                    } @else {
                        h2 { "No run matches" }
                        p { a href=(links::RUNS) { "Show every run" } }
                    }
                }
            }
            @if let Some(next) = next {
                p.pager {
                    a href={ (links::RUNS) "?workflow=" (links::encode(&workflow)) "&status=" (status) "&after=" (links::encode(&next)) } { "Older runs" }
                }
            }
        }
    };
    Ok(frame::page(&viewer, Tab::Runs, "Runs", body))
}

fn table(rows: &Rows, now: sprag_protocol::Time) -> Markup {
    html! {
        .panel.flush {
            table.runs {
                thead { tr { th { "Run" } th { "Status" } th { "State" } th { "Started" } th { "Time" } th { "Cost" } } }
                tbody {
                    @for (run, summary) in rows {
                        tr {
                            td { a.lead href=(links::run(run.id)) { (summary.title(run)) } p.hint { (origin(run)) } }
                            td { (summary::badge(run)) }
                            td { (summary::states(&run.states)) }
                            td { (clock(run.started_at)) }
                            td { (summary.time(run, now)) }
                            td { (cost(run.usage)) }
                        }
                    }
                }
            }
        }
    }
}
