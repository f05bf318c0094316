//! How a run and its gates are put into words, wherever they are shown.

use sprag_protocol::{
    RunId,
    api::{self, Status},
};

use crate::{deployment::Deployment, print::plain};

pub fn events(gate: &api::Gate) -> Vec<&str> {
    gate.accepts.iter().map(|one| one.event.as_str()).collect()
}

pub fn whereabouts(run: &api::Run) -> String {
    match run.status {
        Status::Active if !run.states.is_empty() => format!("active, in {}", run.states.join(", ")),
        status => status.to_string(),
    }
}

pub fn waits(run: &api::Run) -> impl Iterator<Item = String> {
    run.workspaces.iter().filter_map(|workspace| {
        Some(format!("The sandbox is waiting: {}", workspace.waiting.as_ref()?))
    })
}

/// What keeps a run from going on, bar its gates, and what a person can do about it.
pub fn notices(deployment: &Deployment, run: &api::Run) -> Vec<String> {
    let name = deployment.name(run.id);
    let paused =
        run.paused.iter().map(|why| format!("Paused: {why}. To go on: sprag resume {name}"));
    let queued = (run.status == Status::Queued)
        .then(|| format!("Queued: it starts when another run of {} ends.", run.workflow));
    let terminals =
        run.workspaces.iter().filter(|workspace| workspace.interactive).map(|workspace| {
            let which = if run.workspaces.len() > 1 {
                format!(" --workspace {}", workspace.id)
            } else {
                String::new()
            };
            format!("A terminal waits for a person: sprag attach {name}{which}")
        });
    paused.chain(queued).chain(terminals).chain(waits(run)).collect()
}

pub fn kept_work(deployment: &Deployment, run: &api::Run) -> impl Iterator<Item = String> {
    let name = deployment.name(run.id);
    run.workspaces.iter().filter_map(move |workspace| {
        let until = workspace.kept_until?.format("%Y-%m-%d %H:%M UTC");
        let place = workspace.pod.as_ref().map_or(workspace.path.clone(), |claim| format!("the volume {claim}"));
Some(format!("Work that was not pushed is kept until {until} in {place}; to reach it: sprag attach {name}"))
    })
}

pub fn describe_gate(gate: &api::Gate) -> String {
    let commit =
        gate.commit.as_ref().map(|commit| format!(", commit {commit:.12}")).unwrap_or_default();
    let mut text = format!("Gate {} is open (visit {}{commit}).", gate.id, gate.visit);
    for (name, value) in gate.show.iter().filter(|(_, value)| !value.is_null()) {
        text += &format!("\n  {name}: {}", plain(value).trim_end().replace('\n', "\n    "));
    }
    text
}

pub fn how_to_answer(deployment: &Deployment, run: RunId, gate: &api::Gate) -> String {
    let (run, flag) = (run.short(), deployment.flag());
    let mut lines: Vec<_> =
        gate.commit.iter().map(|_| format!("  sprag diff {run}{flag}")).collect();
    for api::Event { event, schema, .. } in &gate.accepts {
        let fields: String = schema["required"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|name| format!(" -d {}=...", plain(name)))
            .collect();
        lines.push(format!("  sprag answer {run} {event} --visit {}{fields}{flag}", gate.visit));
    }
    format!("To go on:\n{}", lines.join("\n"))
}
