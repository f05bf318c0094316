//! News of sandboxes: from them, and from whoever starts and watches them.

use serde_json::json;
use sprag_chart::{Arrival, Event, Invoke, Progress, Speaker, Stored};
use sprag_protocol::{
    InvocationId, SandboxId, WorkspaceId,
    sandbox::{Again, News},
};

use crate::{
    Effect, Performed, Refusal, Seen,
    run::Halted,
    sandbox::{Life, Review},
    step::Stepper,
};

/// Sandboxes that may die in a row, with nothing done between, before their workspace is lost.
const MOST_DEATHS: u32 = 5;
/// Workspaces that may be lost in a row, with none filled between, before the run fails.
const MOST_LOSSES: u32 = 5;

impl Stepper<'_> {
    /// News that names nothing current is a repeat, and its view of the checkouts is dropped too.
    pub fn report(
        &mut self,
        from: SandboxId,
        news: &News<Stored>,
        seen: Option<&Seen>,
    ) -> Result<(), Refusal> {
        self.run.listen_to(from)?;
        let workspace = from.workspace;
        let job = |order: &InvocationId| {
            self.run.jobs.iter().position(|job| job.id == *order && job.workspace == workspace)
        };
        let attempt_of = |order: &InvocationId| {
            let mut turns = self.run.open_turns();
            turns
                .find(|turn| turn.id == *order && turn.speaker.workspace == workspace)
                .map(|turn| turn.attempt)
        };
        match news {
            News::Prepared { base } => return self.prepared(workspace, base, seen),
            News::Lost { reason } => return self.lose(workspace, reason, false),
            News::Began { order } => {
                if let Some(index) = job(order) {
                    self.run.jobs[index].begun = true;
                }
            }
            News::Output { order, .. } | News::Error { order, .. } => {
                let Some(index) = job(order) else { return Ok(()) };
                self.run.jobs.remove(index);
                self.see(workspace, seen)?;
                return self.conclude(workspace, *order, news);
            }
            News::Prompted { order, attempt } if attempt_of(order) == Some(*attempt) => {
                let turn = self.run.turn_mut(*order).expect("the turn is open");
                if !turn.begun {
                    (turn.begun, turn.prompted) = (true, true);
                    let conversation =
                        self.run.conversation_of(*order).expect("an open turn has a conversation");
                    conversation.spoken = true;
                    conversation.notices.clear();
                }
            }
            News::Heard { order, pick } => {
                for conversation in self
                    .run
                    .conversations
                    .iter_mut()
                    .filter(|one| one.speaker.workspace == workspace)
                {
                    conversation
                        .notices
                        .retain(|(turn, notice)| (turn, &notice.receipt.pick) != (order, pick));
                }
            }
            News::Quit { order, attempt, how, detail } if attempt_of(order) == Some(*attempt) => {
                self.see(workspace, seen)?;
                return self.quit(*order, *how, detail);
            }
            News::Stopped { orders } => {
                if let Some(Life::Awake { stopping, .. }) =
                    self.run.sandbox_mut(workspace).map(|sandbox| &mut sandbox.life)
                    && stopping.extract_if(.., |(order, _)| orders.contains(order)).count() > 0
                {
                    self.see(workspace, seen)?;
                }
            }
            News::Prompted { .. } | News::Quit { .. } => {}
        }
        Ok(())
    }

    fn prepared(
        &mut self,
        id: WorkspaceId,
        base: &Option<String>,
        seen: Option<&Seen>,
    ) -> Result<(), Refusal> {
        let Some(workspace) =
            self.run.machine.workspaces.iter_mut().find(|one| one.id == id && !one.ready)
        else {
            return Ok(());
        };
        (workspace.ready, workspace.base, workspace.head) = (true, base.clone(), base.clone());
        self.run.losses = 0;
        self.see(id, seen)?;
        self.drive(|_| Ok(None))
    }

    fn conclude(
        &mut self,
        workspace: WorkspaceId,
        order: InvocationId,
        news: &News<Stored>,
    ) -> Result<(), Refusal> {
        let (machine, values) = (&self.run.machine, &self.known.values);
        let arrival = match news {
            News::Error { reason, .. } => Arrival::Error(order, reason.clone()),
            News::Output { output, .. } => {
                if let Some(invocation) = machine.invocation(order)
                    && let Some(Invoke::Push(_)) =
                        machine.state(self.definition, invocation.place).invoke
                    && let Progress::Running(commit) = &invocation.progress
                    && values.get(output)?["outcome"] == "pushed"
                {
                    let commit = values.decode(commit)?;
                    self.run.sandbox_mut(workspace).expect("it is listened to").pushed = commit;
                }
                Arrival::Output(order, output.clone())
            }
            _ => return Ok(()),
        };
        self.deliver(arrival)
    }

    /// Takes in the state of the checkouts. A head is never taken without its diff.
    pub fn see(&mut self, id: WorkspaceId, seen: Option<&Seen>) -> Result<(), Refusal> {
        let run = &mut *self.run;
        let workspace = run.machine.workspaces.iter_mut().find(|workspace| workspace.id == id);
        let sandbox = run.sandboxes.iter_mut().find(|sandbox| sandbox.workspace == id);
        let (Some(workspace), Some(sandbox)) = (workspace, sandbox) else { return Ok(()) };
        sandbox.deaths = 0;
        let Some(seen) = seen else { return Ok(()) };
        (workspace.dirty, sandbox.elsewhere, sandbox.unsure) = (seen.dirty, seen.elsewhere, false);
        if let Some(commit) = seen.head.clone().filter(|head| workspace.head.as_ref() != Some(head))
        {
            let text = seen.diff.clone().ok_or(Refusal::NoDiff)?;
            workspace.head = Some(commit.clone());
            sandbox.review =
                Some(Review { base: workspace.base.clone().unwrap_or_default(), commit, text });
        }
        Ok(())
    }

    pub fn performed(
        &mut self,
        task: u64,
        attempt: u32,
        outcome: &Performed,
    ) -> Result<(), Refusal> {
        let again = matches!(outcome, Performed::Later(_));
        let Some(task) = self.run.outbox.finish(task, attempt, again, self.now) else {
            return Ok(());
        };
        let workspace = task.sandbox.workspace;
        let waiting = match (task.effect, outcome) {
            (Effect::Start, Performed::Refused(reason)) => {
                return self.lose(workspace, reason, true);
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
        self.abandon_jobs(id.workspace)
    }

    /// Tells the chart that a workspace is lost. Whatever it then leaves running goes on in a new one.
    fn lose(&mut self, id: WorkspaceId, reason: &str, volume_remains: bool) -> Result<(), Refusal> {
        self.run.put_to_sleep(id, self.now);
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
        self.abandon_jobs(id)?;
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
