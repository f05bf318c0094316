//! How the functions, which have no files and run no programs, sign in to a cluster.

use std::time::Duration;

use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};

use super::{Kubernetes, api::Kind};
use crate::Error;

const TOKEN_SECRET: &str = "sprag-functions";
const MOST_LOOKS: u32 = 50;

/// A kubeconfig for one server. `authority` is its CA's PEM in base64, unless a public one vouches for it.
pub fn kubeconfig(server: &str, authority: Option<&str>, token: Option<&str>) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "sprag", "cluster": { "server": server, "certificate-authority-data": authority } }],
        "users": [{ "name": "sprag", "user": { "token": token } }],
        "contexts": [{ "name": "sprag", "context": { "cluster": "sprag", "user": "sprag" } }],
        "current-context": "sprag",
    })
}

/// A client from a kubeconfig's text, with `token` in place of its own. Errors never quote the text.
pub async fn connect(text: &str, token: Option<String>) -> Result<Client, String> {
    let file = Kubeconfig::from_yaml(text).map_err(|_| "the kubeconfig cannot be parsed")?;
    let user_needs_more = file.auth_infos.iter().flat_map(|named| &named.auth_info).any(|user| {
        user.exec.is_some()
            || user.auth_provider.is_some()
            || [&user.token_file, &user.client_key, &user.client_certificate]
                .iter()
                .any(|path| path.is_some())
    });
    let mut clusters = file.clusters.iter().flat_map(|named| &named.cluster);
    if user_needs_more || clusters.any(|cluster| cluster.certificate_authority.is_some()) {
        return Err("the kubeconfig names a program or a file, and functions have neither; give it a token or certificate of its own, and use `kubectl config view --minify --flatten`".into());
    }
    let unusable = |why: &dyn std::fmt::Display| format!("the kubeconfig cannot be used: {why}");
    let config = Config::from_custom_kubeconfig(file, &Default::default()).await;
    let mut config = config.map_err(|why| unusable(&why))?;
    config.default_retry = false;
    if let Some(token) = token {
        config.auth_info.token = Some(token.into());
    }
    Client::try_from(config).map_err(|why| unusable(&why))
}

impl Kubernetes {
    /// A lasting token of the service account that [`install`](Self::install) makes, in base64.
    pub async fn account_token(&self) -> Result<String, Error> {
        let secret = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/service-account-token",
            "metadata": { "name": TOKEN_SECRET, "annotations": { "kubernetes.io/service-account.name": "sprag" } },
        });
        self.api.create(Kind::Secret, &secret).await?;
        for _ in 0..MOST_LOOKS {
            let secret = self.api.get(Kind::Secret, TOKEN_SECRET).await?;
            match secret.as_ref().map(|secret| secret.text("/data/token")) {
                None | Some("") => tokio::time::sleep(Duration::from_millis(200)).await,
                Some(token) => return Ok(token.to_owned()),
            }
        }
        Err(Error::Later(format!(
            "the cluster put no token in the Secret {TOKEN_SECRET}; set SPRAG_KUBECONFIG_FILE to a kubeconfig for the service account `sprag`"
        )))
    }
}
