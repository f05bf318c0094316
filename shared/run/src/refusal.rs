use sprag_chart::Halt;

use crate::Name;

/// Why a step or a view gave no result. The run is unchanged in every case.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    /// It needs something kept outside the run.
    #[error("{0:?} is not loaded")]
    Needs(Need),
    /// It names something that the run does not have.
    #[error("{0}")]
    Unknown(String),
    /// It is late, or differs from what was sent under the same name, or a guard refused it.
    #[error("{0}")]
    Conflict(String),
    /// Its event or data is wrong, or an expression failed on it.
    #[error("{cause}")]
    Invalid {
        /// What is wrong.
        cause: String,
        /// For a pick, those that would have been taken.
        allowed: Vec<String>,
    },
    /// It speaks for a turn or an order of another workspace.
    #[error("{0}")]
    Forbidden(String),
    /// It comes from a sandbox that has been stopped or replaced.
    #[error("this sandbox has been stopped or replaced, and should exit")]
    Superseded,
    /// It names a new commit and does not bring its diff.
    #[error("the run holds no diff for this commit; send it again with one")]
    NoDiff,
}

/// Something kept outside a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    /// The large value with this digest.
    Value(String),
    /// What history says of this name, if anything.
    Settled(Name),
    /// The definition with this hash.
    Definition(String),
}

impl Refusal {
    pub(crate) fn invalid(cause: impl Into<String>) -> Self {
        Self::Invalid { cause: cause.into(), allowed: Vec::new() }
    }
}

impl From<Halt> for Refusal {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Missing(digest) => Self::Needs(Need::Value(digest)),
            Halt::Failed(cause) => Self::invalid(cause),
        }
    }
}
