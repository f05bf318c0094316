//! Work for the outside world, as data. Each entry is performed at least once, under a lease.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_chart::Stored;
use sprag_protocol::{
    InvocationId, SandboxId, Time, WorkspaceId,
    github::{Subject, WhyNot},
    is_default,
};

use crate::Ticket;

/// Outlasts a function's timeout, so that a second attempt begins only once the first is dead.
const LEASE: TimeDelta = TimeDelta::seconds(60);
const LONGEST_BACK_OFF: TimeDelta = TimeDelta::seconds(20);
/// Whoever leases tasks performs them all at once.
const MOST_LEASED: usize = 16;

/// What to do. Each is safe to repeat, but for an `http` invocation that is not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Start this sandbox, once every older one is gone.
    Start(SandboxId),
    /// End this sandbox and any older one, and keep its volume.
    Stop(SandboxId),
    /// End this sandbox and delete its volume.
    Remove(SandboxId),
    /// Carry out an `http` or `github` invocation, or start a child run.
    Invoke(InvocationId),
    /// Cancel the child run of this invocation.
    CancelChild(InvocationId),
    /// Tell its parent how this run ended.
    TellParent,
    /// Offer a task to workers.
    Enqueue(Ticket),
    /// Take back that offer.
    Dequeue(Ticket),
    /// Join the line for one of the workflow's slots.
    AskForSlot,
    /// Leave that line, or give the slot back.
    FreeSlot,
    /// Add what has been spent to the workflow's day.
    Tally,
    /// Bring the status comment up to date.
    Status,
    /// Tell somebody on GitHub why nothing moved.
    Say {
        /// Where.
        on: Subject,
        /// Whom.
        to: String,
        /// What.
        why: WhyNot,
    },
}

/// Tasks in one lane are performed in order, one at a time.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lane {
    Workspace(WorkspaceId),
    Invocation(InvocationId),
    Parent,
    Slot,
    Tally,
    Status,
    Replies,
}

impl Effect {
    /// Whether it is left to `wake`, which has the time and the credentials for it.
    pub fn is_slow(&self) -> bool {
        matches!(
            self,
            Self::Invoke(_)
                | Self::CancelChild(_)
                | Self::TellParent
                | Self::FreeSlot
                | Self::Status
                | Self::Say { .. }
        )
    }

    fn lane(&self) -> Lane {
        match self {
            Self::Start(id) | Self::Stop(id) | Self::Remove(id) => Lane::Workspace(id.workspace),
            Self::Invoke(id) | Self::CancelChild(id) => Lane::Invocation(*id),
            Self::Enqueue(ticket) | Self::Dequeue(ticket) => Lane::Invocation(ticket.task),
            Self::TellParent => Lane::Parent,
            Self::AskForSlot | Self::FreeSlot => Lane::Slot,
            Self::Tally => Lane::Tally,
            Self::Status => Lane::Status,
            Self::Say { .. } => Lane::Replies,
        }
    }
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
    /// Whether an earlier attempt was never heard from, and so may have been carried out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub lapsed: bool,
    /// When it was added.
    pub added: Time,
    leased: bool,
    /// When it may next be leased.
    not_before: Time,
}

/// How an attempt at a [`Task`] went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Performed {
    /// It is done.
    Done,
    /// It is done, with this result.
    Output(Stored),
    /// The sandbox was started.
    Started {
        /// The driver's id for its volume.
        volume: String,
    },
    /// The sandbox's volume is gone, for this reason.
    Lost(String),
    /// It is worth trying again, for this reason.
    Later(String),
    /// It was not begun, and should be at this time.
    Deferred(Time),
    /// It will never work, for this reason.
    Refused(String),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Outbox {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tasks: Vec<Task>,
    /// The last task's id.
    added: u64,
}

impl Outbox {
    /// Adds a task. One for a workspace takes the place of any older one for it.
    pub fn add(&mut self, effect: Effect, now: Time) {
        if let lane @ Lane::Workspace(_) = effect.lane() {
            self.clear(lane);
        }
        self.added += 1;
        self.tasks.push(Task {
            id: self.added,
            attempt: 0,
            effect,
            lapsed: false,
            added: now,
            leased: false,
            not_before: now,
        });
    }

    pub fn clear(&mut self, lane: Lane) {
        self.tasks.retain(|task| task.effect.lane() != lane);
    }

    pub fn count(&self, lane: Lane) -> usize {
        self.tasks.iter().filter(|task| task.effect.lane() == lane).count()
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// The indexes of the tasks that are first in their lanes.
    fn fronts(&self) -> impl Iterator<Item = usize> {
        let is_first = |index: &usize| {
            let lane = self.tasks[*index].effect.lane();
            self.tasks[..*index].iter().all(|earlier| earlier.effect.lane() != lane)
        };
        (0..self.tasks.len()).filter(is_first)
    }

    pub fn due_at(&self) -> Option<Time> {
        let full = self.tasks.iter().filter(|task| task.leased).count() >= MOST_LEASED;
        self.fronts()
            .map(|index| &self.tasks[index])
            .filter(|task| task.leased || !full)
            .map(|task| task.not_before)
            .min()
    }

    pub fn has_lease_ending(&self, at: Time) -> bool {
        self.tasks.iter().any(|task| task.leased && task.not_before == at)
    }

    /// Leases the tasks that are free. Being part of the step, that costs no write of its own.
    pub fn lease(&mut self, now: Time, slow_too: bool) -> Vec<Task> {
        let mut room =
            MOST_LEASED.saturating_sub(self.tasks.iter().filter(|task| task.leased).count());
        let mut leased = Vec::new();
        for index in self.fronts().collect::<Vec<_>>() {
            let task = &mut self.tasks[index];
            if task.not_before <= now
                && (slow_too || !task.effect.is_slow())
                && (task.leased || room > 0)
            {
                room -= usize::from(!task.leased);
                task.lapsed |= task.leased;
                (task.attempt, task.leased, task.not_before) =
                    (task.attempt + 1, true, now + LEASE);
                leased.push(task.clone());
            }
        }
        leased
    }

    pub fn reclaim(&mut self, now: Time) {
        self.tasks.iter_mut().for_each(|task| task.not_before = now);
    }

    /// Ends an attempt, unless a later one holds the lease.
    pub fn finish(
        &mut self,
        id: u64,
        attempt: u32,
        outcome: &Performed,
        now: Time,
        seed: u8,
    ) -> Option<Task> {
        let index = self
            .tasks
            .iter()
            .position(|task| task.leased && (task.id, task.attempt) == (id, attempt))?;
        let not_before = match outcome {
            Performed::Deferred(until) => *until,
            // Runs that wait for the same room must not all come back at once, and leave it idle between.
            Performed::Later(_) => {
                let wait = TimeDelta::milliseconds(125 << attempt.min(10)).min(LONGEST_BACK_OFF);
                now + TimeDelta::milliseconds(
                    wait.num_milliseconds() * (256 + i64::from(seed)) / 512,
                )
            }
            _ => return Some(self.tasks.remove(index)),
        };
        let task = &mut self.tasks[index];
        (task.leased, task.not_before) = (false, not_before);
        Some(task.clone())
    }
}
