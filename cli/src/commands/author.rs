//! Commands for writing workflows.

use std::process::ExitCode;

use clap::Subcommand;

use crate::{
    args::{Globals, Input, Params},
    look, simulate, workflow,
};

#[derive(Subcommand)]
pub enum Command {
    /// Show every step of a run
    History { run: String },
    /// Find the mistakes in workflow files
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        #[command(flatten)]
        params: Params,
    },
    /// Step a chart by lines of JSON on standard input, with no store or sandbox
    ///
    /// A line is {"event": NAME, "data": {...}}, {"advance": "2h"}, {"done": STATE, "output": ...}
    /// or {"error": STATE, "reason": TEXT}. The chart is printed at the start and after each.
    Simulate {
        file: String,
        #[command(flatten)]
        input: Input,
        #[command(flatten)]
        params: Params,
    },
    /// Store workflows under their names
    Push {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        #[command(flatten)]
        params: Params,
    },
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        match self {
            Self::History { run } => {
                look::history(&globals.deployment()?, &run, globals.json).await?
            }
            Self::Check { files, params } => {
                return Ok(workflow::check(&files, &params.pairs, globals.json));
            }
            Self::Simulate { file, input, params } => {
                return simulate::simulate(&file, &input.pairs, &params.pairs);
            }
            Self::Push { files, params } => {
                workflow::push(&globals.deployment()?, &files, &params.pairs, globals.json).await?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
