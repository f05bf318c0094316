//! `runs`, `status`, `gates` and `diff`.

mod history;
pub mod transcript;

use std::io::{IsTerminal, Write};

use sprag_client::Call;
use sprag_protocol::{
    RunId,
    api::{self, ListedGate, Page, Status},
};

pub use self::history::{besides, history, steps};
use crate::{
    deployment::{Deployment, segment},
    print::{self, plain},
};

pub async fn runs(deployment: &Deployment, limit: usize, json: bool) -> anyhow::Result<()> {
    let page: Page<api::Run> = deployment.list("/v1/runs", None, limit.max(1)).await?;
    if json {
        print::json(&page);
    } else if page.items.is_empty() {
        tell!("There are no runs yet. Start one with `sprag run task`.");
    } else {
        let row = |run: &api::Run| {
            [
                run.id.short(),
                run.workflow.clone(),
                run.status.to_string(),
                print::age(run.started_at),
                run.states.join(", "),
            ]
        };
        print::table(
            ["RUN", "WORKFLOW", "STATUS", "STARTED", "STATES"],
            page.items.iter().map(row),
        );
        page.next.inspect(|_| tell!("There are more; --limit shows them."));
    }
    Ok(())
}

pub async fn gates(deployment: &Deployment, json: bool) -> anyhow::Result<()> {
    let page: Page<ListedGate> = deployment.list("/v1/gates", None, usize::MAX).await?;
    if json {
        print::json(&page);
    } else if page.items.is_empty() {
        tell!("No gate is open.");
    } else {
        let row = |ListedGate { run, workflow, gate }: &ListedGate| {
            [
                run.short(),
                workflow.clone(),
                gate.id.clone(),
                gate.visit.to_string(),
                events(gate).join(", "),
            ]
        };
        print::table(["RUN", "WORKFLOW", "GATE", "VISIT", "ACCEPTS"], page.items.iter().map(row));
    }
    Ok(())
}

pub fn events(gate: &api::Gate) -> Vec<&str> {
    gate.accepts.iter().map(|one| one.event.as_str()).collect()
}

pub async fn status(deployment: &Deployment, run: &str, json: bool) -> anyhow::Result<()> {
    let run = deployment.run(run).await?;
    if json {
        print::json(&run);
        return Ok(());
    }
    say!(
        "Run {} of {}, started {}, is {}.",
        run.id,
        run.workflow,
        print::age(run.started_at),
        whereabouts(&run)
    );
    run.error.iter().for_each(|error| say!("Error: {error}"));
    if run.status == Status::Done {
        say!("Output: {}", run.output);
    }
    if run.usage.tokens > 0 {
        say!("It has used {}.", run.usage);
    }
    for turn in &run.turns {
        let doing = turn
            .held
            .as_ref()
            .map_or("is working".to_owned(), |event| format!("waits for the answer to {event}"));
        say!("Agent {} {doing} (turn {}).", turn.agent, turn.id);
    }
    for workspace in run
        .workspaces
        .iter()
        .filter(|workspace| workspace.kept_until.is_none() && !run.status.is_over())
    {
        say!("Branch {} is checked out in {}.", workspace.branch, workspace.path);
    }
    notices(deployment, &run).into_iter().chain(kept_work(&run)).for_each(|line| say!("{line}"));
    run.gates.iter().for_each(|gate| {
        say!("\n{}\n{}", describe_gate(gate), how_to_answer(deployment, run.id, gate))
    });
    Ok(())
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
    let name = format!("{}{}", run.id.short(), deployment.flag());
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

pub fn kept_work(run: &api::Run) -> impl Iterator<Item = String> {
    run.workspaces.iter().filter_map(|workspace| {
        let until = workspace.kept_until?.format("%Y-%m-%d %H:%M UTC");
        let place = workspace.pod.as_ref().map_or(workspace.path.clone(), |claim| format!("the volume {claim}"));
Some(format!("Work that was not pushed is kept until {until} in {place}; to reach it: sprag attach {}", run.id.short()))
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

pub async fn read_diff(
    deployment: &Deployment,
    run: &str,
    gate: Option<&str>,
) -> anyhow::Result<api::Diff> {
    let gate = gate.map(|gate| format!("?gate={}", segment(gate))).unwrap_or_default();
    deployment.send(Call::get(format!("/v1/runs/{}/diff{gate}", segment(run)))).await
}

pub async fn diff(
    deployment: &Deployment,
    run: &str,
    gate: Option<&str>,
    json: bool,
) -> anyhow::Result<()> {
    let diff = read_diff(deployment, run, gate).await?;
    if json {
        print::json(&diff);
        return Ok(());
    }
    tell!("Commit {}, from {:.12}:", diff.commit, diff.base);
    // A pipe gets the very bytes, so that `git apply` can read them.
    match std::io::stdout().is_terminal() {
        true => say!("{}", diff.text.trim_end()),
        false => drop(std::io::stdout().write_all(diff.text.as_bytes())),
    }
    Ok(())
}
