//! Invocations that the functions carry out: `http`, `github` and child runs.

use serde::{Deserialize, Serialize};
use sprag_chart::{Arrival, Definition, Invoke, Stored, Values, digest};
use sprag_protocol::{
    InvocationId, RunId, github,
    invocation::{ChildRun, Http},
};

use crate::{Effect, Performed, Refusal, Run, outbox::Lane, run::Halted, step::Stepper};

/// An invocation that has been handed to the outbox.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Calling {
    Request(InvocationId),
    Child(InvocationId),
    /// A child that is not waited for. It is remembered until it ends, to be cancelled with the run.
    Detached(InvocationId),
}

/// What an [`Effect::Invoke`] is to do.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// Send this request.
    Http(Http),
    /// Act as the App. Whatever the run knows of the repository, number and branch is filled in.
    Github(github::Request),
    /// Start this run.
    Child(ChildRun),
}

/// The id of the run that an invocation starts.
pub fn child_id(parent: RunId, invocation: InvocationId) -> RunId {
    let hash = u128::from_str_radix(&digest(format!("{parent}/{invocation}").as_bytes()), 16)
        .expect("a digest is 128 bits");
    RunId(uuid::Builder::from_custom_bytes(hash.to_be_bytes()).into_uuid())
}

impl Calling {
    fn id(self) -> InvocationId {
        let (Self::Request(id) | Self::Child(id) | Self::Detached(id)) = self;
        id
    }
}

impl Run {
    /// What to do for an invocation, unless it has been withdrawn.
    pub fn call(
        &self,
        definition: &Definition,
        values: &Values,
        id: InvocationId,
    ) -> Result<Option<Call>, Refusal> {
        if !self.wants(id) {
            return Ok(None);
        }
        Ok(Some(match self.arguments(definition, id) {
            (Invoke::Http(_), arguments) => Call::Http(values.decode(arguments)?),
            (Invoke::Github(_), arguments) => {
                Call::Github(self.complete_request(definition, id, values.decode(arguments)?))
            }
            (_, arguments) => Call::Child(values.decode(arguments)?),
        }))
    }

    pub(crate) fn children(&self) -> Vec<RunId> {
        let children = self.calls.iter().filter(|call| !matches!(call, Calling::Request(_)));
        children.map(|call| child_id(self.id(), call.id())).collect()
    }
}

impl Stepper<'_> {
    /// Withdraws the calls whose states were left, and makes those that the chart has invoked.
    pub fn track_calls(&mut self) {
        let run = &mut *self.run;
        for call in std::mem::take(&mut run.calls) {
            match call {
                _ if run.wants(call.id()) => run.calls.push(call),
                Calling::Detached(_) if run.halted != Some(Halted::Cancelled) => {
                    run.calls.push(call)
                }
                Calling::Request(id) => run.outbox.clear(Lane::Invocation(id)),
                Calling::Child(id) | Calling::Detached(id) => {
                    run.outbox.add(Effect::CancelChild(id), self.now)
                }
            }
        }
        for invocation in &run.machine.invocations {
            let call = match run.machine.state(self.definition, invocation.place).invoke {
                Some(Invoke::Http(_) | Invoke::Github(_)) => Calling::Request(invocation.id),
                Some(Invoke::Run(_)) => Calling::Child(invocation.id),
                _ => continue,
            };
            if !run.calls.contains(&call) && run.wants(invocation.id) {
                run.calls.push(call);
                run.outbox.add(Effect::Invoke(invocation.id), self.now);
            }
        }
    }

    pub fn invoked(&mut self, id: InvocationId, outcome: &Performed) -> Result<(), Refusal> {
        let arrival = match outcome {
            Performed::Output(output) => Arrival::Output(id, output.clone()),
            Performed::Refused(reason) => Arrival::Error(id, reason.clone()),
            _ => return Ok(()),
        };
        let Some(index) = self.run.calls.iter().position(|call| call.id() == id) else {
            return Ok(());
        };
        match (self.run.calls.remove(index), outcome) {
            (Calling::Child(_), Performed::Output(_)) => self.run.calls.push(Calling::Detached(id)),
            (_, Performed::Output(output)) => self.note_pull_request(id, output)?,
            _ => {}
        }
        self.deliver(arrival)
    }

    /// The first word of a child's end is the only one that finds its call.
    pub fn child_ended(&mut self, id: InvocationId, output: &Stored) -> Result<(), Refusal> {
        let known = self.run.calls.extract_if(.., |call| call.id() == id).next();
        known.map_or(Ok(()), |_| self.deliver(Arrival::Output(id, output.clone())))
    }
}
