//! `run`.

use std::process::ExitCode;

use anyhow::{Context, bail};
use serde_json::Value;
use sprag_chart::shipped;
use sprag_client::Call;
use sprag_protocol::{
    Object,
    api::{self, LocalOptions},
    runner::Runner,
};

use crate::{
    args::Confinement,
    commands::act::Run,
    deployment::{Deployment, segment, status_of},
    follow::{self, Answerer},
    pairs, print, terminal,
    workflow::{self, Source, push::store},
};

pub async fn run(deployment: &Deployment, options: Run, json: bool) -> anyhow::Result<ExitCode> {
    deployment.renew_environment().await;
    let (workflow, has_workspace) = choose(deployment, &options).await?;
    let mut input = pairs::typed(&options.input.pairs, &workflow.input)?;
    if terminal::is_attended() {
        ask_for_fields(&workflow.input, &mut input, false).await?;
    }
    let mut local = if deployment.is_here() {
        local_options(&options.confinement)?
    } else {
        LocalOptions::default()
    };
    if let Some(why) = sprag_harness::confine::unconfinable()
        .filter(|_| has_workspace && deployment.is_here() && !local.unconfined)
        && terminal::is_attended()
    {
        tell!("Agents cannot be confined on this machine: {why}.");
        local.unconfined = terminal::confirm("Let them read and change all that you can?").await?;
    }
    let run = start(deployment, workflow, input, local).await?;
    if options.detach {
        if json {
            print::json(&run)
        } else {
            say!("{}", run.id)
        }
        tell!("To follow it: sprag watch {}", deployment.name(run.id));
        return Ok(ExitCode::SUCCESS);
    }
    tell!("Started run {} of {}.", run.id, run.workflow);
    follow::to_the_end(deployment, run, 0, Answerer::of_this_terminal(), json).await
}

pub async fn start(
    deployment: &Deployment,
    workflow: api::Workflow,
    input: Object,
    local: LocalOptions,
) -> anyhow::Result<api::Run> {
    let body = api::Start { input, definition: Some(workflow.hash), local };
    let call = Call::post(format!("/v1/workflows/{}/runs", segment(&workflow.name)), &body);
    deployment.send(call.header("idempotency-key", uuid::Uuid::new_v4().to_string())).await
}

pub fn local_options(
    Confinement { allow_read, unconfined }: &Confinement,
) -> anyhow::Result<LocalOptions> {
    let real = |path: &std::path::PathBuf| {
        path.canonicalize().with_context(|| format!("cannot allow {}", path.display()))
    };
    Ok(LocalOptions {
        directory: std::env::current_dir()
            .ok()
            .and_then(|folder| folder.into_os_string().into_string().ok()),
        allow_read: allow_read.iter().map(real).collect::<Result<_, _>>()?,
        unconfined: *unconfined,
    })
}

/// A file; else what is pushed under that name, unless params are given; else a shipped workflow.
/// Also says whether it may have a workspace.
async fn choose(deployment: &Deployment, options: &Run) -> anyhow::Result<(api::Workflow, bool)> {
    let (name, params) = (&options.workflow, &options.params.pairs);
    let ships = shipped::text(name).is_some();
    if !workflow::is_file(name) && (params.is_empty() || !ships) {
        match deployment.send(Call::get(format!("/v1/workflows/{}", segment(name)))).await {
            Ok(pushed) if params.is_empty() => return Ok((pushed, true)),
            Ok(_) => bail!(
                "the params of `{name}` were fixed when it was pushed; to give others, run its file"
            ),
            Err(error) if ships && status_of(&error) == Some(404) => {}
            Err(error) => return Err(error),
        }
    }
    let source = Source::open(name)?;
    let mut params = source.typed(params)?;
    if terminal::is_attended() {
        for param in source.params()?.into_iter().filter(|param| param.open) {
            if !params.contains_key(&param.name) {
                let value =
                    ask_for(&param.name, &param.schema, offer(&param.name).as_deref()).await?;
                params.insert(param.name, value);
            }
        }
    }
    let definition = source.runnable(params)?;
    Ok((store(deployment, &definition).await?, definition.has_workspace()))
}

/// What this machine suggests for a param of the shipped workflows. No model is ever suggested.
fn offer(param: &str) -> Option<String> {
    match param {
        "repos" => {
            let top = std::process::Command::new("git")
                .args(["rev-parse", "--show-toplevel"])
                .output()
                .ok()?;
            top.status.success().then(|| String::from_utf8_lossy(&top.stdout).trim().to_owned())
        }
        "runner" => Runner::NAMED
            .into_iter()
            .find(|(_, runner)| which::which(&runner.argv()[0]).is_ok())
            .map(|(name, _)| name.to_owned()),
        _ => None,
    }
}

/// Asks for the required fields of `schema` that `given` lacks, and for the `optional` ones too.
pub async fn ask_for_fields(
    schema: &Value,
    given: &mut Object,
    optional: bool,
) -> anyhow::Result<()> {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let required = pairs::is_required(schema, name);
        if !given.contains_key(name) && (required || optional) {
            given.insert(name.clone(), ask_for(name, field, (!required).then_some("")).await?);
        }
    }
    Ok(())
}

async fn ask_for(name: &str, schema: &Value, default: Option<&str>) -> anyhow::Result<Value> {
    if let Some(description) = schema["description"].as_str() {
        tell!("{description}");
    }
    let text = terminal::ask(&format!("  {name}"), default).await?;
    Ok(if text.is_empty() { Value::Null } else { pairs::value_of(text, schema) })
}
