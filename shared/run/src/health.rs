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
    /// Takes in how an attempt to start, stop or remove a sandbox went.
    pub fn sandbox_performed(
        &mut self,
        effect: &Effect,
        workspace: WorkspaceId,
        outcome: &Performed,
    ) -> Result<(), Refusal> {
        let Some(sandbox) = self.run.sandbox_mut(workspace) else { return Ok(()) };
        sandbox.waiting = None;
        match (effect, outcome) {
            (Effect::Start(_), Performed::Refused(reason)) => {
                return self.lose(workspace, reason, true);
            }
            (Effect::Start(_), Performed::Lost(reason)) => {
                return self.lose(workspace, reason, false);
            }
            (Effect::Start(_), Performed::Later(reason)) => sandbox.waiting = Some(reason.clone()),
            (_, Performed::Started { volume }) => sandbox.volume = Some(volume.clone()),
            (Effect::Remove(_), Performed::Done) => self.run.forget(workspace),
            _ => {}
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
