//! When each workspace has a sandbox, and when its volume goes.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_chart::{Progress, Stored, Workspace};
use sprag_protocol::{
    InvocationId, SandboxId, Time, WorkspaceId, api::Status, is_default, sandbox::Again,
    usage::Usage,
};

use crate::{Effect, Refusal, Run, step::Stepper};

const IDLE_SECONDS: u32 = 300;
/// How long a sandbox has to stop a withdrawn order before it is ended whole.
const STOP_WITHIN: TimeDelta = TimeDelta::seconds(30);
/// How long a volume with unpushed work outlives its workspace.
const KEPT_FOR: TimeDelta = TimeDelta::days(7);

/// What the run knows of one workspace's volume and sandboxes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sandbox {
    pub workspace: WorkspaceId,
    pub generation: u32,
    pub life: Life,
    /// Why it has not started yet.
    pub waiting: Option<String>,
    /// Sandboxes that have died since one last got something done.
    pub deaths: u32,
    pub review: Option<Review>,
    /// The last commit to be pushed.
    pub pushed: Option<String>,
    /// Whether there is work that the head does not reach.
    pub elsewhere: bool,
    /// Whether the checkouts may have changed since they were last seen.
    pub unsure: bool,
    /// When this generation was asked for.
    pub since: Time,
    /// The driver's id for the volume, which tells it from a later one with the same name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
    /// What this generation has used.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spent: Usage,
    /// The people who keep it awake, each until a time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attached: Vec<(String, Time)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Life {
    Asleep,
    Awake {
        /// Withdrawn orders that may still be running, and when each must have stopped.
        stopping: Vec<(InvocationId, Time)>,
        /// Set while it has nothing to do.
        sleep_at: Option<Time>,
    },
    /// The workspace has ended, and its volume is kept until then.
    Kept(Time),
    Removing,
}

/// A diff, as the custodian made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Review {
    pub base: String,
    pub commit: String,
    pub text: Stored,
}

impl Sandbox {
    pub fn id(&self) -> SandboxId {
        SandboxId { workspace: self.workspace, generation: self.generation }
    }

    pub fn is_awake(&self) -> bool {
        matches!(self.life, Life::Awake { .. })
    }

    pub fn stopping(&self) -> &[(InvocationId, Time)] {
        match &self.life {
            Life::Awake { stopping, .. } => stopping,
            _ => &[],
        }
    }

    pub fn due_at(&self) -> Option<Time> {
        match &self.life {
            Life::Awake { stopping, sleep_at } => {
                let attached = self.attached.iter().map(|(_, until)| *until);
                stopping.iter().map(|(_, by)| *by).chain(*sleep_at).chain(attached).min()
            }
            Life::Kept(until) => Some(*until),
            Life::Asleep | Life::Removing => None,
        }
    }

    fn holds_work(&self, workspace: &Workspace) -> bool {
        let unpushed = workspace.head != workspace.base && workspace.head != self.pushed;
        workspace.ready && (unpushed || workspace.dirty || self.elsewhere || self.unsure)
    }
}

impl Run {
    pub(crate) fn sandbox_mut(&mut self, workspace: WorkspaceId) -> Option<&mut Sandbox> {
        self.sandboxes.iter_mut().find(|sandbox| sandbox.workspace == workspace)
    }

    /// Refuses any sandbox but one that should be running.
    pub(crate) fn listen_to(&self, id: SandboxId) -> Result<&Sandbox, Refusal> {
        self.sandboxes
            .iter()
            .find(|sandbox| sandbox.id() == id && sandbox.is_awake())
            .ok_or(Refusal::Superseded)
    }

    /// Keeps a sandbox until it says that a withdrawn order has stopped, and what that left behind.
    pub(crate) fn await_stop(&mut self, workspace: WorkspaceId, order: InvocationId, now: Time) {
        if let Some(Sandbox { life: Life::Awake { stopping, .. }, .. }) =
            self.sandbox_mut(workspace)
        {
            stopping.push((order, now + STOP_WITHIN));
        }
    }

    /// Ends a workspace's sandbox. Its turns go on in the next one.
    pub(crate) fn put_to_sleep(&mut self, workspace: WorkspaceId, now: Time) {
        let Some(sandbox) = self.sandbox_mut(workspace) else { return };
        (sandbox.life, sandbox.waiting) = (Life::Asleep, None);
        let id = sandbox.id();
        self.outbox.add(Effect::Stop(id), now);
        for turn in
            self.turns.iter_mut().filter(|turn| turn.speaker.workspace == workspace && turn.begun)
        {
            turn.run_again(Again::Resume);
        }
    }
}

