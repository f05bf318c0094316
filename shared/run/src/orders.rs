//! What a sandbox should be doing, read off the run.

use sprag_chart::{Definition, Invoke, Progress, Stored, Values};
use sprag_protocol::{
    InvocationId, SandboxId,
    invocation::Interactive,
    sandbox::{self, Order, Orders, Work},
    steer::Message,
    turn::Notice,
};

use crate::{Refusal, Run, pick::written_out, turn::Turn};

impl Run {
    /// A sandbox's orders. One that should not be running is refused.
    pub fn orders(
        &self,
        definition: &Definition,
        values: &Values,
        id: SandboxId,
    ) -> Result<Orders, Refusal> {
        let sandbox = self.listen_to(id)?;
        let workspace = self.machine.workspace(id.workspace).ok_or(Refusal::Superseded)?;
        let mut orders = Vec::new();
        for turn in self.ordered_turns().filter(|turn| turn.speaker.workspace == id.workspace) {
            orders.push(Order {
                id: turn.id,
                state: self.machine.path(definition, turn.place),
                work: Work::Turn(Box::new(self.attempt(definition, values, turn)?)),
            });
        }
        for job in self.jobs.iter().filter(|job| job.workspace == id.workspace) {
            let work = match self.arguments(definition, job.id) {
                (Invoke::Push(_), commit) => Work::Push(values.decode(commit)?),
                (Invoke::Commit(_), commit) => Work::Commit(values.decode(commit)?),
                (Invoke::Worktree(_), worktree) => Work::Worktree(values.decode(worktree)?),
                (Invoke::Sync, _) => Work::Sync,
                (Invoke::Interactive { .. }, _) if self.paused.is_some() && !job.begun => continue,
                (Invoke::Interactive { .. }, program) => {
                    // A paused run's terminal stays open, and its agent loses its model.
                    let mut program: Box<Interactive> = values.decode(program)?;
                    program.model.take_if(|_| self.paused.is_some());
                    Work::Interactive { program, stand_in: None }
                }
                (_, command) => Work::Command(values.decode(command)?),
            };
            let place = self.machine.invocation(job.id).expect("an order's state is active").place;
            orders.push(Order { id: job.id, state: self.machine.path(definition, place), work });
        }
        Ok(Orders {
            seq: self.seq,
            workspace: workspace.plan.clone(),
            prepared: workspace.ready,
            head: workspace.head.clone(),
            orders,
            stop: sandbox.stopping().iter().map(|(order, _)| *order).collect(),
        })
    }

    fn attempt(
        &self,
        definition: &Definition,
        values: &Values,
        turn: &Turn,
    ) -> Result<sandbox::Turn, Refusal> {
        let chart = self.machine.chart(definition, turn.place);
        let conversation = self
            .conversations
            .iter()
            .find(|one| one.turn == turn.id)
            .expect("an open turn has a conversation");
        let notice = |(_, notice): &(_, Notice<Stored>)| {
            Ok(Notice {
                event: notice.event.clone(),
                receipt: written_out(&notice.receipt, values)?,
            })
        };
        let message = |Message { key, by, text, interrupt }: &Message<Stored>| {
            Ok(Message {
                key: key.clone(),
                by: by.clone(),
                text: values.decode(text)?,
                interrupt: *interrupt,
            })
        };
        Ok(sandbox::Turn {
            messages: turn.messages.iter().map(message).collect::<Result<_, Refusal>>()?,
            agent: turn.speaker.agent.clone(),
            attempt: turn.attempt,
            brief: values.decode(self.arguments(definition, turn.id).1)?,
            conversation: conversation.id,
            again: turn.again,
            prompted: turn.prompted,
            held: turn.hold.is_some(),
            picks: turn.picks,
            notices: conversation.notices.iter().map(notice).collect::<Result<_, Refusal>>()?,
            menu: chart
                .menu(&turn.speaker.agent)
                .into_iter()
                .map(|event| chart.describe(turn.place.state, event))
                .collect(),
            allowed: self.allowed(definition, values, turn)?,
            stand_in: None,
        })
    }

    pub(crate) fn arguments<'a>(
        &'a self,
        definition: &'a Definition,
        id: InvocationId,
    ) -> (&'a Invoke, &'a Stored) {
        let invocation = self.machine.invocation(id).expect("an order's state is active");
        match (&self.machine.state(definition, invocation.place).invoke, &invocation.progress) {
            (Some(invoke), Progress::Running(arguments)) => (invoke, arguments),
            _ => unreachable!("only running invocations are ordered"),
        }
    }
}
