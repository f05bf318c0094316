use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use super::{markdown, unix_lines, visible};

/// The most characters that GitHub takes in a body.
pub const LIMIT: usize = 65_536;

/// How every marker begins.
pub(crate) const MARKER: &str = "<!-- sprag:";

/// Leaves room for a marker and a closing line.
const ROOM: usize = LIMIT - 256;
const TITLE_LIMIT: usize = 256;
const NOTICE: &str = "*The rest is cut: GitHub takes no more.*";

/// Splits a word for a program, and not for a reader.
const BREAK: &str = "\u{200b}";

const AT_SIGNS: [&str; 4] = ["@", "&commat;", "&#64;", "&#x40;"];
const CLOSERS: [&str; 9] =
    ["close", "closes", "closed", "fix", "fixes", "fixed", "resolve", "resolves", "resolved"];

/// Markdown that reads the same, but mentions nobody, closes no issue, holds no live command or
/// marker, and fits in a body. Code keeps its `@` and its commands, so that it can be copied.
pub fn inert(text: &str) -> String {
    fit(&visible(&unix_lines(text)), ROOM, |kept| {
        let fence = open_fence(kept).map(|fence| format!("\n{fence}")).unwrap_or_default();
        format!("{kept}{fence}\n\n{NOTICE}")
    })
}

/// The same for a title, which is one line, and can become a commit's subject.
pub fn inert_title(text: &str) -> String {
    let line = visible(text).split_whitespace().collect::<Vec<_>>().join(" ");
    fit(&line, TITLE_LIMIT, |kept| format!("{kept}…"))
}

/// Adds a line at the end, or at the start if something left open would swallow it there.
pub(crate) fn with_line(body: &str, line: &str) -> String {
    let after = format!("{}\n\n{line}", body.trim_end());
    match markdown(&after).last() {
        _ if body.trim().is_empty() => line.into(),
        Some(Event::End(TagEnd::Paragraph)) => after,
        _ => format!("{line}\n\n{body}"),
    }
}

/// Cuts before it defuses, since a cut can turn code into prose. Counts as UTF-16 does, which is
/// never less than GitHub's count.
fn fit(text: &str, limit: usize, mark_cut: impl Fn(&str) -> String) -> String {
    let mut keep = limit;
    loop {
        let safe = match text.char_indices().nth(keep) {
            Some((end, _)) => defuse(&mark_cut(&text[..end])),
            None => defuse(text),
        };
        match safe.encode_utf16().count() {
            size if size <= limit => return safe,
            size => keep = keep.min(text.chars().count()) * limit / size,
        }
    }
}

/// The fence that would close a code block that the text ends in.
fn open_fence(text: &str) -> Option<String> {
    let probe = format!("{text}\n\n.");
    let (Event::End(TagEnd::CodeBlock), block) = markdown(&probe).into_offset_iter().last()? else {
        return None;
    };
    Some(probe[block].trim_start().chars().take_while(|c| matches!(c, '`' | '~')).collect())
}

fn defuse(text: &str) -> String {
    let text = text.replace(MARKER, &MARKER.replacen("sprag", &format!("{BREAK}sprag"), 1));
    let mut edits: Vec<_> = mentions(&text).chain(closers(&text)).map(|at| (at, BREAK)).collect();
    edits.extend(crate::command::starts(&text).into_iter().map(|at| (at, "\\")));
    edits.sort_unstable();
    let mut safe = String::with_capacity(text.len());
    let mut read = 0;
    for (at, insert) in edits {
        safe += &text[read..at];
        safe += insert;
        read = at;
    }
    safe + &text[read..]
}

/// The place after each `@` that could begin a mention, however it is spelt.
fn mentions(text: &str) -> impl Iterator<Item = usize> {
    let mut literal_until = 0;
    let prose = markdown(text).into_offset_iter().filter_map(move |(event, range)| {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::Link { link_type: LinkType::Autolink, .. }) => {
                literal_until = range.end;
            }
            Event::Text(_) | Event::Html(_) if range.start >= literal_until => return Some(range),
            _ => {}
        }
        None
    });
    let signs = prose.flat_map(|range| {
        text[range.clone()].match_indices(['@', '&']).map(move |(at, _)| range.start + at)
    });
    signs.filter_map(|at| {
        let end = at + at_sign(&text[at..])?;
        let names = text[end..].starts_with(|c: char| !c.is_whitespace());
        (names && !in_address(&text[..at])).then_some(end)
    })
}

/// The length of the `@`, or the entity for one, that the text starts with.
fn at_sign(text: &str) -> Option<usize> {
    let length = match text.starts_with('@') {
        true => 1,
        false => text.bytes().take(16).position(|b| b == b';')? + 1,
    };
    let mut sign = text[..length].to_lowercase();
    while sign.contains("#0") || sign.contains("x0") {
        sign = sign.replace("#0", "#").replace("x0", "x");
    }
    AT_SIGNS.contains(&sign.as_str()).then_some(length)
}

/// Whether an `@` after this is part of an e-mail address or a URL.
fn in_address(before: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/.:-".contains(c);
    let rest = before.trim_end_matches(plain);
    let word = &before[rest.len()..];
    let host = word.strip_prefix("https://").and_then(|url| Some(url.split_once('/')?.0));
    word.ends_with(|c: char| c.is_ascii_alphanumeric())
        || host
            .is_some_and(|host| host.trim_matches(['.', '-']).contains('.') && !host.contains(':'))
            && rest.chars().next_back().is_none_or(|c| c.is_ascii_whitespace() || c == '(')
}

/// A place inside each keyword that closes the issue after it. Code is no exception, since a
/// description can become a commit's message, where nothing is code.
fn closers(text: &str) -> impl Iterator<Item = usize> {
    let starts = text.match_indices(['c', 'f', 'r', 'C', 'F', 'R']).map(|(at, _)| at);
    let words = starts.filter(|at| !text[..*at].ends_with(|c: char| c.is_ascii_alphabetic()));
    words.filter_map(|at| {
        let rest = text[at..].trim_start_matches(|c: char| c.is_ascii_alphabetic());
        let word = &text[at..text.len() - rest.len()];
        if !CLOSERS.iter().any(|closer| word.eq_ignore_ascii_case(closer)) {
            return None;
        }
        let next = rest.trim_start_matches(|c: char| c.is_whitespace() || ":*_~`[(<".contains(c));
        let next: String = next.chars().take_while(|c| !c.is_whitespace()).take(256).collect();
        let next = next.to_lowercase();
        let refers = ["#", "&num;", "gh-", "/issues/", "/pull/"].iter().any(|by| next.contains(by));
        refers.then_some(at + 1)
    })
}
