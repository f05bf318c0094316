//! Named tokens, and what each may do.

use std::{fmt, str::FromStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::IntoDeserializer};

use crate::Time;

/// A kind of thing that a token may do. Each but `work` includes `read`, and `admin` includes all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// Look at workflows and runs.
    Read,
    /// Start runs.
    Start,
    /// Answer gates.
    Answer,
    /// Steer, pause, resume, cancel, retry and attach.
    Steer,
    /// Take and complete workers' tasks.
    Work,
    /// Push workflows and migrate runs; and, if it is not limited, manage tokens.
    Admin,
}

/// What a token may do.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    /// Its scopes.
    pub scopes: Vec<Scope>,
    /// The workflows that it is limited to. Without these or `queues`, it has no limit.
    #[serde(default)]
    pub workflows: Vec<String>,
    /// The queues that it is limited to.
    #[serde(default)]
    pub queues: Vec<String>,
}

/// A named token.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Token {
    /// What runs record of whoever holds it.
    pub name: String,
    /// What it may do.
    pub grant: Grant,
    /// When it was made.
    pub created_at: Time,
    /// The token itself, which is shown once and stored only as a hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

impl Grant {
    /// Whether it has this scope, on whatever it is limited to.
    pub fn has(&self, scope: Scope) -> bool {
        let includes = |own: &Scope| {
            *own == scope || *own == Scope::Admin || (scope == Scope::Read && *own != Scope::Work)
        };
        self.scopes.iter().any(includes)
    }

    /// Whether it reaches every workflow and queue.
    pub fn is_unlimited(&self) -> bool {
        self.workflows.is_empty() && self.queues.is_empty()
    }

    /// Whether it reaches this workflow.
    pub fn reaches(&self, workflow: &str) -> bool {
        self.is_unlimited() || self.workflows.iter().any(|one| one == workflow)
    }

    /// Whether it is an admin's with no limit.
    pub fn is_owner(&self) -> bool {
        self.has(Scope::Admin) && self.is_unlimited()
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Scope {
    type Err = serde::de::value::Error;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::deserialize(word.into_deserializer())
    }
}
