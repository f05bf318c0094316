//! The credentials that the custodian's own git is given. They never leave its container.

use std::sync::Arc;

use sprag_client::Call;
use sprag_protocol::{
    github::{Lent, Need},
    sandbox::{Launch, layout},
    settings::{Repos, secret_variable},
};
use tokio::process::Command;

use super::api::Api;

/// Answers git's question from its environment.
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$SPRAG_GIT_USER" "$SPRAG_GIT_PASSWORD"; }; f"#;

#[derive(Clone)]
pub(super) struct Logins(Arc<Launch>);

impl Logins {
    pub fn new(launch: &Launch) -> Self {
        Self(Arc::new(launch.clone()))
    }

    /// A token of the GitHub App's, minted now for this one repository and this one use.
    async fn mint(&self, url: &str, write: bool) -> anyhow::Result<Option<String>> {
        let api = Api::new(&self.0, std::env::var(layout::TOKEN)?)?;
        let call =
            Call::post(format!("{}/credentials", api.run), &Need { url: url.to_owned(), write });
        Ok(api.send::<Lent>(&call).await?.token)
    }

    /// Gives `git` the deployment's login for `url`, which it then offers to that host alone.
    pub async fn lend(&self, mut git: Command, url: &str, write: bool) -> anyhow::Result<Command> {
        let repos = Repos::covering(&self.0.logins, url);
        let password = match repos.and_then(|repos| repos.secret.as_ref()) {
            Some(secret) => std::env::var(secret_variable(secret)).ok(),
            None if url.starts_with("http") => self.mint(url, write).await?,
            None => None,
        };
        let login = password.map(|password| {
            (repos.and_then(|repos| repos.user.as_deref()).unwrap_or("x-access-token"), password)
        });
        if let Some((user, password)) = login {
            let key = format!(
                "credential.{}.helper",
                reqwest::Url::parse(url)?.origin().ascii_serialization()
            );
            // The empty helper sets aside the user's own, which would store this password.
            git.envs([
                ("GIT_CONFIG_COUNT", "2"),
                ("GIT_CONFIG_KEY_0", &key),
                ("GIT_CONFIG_VALUE_0", ""),
            ])
            .envs([("GIT_CONFIG_KEY_1", &*key), ("GIT_CONFIG_VALUE_1", HELPER)])
            .envs([("SPRAG_GIT_USER", user), ("SPRAG_GIT_PASSWORD", password.trim())]);
        }
        Ok(git)
    }
}
