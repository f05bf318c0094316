//! `attach`.

use std::{
    path::Path,
    process::{ExitCode, Stdio},
    time::Duration,
};

use anyhow::{Context, bail};
use sprag_client::Call;
use sprag_harness::terminal::{self, Parting, Target};
use sprag_protocol::{api, sandbox::layout::HANDOVER};
use sprag_sandbox::kubernetes::{self, Client};

use crate::{commands::act::Attach, deployment::Deployment, look, settings};

const RENEW_EVERY: Duration = Duration::from_secs(120);
const RETRY_EVERY: Duration = Duration::from_millis(200);

pub async fn attach(
    deployment: &Deployment,
    options: Attach,
    config: Option<&Path>,
) -> anyhow::Result<ExitCode> {
    let run = deployment.run(&options.run).await?;
    let named =
        || run.workspaces.iter().filter(|one| options.workspace.is_none_or(|id| id == one.id.0));
    let waiting = named().rfind(|one| one.interactive && options.argv.is_empty());
    let target = waiting.map_or(Target::Program(&options.argv), |_| Target::Interactive);
    let chosen = waiting.or(named().next_back());
    let workspace = chosen.with_context(|| {
        format!("run {} has no such workspace; it is {}", run.id.short(), look::whereabouts(&run))
    })?;
    let cluster = match workspace.pod {
        Some(_) => Some(settings::client(&*settings::read_if_there(config)?).await?),
        None => None,
    };
    let key = uuid::Uuid::new_v4().to_string();
    let hold = async |leave| {
        let request = api::Attach { workspace: workspace.id, key: key.clone(), leave };
        deployment
            .send::<api::Run>(Call::post(format!("/v1/runs/{}/attach", run.id), &request))
            .await
    };
    hold(false).await?;
    if waiting.is_some() {
        tell!(
            "Joining the run's terminal. Ctrl-] detaches; the run goes on when the program ends.\n"
        );
    }
    let renew = async {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let _ = hold(false).await;
        }
    };
    let work = async {
        let mut waits = Vec::new();
        loop {
            match connect(cluster.clone(), workspace, target).await? {
                Some(Parting::Exited(code)) => return Ok(ExitCode::from(code as u8)),
                Some(Parting::Detached) => {
                    tell!("Detached. `sprag attach {}` joins it again.", deployment.name(run.id));
                    return Ok(ExitCode::SUCCESS);
                }
                None => {}
            }
            tokio::time::sleep(RETRY_EVERY).await;
            let now = deployment.run(&run.id.to_string()).await?;
            let same = now.workspaces.iter().find(|one| one.id == workspace.id);
            if waiting.is_some() && !same.is_some_and(|one| one.interactive) {
                bail!(
                    "the terminal has closed; `sprag history {}` says why",
                    deployment.name(run.id)
                );
            } else if !same.is_some_and(|one| one.awake) {
                bail!(
                    "the workspace could not be woken; `sprag history {}` says why",
                    deployment.name(run.id)
                );
            }
            let before = std::mem::replace(&mut waits, look::waits(&now).collect());
            waits.iter().filter(|line| !before.contains(line)).for_each(|line| tell!("{line}"));
        }
    };
    let ended = tokio::select! {
        ended = work => ended,
        never = renew => never,
        _ = tokio::signal::ctrl_c() => Ok(ExitCode::FAILURE),
    };
    let _ = hold(true).await;
    ended
}

/// None if the sandbox is not there yet.
async fn connect(
    cluster: Option<Client>,
    workspace: &api::Workspace,
    target: Target<'_>,
) -> anyhow::Result<Option<Parting>> {
    let Some((client, pod)) = cluster.zip(workspace.pod.as_ref()) else {
        let mut relay = tokio::process::Command::new(std::env::current_exe()?);
        relay.args(["terminal", &workspace.path]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut relay = relay.stderr(Stdio::null()).kill_on_drop(true).spawn()?;
        let (from, to) = relay.stdout.take().zip(relay.stdin.take()).expect("they are piped");
        return terminal::attach(from, to, target).await;
    };
    match kubernetes::exec(
        client,
        pod,
        vec![format!("{HANDOVER}/sprag"), "terminal".into(), workspace.path.clone()],
    )
    .await
    {
        Ok(mut relay) => {
            let (from, to) = relay.stdout().zip(relay.stdin()).expect("they are piped");
            terminal::attach(from, to, target).await
        }
        Err((_, true)) => Ok(None),
        Err((why, false)) => bail!(
            "cannot reach the pod {pod}: {why}; attaching takes your own right to `pods/exec` there"
        ),
    }
}
