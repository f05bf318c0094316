//! Sandboxes as pods. A workspace is a volume claim; a sandbox is a pod with the claim's name and a
//! Secret for its token.
//!
//! Since a workspace has one pod name, a new pod can be made only once the old one is absent.
//! Deleting a pod or a Secret names a UID or a generation, so a late delete cannot hit a newer one.

mod account;
mod api;
mod doctor;
mod health;
pub mod install;
mod objects;
mod orphans;
mod shell;

use std::sync::Arc;

use chrono::{TimeDelta, Utc};
pub use kube::{Client, Config, config};
use sprag_chart::Needs;
use sprag_protocol::{
    RunId, SandboxId,
    sandbox::Health,
    settings::{Cluster, Settings},
    workspace::Plan,
};
use sprag_run::Run;

use self::api::{Api, Kind, Object};
pub use self::{
    account::{connect, kubeconfig},
    api::Connect,
    doctor::Finding,
    orphans::Listed,
    shell::exec,
};
use crate::{Error, Start};

/// A pod that is still there this long after it should have ended is on a node that is gone. Its
/// volume attaches to one node at a time, and a sandbox locks it, so giving up on the pod is safe.
const ABANDON_AFTER: TimeDelta = TimeDelta::minutes(2);

/// The Kubernetes driver.
pub struct Kubernetes {
    api: Api,
    settings: Arc<Settings>,
    pub(crate) cluster: Cluster,
    /// sprag's API, as pods reach it.
    url: String,
    /// Labels its objects, so that it never takes another deployment's for orphans.
    owner: String,
}

impl Kubernetes {
    /// A driver for the cluster in `settings`. It does not `connect` until it must.
    pub fn new(
        settings: Arc<Settings>,
        connect: Connect,
        url: String,
        owner: String,
    ) -> Result<Self, String> {
        let cluster =
            settings.kubernetes.clone().ok_or("the deployment file has no `kubernetes` section")?;
        Ok(Self { api: Api::new(connect, &cluster.namespace), settings, cluster, url, owner })
    }

    pub(crate) fn preflight(&self, needs: &[Needs], plans: &[&Plan]) -> Result<(), String> {
        plans.iter().try_for_each(|plan| self.admit(plan))?;
        needs.iter().filter(|needs| needs.runner.needs_model()).try_for_each(|Needs { agent, runner, model }| {
            let provider = match model {
                Some(Some(model)) => runner.model(model)?.provider,
                Some(None) => return Err(format!("agent `{agent}` has no model; set its `model` to PROVIDER/MODEL")),
                None => return Ok(()),
            };
            self.settings.models.get(&provider).map(drop).ok_or_else(|| format!(
                "the deployment has no key for {provider}; add `{provider}: {{secret: NAME}}` to `models` in the deployment file"
            ))
        })
    }

    /// Requires a workspace to name only what the deployment allows.
    fn admit(&self, plan: &Plan) -> Result<(), String> {
        plan.repos.values().try_for_each(|repo| self.settings.repos_for(&repo.url).map(drop))?;
        plan.services
            .values()
            .try_for_each(|service| self.settings.allow_secret(&service.secret, &service.url))?;
        let allowed = self.cluster.pod.pull_secrets.as_deref().unwrap_or_default();
        let other =
            |name: &&String| !allowed.contains(name) && !self.settings.secrets.contains_key(*name);
        if let Some(name) = plan.pod.pull_secrets.iter().flatten().find(other) {
            return Err(format!(
                "the deployment does not allow the pull secret `{name}`; add `{name}: []` to `secrets` in the deployment file"
            ));
        }
        match plan.pod.or(&self.cluster.pod).image {
            Some(_) => Ok(()),
            None => Err("the workspace has no `image`; give it one, or set `kubernetes.pod.image` in the deployment file".into()),
        }
    }

