use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Error;

/// A repository's name, checked so that it cannot change the path or query that it is put in.
#[derive(Clone, Copy)]
pub(crate) struct Repo<'a> {
    pub owner: &'a str,
    pub name: &'a str,
}

impl<'a> Repo<'a> {
    pub fn parse(full_name: &'a str) -> Result<Self, Error> {
        let plain = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match full_name.split_once('/') {
            Some((owner, name)) if plain(owner) && plain(name) => Ok(Self { owner, name }),
            _ => Err(Error::Invalid(format!("`{full_name}` is not a repository's owner/name"))),
        }
    }
}

impl std::fmt::Display for Repo<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

/// Encodes a query's value.
pub(crate) fn encode(text: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Encodes one segment of a path. No encoding keeps a URL from resolving dots, so they are refused.
pub(crate) fn segment(text: &str) -> Result<String, Error> {
    match text {
        "" | "." | ".." => Err(Error::Invalid(format!("`{text}` names nothing on GitHub"))),
        _ => Ok(encode(text)),
    }
}
