//! `answer` and `cancel`.

use anyhow::bail;
use serde_json::{Value, json};
use sprag_client::Call;
use sprag_protocol::{
    RunId,
    api::{self, GateAnswer},
};

use crate::{
    commands::act::Answer,
    deployment::{Deployment, segment},
    look, pairs, print,
};

pub async fn answer(deployment: &Deployment, options: Answer, json: bool) -> anyhow::Result<()> {
    let run = deployment.run(&options.run).await?;
    let gate = match (open_gate(&run, &options), options.visit) {
        (Ok(gate), visit) if visit.is_none_or(|visit| visit == gate.visit) => gate.clone(),
        (open, Some(visit)) => match answered_gate(deployment, run.id, visit).await? {
            Some(gate) => gate,
            None => api::Gate { visit, commit: None, ..open?.clone() },
        },
        (open, None) => open?.clone(),
    };
    let schema = gate
        .accepts
        .iter()
        .find(|one| one.event == options.event)
        .map_or(&Value::Null, |one| &one.schema);
    let answer = GateAnswer {
        visit: gate.visit,
        event: options.event,
        data: pairs::typed(&options.fields.pairs, schema)?,
    };
    let after = send(deployment, run.id, &gate, &answer).await?;
    if json {
        print::json(&after);
    } else {
        say!("{}", answered(&gate, &answer.event));
        tell!("The run is {}.", look::whereabouts(&after));
    }
    Ok(())
}

pub async fn send(
    deployment: &Deployment,
    run: RunId,
    gate: &api::Gate,
    answer: &GateAnswer,
) -> anyhow::Result<api::Run> {
    deployment.send(Call::post(format!("/v1/runs/{run}/gates/{}", segment(&gate.id)), answer)).await
}

fn answered(gate: &api::Gate, event: &str) -> String {
    let commit =
        gate.commit.as_ref().map(|commit| format!(", commit {commit}")).unwrap_or_default();
    format!("Answered {event} at {}, visit {}{commit}.", gate.id, gate.visit)
}

fn open_gate<'a>(run: &'a api::Run, options: &Answer) -> anyhow::Result<&'a api::Gate> {
    let mut gates: Vec<_> = run
        .gates
        .iter()
        .filter(|gate| options.gate.as_ref().is_none_or(|id| *id == gate.id))
        .collect();
    // Each narrows the choice only if it leaves something, so that the API gets to say what is wrong.
    let by_visit = |gate: &api::Gate| options.visit == Some(gate.visit);
    let by_event = |gate: &api::Gate| gate.accepts.iter().any(|one| one.event == options.event);
    for fits in [&by_visit as &dyn Fn(&api::Gate) -> bool, &by_event] {
        if gates.iter().any(|gate| fits(gate)) {
            gates.retain(|gate| fits(gate));
        }
    }
    let ids = || run.gates.iter().map(|gate| gate.id.as_str());
    match (&gates[..], &options.gate) {
        ([gate], _) => Ok(gate),
        _ if run.gates.is_empty() => {
            bail!("run {} has no open gate; it is {}", run.id.short(), look::whereabouts(run))
        }
        ([], Some(id)) => bail!(sprag_chart::unknown("open gate", id, ids())),
        _ => bail!(
            "several gates are open; choose one with --gate: {}",
            ids().collect::<Vec<_>>().join(", ")
        ),
    }
}

/// The gate that an earlier answer to `visit` went to, so that repeating it succeeds.
async fn answered_gate(
    deployment: &Deployment,
    run: RunId,
    visit: u64,
) -> anyhow::Result<Option<api::Gate>> {
    let steps = look::steps(deployment, run, 0).await?;
    let Some(earlier) =
        steps.iter().map(|step| &step.input["answer"]).find(|answer| answer["visit"] == visit)
    else {
        return Ok(None);
    };
    let field = |(name, value): (&String, &Value)| {
        (name.clone(), json!({ "type": if value.is_string() { "string" } else { "object" } }))
    };
    let properties: Value = earlier["data"].as_object().into_iter().flatten().map(field).collect();
    let accepted = api::Event {
        event: print::plain(&earlier["event"]),
        description: None,
        schema: json!({ "properties": properties }),
    };
    Ok(Some(api::Gate {
        id: print::plain(&earlier["gate"]),
        visit,
        accepts: vec![accepted],
        show: Default::default(),
        commit: None,
    }))
}

pub async fn cancel(deployment: &Deployment, run: &str, json: bool) -> anyhow::Result<()> {
    let run: api::Run = deployment
        .send(Call::post(format!("/v1/runs/{}/cancel", segment(run)), &json!({})))
        .await?;
    if json {
        print::json(&run);
    } else {
        say!("Cancelled run {}.", run.id);
        look::kept_work(deployment, &run).for_each(|line| tell!("{line}"));
    }
    Ok(())
}
