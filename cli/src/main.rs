//! The `sprag` command. [`args`] lists what it does; each command has a module.

#[macro_use]
mod print;

mod answer;
mod args;
mod attach;
mod demo;
mod deploy;
mod deployment;
mod dev;
mod doctor;
mod follow;
mod look;
mod pairs;
mod run;
mod settings;
mod simulate;
mod terminal;
mod workflow;

use std::process::ExitCode;

use clap::Parser;
use sprag_harness::{channel::Channel, confine};
use tracing_subscriber::EnvFilter;

use self::{
    args::{Cli, Command, Inner},
    deployment::Deployment,
};

fn main() -> ExitCode {
    let cli = Cli::parse();
    let result = match &cli.command {
        // Before any thread exists, since a restriction binds only the thread that makes it.
        Command::Inner(Inner::Confine { policy, argv }) => {
            let Err(error) = confine::confine(policy, argv);
            tell!("sprag: {error:#}");
            return ExitCode::from(126);
        }
        Command::Dev(_) => tokio::runtime::Builder::new_multi_thread().enable_all().build(),
        _ => tokio::runtime::Builder::new_current_thread().enable_all().build(),
    };
    let result = result.map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(dispatch(cli));
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        tell!("error: {error:#}");
        ExitCode::FAILURE
    })
}

async fn dispatch(Cli { command, json, data, config }: Cli) -> anyhow::Result<ExitCode> {
    let deployment = || Deployment::from_env(data.clone());
    match command {
        Command::Demo { yes } => return demo::demo(yes).await,
        Command::Dev(options) => dev::dev(options, data, config.as_deref()).await?,
        Command::Doctor => return doctor::doctor(config.as_deref(), json).await,
        Command::Deploy(options) => deploy::deploy(config.as_deref(), &options).await?,
        Command::Attach(options) => {
            return attach::attach(&deployment()?, options, config.as_deref()).await;
        }
        Command::Check { files, params } => {
            return Ok(workflow::check(&files, &params.pairs, json));
        }
        Command::Simulate { file, input, params } => {
            return simulate::simulate(&file, &input.pairs, &params.pairs);
        }
        Command::Push { files, params } => {
            workflow::push(&deployment()?, &files, &params.pairs, json).await?
        }
        Command::Run(options) => return run::run(&deployment()?, options, json).await,
        Command::Watch { run } => return follow::watch(&deployment()?, &run, json).await,
        Command::Runs { limit } => look::runs(&deployment()?, limit, json).await?,
        Command::Status { run } => look::status(&deployment()?, &run, json).await?,
        Command::Gates => look::gates(&deployment()?, json).await?,
        Command::History { run } => look::history(&deployment()?, &run, json).await?,
        Command::Diff { run, gate } => {
            look::diff(&deployment()?, &run, gate.as_deref(), json).await?
        }
        Command::Answer(options) => answer::answer(&deployment()?, options, json).await?,
        Command::Cancel { run } => answer::cancel(&deployment()?, &run, json).await?,
        Command::Pick { event, fields } => return pick(event, &fields.pairs).await,
        Command::Inner(inner) => return inside_a_sandbox(inner).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn pick(event: String, fields: &[pairs::Pair]) -> anyhow::Result<ExitCode> {
    let channel = Channel::from_env()?;
    let menu = if fields.is_empty() { Vec::new() } else { channel.menu().await? };
    let schema =
        menu.into_iter().find(|one| one.event == event).map(|one| one.schema).unwrap_or_default();
    let receipt = channel.pick(event, pairs::typed(fields, &schema)?).await?;
    print::json(&receipt);
    Ok(print::exit_code(receipt.moved))
}

async fn inside_a_sandbox(inner: Inner) -> anyhow::Result<ExitCode> {
    match inner {
        Inner::Custodian => log_to_stderr(sprag_harness::custodian::run()).await?,
        Inner::Harness => log_to_stderr(sprag_harness::harness::run()).await?,
        Inner::Terminal { repos } => sprag_harness::terminal::relay(&repos).await?,
        Inner::Menu => sprag_harness::menu::serve().await?,
        Inner::Warden { policy, argv } => return Ok(confine::warden(&policy, &argv).await?.into()),
        Inner::Confine { .. } => unreachable!("it is handled before the runtime starts"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Sets up logging for one of the long-lived commands. `RUST_LOG` says how much.
fn log_to_stderr<T>(command: T) -> T {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,sprag=info"));
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).init();
    command
}
