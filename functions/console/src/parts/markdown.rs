//! Markdown from people and agents. The only tags in the result are those that the renderer
//! writes: HTML in the source is text, an image is a link, and a link is to the web or is text.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, LinkType, Options, Parser, Tag, TagEnd, html::push_html};

use super::text::clip;

/// As much of `source` as fits in `room` bytes, and whether that is all.
pub fn render(source: &str, room: usize) -> (Markup, bool) {
    let kept = clip(source, room);
    let shorter = clip(source, room * 2 / 3);
    // Nesting and link references make HTML of any size from little text.
    let rich = [kept, shorter].into_iter().find_map(|text| {
        Some((to_html(text, room).filter(|html| html.len() <= room)?, text.len() == source.len()))
    });
    match rich {
        Some((inner, whole)) => (html! { .prose { (PreEscaped(inner)) } }, whole),
        None => (html! { pre { (kept) } }, kept.len() == source.len()),
    }
}

fn to_html(source: &str, room: usize) -> Option<String> {
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let (mut events, mut links, mut addresses) = (Vec::new(), Vec::new(), 0);
    let own = |html: &'static str| Event::Html(html.into());
    for event in Parser::new_ext(source, options) {
        let safe = match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::SoftBreak => Event::HardBreak,
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => own("<pre>"),
            Event::End(TagEnd::HtmlBlock | TagEnd::CodeBlock) => own("</pre>"),
            // The page's outline is its own, so that no text passes for one of its sections.
            Event::Start(Tag::Heading { .. }) => own("<p class=\"heading\">"),
            Event::End(TagEnd::Heading(_)) => own("</p>"),
            // Alignment is written as a style attribute, which the page's policy forbids.
            Event::Start(Tag::Table(_)) => Event::Start(Tag::Table(Vec::new())),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let web = dest_url.starts_with("https://") || dest_url.starts_with("http://");
                let linked = web && !links.contains(&true);
                links.push(linked);
                addresses += dest_url.len();
                if addresses > room {
                    return None;
                } else if !linked {
                    continue;
                }
                let (title, id) = ("".into(), "".into());
                Event::Start(Tag::Link { link_type: LinkType::Inline, dest_url, title, id })
            }
            Event::End(TagEnd::Link | TagEnd::Image) if links.pop() == Some(true) => {
                // A link with no words would be invisible.
                if let Some(Event::Start(Tag::Link { dest_url, .. })) = events.last() {
                    events.push(Event::Text(dest_url.clone()));
                }
                Event::End(TagEnd::Link)
            }
            Event::End(TagEnd::Link | TagEnd::Image) => continue,
            other => other,
        };
        events.push(safe);
    }
    let mut out = String::new();
    push_html(&mut out, events.into_iter());
    Some(out)
}
