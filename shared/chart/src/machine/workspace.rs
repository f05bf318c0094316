use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_protocol::{
    WorkspaceId,
    workspace::{Plan, services_host},
};

use super::{Event, Origin, Place, Step};
use crate::{Halt, StateId, convert};

/// A workspace, as far as the chart knows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    /// Differs each time that its state is entered.
    pub id: WorkspaceId,
    /// Its state, while that is active.
    pub place: Option<Place>,
    /// What it is made of.
    pub plan: Plan,
    /// Whether its volume has been filled, and is still there.
    pub ready: bool,
    /// The commit that it started from.
    pub base: Option<String>,
    /// The commit that it was last seen at.
    pub head: Option<String>,
    /// Whether it was last seen with uncommitted changes.
    pub dirty: bool,
}

impl Workspace {
    pub(super) fn new(id: WorkspaceId, place: Option<Place>, plan: Plan) -> Self {
        Self { id, place, plan, ready: false, base: None, head: None, dirty: false }
    }

    /// The folder that holds its checkouts.
    pub fn path(&self, origin: &Origin) -> String {
        format!("{}/{}/repos", origin.volumes, origin.id.workspace_name(self.id))
    }

    pub(crate) fn variable(&self, origin: &Origin) -> Value {
        let path = self.path(origin);
        let repos: Value =
            self.plan.repos.keys().map(|name| (name, format!("{path}/{name}"))).collect();
        let service =
            |name| (name, json!({ "url": format!("http://{}/{name}", services_host(origin.id)) }));
        let services: Value = self.plan.services.keys().map(service).collect();
        json!({
            "branch": self.plan.branch, "repos": repos, "services": services,
            "base": self.base, "head": self.head, "dirty": self.dirty,
        })
    }
}

impl Step<'_> {
    /// Opens the workspace at `place`, as the closed one `kept` if that still has its volume.
    pub(super) fn reopen_workspace(
        &mut self,
        place: Place,
        kept: Option<WorkspaceId>,
        event: &Event,
    ) -> Result<(), Halt> {
        let wanted = kept.filter(|_| self.state(place).workspace.is_some());
        match self.machine.workspaces.iter_mut().find(|one| Some(one.id) == wanted && one.ready) {
            Some(workspace) => workspace.place = Some(place),
            None => self.open_workspace(place, event)?,
        }
        Ok(())
    }

    /// Opens a workspace for each active state that calls for one and has none.
    pub fn open_missing_workspaces(&mut self) -> Result<(), Halt> {
        for place in self.machine.active_places().collect::<Vec<_>>() {
            if self.machine.workspaces.iter().all(|workspace| workspace.place != Some(place)) {
                let event = self.machine.invocation_at(place).map(|invocation| invocation.event());
                self.open_workspace(place, &event.unwrap_or_else(Event::start))?;
            }
        }
        Ok(())
    }

    pub(super) fn open_workspace(&mut self, place: Place, event: &Event) -> Result<(), Halt> {
        let Some(written) = &self.state(place).workspace else { return Ok(()) };
        // A used chart works in its user's workspace, and makes its own only where there is none.
        if place.state == StateId::ROOT
            && self.machine.workspace_at(self.definition, place).is_some()
        {
            return Ok(());
        }
        let (scope, origin) = (self.scope(place, event), &self.machine.origin);
        let mut repos = written.repos.read(&scope, convert::repos)?;
        for repo in repos.values_mut().filter(|repo| repo.is_path() && !repo.url.starts_with('/')) {
            if let Some(directory) =
                origin.local.as_ref().and_then(|local| local.directory.as_ref())
            {
                repo.url = format!("{directory}/{}", repo.url);
            }
        }
        let usual = || format!("sprag/{}-{}", self.definition.root().name, origin.id);
        let branch = written.branch.read(&scope, convert::branch)?.unwrap_or_else(usual);
        let plan = Plan {
            repos,
            branch,
            idle_ms: written.idle.read(&scope, convert::milliseconds)?,
            pod: written.pod.read(&scope, convert::pod)?,
            services: written.services.clone(),
            ..Plan::default()
        };
        let id = WorkspaceId(self.machine.number());
        self.machine.workspaces.push(Workspace::new(id, Some(place), plan));

        // These two can read the workspace itself, for the addresses of its services.
        let scope = self.scope(place, event);
        let (env, setup) =
            (written.env.read(&scope, convert::env)?, written.setup.read(&scope, convert::setup)?);
        let plan = &mut self.machine.workspaces.last_mut().expect("it was just added").plan;
        (plan.env, plan.setup) = (env, setup);
        Ok(())
    }

    /// Closes a workspace that was lost, and opens a new one with the same plan in its place.
    pub fn replace_workspace(&mut self, lost: WorkspaceId) {
        let id = WorkspaceId(self.machine.number());
        if let Some(old) =
            self.machine.workspaces.iter_mut().find(|old| old.id == lost && old.place.is_some())
        {
            let new = Workspace::new(id, old.place.take(), old.plan.clone());
            self.machine.workspaces.push(new);
        }
    }
}
