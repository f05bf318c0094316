//! The deployment file: where sandboxes run, and what workflows may name.

mod aws;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use url::Url;

pub use self::aws::{Architecture, Aws, Vpc};
use crate::{usage::Prices, workspace::PodSettings};

/// One deployment's settings. They hold the names of secrets, never a secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Tells this deployment's objects from another's.
    pub name: String,
    /// Where the functions run.
    pub aws: Option<Aws>,
    /// The cluster.
    pub kubernetes: Option<Cluster>,
    /// The GitHub App.
    pub github: Option<GitHub>,
    /// The providers that agents in pods can use, by name.
    pub models: BTreeMap<String, Provider>,
    /// The repositories that pods may check out.
    pub repos: Vec<Repos>,
    /// The secrets that workflows may name, each with the URLs that it may be sent under.
    pub secrets: BTreeMap<String, Vec<String>>,
    /// Prices for models that sprag does not know, or that cost this deployment something else.
    pub prices: Prices,
}

/// Where pods run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cluster {
    /// The kubeconfig context that commands use; else the current one.
    pub context: Option<String>,
    /// A namespace for sprag alone.
    #[serde(default = "usual_name")]
    pub namespace: String,
    /// sprag's own image, of the same release as the functions.
    pub sprag_image: String,
    /// `Always`, `IfNotPresent` or `Never`; else Kubernetes' default.
    pub pull_policy: Option<String>,
    /// What a workspace gets unless it says otherwise.
    #[serde(default)]
    pub pod: PodSettings,
    /// How long a pod stays with nothing to do, unless its workspace says otherwise.
    #[serde(default = "usual_idle")]
    pub idle_seconds: u32,
    /// The private address ranges that pods may reach.
    #[serde(default)]
    pub egress: Vec<String>,
}

/// The GitHub App. Its key and its webhook's secret are secrets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GitHub {
    /// Its id.
    pub app_id: u64,
    /// The API's address, for GitHub Enterprise Server.
    pub api_url: Option<String>,
    /// The logins of the bots that may start runs and answer gates, such as `renovate[bot]`.
    #[serde(default)]
    pub bots: Vec<String>,
}

/// A model provider.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    /// The secret that holds its key.
    pub secret: String,
    /// Its API's address; else the usual one.
    pub url: Option<String>,
}

/// The repositories at or under one URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Repos {
    /// The URL.
    pub url: String,
    /// The secret that holds their password or token.
    pub secret: Option<String>,
    /// The user that goes with it, where the host minds.
    pub user: Option<String>,
}

fn usual_name() -> String {
    "sprag".to_owned()
}

fn usual_idle() -> u32 {
    300
}

impl Default for Settings {
    fn default() -> Self {
        let (aws, kubernetes, github, models, repos, secrets, prices) = Default::default();
        Self { name: usual_name(), aws, kubernetes, github, models, repos, secrets, prices }
    }
}

impl Settings {
    /// The most specific entry of `repos` that allows a repository.
    pub fn repos_for(&self, url: &str) -> Result<&Repos, String> {
        Repos::covering(&self.repos, url).ok_or_else(|| {
            format!("the deployment does not allow the repository {url}; add it, or a URL above it, to `repos` in the deployment file")
        })
    }

    /// Requires that the secret `name` may be sent to `url`.
    pub fn allow_secret(&self, name: &str, url: &str) -> Result<(), String> {
        match self.secrets.get(name) {
            Some(allowed) if allowed.iter().any(|prefix| is_under(url, prefix)) => Ok(()),
            _ => Err(format!(
                "the deployment does not allow the secret `{name}` to be sent to {url}; add `{name}: [{url}]` to `secrets` in the deployment file"
            )),
        }
    }
}

impl Repos {
    /// The most specific of `all` that `url` is under.
    pub fn covering<'a>(all: &'a [Self], url: &str) -> Option<&'a Self> {
        let bare = |url: &'_ str| url.trim_end_matches('/').trim_end_matches(".git").to_owned();
        all.iter()
            .filter(|repos| is_under(&bare(url), &bare(&repos.url)))
            .max_by_key(|repos| repos.url.len())
    }
}

/// The environment variable in which a custodian or a local server finds a secret.
pub fn secret_variable(name: &str) -> String {
    format!("SPRAG_SECRET_{}", name.to_ascii_uppercase().replace(['-', '.'], "_"))
}

/// Whether `url` is `prefix` or below it, however a server decodes its path.
pub fn is_under(url: &str, prefix: &str) -> bool {
    let (Ok(parsed), Ok(prefix)) = (Url::parse(url), Url::parse(prefix)) else { return false };
    let written = url.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
    let decoded = written.replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
    let climbs = decoded.split(['/', ';']).any(|segment| segment == "..");
    let rest = parsed.path().strip_prefix(prefix.path().trim_end_matches('/'));
    parsed.origin() == prefix.origin()
        && ["http", "https"].contains(&parsed.scheme())
        && parsed.username().is_empty()
        && !climbs
        && !url.contains(|c: char| c == '\\' || c.is_ascii_control())
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
