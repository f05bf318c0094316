//! The objects of a workspace.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use sprag_protocol::{
    RunId, SandboxId,
    model::Model,
    sandbox::{
        Launch, Site,
        layout::{CUSTODIAN, CUSTODY, HANDOVER, LAUNCH, TOKEN, WORK},
    },
    settings::{Repos, secret_variable},
    workspace::PodSettings,
};

use super::{Kubernetes, api::Object};
use crate::Start;

pub(super) const OWNER: &str = "sprag.dev/deployment";
pub(super) const RUN: &str = "sprag.dev/run";
pub(super) const WORKSPACE: &str = "sprag.dev/workspace";
/// The first two characters of the run's id, so that volumes can be listed a few at a time.
pub(super) const SHARD: &str = "sprag.dev/shard";
const GENERATION: &str = "sprag.dev/generation";
/// The key, in every Secret, that holds its value.
pub(super) const KEY: &str = "token";

const WORK_USER: u32 = 1000;
const CUSTODIAN_USER: u32 = 1001;
/// How long a pod stays on a node that has stopped answering. Kubernetes' own default is 300.
const NODE_PATIENCE_SECONDS: u32 = 60;

pub(super) fn generation(pod: &Object) -> u32 {
    pod.label(GENERATION).parse().unwrap_or_default()
}

pub(super) fn token_name(run: RunId, sandbox: SandboxId) -> String {
    format!("{}-{}", run.pod_name(sandbox.workspace), sandbox.generation)
}

/// Kubernetes expands `$(NAME)` in a value, which could copy a secret into it.
fn plain(name: &str, value: &str) -> Value {
    json!({ "name": name, "value": value.replace('$', "$$") })
}

/// In the environment, since a pod with a missing Secret then says so; with a volume it only waits.
fn secret(name: &str, secret: &str, optional: bool) -> Value {
    json!({ "name": name, "valueFrom": { "secretKeyRef": { "name": secret, "key": KEY, "optional": optional } } })
}

impl Kubernetes {
    fn metadata(&self, name: String, start: &Start) -> Value {
        let run = start.run.id().to_string();
        json!({ "name": name, "labels": {
            "app.kubernetes.io/managed-by": "sprag",
            OWNER: self.owner,
            SHARD: run[..2],
            RUN: run,
            WORKSPACE: start.sandbox.workspace.to_string(),
            GENERATION: start.sandbox.generation.to_string(),
        } })
    }

