//! The command line.

use std::{ffi::OsString, net::IpAddr, path::PathBuf};

use clap::{Args, Parser, Subcommand};

use crate::pairs::Pair;

/// Runs coding agents under statecharts.
///
/// Commands reach the deployment that SPRAG_URL and SPRAG_TOKEN name. Without SPRAG_URL they use
/// the local one, which needs nothing installed. A RUN is any unique prefix of a run's id.
#[derive(Parser)]
#[command(name = "sprag", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print results in the API's JSON shapes
    #[arg(long, global = true)]
    pub json: bool,
    /// The local deployment's folder [default: sprag, in your data folder]
    #[arg(long, global = true, env = "SPRAG_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The deployment file [default: sprag.yaml]
    #[arg(long, global = true, env = "SPRAG_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the whole loop on a scratch repository, with a scripted agent that needs no key
    Demo {
        /// Answer the gates without asking
        #[arg(long, short)]
        yes: bool,
    },
    /// Start a run and follow it
    Run(Run),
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
    /// Send an event to one of a run's open gates
    Answer(Answer),
    /// End a run and its sandboxes
    Cancel { run: String },
    /// Open a shell in a run's workspace, waking it if need be
    Attach(Attach),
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
    /// Serve every function in one process, on loopback
    Dev(Dev),
    /// Check the cluster's access, storage class, Secrets and images, and print each mend
    Doctor,
    /// Install what the deployment file describes
    Deploy(Deploy),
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
