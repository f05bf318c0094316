//! Commands, terminals and git: orders that end with an output.

use serde::{Deserialize, Serialize};
use serde_json::json;
use sprag_chart::Arrival;
use sprag_protocol::{InvocationId, WorkspaceId};

use crate::{Refusal, step::Stepper};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    pub id: InvocationId,
    pub workspace: WorkspaceId,
    /// Set for a command that may have begun, and so is never run again. Git is safe to repeat.
    pub begun: bool,
}

impl Stepper<'_> {
    /// Withdraws the jobs whose states were left, and orders those that the chart has invoked.
    pub fn track_jobs(&mut self) {
        let run = &mut *self.run;
        for job in std::mem::take(&mut run.jobs) {
            if run.wants(job.id) {
                run.jobs.push(job);
            } else if job.begun {
                run.await_stop(job.workspace, job.id, self.now);
            }
        }
        for invocation in &run.machine.invocations {
            if let Some(invoke) = &run.machine.state(self.definition, invocation.place).invoke
                && invoke.needs_sandbox()
                && invoke.awaits_output()
                && run.wants(invocation.id)
                && run.jobs.iter().all(|job| job.id != invocation.id)
                && let Some(workspace) = run.machine.workspace_at(self.definition, invocation.place)
            {
                run.jobs.push(Job { id: invocation.id, workspace: workspace.id, begun: false });
            }
        }
    }

    /// Ends the commands that had begun in a sandbox which is no more.
    pub fn abandon_jobs(&mut self, workspace: WorkspaceId, reason: &str) -> Result<(), Refusal> {
        let tail = format!("[sprag] The sandbox ended: {reason}\n");
        let begun: Vec<_> =
            self.run.jobs.extract_if(.., |job| job.workspace == workspace && job.begun).collect();
        for job in begun {
            let output = self
                .known
                .values
                .keep(json!({ "outcome": "unknown", "exit_code": null, "tail": tail }))?;
            self.deliver(Arrival::Output(job.id, output))?;
        }
        Ok(())
    }
}
