//! A run's steps, newest first.

use maud::{Markup, html};
use serde_json::Value;
use sprag_protocol::{RunId, api};
use sprag_service::{Error, Snapshot};

use super::{
    summary,
    text::{brief, clock, fitting, plain},
};
use crate::links;

const STEPS: u64 = 30;
const ROOM: usize = 12 << 10;

/// The steps around `chosen`, or else the latest.
pub async fn panel(
    snapshot: &mut Snapshot,
    id: RunId,
    chosen: Option<u64>,
) -> Result<Markup, Error> {
    let end = snapshot.seq();
    let newest = chosen.map_or(end, |step| end.min(step + 5));
    let after = newest.saturating_sub(STEPS);
    let mut rows = Vec::new();
    for entry in snapshot.entries(after, (newest - after) as usize).await?.iter().rev() {
        rows.push(row(id, &snapshot.read(|_, _, known| entry.view(known)).await?, chosen));
    }
    let rows = fitting(rows, ROOM);
    let older = newest - rows.len() as u64;
    let link = |step: u64| links::under(id, format!("steps/{step}"));
    Ok(html! {
        section.panel #history aria-labelledby="history-name" {
            header {
                h2 #history-name { "History" }
                span.hint { (end) @if end == 1 { " step" } @else { " steps" } }
            }
            ol.steps { @for row in rows { (row) } }
            @if older > 0 || newest < end {
                p.pager {
                    @if newest < end { a href=(link(end.min(newest + STEPS - 5))) { "Later" } }
                    @if older > 0 { a href=(link(older)) { "Earlier" } a href=(link(1)) { "First" } }
                }
            }
        }
    })
}

fn row(id: RunId, step: &api::Step, chosen: Option<u64>) -> Markup {
    let headline = headline(step);
    html! {
        li {
            a.routine[headline.is_none()] href=(links::under(id, format!("steps/{}", step.seq)))
                aria-current=[(chosen == Some(step.seq)).then_some("step")] {
                i { (step.seq) }
                span {
                    @match headline {
                        Some(words) => { (words) " " (summary::states(&step.states)) }
                        None => (routine(step)),
                    }
                }
                (clock(step.at))
            }
        }
    }
}

/// What a step was, in a few words.
pub fn describe(step: &api::Step) -> String {
    headline(step).unwrap_or_else(|| routine(step))
}

fn tagged(value: &Value) -> Option<(&str, &Value)> {
    value.as_object()?.iter().next().map(|(kind, body)| (kind.as_str(), body))
}

/// None for a step that only keeps the books.
fn headline(step: &api::Step) -> Option<String> {
    let (kind, body) = tagged(&step.input)?;
    let word = |name: &str| brief(&plain(&body[name]), 64);
    let (by, output) = (word("by"), &body["news"]["output"]["output"]);
    let own = match (kind, body["action"].as_str()) {
        ("start", _) => format!("{by} started the run"),
        ("answer", _) => format!("{by} answered {}", word("event")),
        ("pick", _) => format!("The agent picked {}", word("event")),
        ("cancel", _) => format!("{by} cancelled the run"),
        ("retry", _) => format!("{by} retried"),
        ("resume", _) => format!("{by} resumed the run"),
        ("migrate", _) => format!("{by} moved it to another definition"),
        ("steer", Some("pause")) => format!("{by} paused the run"),
        ("steer", Some("stop")) => format!("{by} stopped the turn"),
        ("steer", _) => format!("{by} sent a message"),
        ("timer", _) => "A timer fired".to_owned(),
        ("child", _) => "A child run ended".to_owned(),
        ("github", _) => "News came from GitHub".to_owned(),
        ("work", _) if body.get("output").is_some() => format!("{by} finished a task"),
        ("performed", _) if body["outcome"].get("output").is_some() => "A call returned".to_owned(),
        _ => match output["outcome"].as_str() {
            Some("exited") => format!("A command exited with {}", output["exit_code"]),
            Some(end @ ("pushed" | "rejected")) => format!("The commit was {end}"),
            Some(end) => format!("A command ended: {}", brief(end, 32)),
            None => String::new(),
        },
    };
    let news =
        step.feed.iter().find(|item| kind != "steer" && item["type"] != "steer").map(|item| {
            let reason = item["reason"].as_str().map(|why| format!(": {why}")).unwrap_or_default();
            brief(&format!("{}{reason}", plain(&item["type"])), 120)
        });
    let both: Vec<_> = [own].into_iter().chain(news).filter(|words| !words.is_empty()).collect();
    (!both.is_empty()).then(|| both.join("; "))
}

fn routine(step: &api::Step) -> String {
    let (kind, body) = tagged(&step.input).unwrap_or(("step", &Value::Null));
    match (kind, tagged(&body["news"]).map(|(news, _)| news)) {
        (_, Some("prepared")) => "The workspace is ready".to_owned(),
        (_, Some("prompted")) => "The agent has its prompt".to_owned(),
        (_, Some("began")) => "A command began".to_owned(),
        (_, Some("spent")) => "Usage was counted".to_owned(),
        (_, Some("heard")) => "The agent has its answer".to_owned(),
        (_, Some("stopped")) => "The agent stopped".to_owned(),
        ("admit", _) => "It left the queue".to_owned(),
        (_, Some(news)) => format!("Sandbox: {}", news.replace('_', " ")),
        ("performed", _) => match tagged(&body["outcome"]) {
            Some(("started", _)) => "The sandbox started".to_owned(),
            Some((how, Value::String(why))) => brief(&format!("Outside work, {how}: {why}"), 120),
            _ => "Outside work".to_owned(),
        },
        ("wake" | "found", _) => "A routine check".to_owned(),
        _ => super::text::label(kind),
    }
}
