//! Work for the outside world, as data. Each entry is performed at least once, under a lease.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_protocol::{SandboxId, Time};

/// Outlasts a function's timeout, so that a second attempt begins only once the first is dead.
const LEASE: TimeDelta = TimeDelta::seconds(60);
const LONGEST_BACK_OFF: TimeDelta = TimeDelta::seconds(20);

/// What to do about a workspace. Each is safe to repeat, and includes ending older sandboxes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Start this sandbox.
    Start,
    /// End this sandbox, and keep its volume.
    Stop,
    /// End this sandbox and delete its volume.
    Remove,
}

/// An entry of the outbox.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// Its id within the run.
    pub id: u64,
    /// How many times it has been leased.
    pub attempt: u32,
    /// What to do.
    pub effect: Effect,
    /// To which sandbox.
    pub sandbox: SandboxId,
    /// When it may next be leased.
    not_before: Time,
}

/// How an attempt at a [`Task`] went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Performed {
    /// It is done.
    Done,
    /// The sandbox was started.
    Started {
        /// The driver's id for its volume.
        volume: String,
    },
    /// The sandbox's volume is gone, for this reason.
    Lost(String),
    /// It is worth trying again, for this reason.
    Later(String),
    /// It will never work, for this reason.
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outbox {
    tasks: Vec<Task>,
    /// The last task's id.
    added: u64,
}

impl Outbox {
    /// Adds a task in place of any older one for the same workspace.
    pub fn add(&mut self, effect: Effect, sandbox: SandboxId, now: Time) {
        self.tasks.retain(|task| task.sandbox.workspace != sandbox.workspace);
        self.added += 1;
        self.tasks.push(Task { id: self.added, attempt: 0, effect, sandbox, not_before: now });
    }

    pub fn has(&self, workspace: sprag_protocol::WorkspaceId) -> bool {
        self.tasks.iter().any(|task| task.sandbox.workspace == workspace)
    }

    pub fn due_at(&self) -> Option<Time> {
        self.tasks.iter().map(|task| task.not_before).min()
    }

    /// Leases every task that is free. Being part of the step, that costs no write of its own.
    pub fn lease(&mut self, now: Time) -> Vec<Task> {
        let free = self.tasks.iter_mut().filter(|task| task.not_before <= now);
        free.map(|task| {
            task.attempt += 1;
            task.not_before = now + LEASE;
            task.clone()
        })
        .collect()
    }

    pub fn reclaim(&mut self, now: Time) {
        self.tasks.iter_mut().for_each(|task| task.not_before = now);
    }

    /// Ends an attempt, unless a later one holds the lease.
    pub fn finish(
        &mut self,
        id: u64,
        attempt: u32,
        again: bool,
        now: Time,
        seed: u8,
    ) -> Option<Task> {
        let index = self.tasks.iter().position(|task| (task.id, task.attempt) == (id, attempt))?;
        if !again {
            return Some(self.tasks.remove(index));
        }
        let task = &mut self.tasks[index];
        // Runs that wait for the same room must not all come back at once, and leave it idle between.
        let wait = TimeDelta::milliseconds(250 << (attempt / 2).min(10)).min(LONGEST_BACK_OFF);
        task.not_before =
            now + TimeDelta::milliseconds(wait.num_milliseconds() * (256 + i64::from(seed)) / 512);
        // The same news a second time must find no attempt to end.
        task.attempt += 1;
        Some(task.clone())
    }
}
