//! `/sprag WORD text` in a comment.
//!
//! A command starts a line of the comment's own prose. In a quote, a list, code, an HTML comment or
//! the tail of an e-mail it is somebody's example or somebody else's words, and does nothing.

use std::ops::Range;

use pulldown_cmark::{Event, Tag};
use serde::{Deserialize, Serialize};

use crate::text::{Hidden, markdown, unix_lines, visible};

const NAME: &str = "sprag";

/// The HTML elements that quote or show code.
const QUOTING: [&str; 6] = ["blockquote", "code", "kbd", "pre", "q", "tt"];

/// What a comment asks for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// `/sprag WORD text`.
    Typed {
        /// In lower case, without a full stop or colon after it. Empty for a bare `/sprag`.
        word: String,
        /// The rest of the comment as written, less what is hidden and any e-mail tail.
        text: String,
    },
    /// A near miss, such as `/sprga approve`. It is to be answered, never obeyed.
    Misspelt {
        /// What stood for `/sprag`.
        typed: String,
        /// The word after it.
        word: String,
    },
}

/// The first command in a comment as GitHub sent it, or else the first near miss.
pub fn parse(comment: &str) -> Option<Command> {
    let comment = unix_lines(comment);
    let hidden = Hidden::find(&comment);
    let end = tail(&comment);
    let is_exact =
        |name: &str| name.strip_prefix('/').is_some_and(|n| n.eq_ignore_ascii_case(NAME));
    let live = starts(&comment).into_iter().filter(|at| *at < end && !hidden.covers(*at));
    let start = live.min_by_key(|at| !is_exact(first_word(&comment[*at..]).0))?;
    let shown = visible(&hidden.remove(&comment, start..end));
    let (name, rest) = first_word(&shown);
    let (word, rest) = first_word(rest);
    let word = word.to_lowercase();
    if !is_exact(name) {
        return Some(Command::Misspelt { typed: name.into(), word });
    }
    let text = rest.trim_start_matches(is_space).trim_start_matches('\n').trim_end();
    Some(Command::Typed { word, text: text.into() })
}

/// The known word that this one is most likely a slip for.
pub fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distances = known.into_iter().map(|k| (strsim::osa_distance(word, &k.to_lowercase()), k));
    let near = distances.filter(|(distance, known)| *distance <= (known.len() / 3).max(1));
    near.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}

/// Where each command or near miss has its slash.
pub(crate) fn starts(comment: &str) -> Vec<usize> {
    let mut found = Vec::new();
    // Whether each open element is prose. A line with dashes under it is read as a heading.
    let mut open = Vec::new();
    let mut quoting = 0usize;
    for (event, range) in markdown(comment).into_offset_iter() {
        match event {
            Event::Start(tag) => open.push(matches!(tag, Tag::Paragraph | Tag::Heading { .. })),
            Event::End(_) => drop(open.pop()),
            Event::Html(html) | Event::InlineHtml(html) => {
                for tag in html.to_lowercase().split('<').skip(1) {
                    let name = tag.split(['>', ' ', '\t', '\n']).next().unwrap_or_default();
                    if QUOTING.contains(&name.trim_start_matches('/')) {
                        let by = if name.starts_with('/') { -1 } else { 1 };
                        quoting = quoting.saturating_add_signed(by);
                    }
                }
            }
            Event::Text(_) if open == [true] && quoting == 0 => {
                let line = comment[range.start..].trim_start_matches(is_space);
                let at = comment.len() - line.len();
                let before = comment[..at].trim_end_matches(is_space);
                if (before.is_empty() || before.ends_with('\n')) && names_sprag(line) {
                    found.push(at);
                }
            }
            _ => {}
        }
    }
    found.dedup();
    found
}

fn names_sprag(line: &str) -> bool {
    line.strip_prefix('/').is_some_and(|rest| {
        let name = first_word(rest).0.to_lowercase();
        !rest.starts_with(is_space) && !name.contains('/') && strsim::osa_distance(&name, NAME) <= 1
    })
}

fn is_space(c: char) -> bool {
    c.is_whitespace() && c != '\n'
}

/// The next word on this line, and what follows it.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(is_space);
    let (word, rest) = text.split_at(text.find(char::is_whitespace).unwrap_or(text.len()));
    (word.trim_end_matches(['.', ',', ':', ';', '!']), rest)
}

/// Where a mail program's signature or its copy of the earlier message begins; else the end.
fn tail(comment: &str) -> usize {
    let code: Vec<Range<usize>> = markdown(comment)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))))
        .map(|(_, range)| range)
        .collect();
    let lines: Vec<&str> = comment.split('\n').collect();
    let mut at = 0;
    for (index, line) in lines.iter().enumerate() {
        let next = lines.get(index + 1).map_or("", |next| next.trim());
        if begins_tail(line, next) && !code.iter().any(|block| block.contains(&at)) {
            return at;
        }
        at += line.len() + 1;
    }
    comment.len()
}

fn begins_tail(raw: &str, next: &str) -> bool {
    let line = raw.trim();
    let dated = line.starts_with("On ") && line.contains(|c: char| c.is_ascii_digit());
    // In any language, the line that introduces the copy has the sender's address and a colon.
    let attributed = line.contains("@github.com>") || line.contains("***@***");
    let headers = |line: &str, names: &[&str]| {
        names.iter().any(|name| line.trim_start_matches('*').starts_with(name))
    };
    let ruled = line.trim_matches(['-', ' ']).to_lowercase();
    raw == "-- "
        || dated && (line.ends_with("wrote:") || next.ends_with("wrote:"))
        || attributed && line.ends_with(':') && !line.starts_with(['>', '/'])
        || line.starts_with("--") && ["original message", "forwarded message"].contains(&&*ruled)
        || line.starts_with("________") && headers(next, &["From:"])
        || headers(line, &["From:"]) && headers(next, &["Sent:", "Date:", "To:"])
        || headers(line, &["Sent from my ", "Reply to this email directly"])
}
