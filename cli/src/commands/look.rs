//! Commands that show and steer runs.

use std::process::ExitCode;

use clap::Subcommand;

use crate::{args::Globals, follow, look};

#[derive(Subcommand)]
pub enum Command {
    /// Follow a run, and answer its gates on a terminal
    Watch { run: String },
    /// List runs, newest first
    Runs {
        /// How many
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: usize,
    },
    /// Show where a run stands
    Status { run: String },
    /// List open gates, longest waiting first
    Gates,
    /// Show the change under review
    Diff {
        run: String,
        /// Which gate's, where several are open
        #[arg(long, value_name = "ID")]
        gate: Option<String>,
    },
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (deployment, json) = (&globals.deployment()?, globals.json);
        match self {
            Self::Watch { run } => return follow::watch(deployment, &run, json).await,
            Self::Runs { limit } => look::runs(deployment, limit, json).await?,
            Self::Status { run } => look::status(deployment, &run, json).await?,
            Self::Gates => look::gates(deployment, json).await?,

            Self::Diff { run, gate } => look::diff(deployment, &run, gate.as_deref(), json).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
