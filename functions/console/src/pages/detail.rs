//! What does not fit on a run's page.

use axum::{
    extract::{Path, Query},
    http::StatusCode,
    response::IntoResponse,
};
use maud::html;
use serde::Deserialize;
use serde_json::json;
use sprag_service::Error;

use super::{Page, step};
use crate::{
    frame::{self, Tab},
    links,
    parts::{diff::Patch, gate::diff_link, text::pretty},
    session::Viewer,
};

const DIFF_ROOM: usize = 100 << 10;

#[derive(Deserialize)]
pub struct Place {
    gate: Option<String>,
    commit: Option<String>,
    #[serde(default)]
    from: usize,
}

pub async fn diff(viewer: Viewer, Path(name): Path<String>, Query(at): Query<Place>) -> Page {
    let mut snapshot = viewer.look(&name).await?;
    let (run, gate) = (snapshot.view().await?, at.gate.as_deref());
    let diff =
        snapshot.read(|run, definition, known| run.diff(definition, &known.values, gate)).await?;
    if at.commit.is_some_and(|commit| commit != diff.commit) {
        let why = "the commit has changed since you began to read; open the run again";
        return Err(Error::new(StatusCode::CONFLICT, why));
    }
    let patch = Patch::parse(&diff.text);
    let (rows, next) = patch.page(at.from, DIFF_ROOM);
    let back = gate.map_or_else(|| links::run(run.id), |gate| links::gate(run.id, gate));
    let title = format!("Commit {:.12}", diff.commit);
    let body = html! {
        header.title {
            div {
                h1 { (title) }
                p.hint { (patch.totals()) " · from " code { (format!("{:.12}", diff.base)) } }
            }
            a href=(back) { "Back to the run" }
        }
        .panel.flush { (rows) }
        p.pager {
            @if at.from > 0 { a href=(diff_link(&run, gate, &diff.commit, 0)) { "From the start" } }
            @match next {
                Some(next) => a href=(diff_link(&run, gate, &diff.commit, next)) { "Next page" },
                None => span.hint { "This is the end of the diff." },
            }
        }
    };
    Ok(frame::page(&viewer, Tab::Runs, &title, body))
}

#[derive(Deserialize)]
pub struct Which {
    gate: Option<String>,
    said: Option<u64>,
    step: Option<u64>,
}

/// All of a run, of what a gate shows, of a transcript's event or of a step, as plain text.
pub async fn raw(viewer: Viewer, Path(name): Path<String>, Query(which): Query<Which>) -> Page {
    let mut snapshot = viewer.look(&name).await?;
    let run = snapshot.view().await?;
    let missing = |what| Error::new(StatusCode::NOT_FOUND, format!("this run has no such {what}"));
    let text = match which {
        Which { gate: Some(id), .. } => {
            let gate = run.gates.iter().find(|gate| gate.id == id);
            let show = gate.ok_or_else(|| missing("open gate"))?.show.iter();
            show.map(|(name, value)| format!("{name}:\n\n{}\n\n", pretty(value))).collect()
        }
        Which { said: Some(seq), .. } => {
            let page = viewer.service.transcript_after(run.id, seq.saturating_sub(1), 1).await?;
            let mut body = page.items.into_iter().next().ok_or_else(|| missing("event"))?.body;
            let (mut texts, value) = body.contents();
            value.map_or_else(|| texts.pop().cloned().unwrap_or_default(), |value| pretty(value))
        }
        Which { step: Some(seq), .. } => {
            let step = step::entry(&mut snapshot, seq).await?;
            let context = step::context(&viewer, &run, seq).await;
            pretty(&json!({ "step": step, "context": context.ok() }))
        }
        _ => pretty(&json!(run)),
    };
    Ok(text.into_response())
}
