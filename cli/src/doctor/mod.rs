//! `doctor`.

mod api;
mod aws;

use std::{path::Path, process::ExitCode};

use anyhow::ensure;
use serde_json::json;
use sprag_sandbox::kubernetes::Finding;

use crate::{deployment::variable, print, settings};

pub async fn doctor(config: Option<&Path>, json: bool) -> anyhow::Result<ExitCode> {
    let mut api =
        variable("SPRAG_URL").map(|url| (url, variable("SPRAG_TOKEN").unwrap_or_default()));
    let settings =
        if api.is_some() { settings::read_if_there(config) } else { settings::read(config) }?;
    let mut findings = Vec::new();
    if settings.kubernetes.is_some() {
        match settings::cluster(settings.clone(), String::new(), String::new()).await {
            Ok(cluster) => findings.extend(cluster.examine().await),
            Err(error) => findings.push(finding("the cluster", Err(error))),
        }
    }
    if let Some(aws) = &settings.aws {
        let (more, own) = aws::examine(&settings, aws).await;
        findings.extend(more);
        api = api.or(own);
    }
    if let Some((url, token)) = api {
        findings.extend(api::examine(url.trim().trim_end_matches('/'), token.trim()).await);
    }
    ensure!(
        !findings.is_empty(),
        "there is nothing to check: the deployment file has no `aws` or `kubernetes` section, and SPRAG_URL is not set"
    );
    for (what, found) in &findings {
        match found {
            _ if json => print::json(&json!({ "checked": what, "problem": found.as_ref().err() })),
            Ok(()) => say!("ok     {what}"),
            Err(mend) => say!("WRONG  {what}: {mend}"),
        }
    }
    Ok(print::exit_code(findings.iter().all(|(_, found)| found.is_ok())))
}

fn finding(what: impl Into<String>, found: anyhow::Result<()>) -> Finding {
    (what.into(), found.map_err(|error| format!("{error:#}")))
}
