//! `github setup` and `github deliver`.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use axum::{Router, extract::Query, http::StatusCode, response::Html, routing::get};
use clap::{Args, Subcommand};
use serde_json::Value;
use sprag_client::{Call, Method, local::write_private};
use sprag_github::{
    manifest::{self, Manifest},
    webhook,
};
use sprag_harness::shell::quoted;
use sprag_service::Secrets;
use tokio::{net::TcpListener, sync::mpsc};

use crate::{args::Globals, deployment::Deployment};

const SECRET: &str = "SPRAG_GITHUB_WEBHOOK_SECRET";

#[derive(Subcommand)]
pub enum Command {
    /// Create the App in your browser, with the least permissions, and save its secrets
    Setup(Setup),
    /// Sign a payload with the webhook's secret, and deliver it
    Deliver {
        file: PathBuf,
        /// Its X-GitHub-Event, such as issues
        #[arg(long, value_name = "NAME")]
        event: String,
    },
}

#[derive(Args)]
pub struct Setup {
    /// The App's name, which must be free on GitHub
    #[arg(long)]
    name: String,
    /// The deployment's address, as GitHub reaches it
    #[arg(long, env = "SPRAG_URL")]
    url: String,
    /// The organisation that owns the App [default: you]
    #[arg(long)]
    org: Option<String>,
    /// For GitHub Enterprise Server: https://HOST/api/v3
    #[arg(
        long,
        env = "SPRAG_GITHUB_API_URL",
        default_value = "https://api.github.com",
        value_name = "URL"
    )]
    api_url: String,
    /// Where to save the key and the webhook's secret
    #[arg(long, default_value = ".", value_name = "DIR")]
    out: PathBuf,
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<()> {
        match self {
            Self::Setup(options) => setup(options).await,
            Self::Deliver { file, event } => deliver(&globals.deployment()?, &file, event).await,
        }
    }
}

async fn setup(Setup { name, url, org, api_url, out }: Setup) -> anyhow::Result<()> {
    // GitHub shows the key once, so there must be somewhere to put it before it is asked for.
    let out = out.canonicalize().with_context(|| format!("cannot save in {}", out.display()))?;
    tempfile::tempfile_in(&out).with_context(|| format!("cannot save in {}", out.display()))?;
    let [key_file, secret_file] =
        ["github-key.pem", "github-webhook-secret"].map(|name| out.join(name));
    ensure!(
        !key_file.exists(),
        "{} is there already; move it, or choose another folder with --out",
        key_file.display()
    );

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (own, state) =
        (format!("http://{}", listener.local_addr()?), uuid::Uuid::new_v4().simple().to_string());
    let url = url.trim_end_matches('/');
    let manifest = Manifest {
        name,
        homepage: url.to_owned(),
        webhook_url: format!("{url}/v1/github"),
        redirect_url: format!("{own}/created"),
    };
    let form = Html(manifest.form(&api_url, org.as_deref(), &state)?);
    tell!("Open this in a browser, and confirm there:\n  {own}/{state}");
    let (codes, mut code) = mpsc::channel(1);
    let routes = Router::new().route(&format!("/{state}"), get(form));
    let created = async move |Query(query): Query<HashMap<String, String>>| match query
        .get("code")
        .filter(|_| query.get("state") == Some(&state))
    {
        Some(code) if codes.send(code.clone()).await.is_ok() => {
            (StatusCode::OK, "The App is made. Go back to the terminal.")
        }
        _ => (StatusCode::BAD_REQUEST, "That is not the reply that sprag is waiting for."),
    };
    tokio::spawn(axum::serve(listener, routes.route("/created", get(created))).into_future());

    let app =
        manifest::convert(&api_url, &code.recv().await.context("the browser never came back")?)
            .await?;
    write_private(&key_file, app.pem.as_bytes())?;
    write_private(&secret_file, app.webhook_secret.unwrap_or_default().as_bytes())?;
    say!("export SPRAG_GITHUB_APP_ID={}", app.id);
    say!("export SPRAG_GITHUB_API_URL={}", quoted(&api_url));
    say!("export SPRAG_GITHUB_KEY_FILE={}", quoted(&key_file.to_string_lossy()));
    say!("export {SECRET}_FILE={}", quoted(&secret_file.to_string_lossy()));
    tell!(
        "Keep both files out of git. Now install the App on your repositories: {}/installations/new",
        app.html_url
    );
    Ok(())
}

async fn deliver(deployment: &Deployment, file: &Path, event: String) -> anyhow::Result<()> {
    let secret = Secrets::Environment.read(SECRET).await.map_err(anyhow::Error::msg)?;
    let secret = secret.with_context(|| format!("{SECRET} is not set"))?;
    let text =
        std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let (body, id) =
        (text.trim_start_matches('\u{feff}').to_owned(), uuid::Uuid::new_v4().to_string());
    let signature =
        webhook::sign(secret.lines().next().unwrap_or_default().trim(), body.as_bytes());
    let call = Call::new(Method::POST, "/v1/github", "application/json", body.into_bytes());
    deployment.renew_environment().await;
    deployment
        .send::<Value>(
            call.header("x-github-event", event)
                .header("x-github-delivery", &id)
                .header("x-hub-signature-256", signature),
        )
        .await?;
    say!("Delivered as {id}.");
    Ok(())
}
