//! What starts a run.

use std::sync::Arc;

use serde_json::json;
use sprag_protocol::{Object, Time, github::Subject};

use crate::{
    Chart, Halt,
    convert::{self, arguments},
    expression::{Expression, Scope, Template},
};

/// One of a workflow's `triggers`.
#[derive(Debug)]
pub struct StartTrigger {
    /// What sets it off.
    pub cause: Cause,
    pub(crate) schedule: Option<Box<croner::Cron>>,
    pub(crate) condition: Option<Arc<Expression>>,
    pub(crate) input: Template,
    pub(crate) subject: Option<Template>,
}

/// What sets a trigger off.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A webhook.
    Github {
        /// Its event.
        event: String,
        /// Its action; else any.
        action: Option<String>,
    },
    /// `/sprag WORD`, with the word in lower case.
    Command(String),
    /// A schedule in UTC, as it was written.
    Cron(String),
}

/// What a trigger starts a run with.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    /// The input, already admitted.
    pub input: Object,
    /// The trigger's `subject`; else the payload's issue or pull request.
    pub subject: Option<Subject>,
}

impl StartTrigger {
    /// Whether it listens to this webhook.
    pub fn hears(&self, event: &str, action: Option<&str>) -> bool {
        matches!(&self.cause, Cause::Github { event: own, action: wanted }
            if own == event && wanted.as_deref().is_none_or(|wanted| Some(wanted) == action))
    }

    /// Whether it listens to `/sprag WORD`.
    pub fn obeys(&self, word: &str) -> bool {
        matches!(&self.cause, Cause::Command(own) if *own == word.to_lowercase())
    }

    /// The first time after `time` on its schedule, if it has one.
    pub fn next_after(&self, time: Time) -> Option<Time> {
        let second = Time::from_timestamp(time.timestamp(), 0)?;
        self.schedule.as_ref()?.find_next_occurrence(&second, false).ok()
    }
}

impl Chart {
    /// What one of this chart's triggers starts for `payload`, or nothing if its `if` does not hold.
    pub fn fire(&self, trigger: &StartTrigger, payload: &Object) -> Result<Option<Start>, String> {
        let scope = Scope { payload: Some(payload), ..Scope::of(&self.params) };
        let start = || {
            if !trigger.condition.as_ref().map_or(Ok(true), |one| one.matches(&scope))? {
                return Ok(None);
            }
            let input =
                trigger.input.read(&scope, |value| self.input.admit(convert::object(value)?))?;
            let subject = match &trigger.subject {
                Some(subject) => subject.read(&scope, arguments::subject)?,
                None => subject_of(payload),
            };
            Ok(Some(Start { input, subject }))
        };
        start().map_err(|halt: Halt| halt.to_string())
    }
}

fn subject_of(payload: &Object) -> Option<Subject> {
    let about =
        ["issue", "pull_request"].iter().find_map(|key| payload.get(*key)?.get("number"))?;
    let repo = payload.get("repository")?.get("full_name")?;
    arguments::subject(json!({ "repo": repo, "number": about })).ok()?
}
