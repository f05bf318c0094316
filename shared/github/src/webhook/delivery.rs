use serde::{Deserialize, Serialize};
use serde_json::Value;
use sprag_protocol::{Time, github::Subject};

use super::{Signal, string};

/// Who the App is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Its id.
    pub app_id: u64,
    /// Its slug. Without it, only its comments, issues and checks are known for its own.
    pub slug: Option<String>,
}

impl Identity {
    /// Whether this is the login of the App's bot. No person's login can have brackets.
    pub fn has_login(&self, login: &str) -> bool {
        let slugs = self.slug.as_deref().zip(login.strip_suffix("[bot]"));
        slugs.is_some_and(|(own, other)| own.eq_ignore_ascii_case(other))
    }
}

/// Who set an event off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sender {
    /// Their login, which for an App ends in `[bot]`.
    pub login: String,
    /// Whether it is an App.
    pub bot: bool,
}

/// What sprag needs to know of any event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivery {
    /// The `X-GitHub-Event`.
    pub event: String,
    /// The payload's `action`.
    pub action: Option<String>,
    /// The repository, as `owner/name`.
    pub repo: Option<String>,

    /// Who set it off. For a check, that can be whoever pushed.
    pub sender: Option<Sender>,
    /// Whether the App itself did this. Others' checks on the App's commits are not its own.
    pub own: bool,
    /// The issue or pull request. A status has none, nor has a check on a fork's commit.
    pub subject: Option<Subject>,
    /// Whether the subject is a pull request.
    pub on_pull: bool,
    /// When it happened, by GitHub's clock, to the second.
    pub at: Option<Time>,
    /// The branch that was proposed, checked or pushed, unless it is a fork's.
    pub branch: Option<String>,
    /// What it means to a gate.
    pub signal: Option<Signal>,
}

impl Delivery {
    /// Reads a payload as GitHub sent it, not yet cleaned. What it lacks is left empty.
    pub fn read(event: &str, payload: &Value, app: &Identity) -> Self {
        let repo = string(&payload["repository"]["full_name"]);
        let sender = string(&payload["sender"]["login"]).map(|login| Sender {
            bot: payload["sender"]["type"] == "Bot" || login.ends_with("[bot]"),
            login,
        });
        let pull = pull_number(event, payload);
        let number = pull.or(payload["issue"]["number"].as_u64());
        Self {
            event: event.into(),
            action: string(&payload["action"]),

            own: is_own(event, payload, sender.as_ref(), app),
            subject: repo.clone().zip(number).map(|(repo, number)| Subject { repo, number }),
            on_pull: pull.is_some() || payload["issue"]["pull_request"].is_object(),
            at: time(event, payload),
            branch: branch(event, payload),
            signal: Signal::read(event, payload),
            repo,
            sender,
        }
    }

    /// Whether a trigger's `event` or `event.action` names this.
    pub fn is(&self, name: &str) -> bool {
        match name.split_once('.') {
            Some((event, action)) => event == self.event && Some(action) == self.action.as_deref(),
            None => name == self.event,
        }
    }
}

fn is_own(event: &str, payload: &Value, sender: Option<&Sender>, app: &Identity) -> bool {
    let via = |item: &str| payload[item]["performed_via_github_app"]["id"] == app.app_id;
    let made = match (event, payload["action"].as_str()) {
        ("check_run" | "check_suite", Some("created" | "completed")) => {
            return payload[event]["app"]["id"] == app.app_id;
        }
        ("issue_comment", _) => via("comment"),
        ("issues", Some("opened")) => via("issue"),
        _ => false,
    };
    sender.is_some_and(|sender| sender.bot && made || app.has_login(&sender.login))
}

fn pull_number(event: &str, payload: &Value) -> Option<u64> {
    // A check also lists pull requests from this repository to others.
    let here = |pull: &&Value| pull["base"]["repo"]["id"] == payload["repository"]["id"];
    let listed = payload[event]["pull_requests"].as_array().and_then(|all| all.iter().find(here));
    listed.unwrap_or(&payload["pull_request"])["number"].as_u64()
}

fn time(event: &str, payload: &Value) -> Option<Time> {
    let places: &[&str] = match event {
        "push" => &["/repository/pushed_at"],
        _ if payload["action"] == "created" && payload["comment"].is_object() => {
            &["/comment/created_at"]
        }
        _ => &[
            "/comment/updated_at",
            "/review/submitted_at",
            "/check_run/completed_at",
            "/check_run/started_at",
            "/check_suite/updated_at",
            "/workflow_run/updated_at",
            "/pull_request/updated_at",
            "/issue/updated_at",
            "/updated_at",
        ],
    };
    places.iter().find_map(|place| match payload.pointer(place)? {
        Value::String(time) => time.parse().ok(),
        seconds => Time::from_timestamp(seconds.as_i64()?, 0),
    })
}

fn branch(event: &str, payload: &Value) -> Option<String> {
    match event {
        "push" => payload["ref"].as_str()?.strip_prefix("refs/heads/").map(str::to_owned),
        "check_run" => string(&payload[event]["check_suite"]["head_branch"]),
        "check_suite" => string(&payload[event]["head_branch"]),
        "status" => {
            let mut branches = payload["branches"].as_array()?.iter();
            string(&branches.find(|branch| branch["commit"]["sha"] == payload["sha"])?["name"])
        }
        _ => {
            let pull = &payload["pull_request"];
            string(&pull["head"]["ref"])
                .filter(|_| pull["head"]["repo"]["id"] == pull["base"]["repo"]["id"])
        }
    }
}
