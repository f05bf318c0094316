//! `dev`: every function's routes in one process, over the embedded store.

pub mod data;
mod idle;
mod lambda;
mod share;

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use axum::{Router, serve::ListenerExt};
use rustix::process::{Pid, Signal, kill_process};
use sprag_client::local::{self, Claim};
use sprag_embedded::{Embedded, TABLE};
use sprag_protocol::{Time, settings::Settings};
use sprag_sandbox::{Driver, Local};
use sprag_service::{Alarm, Parts, Service, Tokens};
use sprag_store::{Due, Store};
use tokio::{net::TcpListener, sync::mpsc};

use self::idle::Activity;
use crate::{commands::operate::Dev, run::local_options, settings};

const CLAIM_WITHIN: Duration = Duration::from_secs(10);

/// A server that has its folder and its port, and is about to serve.
pub struct Server {
    claim: Claim,
    record: local::Server,
    /// A link that signs in to the console, once.
    console: String,
    listener: TcpListener,
    router: Router,
    service: Service,
    alarms: mpsc::UnboundedReceiver<(Time, Due)>,
}

/// Nothing needs shutting down: every step is on disk, and sandboxes wait for the next server.
pub async fn dev(options: Dev, data: Option<PathBuf>, config: Option<&Path>) -> anyhow::Result<()> {
    crate::print::log_to_stderr();
    if options.background {
        rustix::process::setsid()?;
    }
    let data = data::open(data)?;
    let settings = if options.advertise.is_some() {
        settings::read(config)
    } else {
        settings::read_if_there(config)
    }?;
    let given = crate::deployment::variable("SPRAG_TOKEN");
    if options.lambda {
        return lambda::watch(&data, &options, &settings, given).await;
    }
    let Some(mut server) = Server::start(&data, &options, settings, given.clone()).await? else {
        return Ok(());
    };
    if options.background {
        let (activity, service) = (Activity::default(), server.service.clone());
        server.router = activity.watch(server.router);
        return tokio::select! {
            result = server.serve() => result,
            () = activity.until_idle(&service, &data) => Ok(()),
        };
    }
    greet(&data, &server.record, given.is_none());
    tell!("Console: {}", server.console);
    server.serve().await
}

fn greet(data: &Path, server: &local::Server, with_token: bool) {
    say!("export SPRAG_URL={}", server.url);
    if with_token {
        say!("export SPRAG_TOKEN={}", server.token);
    }
    tell!("Serving {}. Ctrl-C stops it; runs go on with the next sprag command.", data.display());
}

async fn open_store(data: &Path) -> anyhow::Result<(Embedded, Store)> {
    let embedded = Embedded::open(&data.join("store/table.db"))?;
    let store = Store::new(embedded.client(), TABLE);
    store.create_table().await?;
    Ok((embedded, store))
}

async fn listen(port: u16) -> anyhow::Result<TcpListener> {
    TcpListener::bind(("127.0.0.1", port))
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))
}

