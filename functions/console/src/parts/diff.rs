//! The change under review, a page at a time.

use maud::{Markup, html};

use super::text::clip;

/// A longer line goes on in further rows, so that no page is larger and nothing is left out.
const LONGEST_ROW: usize = 4000;

#[derive(Clone, Copy)]
enum Kind {
    /// The commits and the summary, before the first file.
    Preface,
    File,
    /// What git says of a file or a hunk.
    Remark,
    Added,
    Removed,
    Kept,
}

struct Row<'a> {
    kind: Kind,
    /// Its line in the new file; for a removed line, in the old.
    number: Option<u64>,
    text: &'a str,
}

/// A diff, taken apart.
pub struct Patch<'a> {
    rows: Vec<Row<'a>>,
    files: usize,
    added: usize,
    removed: usize,
}

impl<'a> Patch<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut patch = Self { rows: Vec::new(), files: 0, added: 0, removed: 0 };
        // The next line's number in the old file and in the new, while inside a hunk.
        let mut hunk: Option<[u64; 2]> = None;
        for line in text.split_terminator('\n') {
            let (kind, number, text) = match (&mut hunk, line.as_bytes().first()) {
                _ if line.starts_with("diff --git ") => {
                    (hunk, patch.files) = (None, patch.files + 1);
                    (Kind::File, None, file_name(&line["diff --git ".len()..]))
                }
                _ if patch.files == 0 => (Kind::Preface, None, line),
                (_, Some(b'@')) => {
                    hunk = Some([1, 2].map(|side| first_line(line, side).unwrap_or(0)));
                    (Kind::Remark, None, line)
                }
                (Some([_, new]), Some(b'+')) => {
                    patch.added += 1;
                    (Kind::Added, advance(new), line)
                }
                (Some([old, _]), Some(b'-')) => {
                    patch.removed += 1;
                    (Kind::Removed, advance(old), line)
                }
                (Some([old, new]), Some(b' ')) => {
                    (Kind::Kept, advance(old).and(advance(new)), line)
                }
                (None, _) if ["index ", "--- ", "+++ "].iter().any(|one| line.starts_with(one)) => {
                    continue;
                }
                _ => (Kind::Remark, None, line),
            };
            patch.push(kind, number, text);
        }
        patch
    }

    fn push(&mut self, kind: Kind, mut number: Option<u64>, mut rest: &'a str) {
        loop {
            let text = if rest.len() * 8 <= LONGEST_ROW { rest } else { clip(rest, LONGEST_ROW) };
            self.rows.push(Row { kind, number: number.take(), text });
            rest = &rest[text.len()..];
            if rest.is_empty() {
                return;
            }
        }
    }

    pub fn totals(&self) -> Markup {
        html! {
            (self.files) @if self.files == 1 { " file " } @else { " files " }
            span.plus { "+" (self.added) } " " span.minus { "−" (self.removed) }
        }
    }

    /// The rows from `from` that fit in `room` bytes, and the row to go on from.
    pub fn page(&self, from: usize, room: usize) -> (Markup, Option<usize>) {
        let from = from.min(self.rows.len());
        let (before, rest) = self.rows.split_at(from);
        let rows = super::text::fitting(rest.iter().map(Row::draw), room);
        let file = before.iter().rfind(|row| matches!(row.kind, Kind::File));
        let next = Some(from + rows.len()).filter(|next| *next < self.rows.len());
        let warning = self.rows.first().filter(|row| row.text.starts_with("THIS DIFF IS CUT"));
        let body = html! {
            @if let Some(row) = warning { p.notice.warn { (row.text) } }
            @if self.files == 0 { p.empty { "No file has changed." } } @else {
                .diff {
                    @if let Some(file) = file { p.file { (visible(file.text)) " (continued)" } }
                    @for row in rows { (row) }
                }
            }
        };
        (body, next)
    }
}

impl Row<'_> {
    fn draw(&self) -> Markup {
        let (number, text) = (self.number, visible(self.text));
        html! {
            @match self.kind {
                Kind::Preface => p.preface { (text) },
                Kind::File => p.file { (text) },
                Kind::Remark => p.remark { (text) },
                Kind::Added => ins data-n=[number] { (text) },
                Kind::Removed => del data-n=[number] { (text) },
                Kind::Kept => p data-n=[number] { (text) },
            }
        }
    }
}

/// Spells out the characters that could make code read as something that it is not.
fn visible(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\r' => out.push('␍'),
            '\t' => out.push('\t'),
            '\u{61c}'
            | '\u{200b}'
            | '\u{200e}'
            | '\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' => {
                out.extend(character.escape_unicode());
            }
            _ if character.is_control() => out.extend(character.escape_unicode()),
            _ => out.push(character),
        }
    }
    out
}

fn advance(line: &mut u64) -> Option<u64> {
    Some(std::mem::replace(line, line.saturating_add(1)))
}

/// From `@@ -1,2 +3,4 @@`.
fn first_line(header: &str, side: usize) -> Option<u64> {
    header.split(' ').nth(side)?.get(1..)?.split(',').next()?.parse().ok()
}

/// `a/x b/x` as `x`. A rename or a quoted name stays as git wrote it.
fn file_name(both: &str) -> &str {
    let halves = both.split_at_checked(both.len() / 2);
    let same = halves.and_then(|(old, new)| {
        old.strip_prefix("a/").filter(|name| Some(*name) == new.strip_prefix(" b/"))
    });
    same.unwrap_or(both)
}
