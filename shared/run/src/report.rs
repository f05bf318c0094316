//! News from sandboxes.

use sprag_chart::{Arrival, Invoke, Progress, Stored};
use sprag_protocol::{InvocationId, SandboxId, WorkspaceId, sandbox::News, steer::Outcome};

use crate::{
    Refusal, Seen,
    sandbox::{Life, Review},
    step::Stepper,
};

impl Stepper<'_> {
    /// News that names nothing current is a repeat, and its view of the checkouts is dropped too.
    pub fn report(
        &mut self,
        from: SandboxId,
        news: &News<Stored>,
        seen: Option<&Seen>,
    ) -> Result<(), Refusal> {
        let workspace = from.workspace;
        if let News::Spent(total) = news {
            // Money that was spent counts even if its sandbox has since been told to end.
            let sandbox = self.run.sandbox_mut(workspace).filter(|sandbox| sandbox.id() == from);
            let spent = &mut sandbox.ok_or(Refusal::Superseded)?.spent;
            if total.tokens > spent.tokens {
                *spent = *total;
            }
            return Ok(());
        }
        self.run.listen_to(from)?;
        self.run.sandbox_mut(workspace).expect("it is listened to").waiting = None;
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
            News::Broken { reason } => return self.lose(workspace, reason, true),
            News::Leaving {} => return self.gone(from, "it was evicted, or told to end"),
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
            News::Steered { order, key, applied } if attempt_of(order).is_some() => {
                let messages = &mut self.run.turn_mut(*order).expect("the turn is open").messages;
                let heard = messages.extract_if(.., |message| message.key == *key).next();
                if let Some(message) = heard {
                    self.conclude_steer(
                        key,
                        &message.by,
                        if *applied { Outcome::Applied } else { Outcome::Unsupported },
                    );
                }
            }
            News::Stopped { orders } => {
                if let Some(Life::Awake { stopping, .. }) =
                    self.run.sandbox_mut(workspace).map(|sandbox| &mut sandbox.life)
                    && stopping.extract_if(.., |(order, _)| orders.contains(order)).count() > 0
                {
                    self.see(workspace, seen)?;
                }
            }
            News::Prompted { .. } | News::Quit { .. } | News::Steered { .. } | News::Spent(_) => {}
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
}
