//! Which run an issue, a pull request or a branch belongs to: one for each workflow.

use axum::http::StatusCode;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_chart::Definition;
use sprag_protocol::{RunId, Time, github::Subject};
use sprag_run::Run;
use sprag_store::{Record, Span};

use crate::{Error, Service, records::Held};

pub(crate) const SUBJECT: &str = "subject";
/// A claim is made just before its run. One this old whose run is not there never will have one.
const ABANDONED_AFTER: TimeDelta = TimeDelta::minutes(2);
/// Sorts before every workflow's name.
const CLOSED: &str = "#closed";
/// For a closing or a branch, which only bridge the time that a delivery can be late by.
const KEPT_FOR: TimeDelta = TimeDelta::days(7);
/// A claim is looked at this often, since its run may never hear of a pull request that it opened.
const CHECKED_AFTER: TimeDelta = TimeDelta::days(91);

#[derive(Serialize, Deserialize)]
struct Claim {
    run: RunId,
    at: Time,
}

pub(super) fn of_subject(Subject { repo, number }: &Subject) -> String {
    format!("{SUBJECT}#{}#{number}", repo.to_lowercase())
}

/// A check or a review can come before a run has heard which pull request it opened.
pub(super) fn of_branch(repo: &str, branch: &str) -> String {
    format!("{SUBJECT}#{}@{branch}", repo.to_lowercase())
}

fn is_branch(partition: &str) -> bool {
    partition.contains('@')
}

fn branches(run: &Run) -> Vec<String> {
    run.subject()
        .iter()
        .flat_map(|subject| run.plans().map(|plan| of_branch(&subject.repo, &plan.branch)))
        .collect()
}

impl Service {
    /// Makes a run its workflow's one live run on its subject. 409 says that another is.
    pub(crate) async fn claim_subject(
        &self,
        definition: &Definition,
        run: &Run,
    ) -> Result<(), Error> {
        let Some(subject) = &run.origin().subject else { return Ok(()) };
        let (partition, name, now) = (of_subject(subject), &definition.root().name, self.now());
        let mut claim = self
            .fetch(&partition, name)
            .await?
            .unwrap_or_else(|| Held::new(&partition, name, Claim { run: run.id(), at: now }));
        let holder = claim.value.run;
        let racing =
            || Error::unavailable(format!("another run of `{name}` is starting on {subject}"));
        if holder != run.id() {
            match self.is_live(holder).await? {
                Some(true) => {
                    return Err(Error::new(
                        StatusCode::CONFLICT,
                        format!(
                            "run {} of `{name}` is already at work on {subject}",
                            holder.short()
                        ),
                    ));
                }
                _ if now - claim.value.at < ABANDONED_AFTER
                    && self.load(holder).await?.is_none_or(|run| !run.run.status().is_over()) =>
                {
                    return Err(racing());
                }
                _ => {}
            }
        }
        claim.value = Claim { run: run.id(), at: now };
        if !self.keep(&mut claim.due(now + CHECKED_AFTER)).await? {
            return Err(racing());
        }
        for branch in branches(run) {
            self.follow(branch, name, run.id()).await?;
        }
        Ok(())
    }

    /// Sends a run what is said of a pull request or a branch that is its own.
    pub(super) async fn follow(
        &self,
        partition: String,
        workflow: &str,
        run: RunId,
    ) -> Result<(), Error> {
        let (life, now) =
            (if is_branch(&partition) { KEPT_FOR } else { CHECKED_AFTER }, self.now());
        self.put(Held::new(partition, workflow, Claim { run, at: now }).due(now + life)).await
    }

    /// The latest run of each workflow there, ended or not.
    pub(super) async fn claimants(&self, partition: &str) -> Result<Vec<RunId>, Error> {
        let claims =
            self.fetch_all::<Claim>(Span { from: "$", ..Span::all(partition) }, usize::MAX).await?;
        Ok(claims.into_iter().map(|claim| claim.value.run).collect())
    }

    /// Erases one of a subject's records that is due, unless it is the claim of a run that is still there.
    pub(crate) async fn expire_subject(&self, record: Record) -> Result<(), Error> {
        if record.sort != CLOSED && !is_branch(&record.partition) {
            let claim = Held::<Claim>::read(record.clone())?;
            if self.load(claim.value.run).await?.is_some() {
                return self.keep(&mut claim.due(self.now() + CHECKED_AFTER)).await.map(drop);
            }
        }
        self.erase(&record).await.map(drop)
    }

    /// Remembers a closing, so that an earlier event which is delivered later starts nothing.
    pub(super) async fn note_closing(&self, subject: &Subject, at: Time) -> Result<(), Error> {
        self.put(Held::new(of_subject(subject), CLOSED, at).due(self.now() + KEPT_FOR)).await
    }

    pub(super) async fn was_closed_after(
        &self,
        subject: &Subject,
        time: Time,
    ) -> Result<bool, Error> {
        Ok(self
            .fetch::<Time>(&of_subject(subject), CLOSED)
            .await?
            .is_some_and(|closed| closed.value > time))
    }
}
