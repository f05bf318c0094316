use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_chart::{End, Machine, Origin, TimerId};
use sprag_protocol::{
    RunId, SandboxId, Time, WorkspaceId, api::Status, is_default, usage::Usage, workspace::Plan,
};

use crate::{
    Refusal, Terms,
    call::Calling,
    conversation::Conversation,
    gate::Gate,
    github::OnGithub,
    job::Job,
    limits::Budget,
    outbox::{Lane, Outbox},
    sandbox::{Review, Sandbox},
    slot::Slot,
    turn::Turn,
    worker::WorkerTask,
};

/// How long an ended run is kept.
const RETENTION: TimeDelta = TimeDelta::days(90);

/// Everything that a run is, between two steps. Its size does not grow with its age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// How many steps it has taken.
    pub seq: u64,
    /// The hash of its definition.
    pub definition: String,
    /// When it started.
    pub started_at: Time,
    /// The fingerprint of its start.
    pub(crate) start: String,
    pub(crate) machine: Machine,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) terms: Terms,
    /// What its sandboxes used, bar the latest of each workspace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) spent: Usage,
    /// Set where it ended other than by its chart. The machine is then kept as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) halted: Option<Halted>,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Time>,
    /// Why its agents are stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) paused: Option<String>,
    /// The last visit's number.
    pub(crate) visits: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) gates: Vec<Gate>,
    /// Since when it has had an open gate without a break.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Time>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) turns: Vec<Turn>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conversations: Vec<Conversation>,
    /// The last conversation's number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) conversed: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) jobs: Vec<Job>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<Calling>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) tasks: Vec<WorkerTask>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) budget: Budget,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) slot: Slot,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) github: OnGithub,
    /// The last step before its latest retry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retried: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) sandboxes: Vec<Sandbox>,
    /// Workspaces lost since one was last filled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) losses: u32,
    /// The diff of the last workspace to be removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) last_review: Option<Review>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) outbox: Outbox,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Halted {
    Cancelled,
    Failed(String),
}

impl Run {
    pub(crate) fn new(
        origin: Origin,
        terms: Terms,
        definition: String,
        start: String,
        now: Time,
    ) -> Self {
        let (halted, ended_at, gates, waiting_since, turns, conversations) = Default::default();
        let (jobs, sandboxes, last_review, outbox) = Default::default();
        let (calls, tasks, budget, slot, github, retried) = Default::default();
        Self {
            seq: 0,
            started_at: now,
            machine: Machine::new(origin),
            visits: 0,
            losses: 0,
            conversed: 0,
            paused: None,
            spent: Usage::default(),
            terms,
            definition,
            start,
            halted,
            ended_at,
            gates,
            waiting_since,
            turns,
            conversations,
            jobs,
            calls,
            tasks,
            budget,
            slot,
            github,
            retried,
            sandboxes,
            last_review,
            outbox,
        }
    }

    /// Its id.
    pub fn id(&self) -> RunId {
        self.machine.origin.id
    }

    /// What it was started with.
    pub fn origin(&self) -> &Origin {
        &self.machine.origin
    }

    /// Where it stands.
    pub fn status(&self) -> Status {
        match (&self.halted, &self.machine.end) {
            (Some(Halted::Cancelled), _) => Status::Cancelled,
            (Some(Halted::Failed(_)), _) | (_, Some(End::Failed(_))) => Status::Failed,
            (_, Some(End::Done(_))) => Status::Done,
            (None, None) if self.slot == Slot::Queued => Status::Queued,
            (None, None) if self.paused.is_some() => Status::Paused,
            (None, None) => Status::Active,
        }
    }

    pub(crate) fn is_active(&self) -> bool {
        !self.status().is_over()
    }

    pub(crate) fn already_ended(&self) -> Refusal {
        Refusal::Conflict(format!("the run has already ended as {}", self.status()))
    }

    /// Whether it has begun and not ended.
    pub(crate) fn is_under_way(&self) -> bool {
        self.is_active() && self.slot != Slot::Queued
    }

    /// What its deployment and its parent decided for it.
    pub fn terms(&self) -> &Terms {
        &self.terms
    }

    /// The timer to fire before anything else is done at `now`.
    pub fn overdue_timer(&self, now: Time) -> Option<TimerId> {
        self.next_timer().filter(|(_, due)| *due <= now).map(|(id, _)| id)
    }

    fn next_timer(&self) -> Option<(TimerId, Time)> {
        self.machine.next_timer().filter(|_| self.is_under_way())
    }

    /// When it next needs a step that nobody will ask for, or else deleting.
    pub fn due_at(&self) -> Option<Time> {
        let timer = self.next_timer().map(|(_, due)| due);
        let sandboxes = self.sandboxes.iter().filter_map(Sandbox::due_at);
        let tasks = self.tasks.iter().map(|task| task.deadline().0);
        sandboxes
            .chain(tasks)
            .chain(timer)
            .chain(self.outbox.due_at())
            .chain(self.expires_at())
            .min()
    }

    /// Whether a lease ends then. Its holder nearly always finishes or renews it first.
    pub fn has_lease_ending(&self, at: Time) -> bool {
        self.outbox.has_lease_ending(at) || self.tasks.iter().any(|task| task.has_lease_ending(at))
    }

    /// When it is to be deleted. Only a run that has ended and left nothing behind is.
    pub fn expires_at(&self) -> Option<Time> {
        self.ended_at
            .filter(|_| self.sandboxes.is_empty() && self.outbox.is_empty())
            .map(|ended| ended + RETENTION)
    }

    /// The sandboxes that should be running now.
    pub fn running_sandboxes(&self) -> impl Iterator<Item = SandboxId> {
        let started = |sandbox: &&Sandbox| {
            sandbox.is_awake() && self.outbox.count(Lane::Workspace(sandbox.workspace)) == 0
        };
        self.sandboxes.iter().filter(started).map(Sandbox::id)
    }

    /// When the newest of the sandboxes that should be running was asked for.
    pub fn newest_sandbox(&self) -> Option<Time> {
        let since = |id: SandboxId| self.listen_to(id).ok().map(|sandbox| sandbox.since);
        self.running_sandboxes().filter_map(since).max()
    }

    /// What its workspaces are made of.
    pub fn plans(&self) -> impl Iterator<Item = &Plan> {
        self.machine.workspaces.iter().map(|workspace| &workspace.plan)
    }

    /// Whether it has a use for this workspace's volume.
    pub fn has_workspace(&self, workspace: WorkspaceId) -> bool {
        self.sandboxes.iter().any(|sandbox| sandbox.workspace == workspace)
    }

    /// Whether it wants this sandbox to be running.
    pub fn wants_sandbox(&self, id: SandboxId) -> bool {
        self.listen_to(id).is_ok()
    }

    /// The driver's id for a workspace's volume, once it has made one.
    pub fn volume(&self, workspace: WorkspaceId) -> Option<&str> {
        self.sandboxes.iter().find(|sandbox| sandbox.workspace == workspace)?.volume.as_deref()
    }

    /// What its agents have used.
    pub fn usage(&self) -> Usage {
        self.sandboxes.iter().fold(self.spent, |sum, sandbox| sum + sandbox.spent)
    }
}
