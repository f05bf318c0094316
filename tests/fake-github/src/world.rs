//! Everything that the fake remembers.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::Value;

use crate::{Check, Clock, Delivery, auth::Grant, faults::Faults, git::Git};

pub struct World {
    pub hub: Hub,
    pub repos: Vec<RepoState>,
}

/// What belongs to no one repository.
pub struct Hub {
    pub url: String,
    pub root: PathBuf,
    pub clock: Clock,
    pub ahead: TimeDelta,
    last_stamp: i64,
    last_id: u64,
    pub tokens: HashMap<String, Grant>,
    pub codes: Vec<String>,
    pub queue: Vec<Delivery>,
    /// Each attempt at a delivery, oldest first, as the API lists it.
    pub attempts: Vec<(Value, Delivery)>,
    pub faults: Faults,
    pub requests: Vec<String>,
    pub violations: Vec<String>,
}

pub struct RepoState {
    pub id: u64,
    pub name: String,
    pub installation: u64,
    pub git: Git,
    pub roles: HashMap<String, String>,
    pub merge_methods: Vec<String>,
    pub merges_blocked: Option<String>,
    pub issues: BTreeMap<u64, Issue>,
    pub comments: Vec<Comment>,
    pub reviews: Vec<Review>,
    pub checks: Vec<CheckRun>,
    /// The latest for each commit and context.
    pub statuses: Vec<Value>,
}

/// An issue or a pull request.
#[derive(Clone, Debug)]
pub struct Issue {
    /// Its number.
    pub number: u64,
    /// Who opened it.
    pub author: String,
    /// Its title.
    pub title: String,
    /// Its description, with any marker.
    pub body: String,
    /// Its labels.
    pub labels: Vec<String>,
    /// Whether it is open.
    pub open: bool,
    /// What only a pull request has.
    pub pull: Option<Pull>,
    pub(crate) created_at: String,
    pub(crate) updated_at: String,
}

/// The branches of a pull request.
#[derive(Clone, Debug)]
pub struct Pull {
    /// The head branch.
    pub branch: String,
    /// The head commit.
    pub sha: String,
    /// The branch to merge into.
    pub base: String,
    /// Whether it is a draft.
    pub draft: bool,
    /// Whether its branch is in its author's fork.
    pub fork: bool,
    /// The commit that merged it.
    pub merged: Option<String>,
}

pub struct Comment {
    pub id: u64,
    pub number: u64,
    pub author: String,
    pub body: String,
    pub created_at: String,
    pub updated_at: String,
    pub reactions: Vec<String>,
    pub read: bool,
}

pub struct Review {
    pub number: u64,
    pub json: Value,
    pub inline: Vec<Value>,
}

pub struct CheckRun {
    pub id: u64,
    pub sha: String,
    /// Its conclusion is empty while it runs.
    pub check: Check,
    pub at: String,
}

/// One repository, with the means to tell of what happens in it.
pub struct Site<'a> {
    pub hub: &'a mut Hub,
    pub repo: &'a mut RepoState,
}

impl World {
    pub fn new(url: String, root: PathBuf) -> Self {
        let hub = Hub {
            url,
            root,
            clock: Arc::new(Utc::now),
            ahead: TimeDelta::zero(),
            last_stamp: 0,
            last_id: 1000,
            tokens: HashMap::new(),
            codes: Vec::new(),
            queue: Vec::new(),
            attempts: Vec::new(),
            faults: Faults::default(),
            requests: Vec::new(),
            violations: Vec::new(),
        };
        Self { hub, repos: Vec::new() }
    }

    pub fn site(&mut self, name: &str) -> Option<Site<'_>> {
        let repo = self.repos.iter_mut().find(|repo| repo.name.eq_ignore_ascii_case(name))?;
        Some(Site { hub: &mut self.hub, repo })
    }
}

impl Hub {
    pub fn api(&self) -> String {
        format!("{}/api/v3", self.url)
    }

    pub fn now(&self) -> DateTime<Utc> {
        (self.clock)() + self.ahead
    }

    /// GitHub's times are whole seconds. People are slower than tests, so each stamp is at least a
    /// second after the last, even if that runs ahead of the clock.
    pub fn stamp(&mut self) -> String {
        self.last_stamp = self.now().timestamp().max(self.last_stamp + 1);
        timestamp(DateTime::from_timestamp(self.last_stamp, 0).expect("a time in range"))
    }

    pub fn id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}

impl RepoState {
    pub fn owner(&self) -> &str {
        self.name.split_once('/').expect("a repository is named owner/name").0
    }

    pub fn short_name(&self) -> &str {
        &self.name[self.owner().len() + 1..]
    }

    pub fn pull(&self, number: u64) -> Option<&Pull> {
        self.issues.get(&number)?.pull.as_ref()
    }

    pub fn pulls(&self) -> impl DoubleEndedIterator<Item = (&Issue, &Pull)> {
        self.issues.values().filter_map(|issue| Some((issue, issue.pull.as_ref()?)))
    }
}

pub fn timestamp(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