    pub(crate) async fn start(&self, start: Start<'_>) -> Result<String, Error> {
        self.admit(&start.orders.workspace).map_err(Error::Refused)?;
        let (run, sandbox) = (start.run.id(), start.sandbox);
        let name = run.pod_name(sandbox.workspace);
        let (volume, pod) = tokio::try_join!(self.volume(&start), self.api.get(Kind::Pod, &name))?;
        match pod {
            Some(pod) if objects::generation(&pod) >= sandbox.generation => return Ok(volume),
            Some(older) => {
                self.end(run, sandbox, &older).await?;
                return Err(Error::Later("its last pod is still ending".into()));
            }
            None => {}
        }
        // The Secret comes first, since a pod that lacks one looks broken.
        let earlier = SandboxId { generation: sandbox.generation - 1, ..sandbox };
        let secret = self.token_secret(&start, &volume);
        tokio::try_join!(self.api.create(Kind::Secret, &secret), self.drop_token(run, earlier))?;
        // A create whose reply was lost can come back as any error, a full quota included.
        let created = self.api.create(Kind::Pod, &self.pod(&start)).await;
        if !matches!(created, Ok(Some(_))) {
            let there = self.api.get(Kind::Pod, &name).await?;
            if there.is_none_or(|pod| objects::generation(&pod) < sandbox.generation) {
                created?;
                return Err(Error::Later("its last pod is still ending".into()));
            }
        }
        Ok(volume)
    }

    /// The UID of the workspace's claim, which is made only if the run knows of none.
    async fn volume(&self, start: &Start<'_>) -> Result<String, Error> {
        let name = start.run.id().pod_name(start.sandbox.workspace);
        let known = start.run.volume(start.sandbox.workspace);
        let mut claim = self.api.get(Kind::Claim, &name).await?;
        if claim.is_none() && known.is_none() && !start.orders.prepared {
            claim = self.api.create(Kind::Claim, &self.claim(start)).await?;
            claim.as_ref().ok_or_else(|| Error::Later("its volume claim is being made".into()))?;
        }
        health::volume(claim.as_ref(), known).map(str::to_owned).map_err(Error::Lost)
    }

    pub(crate) async fn stop(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        let pod = self.api.get(Kind::Pod, &run.pod_name(sandbox.workspace)).await?;
        if let Some(pod) = pod.filter(|pod| objects::generation(pod) <= sandbox.generation) {
            self.end(run, sandbox, &pod).await?;
        }
        self.drop_token(run, sandbox).await
    }

    pub(crate) async fn remove(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        self.stop(run, sandbox).await?;
        self.api.delete(Kind::Claim, &run.pod_name(sandbox.workspace), None, false).await
    }

    async fn end(&self, run: RunId, sandbox: SandboxId, pod: &Object) -> Result<(), Error> {
        let abandoned =
            pod.deadline().is_some_and(|deadline| Utc::now() > deadline + ABANDON_AFTER);
        self.api
            .delete(Kind::Pod, &run.pod_name(sandbox.workspace), Some(pod.uid()), abandoned)
            .await
    }

    async fn drop_token(&self, run: RunId, sandbox: SandboxId) -> Result<(), Error> {
        match sandbox.generation {
            0 => Ok(()),
            _ => {
                self.api.delete(Kind::Secret, &objects::token_name(run, sandbox), None, false).await
            }
        }
    }

    pub(crate) async fn health(&self, run: &Run, sandbox: SandboxId) -> Result<Health, Error> {
        let name = run.id().pod_name(sandbox.workspace);
        let (claim, pod) =
            tokio::try_join!(self.api.get(Kind::Claim, &name), self.api.get(Kind::Pod, &name))?;
        if let Err(reason) = health::volume(claim.as_ref(), run.volume(sandbox.workspace)) {
            return Ok(Health::Lost(reason));
        }
        Ok(match pod.filter(|pod| objects::generation(pod) >= sandbox.generation) {
            Some(pod) => health::pod(&pod, Utc::now()),
            None => Health::Gone("its pod was deleted".into()),
        })
    }
}
