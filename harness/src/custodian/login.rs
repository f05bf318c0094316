//! The credentials that the custodian's own git is given. They never leave its container.

use std::sync::Arc;

use sprag_protocol::{
    sandbox::Launch,
    settings::{Repos, secret_variable},
};
use tokio::process::Command;

/// Answers git's question from its environment.
const HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$SPRAG_GIT_USER" "$SPRAG_GIT_PASSWORD"; }; f"#;

#[derive(Clone)]
pub(super) struct Logins(Arc<Vec<Repos>>);

impl Logins {
    pub fn new(launch: &Launch) -> Self {
        Self(Arc::new(launch.logins.clone()))
    }

    /// Gives `git` the deployment's login for `url`, which it then offers to that host alone.
    pub async fn lend(&self, mut git: Command, url: &str) -> anyhow::Result<Command> {
        let login = Repos::covering(&self.0, url).and_then(|repos| {
            let password = std::env::var(secret_variable(repos.secret.as_ref()?)).ok()?;
            Some((repos.user.as_deref().unwrap_or("x-access-token"), password))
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
