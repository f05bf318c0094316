//! What an author claims of a chart, for `check` to prove.

use crate::{StateId, source::Position};

/// A search keeps one bit for each.
pub(crate) const MOST_RULES: usize = 64;

#[derive(Debug)]
pub(crate) struct Rule {
    pub at: Position,
    /// The claim in words.
    pub text: String,
    pub claim: Claim,
}

#[derive(Debug)]
pub(crate) enum Claim {
    /// `state` is entered only after `event` at `at`, with none of `since` active in between.
    /// Without an event, it is after `at` is done.
    Entry { state: StateId, event: Option<String>, at: StateId, since: Vec<StateId> },
    /// No two of these are active at once.
    Apart(Vec<StateId>),
    /// Every cycle that spends has a person or a count on it.
    BoundedLoops,
}

impl Claim {
    pub fn states(&self) -> Vec<StateId> {
        match self {
            Self::Entry { state, at, since, .. } => [&[*state, *at], &since[..]].concat(),
            Self::Apart(states) => states.clone(),
            Self::BoundedLoops => Vec::new(),
        }
    }
}