    pub(super) fn claim(&self, start: &Start) -> Value {
        let settings = start.orders.workspace.pod.or(&self.cluster.pod);
        json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim",
            "metadata": self.metadata(start.run.id().pod_name(start.sandbox.workspace), start),
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": settings.storage_class,
                "resources": { "requests": { "storage": settings.storage.as_deref().unwrap_or("10Gi") } },
            },
        })
    }

    /// The claim owns it, so sprag needs no right to list Secrets in order to leave none behind.
    pub(super) fn token_secret(&self, start: &Start, volume: &str) -> Value {
        let (run, sandbox) = (start.run.id(), start.sandbox);
        let mut metadata = self.metadata(token_name(run, sandbox), start);
        metadata["ownerReferences"] = json!([{
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": run.pod_name(sandbox.workspace), "uid": volume,
        }]);
        json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "stringData": { KEY: start.token } })
    }

    /// The custodian is a plain container that hands its binary over, since an init container
    /// would add a second or more to every start.
    pub(super) fn pod(&self, start: &Start) -> Value {
        let settings = start.orders.workspace.pod.or(&self.cluster.pod);
        let size = json!({ "cpu": settings.cpu.as_deref().unwrap_or("1"), "memory": settings.memory.as_deref().unwrap_or("4Gi") });
        let wait = format!(
            "until [ -s {HANDOVER}/custodian ]; do sleep 0.02; done; read -r {CUSTODIAN} <{HANDOVER}/custodian; \
             export {CUSTODIAN}; exec {HANDOVER}/sprag harness"
        );
        let work = json!({
            "name": "work", "image": settings.image, "command": ["sh", "-c", wait],
            "resources": { "requests": size, "limits": size },
            "volumeMounts": [
                { "name": "volume", "subPath": "work", "mountPath": WORK },
                { "name": "handover", "mountPath": HANDOVER, "readOnly": true },
            ],
        });
        let custodian = json!({
            "name": "custodian", "image": self.cluster.sprag_image, "command": ["sprag", "custodian"],
            "env": self.custodian_environment(start),
            "resources": { "requests": { "cpu": "50m", "memory": "64Mi" }, "limits": { "cpu": "2", "memory": "2Gi" } },
            "securityContext": { "runAsUser": CUSTODIAN_USER, "readOnlyRootFilesystem": true },
            "volumeMounts": [
                { "name": "volume", "subPath": "custody", "mountPath": CUSTODY },
                { "name": "handover", "mountPath": HANDOVER },
            ],
        });
        let name = start.run.id().pod_name(start.sandbox.workspace);
        let mut pod =
            self.restricted(self.metadata(name.clone(), start), &settings, vec![custodian, work]);
        pod["metadata"]["annotations"] =
            json!({ "kubectl.kubernetes.io/default-container": "work" });
        pod["spec"]["volumes"] = json!([
            { "name": "volume", "persistentVolumeClaim": { "claimName": name } },
            { "name": "handover", "emptyDir": {} },
        ]);
        pod
    }

    /// A pod that passes Pod Security `restricted`, and has no way to the Kubernetes API.
    pub(super) fn restricted(
        &self,
        metadata: Value,
        settings: &PodSettings,
        mut containers: Vec<Value>,
    ) -> Value {
        for container in &mut containers {
            container["imagePullPolicy"] = json!(self.cluster.pull_policy);
            container["terminationMessagePolicy"] = json!("FallbackToLogsOnError");
            container["securityContext"]["allowPrivilegeEscalation"] = json!(false);
            container["securityContext"]["capabilities"] = json!({ "drop": ["ALL"] });
        }
        let impatient = ["not-ready", "unreachable"].map(|taint| json!({
            "key": format!("node.kubernetes.io/{taint}"), "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": NODE_PATIENCE_SECONDS,
        }));
        let tolerations: Value =
            settings.tolerations.iter().flatten().map(|one| json!(one)).chain(impatient).collect();
        let pull_secrets: Value =
            settings.pull_secrets.iter().flatten().map(|name| json!({ "name": name })).collect();
        json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {
            "containers": containers,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 20,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": WORK_USER, "runAsGroup": WORK_USER,
                "fsGroup": WORK_USER, "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "nodeSelector": settings.node_selector,
            "tolerations": tolerations,
            "runtimeClassName": settings.runtime_class,
            "imagePullSecrets": pull_secrets,
        } })
    }

    /// A later turn may choose any provider, so every key is given; only those in use must exist.
    fn custodian_environment(&self, start: &Start) -> Vec<Value> {
        let (run, plan) = (start.run.id(), &start.orders.workspace);
        let logins =
            plan.repos.values().filter_map(|repo| Repos::covering(&self.settings.repos, &repo.url));
        let launch = Launch {
            run,
            volume: format!("{WORK}/{}", run.workspace_name(start.sandbox.workspace)).into(),
            site: Site::Pod {
                api: self.url.clone(),
                solitary: start.definition.agent_count() <= 1,
            },
            logins: logins.cloned().collect(),
            prices: self.settings.prices.clone(),
        };
        let mut env = vec![
            plain(LAUNCH, &json!(launch).to_string()),
            secret(TOKEN, &token_name(run, start.sandbox), false),
        ];
        let services = plan.services.values().map(|service| &service.secret);
        let named: BTreeSet<_> = launch
            .logins
            .iter()
            .filter_map(|login| login.secret.as_ref())
            .chain(services)
            .collect();
        env.extend(named.into_iter().map(|name| secret(&secret_variable(name), name, false)));
        let in_use: Vec<_> =
            start.briefs().filter_map(|brief| Model::parse(brief.model.as_ref()?).ok()).collect();
        for (name, provider) in &self.settings.models {
            let (key, url) = Model { provider: name.clone(), name: String::new() }.variables();
            env.push(secret(
                &key,
                &provider.secret,
                in_use.iter().all(|model| model.provider != *name),
            ));
            env.extend(provider.url.as_ref().map(|address| plain(&url, address)));
        }
        env
    }
}
