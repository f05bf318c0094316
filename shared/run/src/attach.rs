//! People who keep a workspace awake, to work in it.

use chrono::TimeDelta;
use sprag_protocol::{InvocationId, WorkspaceId, api};

use crate::{Refusal, Run, sandbox::Life, step::Stepper};

const LEASE: TimeDelta = TimeDelta::minutes(5);
const MOST_ATTACHED: usize = 16;
/// No order has this id. Asking a sandbox to stop it makes that report how its checkouts stand.
const SHELL: InvocationId = InvocationId(0);

impl Run {
    pub(crate) fn is_attached(&self, workspace: WorkspaceId) -> bool {
        self.sandboxes.iter().any(|one| one.workspace == workspace && !one.attached.is_empty())
    }
}

impl Stepper<'_> {
    pub fn attach(
        &mut self,
        api::Attach { workspace, key, leave }: &api::Attach,
    ) -> Result<(), Refusal> {
        let sandbox = self.run.sandbox_mut(*workspace).filter(|one| one.life != Life::Removing);
        let sandbox = sandbox
            .ok_or_else(|| Refusal::Unknown(format!("workspace {workspace} has no volume")))?;
        let until = if *leave { self.now } else { self.now + LEASE };
        let full = sandbox.attached.len() >= MOST_ATTACHED;
        match sandbox.attached.iter_mut().find(|(other, _)| other == key) {
            Some(known) => known.1 = until,
            None if *leave => {}
            None if key.len() > 64 => return Err(Refusal::invalid("`key` is at most 64 bytes")),
            None if full => {
                return Err(Refusal::Conflict(format!(
                    "{MOST_ATTACHED} shells are open there already"
                )));
            }
            None => {
                sandbox.attached.push((key.clone(), until));
                sandbox.unsure = true;
            }
        }
        Ok(())
    }

    /// Whatever a person did there is looked at before the sandbox can sleep.
    pub fn end_lapsed_attachments(&mut self) {
        for index in 0..self.run.sandboxes.len() {
            let sandbox = &mut self.run.sandboxes[index];
            if sandbox.attached.extract_if(.., |(_, until)| *until <= self.now).count() > 0 {
                sandbox.unsure = true;
                let workspace = sandbox.workspace;
                self.run.await_stop(workspace, SHELL, self.now);
            }
        }
    }
}
