//! `resume`, `retry` and `migrate`.

use anyhow::Context;
use serde::Serialize;
use serde_json::Value;
use sprag_client::Call;
use sprag_protocol::api;

use crate::{
    commands::act::Mend,
    deployment::{Deployment, segment},
    look,
    pairs::Pair,
    print,
    workflow::{self, Source, push},
};

async fn post(
    deployment: &Deployment,
    run: &str,
    verb: &str,
    body: &impl Serialize,
    json: bool,
) -> anyhow::Result<()> {
    let run: api::Run =
        deployment.send(Call::post(format!("/v1/runs/{}/{verb}", segment(run)), body)).await?;
    if json {
        print::json(&run);
    } else {
        say!("Run {} is {}.", run.id.short(), look::whereabouts(&run));
        tell!("To follow it: sprag watch {}", deployment.name(run.id));
    }
    Ok(())
}

pub async fn resume(
    deployment: &Deployment,
    run: &str,
    limits: &[Pair],
    json: bool,
) -> anyhow::Result<()> {
    let read = |Pair { name, value }: &Pair| {
        // Null would stand for a limit that is not given.
        let parsed = sprag_chart::parse_value(value).filter(|parsed| !parsed.is_null());
        (name.clone(), parsed.unwrap_or_else(|| value.as_str().into()))
    };
    let limits = serde_json::from_value(limits.iter().map(read).collect::<Value>())
        .context("bad --limit")?;
    deployment.renew_environment().await;
    post(deployment, run, "resume", &api::Resume { limits }, json).await
}

pub async fn retry(deployment: &Deployment, options: Mend, json: bool) -> anyhow::Result<()> {
    deployment.renew_environment().await;
    let run = deployment.run(&options.run).await?;
    let request =
        api::Retry { seq: Some(run.seq), definition: mended(deployment, &options).await? };
    post(deployment, &run.id.to_string(), "retry", &request, json).await
}

pub async fn migrate(deployment: &Deployment, options: Mend, json: bool) -> anyhow::Result<()> {
    post(
        deployment,
        &options.run,
        "migrate",
        &api::Migrate { definition: mended(deployment, &options).await? },
        json,
    )
    .await
}

/// The hash of the workflow that is named, if one is.
async fn mended(
    deployment: &Deployment,
    Mend { workflow, params, .. }: &Mend,
) -> anyhow::Result<Option<String>> {
    let stored: api::Workflow = match workflow {
        None if params.pairs.is_empty() => return Ok(None),
        None => anyhow::bail!("-p needs the workflow's file, after the run"),
        Some(name) if !workflow::is_file(name) && params.pairs.is_empty() => {
            deployment.send(Call::get(format!("/v1/workflows/{}", segment(name)))).await?
        }
        Some(file) => {
            let source = Source::open(file)?;
            push::store(deployment, &source.runnable(source.typed(&params.pairs)?)?).await?
        }
    };
    Ok(Some(stored.hash))
}
