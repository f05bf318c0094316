//! Anybody's text as lines of the screen. All that is drawn comes through here, made harmless.

use ratatui::{
    style::Style,
    text::{Line, Span},
};

use crate::{look::transcript::Tone, print::harmless};

fn clean(text: &str) -> String {
    harmless(text).replace('\t', "    ")
}

pub fn width(text: &str) -> usize {
    Span::raw(text).width()
}

/// The length in bytes of the most that fits in `room` columns, and at least of one character.
fn fitting(text: &str, room: usize) -> usize {
    let mut used = 0;
    let over = text.char_indices().find(|(at, character)| {
        used += if character.is_ascii() { 1 } else { width(character.encode_utf8(&mut [0; 4])) };
        used > room && *at > 0
    });
    over.map_or(text.len(), |(at, _)| at)
}

/// One line of exactly `room` columns, which ends with `…` if it was cut.
pub fn fit(text: &str, room: usize) -> String {
    let text = clean(text).replace('\n', " ");
    let text = match width(&text) > room {
        true if room < 3 => String::new(),
        true => format!("{}…", &text[..fitting(&text, room - 1)]),
        false => text,
    };
    format!("{text}{}", " ".repeat(room.saturating_sub(width(&text))))
}

/// The end of some text, on one line of at most `room` columns.
pub fn end_of(text: &str, room: usize) -> String {
    let backwards: String = clean(text).replace('\n', "⏎").chars().rev().collect();
    backwards[..fitting(&backwards, room)].chars().rev().collect()
}

/// Breaks at spaces where it can, and indents what runs on.
pub fn wrap(text: &str, room: usize, style: Style) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    for mut rest in clean(text).split('\n') {
        let mut indent = "";
        loop {
            let most = fitting(rest, room.saturating_sub(indent.len()));
            let space = rest[..most].rfind(' ').filter(|at| most < rest.len() && *at > most / 2);
            let line;
            (line, rest) = rest.split_at(space.map_or(most, |at| at + 1));
            lines.push(Line::styled(format!("{indent}{line}"), style));
            indent = "  ";
            if rest.is_empty() {
                break;
            }
        }
    }
    lines
}

pub fn style(tone: Tone) -> Style {
    match tone {
        Tone::Usual => Style::new(),
        Tone::Person => Style::new().magenta(),
        Tone::Call => Style::new().cyan(),
        Tone::Quiet => Style::new().dim(),
        Tone::Bad => Style::new().red(),
    }
}
