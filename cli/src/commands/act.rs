//! Commands that start and move runs.

use std::process::ExitCode;

use clap::{Args, Subcommand};

use crate::{
    answer,
    args::{Confinement, Fields, Globals, Input, Params},
    attach, mend,
    pairs::Pair,
    queue, run, worker,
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
    /// Let a paused run go on
    Resume {
        run: String,
        /// A new limit: dollars, tokens, turns or dollars_per_day
        #[arg(long, value_name = "NAME=VALUE")]
        limit: Vec<Pair>,
    },
    /// Go on from a run's failure, without repeating what it finished
    Retry(Mend),
    /// Move a parked run to a newer definition of its workflow
    Migrate(Mend),
    /// Run a program for each task on a queue
    ///
    /// The program reads the task's input as JSON on standard input, and prints its output as a JSON
    /// object. Exit status 75 hands the task back, for as many seconds as it printed. Any other but 0
    /// fails it.
    Worker(Worker),
    /// Show a queue, or limit its rate
    Queue {
        queue: String,
        /// The most tasks to hand out in a minute; 0 lifts the limit
        #[arg(long, value_name = "N")]
        per_minute: Option<u32>,
    },
    /// Complete one of a run's worker tasks by hand
    Complete(Complete),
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

#[derive(Args)]
pub struct Mend {
    pub run: String,
    /// The mended workflow: a file, or the name that it was pushed under
    #[arg(value_name = "WORKFLOW-OR-FILE")]
    pub workflow: Option<String>,
    #[command(flatten)]
    pub params: Params,
}

#[derive(Args)]
pub struct Worker {
    pub queue: String,
    /// How many tasks to work on at once
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u8).range(1..))]
    pub concurrency: u8,
    #[arg(last = true, required = true, value_name = "PROGRAM")]
    pub argv: Vec<String>,
}

#[derive(Args)]
pub struct Complete {
    pub run: String,
    /// Which task, where the run has several
    #[arg(long, value_name = "ID")]
    pub task: Option<u64>,
    /// Its output, as a JSON object
    #[arg(long, default_value = "{}", value_name = "JSON")]
    pub output: String,
    /// Why no worker did it
    #[arg(long)]
    pub reason: String,
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (deployment, json) = (&globals.deployment()?, globals.json);
        match self {
            Self::Resume { run, limit } => mend::resume(deployment, &run, &limit, json).await?,
            Self::Retry(options) => mend::retry(deployment, options, json).await?,
            Self::Migrate(options) => mend::migrate(deployment, options, json).await?,
            Self::Worker(options) => worker::serve(deployment, &options).await?,
            Self::Queue { queue, per_minute } => {
                queue::queue(deployment, &queue, per_minute, json).await?
            }
            Self::Complete(options) => queue::complete(deployment, options, json).await?,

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
