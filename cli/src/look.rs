//! `runs`, `status`, `gates` and `diff`.

mod history;
pub mod transcript;
mod words;

use std::io::{IsTerminal, Write};

use sprag_client::Call;
use sprag_protocol::api::{self, ListedGate, Page, Status};

pub use self::{
    history::{besides, history, steps},
    words::{describe_gate, events, how_to_answer, kept_work, notices, waits, whereabouts},
};
use crate::{
    deployment::{Deployment, segment},
    print::{self},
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
    notices(deployment, &run)
        .into_iter()
        .chain(kept_work(deployment, &run))
        .for_each(|line| say!("{line}"));
    run.gates.iter().for_each(|gate| {
        say!("\n{}\n{}", describe_gate(gate), how_to_answer(deployment, run.id, gate))
    });
    Ok(())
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
    // Only a terminal needs control characters spelled out.
    match std::io::stdout().is_terminal() {
        true => say!("{}", diff.text.trim_end()),
        false => drop(std::io::stdout().write_all(diff.text.as_bytes())),
    }
    Ok(())
}
