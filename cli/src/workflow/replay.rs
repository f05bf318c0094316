//! `history --verify`, `--at` and `--as-test`.

use anyhow::bail;
use serde::Deserialize;
use serde_json::Value;
use sprag_client::Call;
use sprag_protocol::api;

use crate::{
    deployment::{Deployment, segment},
    look, print,
};

pub struct Wanted {
    pub verify: bool,
    pub at: Option<u64>,
    pub as_test: bool,
    pub json: bool,
}

#[derive(Deserialize)]
struct Replay {
    steps: u64,
    verified: u64,
    stopped: Option<String>,
    run: Option<api::Run>,
    scenario: Option<String>,
}

pub async fn replay(deployment: &Deployment, run: &str, wanted: Wanted) -> anyhow::Result<()> {
    let to = wanted.at.map(|step| format!("&to={step}")).unwrap_or_default();
    let path = format!("/v1/runs/{}/replay?scenario={}{to}", segment(run), wanted.as_test);
    let reply: Value = deployment.send(Call::get(path)).await?;
    let Replay { steps, verified, stopped, run, scenario } = Replay::deserialize(&reply)?;
    match (scenario, run) {
        _ if wanted.json && (wanted.verify || wanted.as_test) => print::json(&reply),
        (Some(scenario), _) => say!("{}", scenario.trim_end()),
        _ if stopped.is_some() => {}
        (_, Some(run)) if !wanted.verify && wanted.json => print::json(&run),
        (_, Some(run)) if !wanted.verify => {
            say!(
                "After step {verified} of {steps}, run {} was {}.",
                run.id.short(),
                look::whereabouts(&run)
            );
            run.context.iter().for_each(|(name, value)| say!("  context.{name}: {value}"));
            run.gates.iter().for_each(|gate| say!("{}", look::describe_gate(gate)));
        }
        _ => say!("{verified} of {steps} steps were taken again, with the same results."),
    }
    match stopped {
        Some(why) => bail!("{why}; {verified} of {steps} steps were confirmed"),
        None => Ok(()),
    }
}