impl Server {
    /// None where this is a background server and another serves the folder.
    pub async fn start(
        data: &Path,
        options: &Dev,
        settings: Arc<Settings>,
        token: Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let Some(claim) = claim(data, options.background).await? else { return Ok(None) };
        let listener = listen(options.port).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let (_, store) = open_store(data).await?;

        let token = token.map_or_else(|| data::secret(data, "admin-token"), Ok)?;
        let (key, program) = (data::secret(data, "signing-key")?, std::env::current_exe()?);
        let mut for_pods = None;
        let driver = match options.advertise.filter(|_| options.sandbox == "kubernetes") {
            Some(ip) => {
                let address = SocketAddr::new(ip, listener.local_addr()?.port());
                if address != listener.local_addr()? {
                    for_pods = Some(
                        TcpListener::bind(address)
                            .await
                            .with_context(|| format!("cannot listen on {address}"))?,
                    );
                }
                let owner = format!("dev-{:.16}", data::secret(data, "id")?);
                Driver::Kubernetes(Box::new(
                    settings::cluster(settings.clone(), format!("http://{address}"), owner).await?,
                ))
            }
            None => Driver::Local(Local {
                program,
                data: data.to_owned(),
                options: local_options(&options.confinement)?,
                unconfinable: sprag_harness::confine::unconfinable(),
                prices: settings.prices.clone(),
            }),
        };
        let (timers, alarms) = mpsc::unbounded_channel();
        let service = Service::new(Parts {
            settings,
            driver: Some(driver),
            alarm: Alarm::Local(timers),
            warm: true,
            ..Parts::new(store, Tokens::new(&token, &key))
        });
        let functions = [
            sprag_start::routes,
            sprag_pick::routes,
            sprag_poll::routes,
            sprag_gate_answer::routes,
            sprag_report::routes,
            sprag_manage::routes,
            sprag_github_webhook::routes,
            sprag_live::routes,
            sprag_console::routes,
        ];
        let (console, invitation) =
            sprag_console::invitation(&token, listener.local_addr()?.port());
        let routes = functions.into_iter().fold(invitation, |all, routes| all.merge(routes()));
        let router = routes.serve(service.clone());
        if let Some(listener) = for_pods {
            let routes = sprag_pick::routes()
                .merge(sprag_poll::routes())
                .merge(sprag_report::routes())
                .merge(sprag_live::routes());
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::spawn(axum::serve(listener, routes.serve(service.clone())).into_future());
        }
        let record = local::Server {
            url,
            token,
            pid: std::process::id(),
            background: options
                .background
                .then(|| environment(std::env::var_os("SPRAG_CONFIG").as_deref().map(Path::new))),
        };
        claim.publish(&record)?;
        Ok(Some(Self { claim, record, console, listener, router, service, alarms }))
    }

    pub async fn serve(self) -> anyhow::Result<()> {
        let Self { claim: _claim, listener, router, service, alarms, .. } = self;
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::select! {
            result = axum::serve(listener, router) => Ok(result?),
            () = service.keep_time(alarms) => Ok(()),
        }
    }
}

async fn claim(data: &Path, background: bool) -> anyhow::Result<Option<Claim>> {
    let began = Instant::now();
    loop {
        if let Some(claim) = Claim::try_take(data)? {
            return Ok(Some(claim));
        }
        match local::find(data) {
            Some(_) if background => return Ok(None),
            Some(other) if other.background.is_some() => dismiss(data, &other).await,
            // One that was just killed may not have let go yet.
            Some(other) if began.elapsed() > CLAIM_WITHIN / 10 => {
                bail!(
                    "process {} already serves {} at {}; stop it, or choose another folder with --data",
                    other.pid,
                    data.display(),
                    other.url
                )
            }
            _ if began.elapsed() > CLAIM_WITHIN => {
                bail!("another process holds {}", data.display())
            }
            _ => tokio::time::sleep(Duration::from_millis(2)).await,
        }
    }
}

/// Ends a background server, and waits for it to let go of the folder.
pub async fn dismiss(data: &Path, server: &local::Server) {
    if let Some(pid) = Pid::from_raw(server.pid as i32) {
        let _ = kill_process(pid, Signal::TERM);
    }
    let began = Instant::now();
    while local::find(data).is_some_and(|now| now.pid == server.pid)
        && began.elapsed() < CLAIM_WITHIN
    {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// A digest of what a server takes from its environment for its sandboxes, and of its binary and
/// deployment file.
pub fn environment(config: Option<&Path>) -> String {
    let matters = |name: &str| {
        ["PATH", "SSH_AUTH_SOCK"].contains(&name)
            || name.starts_with("SPRAG_SECRET_")
            || name.starts_with("SPRAG_GITHUB_")
            || name.ends_with("_API_KEY")
            || name.ends_with("_BASE_URL")
    };
    let mut variables: Vec<_> =
        std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(matters)).collect();
    variables.sort();
    let built = std::env::current_exe().and_then(|program| program.metadata()?.modified()).ok();
    let file = config.map(|file| std::fs::read(file).ok());
    sprag_chart::digest(format!("{variables:?}{built:?}{file:?}").as_bytes())
}
