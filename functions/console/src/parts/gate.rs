//! A gate's card: all that a reviewer needs, bound to one visit.

use axum::http::StatusCode;
use maud::{Markup, html};
use sprag_protocol::{access::Scope, api};
use sprag_service::{Error, Snapshot};

use super::{
    diff::Patch,
    form,
    text::{brief, label, since},
    values,
};
use crate::{links, session::Viewer};

const SHOW_ROOM: usize = 12 << 10;
const DIFF_ROOM: usize = 30 << 10;
const MOST_OTHERS: usize = 12;

/// The card of the gate `chosen`, or else of the first.
pub async fn card(
    viewer: &Viewer,
    snapshot: &mut Snapshot,
    run: &api::Run,
    chosen: Option<&str>,
) -> Result<Markup, Error> {
    let named = run.gates.iter().find(|gate| Some(gate.id.as_str()) == chosen);
    let Some(gate) = named.or(run.gates.first()) else { return Ok(html! { #gate {} }) };
    let waiting = snapshot.read(|run, _, _| Ok(run.waiting_since)).await?;
    let whole = links::under(run.id, format!("raw?gate={}", links::encode(&gate.id)));
    Ok(html! {
        section.panel.gate #gate data-visit=(gate.visit) aria-labelledby="gate-name" {
            header {
                h2 #gate-name { "Waiting at " code { (gate.id) } }
                span.hint {
                    "visit " (gate.visit)
                    @if let Some(time) = waiting { " · for " (since(time, viewer.service.now())) }
                }
            }
            (values::reading(&gate.show, SHOW_ROOM, &whole))
            @if let Some(commit) = &gate.commit { (change(snapshot, run, gate, commit).await?) }
            p.notice.warn #stale role="alert" hidden {
                "This card is stale: the gate was answered or has changed. "
                a href=(links::gate(run.id, &gate.id)) { "Show the run as it is now" }
            }
            @if !viewer.can(Scope::Answer) {
                p.notice { "Your token can read this gate. To answer, sign in with one that has the scope " code { "answer" } "." }
            } @else if gate.accepts.is_empty() {
                p.notice { "This gate takes no answer from a person now." }
            } @else {
                .answers { @for (index, event) in gate.accepts.iter().enumerate() { (answer(run, gate, index, event)) } }
            }
        }
    })
}

/// Links to a run's gates, where it has several open.
pub fn all(run: &api::Run) -> Markup {
    html! {
        #gates {
            @if run.gates.len() > 1 {
                p.notice {
                    (run.gates.len()) " gates are open: "
                    @for gate in run.gates.iter().take(MOST_OTHERS) {
                        a.chip href=(links::gate(run.id, &gate.id)) { (brief(&gate.id, 80)) } " "
                    }
                    @if run.gates.len() > MOST_OTHERS { "and more, which appear as these are answered." }
                }
            }
        }
    }
}

async fn change(
    snapshot: &mut Snapshot,
    run: &api::Run,
    gate: &api::Gate,
    commit: &str,
) -> Result<Markup, Error> {
    let read = snapshot.read(|run, chart, known| run.diff(chart, &known.values, Some(&gate.id)));
    let diff = match read.await {
        Ok(diff) if diff.commit == commit => diff,
        Ok(_) => {
            return Ok(
                html! { p.notice.warn { "The run holds no diff of commit " code { (commit) } "." } },
            );
        }
        Err(error) if error.status() == StatusCode::NOT_FOUND => {
            return Ok(html! { p.hint { "Nothing has been committed." } });
        }
        Err(error) => return Err(error),
    };
    let patch = Patch::parse(&diff.text);
    let (rows, next) = patch.page(0, DIFF_ROOM);
    Ok(html! {
        h3 { "Commit " code { (format!("{commit:.12}")) } " " span.hint { (patch.totals()) } }
        .scroll tabindex="0" role="group" aria-label="The diff" { (rows) }
        @if let Some(next) = next {
            p.notice.warn {
                "This is only the start of the diff. "
                a href=(diff_link(run, Some(&gate.id), commit, next)) { "Read the rest" }
            }
        }
    })
}

/// A page of a diff. It names the commit, so that pages of two diffs are never read as one.
pub fn diff_link(run: &api::Run, gate: Option<&str>, commit: &str, from: usize) -> String {
    let gate = gate.map(|id| format!("&gate={}", links::encode(id))).unwrap_or_default();
    links::under(run.id, format!("diff?commit={}&from={from}{gate}", links::encode(commit)))
}

fn answer(run: &api::Run, gate: &api::Gate, index: usize, event: &api::Event) -> Markup {
    html! {
        form method="post" action=(links::under(run.id, "answer")) data-send aria-label=(label(&event.event)) {
            input type="hidden" name="gate" value=(gate.id);
            input type="hidden" name="visit" value=(gate.visit);
            input type="hidden" name="event" value=(event.event);
            (form::fields(&format!("answer-{index}"), &event.schema))
            .buttons {
                button.primary[index == 0] { (label(&event.event)) }
                @if let Some(words) = &event.description { span.hint { (words) } }
            }
        }
    }
}
