//! Going on from a failure.
//!
//! A failure usually reaches the root within the step that it arrives in, so the machine from just
//! before it is all that a retry needs. `parallel` and `for_each` hold a failure back while other
//! work ends, so they keep a bookmark of each branch or item that failed.

use serde_json::json;
use sprag_protocol::{InvocationId, WorkspaceId};

use super::{End, Machine, Place, Progress, Step, Workspace};
use crate::Halt;

impl Step<'_> {
    /// Revives a machine that failed, or whose last step did. Follow it with [`settle`](Self::settle).
    ///
    /// What failed and what was running start again, with new ids and freshly computed arguments,
    /// and `after` timers start over. A workspace that is still in `machine.workspaces` keeps its
    /// id; any other is opened anew.
    pub fn retry(&mut self) -> Result<(), Halt> {
        match (self.machine.end.clone(), self.machine.checkpoint.take()) {
            (Some(End::Done(_)), _) => return Err(Halt::Failed("the run has not failed".into())),
            (Some(_), None) => {
                let input = self.machine.instance(Place::ROOT.instance).input.clone();
                (self.machine.end, self.machine.instances) = (None, Vec::new());
                return self.start(input);
            }
            (_, Some(checkpoint)) => self.machine.restore(*checkpoint),
            (None, None) => {}
        }
        self.machine.timers.clear();
        for index in 0..self.machine.invocations.len() {
            let own = &self.machine.invocations[index];
            let goes_on = own.flow.is_some() || self.machine.runs(own.id);
            let id = if goes_on { own.id } else { InvocationId(self.machine.number()) };
            let invocation = &mut self.machine.invocations[index];
            (invocation.id, invocation.retries, invocation.timed_out) = (id, 0, false);
            invocation.rewind();
        }
        self.open_missing_workspaces()?;
        for place in self.machine.active_places().collect::<Vec<_>>() {
            self.set_delays(place);
            self.tell_cached(place);
        }
        Ok(())
    }

    /// Tells watchers which of the steps at `place` keep their output and do not run again.
    fn tell_cached(&mut self, place: Place) {
        let Some(flow) = self.machine.invocation_at(place).and_then(|own| own.flow.as_deref())
        else {
            return;
        };
        let mut before = flow.at.is_some();
        for step in self.state(place).steps.iter().map(|step| place.with(*step)) {
            let Some(name) = self.state(step).step_name() else { continue };
            before &= flow.at.as_deref() != Some(name);
            let ran =
                self.machine.ran(place.instance, name).is_some_and(|ran| ran.output.is_some());
            if ran && (before || flow.branches.contains_key(name)) {
                let state = self.machine.path(self.definition, step);
                self.feed.push(json!({ "type": "cached", "state": state }));
            }
        }
    }

    /// The machine as it would be saved, were nothing started from here on.
    pub(super) fn snapshot(&self) -> Box<Machine> {
        let mut machine = Box::new(self.machine.clone());
        for (place, event) in &self.entered {
            machine.invoke(*place, Progress::Waiting(event.clone()));
        }
        machine
    }

    /// Makes this the point that a retry goes on from.
    pub(super) fn mark(&mut self) {
        self.checkpoint = Some(self.snapshot());
    }

    /// Ends the run over an expression that failed. No action runs and no `on_error` is tried.
    pub(super) fn abort(&mut self, why: String) {
        self.internal.clear();
        self.arrivals.clear();
        self.release(&|place| place.instance == Place::ROOT.instance);
        self.feed.push(json!({ "type": "error", "reason": why }));
        self.machine.checkpoint = self.checkpoint.take();
        self.machine.end = Some(End::Failed(why));
    }
}

impl Machine {
    /// Goes back to `checkpoint`, but for what is known of workspaces and which numbers are taken.
    fn restore(&mut self, mut checkpoint: Machine) {
        let open =
            std::mem::replace(&mut checkpoint.workspaces, std::mem::take(&mut self.workspaces));
        *self = Machine {
            numbered: self.numbered.max(checkpoint.numbered),
            origin: self.origin.clone(),
            ..checkpoint
        };
        for Workspace { id, place, plan, .. } in open.into_iter().filter(|one| one.place.is_some())
        {
            match self.workspaces.iter_mut().find(|kept| kept.id == id) {
                Some(kept) => kept.place = place,
                None => {
                    let id = WorkspaceId(self.number());
                    self.workspaces.push(Workspace::new(id, place, plan));
                }
            }
        }
    }
}
