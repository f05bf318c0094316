//! The deployment that commands talk to.
//!
//! The local one has no standing server. A command that finds none starts `sprag dev` in the
//! background, so that a run goes on when the command ends; that server ends once it is idle.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use serde::de::DeserializeOwned;
use sprag_client::{
    Call, Client,
    live::Socket,
    local::{self, Server},
};
use sprag_harness::shell::quoted;
use sprag_protocol::{
    RunId,
    api::{self, MAX_BODY, Page},
};

use crate::dev;

const MOST_TRIES: u32 = 6;
const START_WITHIN: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Deployment {
    client: Client,
    place: Place,
    /// The deployment file of a server that is started in the background.
    config: Option<PathBuf>,
}

#[derive(Clone)]
enum Place {
    Remote { url: String, token: String },
    Local(PathBuf),
}

/// Makes text one segment of a URL's path, or one value of its query.
pub fn segment(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

impl Deployment {
    pub fn from_env(data: Option<PathBuf>, config: Option<&Path>) -> anyhow::Result<Self> {
        let config = config.map(std::path::absolute).transpose()?;
        match (variable("SPRAG_URL"), variable("SPRAG_TOKEN")) {
            (Some(url), Some(token)) => {
                let client = client_for(&url)?;
                Ok(Self { client, place: Place::Remote { url, token }, config })
            }
            (Some(_), None) => bail!(
                "SPRAG_URL is set, and SPRAG_TOKEN is not; set both, or neither for the local deployment"
            ),
            (None, _) => Ok(Self { config, ..Self::local(dev::data::open(data)?) }),
        }
    }

    pub fn local(data: PathBuf) -> Self {
        Self { client: Client::loopback(), place: Place::Local(data), config: None }
    }

    /// Whether its sandboxes may be on this machine, so that paths here mean something to it.
    pub fn is_here(&self) -> bool {
        match &self.place {
            Place::Remote { url, .. } => is_loopback(url),
            Place::Local(_) => true,
        }
    }

    /// What another command needs on its line to reach this deployment.
    pub fn flag(&self) -> String {
        match &self.place {
            Place::Local(data)
                if std::env::args_os().any(|word| word.to_string_lossy().starts_with("--data")) =>
            {
                format!(" --data {}", quoted(&data.to_string_lossy()))
            }
            _ => String::new(),
        }
    }

    /// How another command's line names this run.
    pub fn name(&self, run: RunId) -> String {
        run.short() + &self.flag()
    }

    /// Sends a call, again if no reply comes. A repeat moves nothing twice.
    pub async fn send<T: DeserializeOwned>(&self, call: Call) -> anyhow::Result<T> {
        ensure!(
            call.body.len() <= MAX_BODY,
            "the request is {} bytes, which is larger than the limit of {} MiB",
            call.body.len(),
            MAX_BODY >> 20
        );
        for tries in 1.. {
            let result = match &self.place {
                Place::Remote { url, token } => self.client.send(url, token, &call).await,
                Place::Local(data) => {
                    let server = reach(data, self.config.as_deref()).await?;
                    self.client.send(&server.url, &server.token, &call).await
                }
            };
            match result {
                Err(error) if error.is_passing() && tries < MOST_TRIES => {
                    tokio::time::sleep(Duration::from_millis(25 << tries)).await
                }
                result => return Ok(result?),
            }
        }
        unreachable!("the loop returns")
    }

    /// Tries once to connect to a run's live feed.
    pub async fn listen(&self, run: RunId, ping_every: Duration) -> anyhow::Result<Socket> {
        let ticket = self.send(Call::get(format!("/v1/runs/{run}/live"))).await?;
        let url = match &self.place {
            Place::Remote { url, .. } => url.clone(),
            Place::Local(data) => reach(data, self.config.as_deref()).await?.url,
        };
        Ok(Socket::open(&url, &ticket, ping_every).await?)
    }

    pub async fn run(&self, run: &str) -> anyhow::Result<api::Run> {
        self.send(Call::get(format!("/v1/runs/{}", segment(run)))).await
    }

    /// Reads on from `after` until a listing ends or has given `most` items.
    pub async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        after: Option<String>,
        most: usize,
    ) -> anyhow::Result<Page<T>> {
        let mut all = Page { items: Vec::new(), next: after };
        loop {
            let after =
                all.next.map(|after| format!("&after={}", segment(&after))).unwrap_or_default();
            let page: Page<T> = self
                .send(Call::get(format!("{path}?limit={}{after}", most - all.items.len())))
                .await?;
            all.items.extend(page.items);
            all.next = page.next;
            if all.next.is_none() || all.items.len() >= most {
                return Ok(all);
            }
        }
    }

    /// A background server has the PATH, keys and file of the command that started it. This ends one
    /// that differs from this command, so that the next call starts another.
    pub async fn renew_environment(&self) {
        let Place::Local(data) = &self.place else { return };
        if let Some(server) = local::find(data).filter(|server| {
            server
                .background
                .as_ref()
                .is_some_and(|own| *own != dev::environment(self.config.as_deref()))
        }) {
            dev::dismiss(data, &server).await;
        }
    }
}

/// The HTTP status of a refusal.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<sprag_client::Error>()?.status()
}

pub fn is_passing(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(sprag_client::Error::is_passing)
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn client_for(url: &str) -> anyhow::Result<Client> {
    Ok(if is_loopback(url) { Client::loopback() } else { Client::remote()? })
}

fn is_loopback(url: &str) -> bool {
    let host = url.strip_prefix("http://").and_then(|rest| rest.split([':', '/']).next());
    matches!(host, Some("127.0.0.1" | "localhost"))
}

async fn reach(data: &Path, config: Option<&Path>) -> anyhow::Result<Server> {
    let (began, log) = (Instant::now(), data.join("server.log"));
    let mut started: Option<Child> = None;
    loop {
        if let Some(server) = local::find(data) {
            return Ok(server);
        }
        let ended = started.as_mut().map(Child::try_wait).transpose()?;
        if began.elapsed() > START_WITHIN || ended.flatten().is_some_and(|status| !status.success())
        {
            let written = std::fs::read_to_string(&log).unwrap_or_default();
            bail!(
                "the local server did not start: {} (see {})",
                written.lines().last().unwrap_or_default(),
                log.display()
            );
        }
        if ended != Some(None) {
            let mut server = Command::new(std::env::current_exe()?);
            server
                .args(["dev", "--background", "--port", "0", "--data"])
                .arg(data)
                .current_dir("/")
                .env_remove("SPRAG_TOKEN")
                .envs(config.map(|file| ("SPRAG_CONFIG", file)));
            server
                .stdin(Stdio::null())
                .stdout(Stdio::null())
                .stderr(File::options().create(true).append(true).open(&log)?);
            started = Some(server.spawn().context("cannot start the local server")?);
        }
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}
