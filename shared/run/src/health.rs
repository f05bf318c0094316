//! News of sandboxes from whoever starts and watches them.

use serde_json::json;
use sprag_chart::{Arrival, Event, Speaker};
use sprag_protocol::{
    SandboxId, WorkspaceId,
    sandbox::{Again, Health},
};

use crate::{Effect, Performed, Refusal, run::Halted, step::Stepper};

/// Sandboxes that may die in a row, with nothing done between, before their workspace is lost.
const MOST_DEATHS: u32 = 5;
/// Workspaces that may be lost in a row, with none filled between, before the run fails.
const MOST_LOSSES: u32 = 5;

impl Stepper<'_> {
    pub fn performed(
        &mut self,
        task: u64,
        attempt: u32,
        outcome: &Performed,
    ) -> Result<(), Refusal> {
        let again = matches!(outcome, Performed::Later(_));
        let Some(task) =
            self.run.outbox.finish(task, attempt, again, self.now, self.run.id().0.as_bytes()[0])
        else {
            return Ok(());
        };
        let workspace = task.sandbox.workspace;
        let waiting = match (task.effect, outcome) {
            (Effect::Start, Performed::Refused(reason)) => {
                return self.lose(workspace, reason, true);
            }
            (Effect::Start, Performed::Lost(reason)) => return self.lose(workspace, reason, false),
            (Effect::Start, Performed::Started { volume }) => {
                self.run
                    .sandbox_mut(workspace)
                    .into_iter()
                    .for_each(|sandbox| sandbox.volume = Some(volume.clone()));
                None
            }
            (Effect::Start, Performed::Later(reason)) => Some(reason.clone()),
            (Effect::Remove, _) if !again => {
                self.run.forget(workspace);
                None
            }
            _ => None,
        };
        if let Some(sandbox) = self.run.sandbox_mut(workspace) {
            sandbox.waiting = waiting;
        }
        Ok(())
    }

    pub fn found(&mut self, id: SandboxId, health: &Health) -> Result<(), Refusal> {
        if self.run.listen_to(id).is_err() {
            return Ok(());
        }
        let waiting = match health {
            Health::Running => None,
            Health::Waiting(reason) => Some(reason.clone()),
            Health::Gone(reason) => return self.gone(id, reason),
            Health::Broken(reason) => return self.lose(id.workspace, reason, true),
            Health::Lost(reason) => return self.lose(id.workspace, reason, false),
        };
        self.run.sandbox_mut(id.workspace).expect("it is listened to").waiting = waiting;
        Ok(())
    }

    /// A sandbox died. That is nobody's fault: its work goes on in another.
    pub fn gone(&mut self, id: SandboxId, reason: &str) -> Result<(), Refusal> {
        if self.run.listen_to(id).is_err() {
            return Ok(());
        }
        let sandbox = self.run.sandbox_mut(id.workspace).expect("it is listened to");
        sandbox.unsure = true;
        sandbox.deaths += 1;
        if sandbox.deaths >= MOST_DEATHS {
            return self.lose(
                id.workspace,
                &format!("its sandbox died {MOST_DEATHS} times in a row: {reason}"),
                true,
            );
        }
        self.feed.push(json!({ "type": "sandbox.gone", "reason": reason }));
        self.run.put_to_sleep(id.workspace, self.now);
        self.abandon_jobs(id.workspace, reason)
    }

    /// Tells the chart that a workspace is lost. Whatever it then leaves running goes on in a new one.
    pub fn lose(
        &mut self,
        id: WorkspaceId,
        reason: &str,
        volume_remains: bool,
    ) -> Result<(), Refusal> {
        self.run.put_to_sleep(id, self.now);
        self.run.sandbox_mut(id).into_iter().for_each(|sandbox| sandbox.attached.clear());
        let Some(workspace) =
            self.run.machine.workspaces.iter_mut().find(|workspace| workspace.id == id)
        else {
            return Ok(());
        };
        workspace.ready &= volume_remains;
        let Some(place) = workspace.place.filter(|_| self.run.is_active()) else { return Ok(()) };
        self.run.losses += 1;
        if self.run.losses >= MOST_LOSSES {
            self.run.halted = Some(Halted::Failed(format!(
                "{MOST_LOSSES} workspaces in a row were lost: {reason}"
            )));
            return Ok(());
        }
        let event = Event::own("workspace.lost", [("reason", self.known.values.encode(&reason)?)]);
        self.drive(|step| {
            step.replace_workspace(id);
            Ok(Some(Arrival::Lost(place, event)))
        })?;
        self.abandon_jobs(id, reason)?;
        self.run.jobs.retain(|job| job.workspace != id);
        let stranded = self.run.open_turns().filter(|turn| turn.speaker.workspace == id);
        for (turn, place, agent) in stranded
            .map(|turn| (turn.id, turn.place, turn.speaker.agent.clone()))
            .collect::<Vec<_>>()
        {
            if let Some(speaker) = Speaker::at(&self.run.machine, self.definition, place, &agent) {
                self.run.turn_mut(turn).expect("the turn is open").speaker = speaker;
                self.run.start_over(turn, Again::Resume);
            }
        }
        Ok(())
    }
}
