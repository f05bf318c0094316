//! Commands for running a deployment.

use std::{net::IpAddr, path::PathBuf, process::ExitCode};

use clap::{Args, Subcommand};

use crate::{
    args::{Confinement, Globals},
    deploy, dev, doctor,
};

#[derive(Subcommand)]
pub enum Command {
    /// Serve every function in one process, on loopback
    Dev(Dev),
    /// Check the cluster's access, storage class, Secrets and images, and print each mend
    Doctor,
    /// Install what the deployment file describes
    Deploy(Deploy),
}

#[derive(Args)]
pub struct Deploy {
    /// Install only this part
    #[arg(long, value_parser = ["kubernetes"])]
    pub only: Option<String>,
    /// Print what would be done
    #[arg(long)]
    pub dry_run: bool,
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
    /// Share the store with `cargo lambda watch --env-file FILE`, by writing that file
    #[arg(long, value_name = "FILE")]
    pub lambda_env: Option<PathBuf>,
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
        }
        Ok(ExitCode::SUCCESS)
    }
}
