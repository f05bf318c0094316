//! Commands that show and steer runs.

use std::{io::Write, process::ExitCode};

use clap::{CommandFactory, Subcommand};
use clap_complete::Shell;
use sprag_protocol::{InvocationId, steer::Action};

use crate::{
    args::{Cli, Globals},
    follow::{self, steer},
    look,
    workflow::replay,
};

#[derive(Subcommand)]
pub enum Command {
    /// Follow a run, and answer its gates on a terminal
    Watch {
        /// [default: the newest of the last 50 that has not ended, or else the newest]
        run: Option<String>,
    },
    /// Print what a run's agents and commands said and did
    Logs {
        run: String,
        /// Go on printing until the run ends
        #[arg(long, short)]
        follow: bool,
        /// Start with the last N events
        #[arg(long, short = 'n', value_name = "N")]
        tail: Option<usize>,
    },
    /// Tell a working agent something, stop its turn, or pause the run
    Steer {
        run: String,
        /// What to say. The agent hears it once its current tool call has ended
        #[arg(required_unless_present_any = ["stop", "pause"])]
        text: Option<String>,
        /// Say it now, and cut the current tool call short
        #[arg(long)]
        interrupt: bool,
        /// End the turn. The workflow is offered agent.fault
        #[arg(long, conflicts_with_all = ["text", "interrupt", "pause"])]
        stop: bool,
        /// Stop every agent until `sprag resume`. Conversations and files are kept
        #[arg(long, conflicts_with_all = ["text", "interrupt", "turn"])]
        pause: bool,
        /// Which turn, where several are open. `sprag status` names them
        #[arg(long, value_name = "ID")]
        turn: Option<InvocationId>,
    },
    /// List runs, newest first
    Runs {
        /// How many
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: usize,
    },
    /// Show where a run stands
    Status { run: String },
    /// Show every step of a run
    History {
        run: String,
        /// Take every step again, and confirm that it gives the same result
        #[arg(long, conflicts_with = "as_test")]
        verify: bool,
        /// Show the run as it was after this step
        #[arg(long, value_name = "STEP", value_parser = clap::value_parser!(u64).range(1..))]
        at: Option<u64>,
        /// Print the run as a scenario for `sprag test`
        #[arg(long)]
        as_test: bool,
    },
    /// List open gates, longest waiting first
    Gates,
    /// Show the change under review
    Diff {
        run: String,
        /// Which gate's, where several are open
        #[arg(long, value_name = "ID")]
        gate: Option<String>,
    },
    /// Print a script that completes sprag's commands in a shell
    Completions { shell: Shell },
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        let (deployment, json) = (|| globals.deployment(), globals.json);
        match self {
            Self::Watch { run } => {
                return follow::watch(&deployment()?, run.as_deref(), json).await;
            }
            Self::Logs { run, follow, tail } => {
                look::transcript::logs(&deployment()?, &run, tail, follow, json).await?
            }
            Self::Steer { run, text, interrupt, stop, pause, turn } => {
                let action = match (interrupt, stop, pause) {
                    (true, ..) => Action::Interrupt,
                    (_, true, _) => Action::Stop,
                    (.., true) => Action::Pause,
                    _ => Action::Message,
                };
                let request = steer::request(action, text.unwrap_or_default(), turn);
                return steer::steer(&deployment()?, &run, request, json).await;
            }
            Self::Runs { limit } => look::runs(&deployment()?, limit, json).await?,
            Self::Status { run } => look::status(&deployment()?, &run, json).await?,
            Self::History { run, verify: false, at: None, as_test: false } => {
                look::history(&deployment()?, &run, json).await?
            }
            Self::History { run, verify, at, as_test } => {
                let wanted = replay::Wanted { verify, at, as_test, json };
                replay::replay(&deployment()?, &run, wanted).await?
            }
            Self::Gates => look::gates(&deployment()?, json).await?,
            Self::Diff { run, gate } => {
                look::diff(&deployment()?, &run, gate.as_deref(), json).await?
            }
            Self::Completions { shell } => completions(shell),
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The generator would offer hidden commands too, so it is given a command line without them.
fn completions(shell: Shell) {
    let (all, mut script) = (Cli::command(), Vec::new());
    let mut shown = clap::Command::new("sprag")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments().cloned())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned());
    clap_complete::generate(shell, &mut shown, "sprag", &mut script);
    let _ = std::io::stdout().write_all(&script);
}
