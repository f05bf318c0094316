//! A workflow's own data.

use maud::{Markup, html};
use serde_json::Value;
use sprag_protocol::Object;

use super::{
    markdown,
    text::{brief, clip, fitting, label, pretty},
};

/// The way to all of something that is cut short.
pub fn rest(whole: &str) -> Markup {
    html! { p.hint { "Cut short. " a href=(whole) { "Read all of it" } } }
}

/// Text as it is.
pub fn verbatim(text: &str, room: usize, whole: &str) -> Markup {
    let kept = clip(text, room);
    html! { pre { (kept) } @if kept.len() < text.len() { (rest(whole)) } }
}

/// Text as Markdown.
pub fn prose(text: &str, room: usize, whole: &str) -> Markup {
    let (body, all) = markdown::render(text, room);
    html! { (body) @if !all { (rest(whole)) } }
}

/// Variables, exactly as they are.
pub fn table(object: &Object, room: usize, whole: &str) -> Markup {
    let each = share(room, object.len());
    let rows = object.iter().map(|(name, value)| {
        html! { dt { (brief(name, 80)) } dd { (verbatim(&pretty(value), each, whole)) } }
    });
    html! {
        @if object.is_empty() { p.hint { "None." } } @else { (list("values", rows, room, whole)) }
    }
}

/// What is written for a person to read. A null is left out.
pub fn reading(object: &Object, room: usize, whole: &str) -> Markup {
    let shown: Vec<_> = object.iter().filter(|(_, value)| !value.is_null()).collect();
    let each = share(room, shown.len());
    let rows = shown.iter().map(|(name, value)| {
        html! {
            dt { (label(&brief(name, 80))) }
            dd {
                @match value {
                    Value::String(text) => (prose(text, each, whole)),
                    other => (verbatim(&pretty(other), each, whole)),
                }
            }
        }
    });
    html! { @if !shown.is_empty() { (list("reading", rows, room, whole)) } }
}

/// Leaves each row room for its tags.
fn share(room: usize, rows: usize) -> usize {
    (room / rows.max(1)).saturating_sub(200).max(200)
}

fn list(
    class: &str,
    rows: impl ExactSizeIterator<Item = Markup>,
    room: usize,
    whole: &str,
) -> Markup {
    let all = rows.len();
    let rows = fitting(rows, room);
    html! {
        dl class=(class) { @for row in &rows { (row) } }
        @if rows.len() < all { (rest(whole)) }
    }
}
