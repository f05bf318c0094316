use std::{collections::HashSet, ops::Range};

use pulldown_cmark::{Event, Tag};

use super::{markdown, visible};

/// Markdown without what GitHub does not show: HTML comments outside code, definitions of links
/// and footnotes that nothing uses, and invisible characters. Lines end in `\n`.
pub fn clean(text: &str) -> String {
    let text = unix_lines(text);
    // Characters go last: without one, a line could open a code block that GitHub never saw.
    visible(&Hidden::find(&text).remove(&text, 0..text.len()))
}

pub(crate) fn unix_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The parts of a text that are not shown, in order, each with what is to stand in its place.
pub(crate) struct Hidden(Vec<(Range<usize>, String)>);

impl Hidden {
    pub fn find(text: &str) -> Self {
        let mut parts = Vec::new();
        let mut links = Vec::new();
        let mut footnotes = Vec::new();
        let mut cited = HashSet::new();
        // A link's definition makes no event, so it is found in the gaps between them.
        let mut gaps = Vec::new();
        let mut read = 0;
        let mut events = markdown(text).into_offset_iter();
        for (event, mut range) in events.by_ref() {
            match event {
                Event::End(_) | Event::Start(Tag::BlockQuote(_) | Tag::List(_) | Tag::Item) => {
                    continue;
                }
                Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => {
                    parts.extend(comments(text, &range).into_iter().map(|c| (c, String::new())));
                }
                Event::Start(Tag::Link { id, .. } | Tag::Image { id, .. }) => links.push(id),
                Event::FootnoteReference(name) => drop(cited.insert(name.to_lowercase())),
                Event::Start(Tag::FootnoteDefinition(name)) => {
                    footnotes.push((name.to_lowercase(), range.clone()));
                    range.end = range.start + text[range.clone()].find("]:").map_or(0, |at| at + 2);
                }
                _ => {}
            }
            if range.start > read {
                gaps.push(read..range.start);
            }
            read = read.max(range.end);
        }
        gaps.push(read..text.len());

        let definitions = events.reference_definitions();
        let used = links.iter().filter_map(|id| Some((definitions.get(id)?, id)));
        let mut used: Vec<_> = used.map(|(to, id)| (to.span.start, id, &to.dest)).collect();
        used.sort_by_key(|(at, ..)| *at);
        used.dedup_by_key(|(at, ..)| *at);
        let mut used = used.into_iter().peekable();
        for gap in gaps {
            let Some(open) = text[gap.clone()].find('[') else { continue };
            let start = gap.start + open;
            // The gap's last line holds the next block's indent or bullet.
            let last_line = text[start..gap.end].rfind('\n').filter(|_| gap.end < text.len());
            let end = last_line.map_or(gap.end, |at| start + at);
            let mut kept = String::new();
            while let Some((_, id, url)) = used.next_if(|(at, ..)| *at < end) {
                kept += &format!("[{id}]: {url}\n");
            }
            parts.push((start..end, kept));
        }
        // A footnote's name is matched whatever its case, and only its first definition is shown.
        let unused = footnotes.into_iter().filter(|(name, _)| !cited.remove(name));
        parts.extend(unused.map(|(_, range)| (range, String::new())));
        parts.sort_by_key(|(range, _)| range.start);
        Self(parts)
    }

    pub fn covers(&self, at: usize) -> bool {
        self.0.iter().any(|(range, _)| range.contains(&at))
    }

    /// What is shown of one stretch of the text.
    pub fn remove(&self, text: &str, within: Range<usize>) -> String {
        let mut shown = String::new();
        let mut read = within.start;
        for (range, instead) in self.0.iter().take_while(|(range, _)| range.start < within.end) {
            if range.start >= read {
                shown += &text[read..range.start];
                shown += instead;
            }
            read = read.max(range.end);
        }
        shown + &text[read.min(within.end)..within.end]
    }
}

/// The comments that open in a stretch of HTML. As in a browser, `<?` and `<!` open one too, and
/// one that is left open runs on past the stretch.
fn comments(text: &str, html: &Range<usize>) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut read = html.start;
    while let Some(open) = text[read.min(html.end)..html.end].find('<') {
        let start = read + open;
        read = start + 1;
        let close = match &text.as_bytes()[read..] {
            [b'!', b'-', b'-', ..] => "-->",
            [b'!' | b'?', ..] => ">",
            _ => continue,
        };
        read = text[read..].find(close).map_or(text.len(), |at| read + at + close.len());
        found.push(start..read);
    }
    found
}
