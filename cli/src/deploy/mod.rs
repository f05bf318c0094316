//! `deploy`: the cluster's objects, the stack, and the secrets. Each part is safe to repeat.

pub mod stack;
pub mod tools;
pub mod vault;

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use sprag_protocol::settings::Settings;
use sprag_sandbox::kubernetes::{install, kubeconfig};

use self::{
    stack::Stack,
    tools::Tools,
    vault::{ADMIN_TOKEN, KUBECONFIG, Vault},
};
use crate::{
    commands::operate::{Deploy, Key, Part},
    print, settings,
};

pub async fn deploy(config: Option<&Path>, options: &Deploy) -> anyhow::Result<()> {
    let (settings, dry_run) = (settings::read(config)?, options.dry_run);
    if options.only == Some(Part::Kubernetes) {
        return install(&settings, dry_run).await;
    }
    let aws = settings.aws.as_ref().context(
        "the deployment file has no `aws` section; add `aws: {region: REGION}`, or pass --only kubernetes",
    )?;
    let tools = &Tools { aws, dry_run };
    let (stack, vault) =
        (Stack { tools, settings: &settings }, Vault { tools, settings: &settings });
    if let Some(key) = options.rotate {
        return rotate(&vault, key).await;
    }
    let wanted = |part| options.only.is_none_or(|only| only == part);
    let given = if wanted(Part::Secrets) { vault::given(&settings).await? } else { Vec::new() };
    match &settings.kubernetes {
        _ if options.only.is_some() => {}
        Some(_) if dry_run => say!("sprag deploy --only kubernetes"),
        Some(_) => install(&settings, false).await?,
        None => tell!("With no `kubernetes` section, workflows that have a workspace cannot run."),
    }
    if wanted(Part::Stack) {
        stack.deploy(options.functions.as_deref()).await?;
    }
    for (name, value) in &given {
        vault.put(name, value).await?;
    }
    if wanted(Part::Secrets)
        && vault::needs_kubeconfig(&settings)
        && given.iter().all(|(name, _)| name != KUBECONFIG)
        && !vault.has(KUBECONFIG).await?
    {
        let made = if dry_run { String::new() } else { account_kubeconfig(&settings).await? };
        vault.put(KUBECONFIG, &made).await?;
    }
    if wanted(Part::Stack) { announce(&stack, &vault).await } else { Ok(()) }
}

async fn install(settings: &Arc<Settings>, dry_run: bool) -> anyhow::Result<()> {
    let cluster =
        settings.kubernetes.as_ref().context("the deployment file has no `kubernetes` section")?;
    if dry_run {
        install::objects(cluster).iter().for_each(print::json);
        return Ok(());
    }
    settings::cluster(settings.clone(), String::new(), String::new()).await?.install().await?;
    tell!("The namespace {} is ready. `sprag doctor` checks the rest.", cluster.namespace);
    Ok(())
}

/// The cluster as this person reaches it, with the rights of sprag's role in place of theirs.
async fn account_kubeconfig(settings: &Arc<Settings>) -> anyhow::Result<String> {
    let own = settings::kubeconfig(settings).await?;
    ensure!(
        !own.accept_invalid_certs && own.proxy_url.is_none() && own.tls_server_name.is_none(),
        "your kubeconfig skips TLS checks, or names a proxy or a server name; set {KUBECONFIG}_FILE to one for the functions"
    );
    let cluster = settings::cluster(settings.clone(), String::new(), String::new()).await?;
    let token = String::from_utf8(BASE64_STANDARD.decode(cluster.account_token().await?)?)?;
    let pem = |der: &Vec<u8>| {
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(der)
        )
    };
    let authority =
        own.root_cert.map(|all| BASE64_STANDARD.encode(all.iter().map(pem).collect::<String>()));
    Ok(kubeconfig(&own.cluster_url.to_string(), authority.as_deref(), Some(&token)).to_string())
}

async fn rotate(vault: &Vault<'_>, key: Key) -> anyhow::Result<()> {
    let new = vault.rotate(key).await?;
    match key {
        _ if vault.tools.dry_run => {}
        Key::AdminToken => {
            say!("export SPRAG_TOKEN={new}");
            tell!("The last admin token stops working within five minutes.");
        }
        Key::SigningKey => tell!("Running sandboxes keep their tokens until the next rotation."),
    }
    Ok(())
}

/// Whoever has a token for this deployment already, as CI does, is not shown the admin's.
async fn announce(stack: &Stack<'_>, vault: &Vault<'_>) -> anyhow::Result<()> {
    let described = stack.describe().await?.unwrap_or_default();
    if stack.tools.dry_run {
        return vault.get(ADMIN_TOKEN).await.map(drop);
    }
    let url = Stack::url(&described).context("the stack has no output `Url`")?;
    say!("export SPRAG_URL={url}");
    let known = std::env::var("SPRAG_URL").is_ok_and(|own| own.trim_end_matches('/') == url);
    if !known || std::env::var_os(ADMIN_TOKEN).is_none() {
        let token = vault.get(ADMIN_TOKEN).await?.context("the stack has no admin token")?;
        say!("export SPRAG_TOKEN={token}");
    }
    Ok(())
}
