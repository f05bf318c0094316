//! Text on its way in, which must say no more than a person saw, and on its way out, which must
//! set nothing off.

mod characters;
mod inbound;
mod outbound;

pub use characters::visible;
pub use inbound::clean;
pub(crate) use inbound::{Hidden, unix_lines};
pub use outbound::{LIMIT, inert, inert_title};
pub(crate) use outbound::{MARKER, with_line};
use pulldown_cmark::{Options, Parser};

/// Reads Markdown with those of GitHub's extensions that change what is code or is hidden.
pub(crate) fn markdown(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_FOOTNOTES)
}
