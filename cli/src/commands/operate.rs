//! Commands for running a deployment.

use std::{net::IpAddr, path::PathBuf, process::ExitCode};

use clap::{Args, Subcommand, ValueEnum};

use crate::{
    args::{Confinement, Globals},
    deploy, dev, doctor, github,
};

#[derive(Subcommand)]
pub enum Command {
    /// Serve every function in one process, on loopback
    Dev(Dev),
    /// Check the cluster, the stack and the API, and print each mend
    Doctor,
    /// Install what the deployment file describes
    Deploy(Deploy),
    /// Create the GitHub App, or replay a delivery
    #[command(subcommand)]
    Github(github::Command),
}

#[derive(Args)]
pub struct Deploy {
    /// Install only this part
    #[arg(long, value_enum)]
    pub only: Option<Part>,
    /// Print what would be done, and do none of it
    #[arg(long)]
    pub dry_run: bool,
    /// Take the functions from DIR/NAME/bootstrap.zip instead of building them
    #[arg(long, value_name = "DIR")]
    pub functions: Option<PathBuf>,
    /// Replace one of the deployment's own keys, and change nothing else
    #[arg(long, value_enum, value_name = "KEY", conflicts_with_all = ["only", "functions"])]
    pub rotate: Option<Key>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Part {
    /// The namespace, its role and its network policy
    Kubernetes,
    /// The functions and all else in the template
    Stack,
    /// The secrets that are in the environment
    Secrets,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Key {
    /// Signs sandboxes' tokens. The one before it stays good until the next rotation
    SigningKey,
    /// The token that `deploy` prints
    AdminToken,
}

#[derive(Args, Default)]
pub struct Dev {
    /// The port; 0 takes any that is free
    #[arg(long, default_value_t = 7468, value_name = "N")]
    pub port: u16,
    /// Where sandboxes run
    #[arg(long, default_value = "local", value_parser = ["local", "kubernetes"])]
    pub sandbox: String,
    /// The address of this machine at which pods reach it. Only their routes are served there
    #[arg(long, value_name = "IP", required_if_eq("sandbox", "kubernetes"))]
    pub advertise: Option<IpAddr>,
    #[command(flatten)]
    pub confinement: Confinement,
    /// Run each function as a process under `cargo lambda watch`, from the root of sprag's source
    #[arg(long, conflicts_with_all = ["advertise", "background"])]
    pub lambda: bool,
    /// More arguments for `cargo lambda watch`
    #[arg(last = true, requires = "lambda")]
    pub watch: Vec<String>,
    /// Started by another command: gives way to any other server, and ends when idle
    #[arg(long, hide = true)]
    pub background: bool,
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let config = globals.config.as_deref();
        match self {
            Self::Dev(options) => dev::dev(options, globals.data.clone(), config).await?,
            Self::Doctor => return doctor::doctor(config, globals.json).await,
            Self::Deploy(options) => deploy::deploy(config, &options).await?,
            Self::Github(command) => command.run(globals).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
