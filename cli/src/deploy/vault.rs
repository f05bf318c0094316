//! The deployment's secrets in Secrets Manager. A value is never part of a command line.

use std::io::Write;

use anyhow::{Context, ensure};
use sprag_protocol::settings::{Settings, secret_variable};
use sprag_service::Secrets;

use super::tools::Tools;
use crate::commands::operate::Key;

pub const ADMIN_TOKEN: &str = "SPRAG_TOKEN";
pub const SIGNING_KEY: &str = "SPRAG_SIGNING_KEY";
pub const KUBECONFIG: &str = "SPRAG_KUBECONFIG";
pub const GITHUB: [&str; 2] = ["SPRAG_GITHUB_KEY", "SPRAG_GITHUB_WEBHOOK_SECRET"];
const ABSENT: &str = "ResourceNotFoundException";

pub struct Vault<'a> {
    pub tools: &'a Tools<'a>,
    pub settings: &'a Settings,
}

/// Whether the functions reach the cluster by a kubeconfig.
pub fn needs_kubeconfig(settings: &Settings) -> bool {
    settings.kubernetes.is_some() && settings.aws.as_ref().is_some_and(|aws| aws.eks.is_none())
}

/// The secrets in this environment that the deployment has a use for.
pub async fn given(settings: &Settings) -> anyhow::Result<Vec<(String, String)>> {
    let own = GITHUB.into_iter().chain(needs_kubeconfig(settings).then_some(KUBECONFIG));
    let named = settings.secrets.keys().map(|name| secret_variable(name));
    let mut found = Vec::new();
    for name in own.map(str::to_owned).chain(named) {
        let Some(value) = Secrets::Environment.read(&name).await.map_err(anyhow::Error::msg)?
        else {
            continue;
        };
        ensure!(value.len() <= 65_536, "{name} is larger than a secret's limit of 64 KB");
        ensure!(
            settings.github.is_some() || !GITHUB.contains(&name.as_str()),
            "{name} is given, and the deployment file names no App; add `github: {{app_id: {}}}`",
            std::env::var("SPRAG_GITHUB_APP_ID").as_deref().unwrap_or("ID")
        );
        if name == KUBECONFIG {
            let usable = sprag_sandbox::kubernetes::connect(&value, None).await;
            usable.map_err(anyhow::Error::msg).context(KUBECONFIG)?;
        }
        found.push((name, value));
    }
    Ok(found)
}

impl Vault<'_> {
    fn id(&self, name: &str) -> String {
        format!("sprag/{}/{name}", self.settings.name)
    }

    pub async fn has(&self, name: &str) -> anyhow::Result<bool> {
        let ask = self.tools.aws("secretsmanager describe-secret --secret-id", &[&self.id(name)]);
        Ok(self.tools.find(ask, ABSENT).await?.is_some_and(|found| found["DeletedDate"].is_null()))
    }

    pub async fn get(&self, name: &str) -> anyhow::Result<Option<String>> {
        let ask = self.tools.aws("secretsmanager get-secret-value --secret-id", &[&self.id(name)]);
        let found = self.tools.find(ask, ABSENT).await?;
        Ok(found.and_then(|found| Some(found["SecretString"].as_str()?.to_owned())))
    }

    pub async fn put(&self, name: &str, value: &str) -> anyhow::Result<()> {
        match self.get(name).await? {
            Some(old) if old == value => Ok(()),
            Some(_) => self.write("put-secret-value --secret-id", name, value).await,
            None => self.write("create-secret --name", name, value).await,
        }
    }

    async fn write(&self, how: &str, name: &str, value: &str) -> anyhow::Result<()> {
        let mut file = tempfile::NamedTempFile::new()?;
        if !self.tools.dry_run {
            tell!("Storing {name}.");
            file.write_all(value.as_bytes())?;
        }
        let source = format!("file://{}", file.path().display());
        let values = [&self.id(name), "--secret-string", &source];
        self.tools.ask(self.tools.aws(&format!("secretsmanager {how}"), &values)).await.map(drop)
    }

    /// Replaces a key, and returns the new one. Running sandboxes hold tokens signed by the last.
    pub async fn rotate(&self, key: Key) -> anyhow::Result<String> {
        let name = if key == Key::SigningKey { SIGNING_KEY } else { ADMIN_TOKEN };
        let old = self.get(name).await?;
        ensure!(old.is_some() || self.tools.dry_run, "nothing is deployed yet; run: sprag deploy");
        let new = crate::dev::data::new_secret();
        let kept = old.iter().flat_map(|old| old.lines().next()).filter(|_| key == Key::SigningKey);
        let lines: Vec<_> = [new.as_str()].into_iter().chain(kept).collect();
        self.write("put-secret-value --secret-id", name, &lines.join("\n")).await?;
        Ok(new)
    }
}
