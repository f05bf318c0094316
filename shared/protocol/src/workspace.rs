//! What a workflow says of a workspace.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{RunId, is_default};

/// What a workspace is made of.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// The repositories, by the name of their checkout. Work happens in the first.
    pub repos: IndexMap<String, Repo>,
    /// The branch that work goes to.
    pub branch: String,
    /// Environment variables for everything that runs in it.
    pub env: IndexMap<String, String>,
    /// How long its sandbox stays with nothing to do; else the driver's default.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idle_ms: Option<u64>,
    /// The command that each new sandbox runs first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setup: Option<Vec<String>>,
    /// The private services that it can reach, by name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub services: IndexMap<String, Service>,
    /// Its pod, where it has one.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod: PodSettings,
}

/// A repository to check out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Repo {
    /// A URL or a path.
    pub url: String,
    /// The branch, tag or commit to start from; else the default branch.
    #[serde(default, rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
}

impl Repo {
    /// Whether git would read its URL as a path: it has no colon before its first slash.
    pub fn is_path(&self) -> bool {
        !self.url.split('/').next().is_some_and(|start| start.contains(':'))
    }
}

/// A private HTTP service that the custodian reaches on a workspace's behalf.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Where it is.
    pub url: String,
    /// The name of the secret that opens it.
    pub secret: String,
    /// The header that carries the secret as it is; else it is a bearer token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// Whether requests other than GET and HEAD are passed on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub write: bool,
}

/// What expressions see as the host of a run's services. Each custodian has another address, and
/// puts it in this one's place in the orders that it passes on.
pub fn services_host(run: RunId) -> String {
    format!("services.{run}.invalid")
}

/// The settings of a pod and its volume. A workflow's override the deployment's, one by one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PodSettings {
    /// The image that agents and commands run in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The processors that it asks for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<String>,
    /// The memory that it gets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
    /// The size of its volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage: Option<String>,
    /// The class of its volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class: Option<String>,
    /// The labels that its node must have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// Its tolerations, as Kubernetes writes them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerations: Option<Vec<BTreeMap<String, Value>>>,
    /// Its runtime class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_class: Option<String>,
    /// The Secrets that open its images' registries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pull_secrets: Option<Vec<String>>,
}

impl PodSettings {
    /// Its keys, as a workspace spells them.
    pub const KEYS: [&str; 9] = [
        "image",
        "cpu",
        "memory",
        "storage",
        "storage_class",
        "node_selector",
        "tolerations",
        "runtime_class",
        "pull_secrets",
    ];

    /// These settings, with `defaults` where they are silent.
    pub fn or(&self, defaults: &Self) -> Self {
        let (own, defaults) = (self.clone(), defaults.clone());
        Self {
            image: own.image.or(defaults.image),
            cpu: own.cpu.or(defaults.cpu),
            memory: own.memory.or(defaults.memory),
            storage: own.storage.or(defaults.storage),
            storage_class: own.storage_class.or(defaults.storage_class),
            node_selector: own.node_selector.or(defaults.node_selector),
            tolerations: own.tolerations.or(defaults.tolerations),
            runtime_class: own.runtime_class.or(defaults.runtime_class),
            pull_secrets: own.pull_secrets.or(defaults.pull_secrets),
        }
    }
}
