//! What agents and commands said and did.

use maud::{Markup, html};
use serde_json::Value;
use sprag_protocol::{
    steer::{Intervention, Outcome},
    transcript::{Body, Event, Progress, Role, Stop},
};

use super::{
    text::{brief, clock, fitting, plain, pretty},
    values::{prose, verbatim},
};
use crate::links;

/// How many events are read for one page.
pub const EVENTS: usize = 100;
const ROOM: usize = 30 << 10;
const MESSAGE_ROOM: usize = 8 << 10;
const TOOL_ROOM: usize = 2 << 10;

/// The first of `events` that fit, and the `seq` of the last of those.
pub fn from_start(events: &[Event]) -> (Markup, Option<u64>) {
    let kept = &events[..fitting(events.iter().map(|event| item(event, None)), ROOM).len()];
    (items(kept), kept.last().map(|event| event.seq))
}

/// The last of `events` that fit, and the `seq` of the first of those.
pub fn from_end(events: &[Event]) -> (Markup, Option<u64>) {
    let count = fitting(events.iter().rev().map(|event| item(event, None)), ROOM).len();
    let kept = &events[events.len() - count..];
    (items(kept), kept.first().map(|event| event.seq))
}

/// What joins a tool's call to its result.
fn call(event: &Event) -> Option<String> {
    let (Body::ToolCall { id, .. } | Body::ToolResult { id, .. }) = &event.body else {
        return None;
    };
    let name = format!("{}\n{id}", event.source.producer);
    Some(format!("{:.12}", sprag_chart::digest(name.as_bytes())))
}

/// Each result is folded into its call, where both are here. The script joins the rest.
fn items(events: &[Event]) -> Markup {
    let mut rows: Vec<(&Event, Option<String>, Option<&Event>)> = Vec::new();
    for event in events {
        let name = call(event);
        let open = rows.iter_mut().rfind(|(earlier, own, result)| {
            matches!((&earlier.body, &event.body), (Body::ToolCall { .. }, Body::ToolResult { .. }))
                && *own == name
                && result.is_none()
        });
        match open {
            Some((.., result)) => *result = Some(event),
            None => rows.push((event, name, None)),
        }
    }
    html! { @for (event, _, result) in rows { (item(event, result)) } }
}

fn whole(event: &Event) -> String {
    links::under(event.run, format!("raw?said={}", event.seq))
}

fn item(event: &Event, result: Option<&Event>) -> Markup {
    let agent = event.source.agent.as_deref().map(|name| brief(name, 64));
    let who = |name: &str| html! { p.who { b { (brief(name, 64)) } " " (clock(event.at)) } };
    let (class, body) = match &event.body {
        // Its intervention shows the text. A comment from GitHub has none.
        Body::Message { by: Some(by), .. } if !by.starts_with("github:") => return html! {},
        Body::Message { text, by } => match event.role {
            Role::Tool => (
                "output",
                html! { (who(event.source.state.as_deref().unwrap_or("output"))) (verbatim(text, MESSAGE_ROOM, &whole(event))) },
            ),
            role => {
                let (class, name) = match role {
                    Role::User => ("user", by.as_deref().unwrap_or("prompt")),
                    Role::Assistant => ("assistant", agent.as_deref().unwrap_or("agent")),
                    _ => ("system", "sprag"),
                };
                (class, html! { (who(name)) (prose(text, MESSAGE_ROOM, &whole(event))) })
            }
        },
        Body::ToolCall { name, input, .. } => {
            // Some agents name a call by its command.
            let gist = Some(gist(input)).filter(|gist| !name.contains(gist.trim_end_matches('…')));
            let body = html! {
                details data-call=[call(event)] {
                    summary { b { (brief(name, 120)) } " " @if let Some(gist) = gist { code { (gist) } } }
                    (verbatim(&pretty(input), TOOL_ROOM, &whole(event)))
                    @if let Some(result) = result { (outcome(result)) }
                }
            };
            ("tool", body)
        }
        Body::ToolResult { .. } => (
            "tool",
            html! { details data-result=[call(event)] { summary { b { "Result" } } (outcome(event)) } },
        ),
        Body::Progress(Progress::Note { text }) => {
            ("system", verbatim(text, TOOL_ROOM, &whole(event)))
        }
        Body::Stop { reason: Stop::Error | Stop::Limit, detail } => {
            ("system bad", html! { "Stopped by an error or a limit. " (brief(detail, 500)) })
        }
        Body::Stop { detail, .. } if !detail.is_empty() => {
            ("system", html! { "Stopped: " (brief(detail, 500)) })
        }
        Body::Intervention { by, action, text, outcome, .. } => {
            let words = format!("{by:.64}{}", intervention(*action, *outcome));
            let body = html! {
                p.who { b { (words) } " " (clock(event.at)) }
                @if !text.is_empty() { (prose(text, MESSAGE_ROOM, &whole(event))) }
            };
            ("user", body)
        }
        Body::Raw { value } => (
            "tool",
            html! { details { summary { b { "Other" } " " code { (gist(value)) } } (verbatim(&pretty(value), TOOL_ROOM, &whole(event))) } },
        ),
        Body::Delta { .. } | Body::Progress(_) | Body::Stop { .. } => return html! {},
    };
    html! { li class=(class) { (body) } }
}

fn outcome(event: &Event) -> Markup {
    let Body::ToolResult { output, failed, .. } = &event.body else { return html! {} };
    html! { .result.failed[*failed] { (verbatim(output, TOOL_ROOM, &whole(event))) } }
}

/// The argument that says most about a call.
fn gist(input: &Value) -> String {
    let values = input.as_object().into_iter().flat_map(|object| object.values());
    let first = input.get("command").into_iter().chain(values).find(|value| value.is_string());
    match first.unwrap_or(input) {
        Value::Null => String::new(),
        Value::Object(object) if object.is_empty() => String::new(),
        value => brief(&plain(value), 120),
    }
}

fn intervention(action: Option<Intervention>, outcome: Outcome) -> String {
    let did = Intervention::words(action);
    let end = match outcome {
        Outcome::Applied if action.is_none() => " reached the agent",
        Outcome::Applied | Outcome::Queued => "",
        Outcome::Unsupported => ": this runner cannot take it",
        Outcome::TooLate => ": too late",
    };
    format!("{did}{end}")
}
