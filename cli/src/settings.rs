//! Reading the deployment file, and reaching its cluster as the person who runs the command.

use std::{path::Path, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use futures::FutureExt;
use sprag_protocol::settings::Settings;
use sprag_sandbox::{
    Kubernetes,
    kubernetes::{Client, Config, config::KubeConfigOptions},
};

const USUAL: &str = "sprag.yaml";

pub fn read(chosen: Option<&Path>) -> anyhow::Result<Arc<Settings>> {
    let path = chosen.unwrap_or(Path::new(USUAL));
    let name = path.display();
    let text = std::fs::read_to_string(path).with_context(|| {
        format!("cannot read the deployment file {name} (--config names another)")
    })?;
    let options = serde_saphyr::options! { strict_booleans: true };
    let settings: Settings =
        serde_saphyr::from_str_with_options(text.trim_start_matches('\u{feff}'), options)
            .map_err(|why| anyhow!("{name}: {why}"))?;
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let own = &settings.name;
    ensure!(
        own.len() <= 24
            && own.chars().all(plain)
            && own.starts_with(|c: char| c.is_ascii_lowercase())
            && !own.ends_with('-'),
        "{name}: `name` is up to 24 lower-case letters, digits and `-`, starting with a letter"
    );
    if let Some(aws) = &settings.aws {
        aws.check().map_err(|why| anyhow!("{name}: {why}"))?;
        ensure!(
            aws.eks.is_none() || settings.kubernetes.is_some(),
            "{name}: `aws.eks` needs a `kubernetes` section"
        );
    }
    Ok(Arc::new(settings))
}

/// For commands that can do without the file.
pub fn read_if_there(chosen: Option<&Path>) -> anyhow::Result<Arc<Settings>> {
    if chosen.is_some() || Path::new(USUAL).exists() { read(chosen) } else { Ok(Arc::default()) }
}

pub async fn client(settings: &Settings) -> anyhow::Result<Client> {
    Ok(Client::try_from(kubeconfig(settings).await?)?)
}

pub async fn kubeconfig(settings: &Settings) -> anyhow::Result<Config> {
    let context = settings.kubernetes.as_ref().and_then(|cluster| cluster.context.clone());
    let config =
        Config::from_kubeconfig(&KubeConfigOptions { context, ..Default::default() }).await;
    let mut config = config.context("cannot read the kubeconfig; set KUBECONFIG, or `kubernetes.context` in the deployment file")?;
    config.default_retry = false;
    Ok(config)
}

/// `url` and `owner` matter only to a driver that starts sandboxes.
pub async fn cluster(
    settings: Arc<Settings>,
    url: String,
    owner: String,
) -> anyhow::Result<Kubernetes> {
    let client = client(&settings).await?;
    let connect = Box::new(move || std::future::ready(Ok(client.clone())).boxed());
    Kubernetes::new(settings, connect, url, owner).map_err(anyhow::Error::msg)
}
