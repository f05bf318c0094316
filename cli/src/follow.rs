//! Following a run, in two panes on a terminal and in plain lines anywhere else.

pub mod choice;
mod gates;
mod lifecycle;
mod panes;
mod plain;
pub mod steer;
pub mod updates;

use std::{process::ExitCode, time::Duration};

use anyhow::Context;
use sprag_client::Call;
use sprag_protocol::{
    RunId,
    api::{self, Status},
};

pub use self::gates::Answerer;
use crate::{
    deployment::{Deployment, is_passing},
    look, print,
};

const TIDY_WITHIN: Duration = Duration::from_secs(10);
/// How many of the newest runs `watch` looks through for one that has not ended.
const NEWEST: usize = 50;

pub async fn watch(
    deployment: &Deployment,
    run: Option<&str>,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let run = match run {
        Some(run) => deployment.run(run).await?,
        None => {
            let runs = deployment.list::<api::Run>("/v1/runs", None, NEWEST).await?.items;
            let newest = runs.into_iter().min_by_key(|run| run.status.is_over());
            newest.context("there are no runs yet; start one with `sprag run task`")?
        }
    };
    tell!("Run {} of {} is {}.", run.id, run.workflow, look::whereabouts(&run));
    let seq = run.seq;
    to_the_end(deployment, run, seq, Answerer::of_this_terminal(), json).await
}

/// Follows a run from step `after`, and prints its result. Succeeds only if it ends as `done`.
pub async fn to_the_end(
    deployment: &Deployment,
    run: api::Run,
    after: u64,
    answerer: Answerer,
    json: bool,
) -> anyhow::Result<ExitCode> {
    let (id, flag) = (run.id.short(), deployment.flag());
    let way_back = format!(
        "The run goes on.\n  To follow it again: sprag watch {id}{flag}\n  To end it:          sprag cancel {id}{flag}"
    );
    let followed = match !json && choice::takes_panes() {
        true => panes::show(deployment, run, after == 0).await,
        false => plain::follow(deployment, run, after, answerer, json).await,
    };
    let run = match followed {
        Ok(Some(run)) => run,
        Ok(None) => {
            tell!("\n{way_back}");
            return Ok(ExitCode::FAILURE);
        }
        Err(error) => anyhow::bail!("{error:#}\n{way_back}"),
    };
    match &run.error {
        Some(error) => tell!("The run failed: {error}"),
        None => tell!("The run is {}.", run.status),
    }
    if run.usage.tokens > 0 {
        tell!("It used {}.", run.usage);
    }
    look::kept_work(deployment, &run).for_each(|line| tell!("{line}"));
    match run.status {
        _ if json => print::json(&run),
        Status::Done => print::json(&run.output),
        _ => {}
    }
    Ok(print::exit_code(run.status == Status::Done))
}

/// In plain lines. Returns the run once it has ended and its sandboxes have, or nothing after Ctrl-C.
pub async fn follow(
    deployment: &Deployment,
    run: api::Run,
    after: u64,
    answerer: Answerer,
) -> anyhow::Result<Option<api::Run>> {
    plain::follow(deployment, run, after, answerer, false).await
}

/// Waits a little for an ended run's workspaces to be removed or kept.
pub async fn tidied(deployment: &Deployment, mut run: api::Run) -> api::Run {
    let deadline = tokio::time::Instant::now() + TIDY_WITHIN;
    while run.workspaces.iter().any(|workspace| workspace.kept_until.is_none()) {
        match tokio::time::timeout_at(deadline, next(deployment, run.id, run.seq)).await {
            Ok(Ok(later)) => run = later,
            _ => break,
        }
    }
    run
}

/// The run once it has passed step `after`. A server that is restarting is waited for.
async fn next(deployment: &Deployment, id: RunId, after: u64) -> anyhow::Result<api::Run> {
    loop {
        match poll(deployment, id, after).await {
            Ok(run) if run.seq > after => return Ok(run),
            Err(error) if !is_passing(&error) => return Err(error),
            _ => {}
        }
    }
}

async fn poll(deployment: &Deployment, id: RunId, after: u64) -> anyhow::Result<api::Run> {
    deployment.send(Call::get(format!("/v1/runs/{id}?after={after}&wait=25"))).await
}
