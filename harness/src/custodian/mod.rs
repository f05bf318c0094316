//! The custodian: the one process of a sandbox that holds secrets.
//!
//! It relays the harness's calls with the sandbox's token, keeps bare repositories that the agent
//! cannot touch, makes diffs and pushes from those, and lends the model's key through a proxy.

mod api;
mod fetch;
mod git;
mod model;
mod relay;
mod repositories;

use std::{collections::HashSet, io::Write, process::Stdio, sync::Arc};

use anyhow::Context;
use parking_lot::Mutex;
use sprag_protocol::{InvocationId, sandbox::Launch};
use tokio::{io::AsyncWriteExt, process::Command, sync::OnceCell};

use self::{api::Api, model::Grants, repositories::Repositories};
pub(crate) use self::{fetch::FRESH_HEADER, repositories::BASE_REF};
use crate::{
    confine,
    link::Setup,
    loopback::{self, Server},
};

/// All that a harness, and so an agent, gets of the user's environment.
const INHERITED: [&str; 8] =
    ["PATH", "LANG", "LC_ALL", "TZ", "USER", "TMPDIR", "RUSTUP_HOME", "RUST_LOG"];

struct Custodian {
    api: Api,
    url: String,
    /// Opens the repositories for fetching, and nothing else.
    fetch_key: String,
    folder: std::path::PathBuf,
    /// Set by the first orders.
    repositories: OnceCell<Repositories>,
    grants: Grants,
    latest: Mutex<Latest>,
}

/// What the newest orders said. Replies can overtake each other.
#[derive(Default)]
struct Latest {
    seq: u64,
    head: Option<String>,
    pushes: HashSet<InvocationId>,
}

/// Runs a local sandbox until its harness ends. It reads its [`Launch`] from standard input, and
/// writes its process id, which is also its group's, to standard output.
pub async fn run() -> anyhow::Result<()> {
    // Away from the terminal, so that Ctrl-C there does not end the run's work.
    rustix::process::setsid()?;
    confine::hide_memory()?;
    std::io::stdout().write_all(format!("{}\n", std::process::id()).as_bytes())?;
    let launch: Launch =
        serde_json::from_reader(std::io::stdin()).context("cannot read what to launch")?;

    let (listener, url) = loopback::listen().await?;
    let custodian = Arc::new(Custodian {
        api: Api::new(&launch),
        url: url.clone(),
        fetch_key: loopback::new_secret(),
        folder: launch.volume.join("custody"),
        repositories: OnceCell::new(),
        grants: Grants::default(),
        latest: Mutex::default(),
    });
    let Launch { volume, options, data, .. } = launch;
    let setup = Setup {
        url,
        key: loopback::new_secret(),
        volume,
        options,
        home: std::env::home_dir(),
        data,
    };
    let routes = loopback::guard(relay::routes().with_state(custodian.clone()), &setup.key);
    let _server = Server::start(
        listener,
        routes.merge(fetch::routes().merge(model::routes()).with_state(custodian)),
    );

    let inherited = INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut harness = Command::new(confine::own_program()?)
        .arg("harness")
        .env_clear()
        .envs(inherited)
        .stdin(Stdio::piped())
        .spawn()?;
    harness.stdin.take().expect("it is piped").write_all(&serde_json::to_vec(&setup)?).await?;
    let status = harness.wait().await?;
    anyhow::ensure!(status.success(), "the harness ended with {status}");
    Ok(())
}
