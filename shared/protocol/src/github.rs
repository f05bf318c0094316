//! What a workflow asks of GitHub, and what GitHub tells a run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An issue or a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Subject {
    /// Its repository, as `owner/name`.
    pub repo: String,
    /// Its number.
    pub number: u64,
}

impl std::fmt::Display for Subject {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

/// The arguments of a `github` invocation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    /// The repository, as `owner/name`; else that of the run's subject.
    pub repo: Option<String>,
    /// The issue or pull request; else the pull request that the run opened, else its subject.
    pub number: Option<u64>,
    /// What to do.
    pub action: Action,
}

/// What the App can do. Each is safe to repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    /// Posts this text.
    Comment(String),
    /// Adds and removes labels.
    Label {
        /// To add.
        #[serde(default)]
        add: Vec<String>,
        /// To remove.
        #[serde(default)]
        remove: Vec<String>,
    },
    /// Opens a pull request for a branch, or updates the one that is open.
    PullRequest {
        /// Its title.
        title: String,
        /// Its description.
        body: Option<String>,
        /// The branch; else the workspace's.
        head: Option<String>,
        /// The branch to merge into; else the repository's default.
        base: Option<String>,
        /// Whether it opens as a draft.
        #[serde(default)]
        draft: bool,
        /// The one issue that merging it closes.
        closes: Option<u64>,
    },
    /// Reads how a commit's checks stand, with the output of those that failed.
    Checks {
        /// The commit.
        commit: String,
    },
    /// Merges a pull request, if its head is still this commit.
    Merge {
        /// The commit that was approved.
        commit: String,
        /// `merge`, `squash` or `rebase`; else the first that the repository allows.
        method: Option<String>,
    },
    /// Finds the repository's issues and pull requests that match this query.
    Search(String),
}

/// What a gate's `github` mapping can name.
pub const SIGNALS: [&str; 9] = [
    "review.approved",
    "review.changes_requested",
    "review.commented",
    "checks.passed",
    "checks.failed",
    "comment",
    "pushed",
    "merged",
    "closed",
];

/// Why something that was said on GitHub moved nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhyNot {
    /// A review names a commit that is no longer the one under review.
    EarlierCommit(String),
    /// Its author has reviewed since.
    Overtaken,
    /// A command was written before its gate was announced.
    Unannounced,
    /// A command came while no gate was open.
    NoGate,
    /// The run ended first.
    Ended,
    /// The run refused it, in these words.
    Refused(String),
}

/// A custodian's request for a token to one of its workspace's repositories.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Need {
    /// The repository's URL.
    pub url: String,
    /// Whether it is for a push.
    pub write: bool,
}

/// The reply to a [`Need`].
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Lent {
    /// The token, unless the repository is not one of the App's.
    pub token: Option<String>,
}
