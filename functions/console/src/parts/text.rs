//! Words, times and amounts.

use chrono::{SecondsFormat, TimeDelta};
use maud::{Markup, html};
use serde_json::Value;
use sprag_protocol::{Time, usage::Usage};

/// The longest start of `text` that is at most `most` bytes once it is escaped.
pub fn clip(text: &str, most: usize) -> &str {
    let mut size = 0;
    let over = text.char_indices().find(|(_, character)| {
        size += if matches!(character, '"' | '&' | '<' | '>') { 6 } else { character.len_utf8() };
        size > most
    });
    over.map_or(text, |(at, _)| &text[..at])
}

/// The first line of `text`, in about `most` bytes.
pub fn brief(text: &str, most: usize) -> String {
    let line = text.trim().lines().next().unwrap_or_default();
    let kept = clip(line, most);
    if kept.len() < line.len() { format!("{}…", kept.trim_end()) } else { line.to_owned() }
}

/// A string as it is, and any other value as JSON.
pub fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The same, on as many lines as it reads best on.
pub fn pretty(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

fn capital(text: &str) -> String {
    let mut rest = text.chars();
    rest.next().into_iter().flat_map(char::to_uppercase).chain(rest).collect()
}

/// `request_changes` as "Request changes".
pub fn label(name: &str) -> String {
    capital(&name.replace('_', " "))
}

/// One of the service's messages, which have no capital and put code in backticks.
pub fn sentence(message: &str) -> Markup {
    let message = capital(clip(message.trim_end(), 4000));
    html! {
        @for (index, piece) in message.split('`').enumerate().take(99) {
            @if index % 2 == 1 { code { (piece) } } @else { (piece) }
        }
        @if !message.ends_with(['.', '?', '!']) { "." }
    }
}

pub fn duration(span: TimeDelta) -> String {
    match span.num_seconds().max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..86400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86400, seconds % 86400 / 3600),
    }
}

fn stamp(time: Time) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// How long it has been since `time`. The script keeps it up to date.
pub fn since(time: Time, now: Time) -> Markup {
    html! { time.since datetime=(stamp(time)) { (duration(now - time)) } }
}

/// A moment, which the script puts in the reader's own zone.
pub fn clock(time: Time) -> Markup {
    html! { time datetime=(stamp(time)) { (time.format("%b %-d %H:%M UTC")) } }
}

pub fn cost(usage: Usage) -> Markup {
    html! {
        @if usage == Usage::default() { "–" } @else {
            span title=(usage) {
                @match usage.unpriced_tokens {
                    0 => (format!("${:.2}", usage.dollars)),
                    all if all == usage.tokens => { (all) " tokens" }
                    _ => (format!("${:.2}+", usage.dollars)),
                }
            }
        }
    }
}

/// Those of `items` that fit in `room` bytes, and always the first.
pub fn fitting(items: impl IntoIterator<Item = Markup>, room: usize) -> Vec<Markup> {
    let mut used = 0;
    let fits = |item: &Markup| {
        let first = used == 0;
        used += item.0.len();
        first || used <= room
    };
    items.into_iter().take_while(fits).collect()
}
