use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::string;
use crate::{
    command::{self, Command},
    text,
};

/// The sorts of thing that a gate can wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// A review that approves.
    Approved,
    /// A review that asks for changes.
    ChangesRequested,
    /// A review that does neither.
    Commented,
    /// One of a commit's checks finished. [`App::checks`](crate::App::checks) says how all stand.
    ChecksChanged,
    /// A new comment in the conversation.
    Comment,
    /// A pull request has a new head.
    Pushed,
    /// A pull request was merged.
    Merged,
    /// An issue was closed, or a pull request was without being merged.
    Closed,
}

impl Kind {
    /// Its name among [`SIGNALS`](sprag_protocol::github::SIGNALS). Changed checks have none yet.
    pub fn name(self) -> Option<&'static str> {
        Some(match self {
            Self::Approved => "review.approved",
            Self::ChangesRequested => "review.changes_requested",
            Self::Commented => "review.commented",
            Self::ChecksChanged => return None,
            Self::Comment => "comment",
            Self::Pushed => "pushed",
            Self::Merged => "merged",
            Self::Closed => "closed",
        })
    }
}

/// Something that a gate can wait for. Whether its author may say it is for the caller to ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    /// What happened.
    pub kind: Kind,
    /// The login of whoever did it.
    pub author: String,
    /// A comment's or review's words, cleaned, without the review's inline comments.
    pub text: String,
    /// The commit that was reviewed, checked or pushed, or the head when it closed.
    pub commit: Option<String>,
    /// Its page.
    pub url: Option<String>,
    /// A review's id.
    pub review: Option<u64>,
    /// A comment's id.
    pub comment: Option<u64>,
    /// The command in a comment or review.
    pub command: Option<Command>,
}

impl Signal {
    /// An edit is no signal: anyone who can write to a repository can edit others' words.
    pub(super) fn read(event: &str, payload: &Value) -> Option<Self> {
        let (pull, review) = (&payload["pull_request"], &payload["review"]);
        let head = &pull["head"]["sha"];
        let (kind, item, commit) = match (event, payload["action"].as_str().unwrap_or_default()) {
            ("issue_comment", "created") => (Kind::Comment, &payload["comment"], &Value::Null),
            ("pull_request_review", "submitted") => {
                let kind = match review["state"].as_str()?.to_lowercase().as_str() {
                    "approved" => Kind::Approved,
                    "changes_requested" => Kind::ChangesRequested,
                    "commented" => Kind::Commented,
                    _ => return None,
                };
                (kind, review, &review["commit_id"])
            }
            ("check_run" | "check_suite", "completed") => {
                (Kind::ChecksChanged, &payload[event], &payload[event]["head_sha"])
            }
            ("status", _) if payload["state"].as_str()? != "pending" => {
                (Kind::ChecksChanged, payload, &payload["sha"])
            }
            ("pull_request", "synchronize") => {
                (Kind::Pushed, pull, payload.get("after").unwrap_or(head))
            }
            ("pull_request", "closed") if pull["merged"] == true => (Kind::Merged, pull, head),
            ("pull_request", "closed") => (Kind::Closed, pull, head),
            ("issues", "closed") => (Kind::Closed, &payload["issue"], &Value::Null),
            _ => return None,
        };
        let reviewed = event == "pull_request_review";
        let written = reviewed || kind == Kind::Comment;
        let body = item["body"].as_str().filter(|_| written).unwrap_or_default();
        let author = if written { &item["user"] } else { &payload["sender"] };
        Some(Self {
            kind,
            author: string(&author["login"]).unwrap_or_default(),
            text: text::clean(body),
            commit: string(commit),
            url: string(&item["html_url"]).or_else(|| string(&item["target_url"])),
            review: item["id"].as_u64().filter(|_| reviewed),
            comment: item["id"].as_u64().filter(|_| kind == Kind::Comment),
            command: command::parse(body),
        })
    }
}
