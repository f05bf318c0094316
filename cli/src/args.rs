//! The command line.

mod examples;

use std::{ffi::OsString, path::PathBuf};

use clap::{Args, Parser, Subcommand};

use crate::{
    commands::{act, author, look, operate, tokens},
    deployment::Deployment,
    follow::choice::{FLAGS, Flags},
    pairs::Pair,
};

/// Runs coding agents under statecharts.
///
/// Commands reach the deployment that SPRAG_URL and SPRAG_TOKEN name. Without SPRAG_URL they use
/// the local one, which needs nothing installed. A RUN is any unique prefix of a run's id.
#[derive(Parser)]
#[command(name = "sprag", version, after_help = examples::of("sprag"), mut_subcommands(examples::add))]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub globals: Globals,
}

#[derive(Args)]
pub struct Globals {
    /// Print results in the API's JSON shapes
    #[arg(long, global = true)]
    pub json: bool,
    /// Follow a run in plain lines, even on a terminal
    #[arg(long, global = true)]
    pub plain: bool,
    /// The local deployment's folder [default: sprag, in your data folder]
    #[arg(long, global = true, env = "SPRAG_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The deployment file [default: sprag.yaml, but none for a server in the background]
    #[arg(long, global = true, env = "SPRAG_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Globals {
    pub fn deployment(&self) -> anyhow::Result<Deployment> {
        let paths = [("SPRAG_DATA", &self.data), ("SPRAG_CONFIG", &self.config)];
        let passed_on = paths.into_iter().filter_map(|(name, path)| Some((name, path.clone()?)));
        FLAGS.get_or_init(|| Flags { plain: self.plain, passed_on: passed_on.collect() });
        Deployment::from_env(self.data.clone(), self.config.as_deref())
    }
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole loop on a scratch repository, with a scripted agent that needs no key
    Demo {
        /// Answer the gates without asking
        #[arg(long, short)]
        yes: bool,
    },
    #[command(flatten)]
    Act(act::Command),
    #[command(flatten)]
    Look(look::Command),
    #[command(flatten)]
    Author(author::Command),
    #[command(flatten)]
    Operate(operate::Command),
    #[command(flatten)]
    Tokens(tokens::Command),
    /// For agents: pick an event, wait for the answer and print the receipt
    Pick {
        event: String,
        #[command(flatten)]
        fields: Fields,
    },
    #[command(flatten)]
    Inner(Inner),
}

/// The processes of a sandbox, which sprag starts itself.
#[derive(Subcommand)]
pub enum Inner {
    #[command(hide = true)]
    Custodian,
    #[command(hide = true)]
    Harness,
    #[command(hide = true)]
    Menu,
    #[command(hide = true)]
    Terminal { repos: PathBuf },
    #[command(hide = true)]
    Warden {
        policy: String,
        #[arg(last = true)]
        argv: Vec<OsString>,
    },
    #[command(hide = true)]
    Confine {
        policy: String,
        #[arg(last = true)]
        argv: Vec<OsString>,
    },
}

#[derive(Args, Default)]
pub struct Confinement {
    /// Let local agents and commands read this too
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
    /// Run local agents even where they cannot be confined. They can then do all that you can
    #[arg(long)]
    pub unconfined: bool,
}

#[derive(Args)]
pub struct Input {
    /// A field of the input. NAME=@FILE reads a file
    #[arg(id = "input", short, long, value_name = "NAME=VALUE")]
    pub pairs: Vec<Pair>,
}

#[derive(Args)]
pub struct Params {
    /// A value for one of the workflow's params
    #[arg(id = "param", short, long, value_name = "NAME=VALUE")]
    pub pairs: Vec<Pair>,
}

#[derive(Args)]
pub struct Fields {
    /// A field of the event's data. NAME=@FILE reads a file
    #[arg(id = "field", short = 'd', long, value_name = "NAME=VALUE")]
    pub pairs: Vec<Pair>,
}
