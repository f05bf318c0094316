//! `deploy`.

use std::path::Path;

use anyhow::Context;
use sprag_sandbox::kubernetes::install;

use crate::{commands::operate::Deploy, print, settings};

pub async fn deploy(config: Option<&Path>, options: &Deploy) -> anyhow::Result<()> {
    let settings = settings::read(config)?;
    let cluster =
        settings.kubernetes.as_ref().context("the deployment file has no `kubernetes` section")?;
    if options.dry_run {
        install::objects(cluster).iter().for_each(print::json);
        return Ok(());
    }
    settings::cluster(settings.clone(), String::new(), String::new()).await?.install().await?;
    tell!("The namespace {} is ready. `sprag doctor` checks the rest.", cluster.namespace);
    Ok(())
}
