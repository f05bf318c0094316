//! `doctor`.

use std::{path::Path, process::ExitCode};

use serde_json::json;

use crate::{print, settings};

pub async fn doctor(config: Option<&Path>, json: bool) -> anyhow::Result<ExitCode> {
    let cluster = settings::cluster(settings::read(config)?, String::new(), String::new()).await?;
    let findings = cluster.examine().await;
    for (what, found) in &findings {
        match found {
            _ if json => print::json(&json!({ "checked": what, "problem": found.as_ref().err() })),
            Ok(()) => say!("ok     {what}"),
            Err(mend) => say!("WRONG  {what}: {mend}"),
        }
    }
    Ok(print::exit_code(findings.iter().all(|(_, found)| found.is_ok())))
}
