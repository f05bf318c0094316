//! A run as its users see it.

use serde_json::Value;
use sprag_chart::{Definition, End, Invoke, Values, unknown};
use sprag_protocol::api;

use crate::{
    Refusal, Run,
    run::Halted,
    sandbox::{Life, Sandbox},
    turn::Turn,
};

impl Run {
    /// What it was started with.
    pub fn input(&self) -> &sprag_chart::Record {
        self.machine.input()
    }

    /// The run as the API shows it.
    pub fn view(&self, definition: &Definition, values: &Values) -> Result<api::Run, Refusal> {
        let (output, error) = match (&self.halted, &self.machine.end) {
            (Some(Halted::Failed(reason)), _) | (_, Some(End::Failed(reason))) => {
                (Value::Null, Some(reason.clone()))
            }
            (_, Some(End::Done(output))) => (values.get(output)?.clone(), None),
            _ => (Value::Null, None),
        };
        let turn = |turn: &Turn| api::Turn {
            id: turn.id,
            agent: turn.speaker.agent.clone(),
            state: self.machine.path(definition, turn.place),
            held: turn.hold.as_ref().map(|hold| hold.event.clone()),
        };
        Ok(api::Run {
            id: self.id(),
            workflow: definition.root().name.clone(),
            seq: self.seq,
            status: self.status(),
            states: self.machine.states(definition),
            context: values.object(self.machine.context())?,
            gates: self.gates(definition, values)?,
            output,
            error,
            paused: self.paused.clone().filter(|_| self.is_active()),
            turns: self.open_turns().map(turn).collect(),
            workspaces: self
                .sandboxes
                .iter()
                .filter_map(|sandbox| self.workspace_view(definition, sandbox))
                .collect(),
            tasks: self.pending_tasks(definition),
            children: self.children(),
            parent: self.origin().parent,
            subject: self.subject().cloned(),
            usage: self.usage(),
            started_at: self.started_at,
        })
    }

    fn workspace_view(&self, definition: &Definition, sandbox: &Sandbox) -> Option<api::Workspace> {
        let workspace = self.machine.workspace(sandbox.workspace)?;
        Some(api::Workspace {
            id: workspace.id,
            branch: workspace.plan.branch.clone(),
            path: workspace.path(&self.machine.origin),
            pod: self
                .terms
                .namespace
                .as_ref()
                .map(|namespace| format!("{namespace}/{}", self.id().pod_name(workspace.id))),
            interactive: self.jobs.iter().any(|job| {
                job.workspace == workspace.id
                    && matches!(self.arguments(definition, job.id).0, Invoke::Interactive { .. })
            }),
            awake: sandbox.is_awake(),
            waiting: sandbox.waiting.clone(),
            kept_until: if let Life::Kept(until) = sandbox.life { Some(until) } else { None },
        })
    }

    /// The diff under review at an open gate: the one named, or else the first. With no gate in
    /// a workspace, it is the latest diff that the run holds.
    pub fn diff(
        &self,
        definition: &Definition,
        values: &Values,
        gate: Option<&str>,
    ) -> Result<api::Diff, Refusal> {
        let open: Vec<_> = self.gates.iter().map(|gate| self.locate(definition, gate)).collect();
        if let Some(id) = gate.filter(|id| open.iter().all(|(_, open)| open != id)) {
            return Err(Refusal::Unknown(unknown("open gate", id, open.iter().map(|(_, id)| id))));
        }
        let mut named = open.iter().filter(|(_, id)| gate.is_none_or(|gate| gate == id));
        let review =
            match named.find_map(|(place, _)| self.machine.workspace_at(definition, *place)) {
                Some(workspace) => self
                    .sandboxes
                    .iter()
                    .find(|one| one.workspace == workspace.id)
                    .and_then(|one| one.review.as_ref()),
                None => self
                    .sandboxes
                    .iter()
                    .rev()
                    .find_map(|one| one.review.as_ref())
                    .or(self.last_review.as_ref()),
            };
        let review = review
            .ok_or_else(|| Refusal::Unknown("nothing has been committed in this run".into()))?;
        Ok(api::Diff {
            base: review.base.clone(),
            commit: review.commit.clone(),
            text: values.decode(&review.text)?,
        })
    }
}
