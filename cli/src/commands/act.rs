//! Commands that start and move runs.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use crate::{
    answer,
    args::{Confinement, Fields, Globals, Input, Params},
    attach, run,
};

#[derive(Subcommand)]
pub enum Command {
    /// Start a run and follow it
    Run(Run),
    /// Send an event to one of a run's open gates
    Answer(Answer),
    /// End a run and its sandboxes
    Cancel { run: String },
    /// Open a shell in a run's workspace, waking it if need be
    Attach(Attach),
}

#[derive(Args)]
pub struct Run {
    /// A file, a pushed workflow, or one that ships with sprag, such as task
    #[arg(value_name = "WORKFLOW-OR-FILE")]
    pub workflow: String,
    #[command(flatten)]
    pub input: Input,
    #[command(flatten)]
    pub params: Params,
    /// Print the run's id and leave it running
    #[arg(long)]
    pub detach: bool,
    #[command(flatten)]
    pub confinement: Confinement,
}

#[derive(Args)]
pub struct Answer {
    pub run: String,
    pub event: String,
    #[command(flatten)]
    pub fields: Fields,
    /// Which gate, where several take this event
    #[arg(long, value_name = "ID")]
    pub gate: Option<String>,
    /// The visit that you read. The answer is refused if the gate has changed since
    #[arg(long, value_name = "N")]
    pub visit: Option<u64>,
}

#[derive(Args)]
pub struct Attach {
    pub run: String,
    /// Which workspace, where the run has several [default: the newest]
    #[arg(long, value_name = "ID")]
    pub workspace: Option<u64>,
    /// A program to run in place of a shell
    #[arg(last = true, value_name = "PROGRAM")]
    pub argv: Vec<String>,
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (deployment, json) = (&globals.deployment()?, globals.json);
        match self {
            Self::Run(options) => return run::run(deployment, options, json).await,
            Self::Answer(options) => answer::answer(deployment, options, json).await?,
            Self::Cancel { run } => answer::cancel(deployment, &run, json).await?,
            Self::Attach(options) => {
                return attach::attach(deployment, options, globals.config.as_deref()).await;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
