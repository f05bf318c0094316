//! Commands for writing workflows.

use std::{path::PathBuf, process::ExitCode};

use clap::{Subcommand, ValueEnum};

use crate::{
    args::{Globals, Input, Params},
    simulate,
    workflow::{Source, check, init, push, scenario},
};

#[derive(Subcommand)]
pub enum Command {
    /// Write a first workflow, with a scenario and a schema for editors
    Init {
        #[arg(default_value = "hello")]
        name: String,
    },
    /// Print the JSON Schema of a workflow file
    Schema,
    /// Draw a workflow's chart
    Graph {
        file: String,
        #[arg(long, value_enum, default_value = "mermaid")]
        format: Format,
        #[command(flatten)]
        params: Params,
    },
    /// Run the scenarios in *.test.yaml files, and list the transitions that none takes
    Test {
        /// Folders, scenario files, or workflows with scenarios beside them
        #[arg(default_value = ".", value_name = "PATH")]
        paths: Vec<PathBuf>,
    },
    /// Find the mistakes in workflow files, and prove their rules
    Check {
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        /// Fail on warnings too
        #[arg(long)]
        strict: bool,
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

#[derive(Clone, ValueEnum)]
pub enum Format {
    Mermaid,
    Svg,
}

impl Command {
    pub async fn run(self, globals: &Globals) -> anyhow::Result<ExitCode> {
        match self {
            Self::Init { name } => init::init(&name)?,
            Self::Schema => say!("{}", sprag_chart::schema::TEXT.trim_end()),
            Self::Graph { file, format, params } => {
                let source = Source::open(&file)?;
                let definition = source.compile(source.typed(&params.pairs)?)?;
                match format {
                    Format::Mermaid => say!("{}", definition.mermaid()),
                    Format::Svg => say!("{}", definition.svg_file(&[])),
                }
            }
            Self::Test { paths } => return scenario::test(&paths, globals.json),
            Self::Check { files, strict, params } => {
                return Ok(check::check(&files, &params.pairs, strict, globals.json));
            }
            Self::Simulate { file, input, params } => {
                return simulate::simulate(&file, &input.pairs, &params.pairs);
            }
            Self::Push { files, params } => {
                push::push(&globals.deployment()?, &files, &params.pairs, globals.json).await?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
