//! What a run has to do with GitHub: its subjects, what is said there, and its status comment.

mod signals;

use serde::{Deserialize, Serialize};
use serde_json::json;
use sprag_chart::{Definition, Invoke, Stored, digest};
use sprag_protocol::{
    InvocationId, Time,
    github::{Action, Request, Subject},
    is_default,
};

pub use self::signals::Heard;
use self::signals::Inbox;
use crate::{Effect, Performed, Refusal, Run, outbox::Lane, step::Stepper};

/// Spending alone brings the status comment up to date once for each this many dollars.
const COST_STEP: f64 = 0.5;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct OnGithub {
    /// The pull request that it opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pull: Option<Subject>,
    /// The status comment's id.
    #[serde(skip_serializing_if = "Option::is_none")]
    comment: Option<u64>,
    /// The outline that the comment shows.
    shown: String,
    /// When each open visit was first shown there, by GitHub's clock.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    announced: Vec<(u64, Time)>,
    #[serde(skip_serializing_if = "is_default")]
    inbox: Inbox,
}

/// The output of an [`Effect::Status`].
#[derive(Serialize, Deserialize)]
pub struct Announced {
    /// The comment's id.
    pub comment: u64,
    /// When GitHub wrote it.
    pub at: Time,
    /// The visits that it shows.
    pub visits: Vec<u64>,
    /// The run's [`outline`](Run::outline) when it was written.
    pub outline: String,
}

impl Run {
    /// The issue or pull request that it was started for, or else the pull request that it opened.
    pub fn subject(&self) -> Option<&Subject> {
        self.origin().subject.as_ref().or(self.github.pull.as_ref())
    }

    /// The pull request that it opened.
    pub fn pull_request(&self) -> Option<&Subject> {
        self.github.pull.as_ref()
    }

    /// Its status comment's id.
    pub fn status_comment(&self) -> Option<u64> {
        self.github.comment
    }

    /// Changes when the status comment is worth an edit.
    pub fn outline(&self) -> String {
        let visits: Vec<_> = self.gates.iter().map(|gate| gate.visit).collect();
        let working = self.ordered_turns().next().is_some();
        let cost = (self.usage().dollars / COST_STEP) as u64;
        let outline = json!([self.status(), visits, working, cost, self.paused, self.github.pull]);
        digest(outline.to_string().as_bytes())[..8].to_owned()
    }

    /// For each open gate, in order, what on GitHub sends which of its events.
    pub fn mappings<'d>(&self, definition: &'d Definition) -> Vec<Vec<(&'d str, &'d str)>> {
        let of_gate =
            |gate| match &self.machine.state(definition, self.locate(definition, gate).0).invoke {
                Some(Invoke::Gate { github, .. }) => {
                    github.iter().map(|one| (one.signal.as_str(), one.event.as_str())).collect()
                }
                _ => Vec::new(),
            };
        self.gates.iter().map(of_gate).collect()
    }

    pub(crate) fn complete_request(
        &self,
        definition: &Definition,
        id: InvocationId,
        mut request: Request,
    ) -> Request {
        let usual = self.github.pull.as_ref().or(self.subject());
        let repo = request.repo.take().or(usual.map(|subject| subject.repo.clone()));
        let there = usual.filter(|subject| {
            repo.as_ref().is_some_and(|repo| repo.eq_ignore_ascii_case(&subject.repo))
        });
        if let Action::PullRequest { head: head @ None, .. } = &mut request.action {
            let workspace = self
                .machine
                .invocation(id)
                .and_then(|one| self.machine.workspace_at(definition, one.place));
            *head = workspace.map(|workspace| workspace.plan.branch.clone());
        }
        Request {
            repo,
            number: request.number.or(there.map(|subject| subject.number)),
            action: request.action,
        }
    }
}

impl Stepper<'_> {
    pub fn note_pull_request(&mut self, id: InvocationId, output: &Stored) -> Result<(), Refusal> {
        if let Some(crate::Call::Github(Request {
            repo: Some(repo),
            action: Action::PullRequest { .. },
            ..
        })) = self.run.call(self.definition, &self.known.values, id)?
            && let Some(number) = self.known.values.get(output)?["number"].as_u64()
        {
            self.run.github.pull = Some(Subject { repo, number });
        }
        Ok(())
    }

    pub fn track_status(&mut self) {
        let run = &mut *self.run;
        if run.subject().is_some() {
            run.github
                .announced
                .retain(|(visit, _)| run.gates.iter().any(|gate| gate.visit == *visit));
            if run.outbox.count(Lane::Status) == 0 && run.outline() != run.github.shown {
                run.outbox.add(Effect::Status, self.now);
            }
        }
    }

    pub fn announced(&mut self, outcome: &Performed) -> Result<(), Refusal> {
        match outcome {
            Performed::Output(output) => {
                let Announced { comment, at, mut visits, outline } =
                    self.known.values.decode(output)?;
                let github = &mut self.run.github;
                visits.retain(|visit| github.announced.iter().all(|(earlier, _)| earlier != visit));
                github.announced.extend(visits.into_iter().map(|visit| (visit, at)));
                (github.comment, github.shown) = (Some(comment), outline);
            }
            Performed::Refused(reason) => {
                self.feed.push(json!({ "type": "error", "reason": format!("the status comment could not be written: {reason}") }));
                self.run.github.shown = self.run.outline();
            }
            _ => {}
        }
        Ok(())
    }
}
