//! The custodian: the one process of a sandbox that holds secrets.
//!
//! It relays the harness's calls with the sandbox's token, keeps bare repositories that the agent
//! cannot touch, makes diffs and pushes from those, and lends keys through proxies.

mod api;
mod fetch;
mod git;
mod ledger;
mod login;
mod meter;
mod model;
mod outbound;
mod pod;
mod prices;
mod relay;
mod repositories;
mod services;

use std::{collections::HashSet, io::Write, path::PathBuf, process::Stdio, sync::Arc};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use sprag_protocol::{
    InvocationId,
    sandbox::{Launch, Site, layout},
};
use tokio::{
    io::AsyncWriteExt,
    net::TcpListener,
    process::Command,
    signal::unix::{SignalKind, signal},
    sync::OnceCell,
};

use self::{
    api::Api,
    ledger::Ledger,
    model::Grants,
    outbound::Outbound,
    relay::{Feed, Transcript},
    repositories::Repositories,
};
pub(crate) use self::{fetch::FRESH_HEADER, repositories::BASE_REF};
use crate::{
    confine,
    link::Setup,
    loopback::{self, Server},
};

/// All that a local harness, and so an agent, gets of the user's environment.
const INHERITED: [&str; 8] =
    ["PATH", "LANG", "LC_ALL", "TZ", "USER", "TMPDIR", "RUSTUP_HOME", "RUST_LOG"];

struct Custodian {
    launch: Launch,
    api: Api,
    url: String,
    /// Opens the repositories for fetching and the workspace's services, and nothing else.
    fetch_key: String,
    folder: PathBuf,
    /// Set by the first orders.
    repositories: OnceCell<Repositories>,
    grants: Grants,
    ledger: Ledger,
    outbound: Outbound,
    latest: Mutex<Latest>,
    transcript: Transcript,
    feed: Feed,
}

/// What the newest orders said. Replies can overtake each other.
#[derive(Default)]
struct Latest {
    seq: u64,
    head: Option<String>,
    pushes: HashSet<InvocationId>,
}

/// Serves a sandbox until its harness ends. Its [`Launch`] and its token are in its environment.
pub async fn run() -> anyhow::Result<()> {
    confine::hide_memory()?;
    let read = |name| std::env::var(name).with_context(|| format!("{name} is not set"));
    let launch: Launch = serde_json::from_str(&read(layout::LAUNCH)?).context(
        "cannot read what to launch; is this image of the same release as the functions?",
    )?;
    let (listener, url) = loopback::listen().await?;
    let setup = Setup {
        run: launch.run,
        url: url.clone(),
        key: loopback::new_secret(),
        volume: launch.volume.clone(),
        site: launch.site.clone(),
    };
    let in_pod = matches!(launch.site, Site::Pod { .. });
    let (repositories, grants, ledger, outbound, latest) = Default::default();
    let custodian = Arc::new(Custodian {
        api: Api::new(&launch, read(layout::TOKEN)?)?,
        fetch_key: loopback::new_secret(),
        folder: if in_pod { layout::CUSTODY.as_ref() } else { launch.volume.as_path() }
            .join("custody"),
        launch,
        url,
        repositories,
        grants,
        ledger,
        outbound,
        latest,
        transcript: Transcript::new(),
        feed: Feed::default(),
    });
    custodian.transcript.conceal(&setup.key);
    custodian.transcript.conceal(&custodian.fetch_key);
    tokio::spawn(custodian.clone().keep_transcript());
    tokio::spawn(custodian.clone().keep_listening());
    let lent = fetch::routes().merge(model::routes()).merge(services::routes());
    let routes = loopback::guard(relay::routes().with_state(custodian.clone()), &setup.key)
        .merge(lent.with_state(custodian.clone()));
    let served = if in_pod {
        pod::serve(listener, routes, setup).await
    } else {
        serve_locally(listener, routes, setup).await
    };
    custodian.finish_transcript().await;
    served
}

/// Writes its process id, which is also its group's, to standard output, and runs the harness.
async fn serve_locally(
    listener: TcpListener,
    routes: axum::Router,
    setup: Setup,
) -> anyhow::Result<()> {
    // Away from the terminal, so that Ctrl-C there does not end the run's work.
    rustix::process::setsid()?;
    let mut told_to_end = signal(SignalKind::terminate())?;
    std::io::stdout().write_all(format!("{}\n", std::process::id()).as_bytes())?;
    let _server = Server::start(listener, routes);
    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut harness = Command::new(confine::own_program()?)
        .arg("harness")
        .env_clear()
        .envs(inherited)
        .stdin(Stdio::piped())
        .spawn()?;
    harness.stdin.take().expect("it is piped").write_all(&serde_json::to_vec(&setup)?).await?;
    let status = tokio::select! {
        status = harness.wait() => status?,
        // It stays for as long as the harness has last things to say.
        _ = told_to_end.recv() => {
            if let Some(pid) = harness.id().and_then(|id| Pid::from_raw(id as i32)) {
                let _ = kill_process(pid, Signal::TERM);
            }
            return Ok(harness.wait().await.map(drop)?);
        }
    };
    anyhow::ensure!(status.success(), "the harness ended with {status}");
    Ok(())
}

impl Custodian {
    fn services_url(&self) -> String {
        format!("{}/services/{}", self.url, self.fetch_key)
    }
}
