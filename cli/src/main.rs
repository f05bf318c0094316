//! The `sprag` command. [`commands`] lists what it does, and where each is carried out.

#[macro_use]
mod print;

mod answer;
mod args;
mod attach;
mod commands;
mod demo;
mod deploy;
mod deployment;
mod dev;
mod doctor;
mod follow;
mod github;
mod look;
mod mend;
mod pairs;
mod queue;
mod run;
mod settings;
mod simulate;
mod terminal;
mod worker;
mod workflow;

use std::process::ExitCode;

use clap::Parser;
use sprag_harness::{channel::Channel, confine};

use self::{
    args::{Cli, Command, Inner},
    commands::operate,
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
        Command::Operate(operate::Command::Dev(_)) => {
            tokio::runtime::Builder::new_multi_thread().enable_all().build()
        }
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

async fn dispatch(Cli { command, globals }: Cli) -> anyhow::Result<ExitCode> {
    match command {
        Command::Demo { yes } => demo::demo(yes).await,
        Command::Act(command) => command.run(&globals).await,
        Command::Look(command) => command.run(&globals).await,
        Command::Author(command) => command.run(&globals).await,
        Command::Operate(command) => command.run(&globals).await,
        Command::Tokens(command) => command.run(&globals).await,
        Command::Pick { event, fields } => pick(event, &fields.pairs).await,
        Command::Inner(inner) => inside_a_sandbox(inner).await,
    }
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
        Inner::Custodian => {
            print::log_to_stderr();
            sprag_harness::custodian::run().await?
        }
        Inner::Harness => {
            print::log_to_stderr();
            sprag_harness::harness::run().await?
        }
        Inner::Terminal { repos } => sprag_harness::terminal::relay(&repos).await?,
        Inner::Menu => sprag_harness::menu::serve().await?,
        Inner::Warden { policy, argv } => return Ok(confine::warden(&policy, &argv).await?.into()),
        Inner::Confine { .. } => unreachable!("it is handled before the runtime starts"),
    }
    Ok(ExitCode::SUCCESS)
}
