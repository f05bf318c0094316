//! `dev --lambda`: `cargo lambda watch` serves the routes, and this process only what AWS would.

use std::{path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use axum::serve::ListenerExt;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use sprag_client::local::{self, write_private};
use sprag_embedded::{REGION, TABLE};
use sprag_protocol::settings::Settings;
use tokio::{
    net::TcpStream,
    process::Command,
    signal::unix::{SignalKind, signal},
};

use super::{
    claim, data, greet, listen, open_store,
    share::{self, Wake},
};
use crate::{commands::operate::Dev, run::local_options};

/// Each open poll takes a process, and each sandbox keeps one or two open.
const CONCURRENCY: &str = "6";

pub async fn watch(
    data: &Path,
    options: &Dev,
    settings: &Settings,
    given: Option<String>,
) -> anyhow::Result<()> {
    ensure!(
        Path::new("functions/wake/Cargo.toml").exists(),
        "--lambda builds the functions, so run it from the root of sprag's source"
    );
    which::which("cargo-lambda")
        .context("cargo lambda is missing; run: pip install cargo-lambda")?;
    let claim = claim(data, false).await?.context("another process serves the data folder")?;
    let address = listen(options.port).await?.local_addr()?;
    let (url, own) = (format!("http://{address}"), listen(0).await?);
    let token = given.clone().map_or_else(|| data::secret(data, "admin-token"), Ok)?;
    let secret = data::secret(data, "store-secret")?;
    let endpoint = format!("http://{}/aws/{secret}", own.local_addr()?);
    let environment = environment(data, options, settings, &endpoint, &token)?;

    let (wake, (store, _)) = (Wake::at(&url)?, open_store(data).await?);
    let own = own.tap_io(|stream| drop(stream.set_nodelay(true)));
    let aws = axum::serve(own, share::routes(store, wake.clone(), secret));
    let (mut terminated, mut interrupted) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut emulator = Command::new("cargo");
    emulator.args(["lambda", "watch", "--invoke-address", "127.0.0.1", "--disable-cors"]);
    emulator.args(["--invoke-port", &address.port().to_string()]);
    // Above 1, cargo lambda starts functions itself even when it is told not to.
    let decides = |word: &String| word.starts_with("--concurrency") || word == "--only-lambda-apis";
    if !options.watch.iter().any(decides) {
        emulator.args(["--concurrency", CONCURRENCY]);
    }
    emulator.args(&options.watch).envs(environment).env_remove("AWS_SESSION_TOKEN");
    let mut emulator = emulator.stdout(std::io::stderr()).spawn().context("cannot run cargo")?;

    let serve = async {
        while TcpStream::connect(address).await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // Commands and sandboxes find the functions by this record, as they would any local server.
        let record = local::Server { url, token, pid: std::process::id(), background: None };
        claim.publish(&record)?;
        greet(data, &record, given.is_none());
        wake.every_minute().await;
        Ok(())
    };
    let result = tokio::select! {
        biased;
        _ = terminated.recv() => Ok(()),
        _ = interrupted.recv() => Ok(()),
        status = emulator.wait() => bail!("`cargo lambda watch` ended ({})", status?),
        result = aws => result.map_err(Into::into),
        result = serve => result,
    };
    if let Some(pid) = emulator.id().and_then(|id| Pid::from_raw(id as i32)) {
        let _ = kill_process(pid, Signal::TERM);
    }
    emulator.wait().await?;
    result
}

/// The functions' environment. It is also left in a file, for a function that a debugger starts.
fn environment(
    data: &Path,
    options: &Dev,
    settings: &Settings,
    endpoint: &str,
    token: &str,
) -> anyhow::Result<Vec<(&'static str, String)>> {
    let file = data.join("store/settings.json");
    write_private(&file, &serde_json::to_vec(settings)?)?;
    let allowed = local_options(&options.confinement)?;
    let local =
        json!([std::env::current_exe()?, data, allowed, sprag_harness::confine::unconfinable()]);
    let variables = [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_REGION", REGION),
        ("AWS_ACCESS_KEY_ID", "local"),
        ("AWS_SECRET_ACCESS_KEY", "local"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("SPRAG_TABLE", TABLE),
        ("SPRAG_QUEUE_URL", "local"),
        ("SPRAG_SETTINGS", &file.to_string_lossy()),
        ("SPRAG_LOCAL", &local.to_string()),
        ("SPRAG_TOKEN", token),
        ("SPRAG_SIGNING_KEY", &data::secret(data, "signing-key")?),
    ]
    .map(|(name, value)| (name, value.to_owned()));
    let line = |(name, value): &(&str, String)| {
        format!("{name}={}\n", sprag_harness::shell::quoted(value))
    };
    let lines: String = variables.iter().map(line).collect();
    write_private(&data.join("store/lambda.env"), lines.as_bytes())?;
    Ok(variables.into())
}
