//! Going on from a failure, and moving to another definition.

use sprag_chart::Definition;
use sprag_protocol::{
    InvocationId, Time,
    api::{self, Status},
};

use crate::{Refusal, Run, sandbox::Life, step::Stepper};

impl Run {
    /// Whether a retry names a failure that has been retried already.
    pub(crate) fn has_retried(&self, request: &api::Retry) -> bool {
        self.retried.is_some_and(|at| request.seq.map_or(self.is_active(), |seen| seen <= at))
    }

    pub(crate) fn migrate(
        &mut self,
        old: &Definition,
        new: &Definition,
        now: Time,
    ) -> Result<(), Refusal> {
        let (from, to) = (&old.root().name, &new.root().name);
        if from != to {
            return Err(Refusal::Conflict(format!(
                "the run is of `{from}`, and that definition is of `{to}`"
            )));
        } else if new.has_workspace() && !old.has_workspace() && self.origin().volumes.is_empty() {
            // Where a run's sandboxes go is settled as it starts.
            return Err(Refusal::Conflict(
                "the run began with no workspace, and that definition has one; start a new run"
                    .into(),
            ));
        } else if let Some(turn) = self.ordered_turns().find(|turn| turn.hold.is_none()) {
            let agent = &turn.speaker.agent;
            return Err(Refusal::Conflict(format!(
                "agent `{agent}` is at work; wait for a gate, or pause the run first"
            )));
        }
        self.machine = self.machine.migrate(old, new, now).map_err(Refusal::Conflict)?;
        self.definition = new.hash.clone();
        for turn in &mut self.turns {
            turn.place =
                self.machine.invocation(turn.id).map_or(turn.place, |invocation| invocation.place);
        }
        // An answer may mean something else now, so each gate gets a new visit.
        self.gates.iter_mut().for_each(|gate| gate.invocation = InvocationId(0));
        Ok(())
    }
}

impl Stepper<'_> {
    pub fn retry(&mut self) -> Result<(), Refusal> {
        let run = &mut *self.run;
        if run.status() != Status::Failed {
            return Err(Refusal::Conflict(format!(
                "only a failed run can be retried, and this one is {}",
                run.status()
            )));
        }
        (run.halted, run.ended_at, run.paused, run.losses, run.retried) =
            (None, None, None, 0, Some(run.seq));
        let going =
            |id| run.sandboxes.iter().any(|one| one.workspace == id && one.life == Life::Removing);
        run.machine.workspaces.retain(|workspace| !going(workspace.id));
        self.drive_even_if_ended(|step| step.retry().map(|()| None))?;
        self.queue();
        Ok(())
    }
}