impl Stepper<'_> {
    /// Ends each sandbox that has not stopped an order in time.
    pub fn enforce_deadlines(&mut self) -> Result<(), Refusal> {
        let late = |sandbox: &&Sandbox| sandbox.stopping().iter().any(|(_, by)| *by <= self.now);
        for id in self.run.sandboxes.iter().filter(late).map(Sandbox::id).collect::<Vec<_>>() {
            self.gone(id, "it did not stop an order in time")?;
        }
        Ok(())
    }

    pub fn track_sandboxes(&mut self) {
        if self.run.status() == Status::Queued {
            return;
        }
        for workspace in self.run.machine.workspaces.clone() {
            let open = self.run.is_active() && workspace.place.is_some();
            if self.run.sandbox_mut(workspace.id).is_none() {
                let (waiting, review, pushed, volume, spent, attached) = Default::default();
                self.run.sandboxes.push(Sandbox {
                    workspace: workspace.id,
                    generation: 0,
                    life: Life::Asleep,
                    deaths: 0,
                    elsewhere: false,
                    unsure: false,
                    since: self.now,
                    volume,
                    spent,
                    attached,
                    waiting,
                    review,
                    pushed,
                });
            }
            if open || self.run.is_attached(workspace.id) {
                self.serve(&workspace)
            } else {
                self.close(&workspace)
            }
        }
    }

    /// Wakes an open workspace that has work, and lets one that has none fall asleep.
    fn serve(&mut self, workspace: &Workspace) {
        let (run, now) = (&*self.run, self.now);
        let turns: Vec<_> =
            run.ordered_turns().filter(|turn| turn.speaker.workspace == workspace.id).collect();
        let awaited = run.machine.invocations.iter().any(|invocation| {
            matches!(invocation.progress, Progress::Waiting(_))
                && run
                    .machine
                    .workspace_at(self.definition, invocation.place)
                    .is_some_and(|own| own.id == workspace.id)
        });
        // After a loss a workspace is filled only when it is needed, or a bad URL would spin.
        let busy = (!workspace.ready && (run.losses == 0 || awaited))
            || run.is_attached(workspace.id)
            || turns.iter().any(|turn| turn.hold.is_none())
            || run.jobs.iter().any(|job| job.workspace == workspace.id);
        // A local sandbox costs nothing to start, or to keep while a pick is held.
        let idle = match (workspace.plan.idle_ms, run.origin().local.is_some()) {
            (Some(chosen), _) => Some(TimeDelta::milliseconds(chosen as i64)),
            (None, true) => turns.is_empty().then_some(TimeDelta::zero()),
            (None, false) => {
                Some(TimeDelta::seconds(run.terms.idle_seconds.unwrap_or(IDLE_SECONDS).into()))
            }
        };
        let reopened = run.is_active() && workspace.place.is_some();
        let sandbox = self.run.sandbox_mut(workspace.id).expect("it was just added");
        if reopened && matches!(sandbox.life, Life::Kept(_)) {
            (sandbox.life, sandbox.deaths) = (Life::Asleep, 0);
        }
        match &mut sandbox.life {
            Life::Asleep | Life::Kept(_) if busy => {
                (sandbox.generation, sandbox.since) = (sandbox.generation + 1, now);
                sandbox.life = Life::Awake { stopping: Vec::new(), sleep_at: None };
                let (id, spent) = (sandbox.id(), std::mem::take(&mut sandbox.spent));
                self.run.spent = self.run.spent + spent;
                self.run.outbox.add(Effect::Start(id), now);
            }
            Life::Awake { stopping, sleep_at } => {
                *sleep_at = idle
                    .filter(|_| !busy && stopping.is_empty())
                    .map(|idle| sleep_at.unwrap_or(now + idle));
                if sleep_at.is_some_and(|at| at <= now) {
                    self.run.put_to_sleep(workspace.id, now);
                }
            }
            _ => {}
        }
    }

    /// Removes a closed workspace, at once unless it holds work that was never pushed.
    fn close(&mut self, workspace: &Workspace) {
        let now = self.now;
        let sandbox = self.run.sandbox_mut(workspace.id).expect("it was just added");
        let (id, keep) = (sandbox.id(), sandbox.holds_work(workspace));
        let effect = match &mut sandbox.life {
            Life::Awake { stopping, sleep_at } if !stopping.is_empty() => return *sleep_at = None,
            Life::Kept(until) if *until > now => return,
            Life::Removing => return,
            _ if id.generation == 0 => return self.run.forget(workspace.id),
            Life::Asleep if keep => None,
            Life::Awake { .. } if keep => Some(Effect::Stop(id)),
            _ => Some(Effect::Remove(id)),
        };
        sandbox.waiting = None;
        sandbox.life = if effect == Some(Effect::Remove(id)) {
            Life::Removing
        } else {
            Life::Kept(now + KEPT_FOR)
        };
        if effect == Some(Effect::Remove(id)) {
            // No bookmark may open it again.
            let mut workspaces = self.run.machine.workspaces.iter_mut();
            workspaces.find(|one| one.id == workspace.id).expect("it is being closed").ready =
                false;
        }
        if let Some(effect) = effect {
            self.run.outbox.add(effect, now);
        }
    }
}

impl Run {
    /// Drops a workspace whose volume is gone. Its diff stays readable.
    pub(crate) fn forget(&mut self, workspace: WorkspaceId) {
        self.machine.workspaces.retain(|other| other.id != workspace);
        for sandbox in self.sandboxes.extract_if(.., |sandbox| sandbox.workspace == workspace) {
            self.spent = self.spent + sandbox.spent;
            self.last_review = sandbox.review.or(self.last_review.take());
        }
    }
}
