//! `runs`, `status`, `gates`, `history` and `diff`.

pub mod transcript;

use std::io::{IsTerminal, Write};

use serde_json::Value;
use sprag_client::Call;
use sprag_protocol::{
    RunId,
    api::{self, ListedGate, Page, Status},
};

use crate::{
    deployment::{Deployment, segment},
    print::{self, brief, plain},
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

pub async fn steps(
    deployment: &Deployment,
    run: RunId,
    after: u64,
) -> anyhow::Result<Vec<api::Step>> {
    Ok(deployment
        .list(&format!("/v1/runs/{run}/history"), Some(after.to_string()), usize::MAX)
        .await?
        .items)
}

pub async fn history(deployment: &Deployment, run: &str, json: bool) -> anyhow::Result<()> {
    let items = steps(deployment, deployment.run(run).await?.id, 0).await?;
    if json {
        print::json(&Page { items, next: None });
        return Ok(());
    }
    let row = |step: &api::Step| {
        let what = [headline(step).unwrap_or_else(|| routine(&step.input))]
            .into_iter()
            .chain(step.feed.iter().map(news));
        [
            step.seq.to_string(),
            step.at.format("%F %T").to_string(),
            step.states.join(", "),
            what.collect::<Vec<_>>().join("; "),
        ]
    };
    print::table(["STEP", "TIME (UTC)", "STATES AFTER", "INPUT"], items.iter().map(row));
    Ok(())
}

/// What a step was, if it is one that somebody following the run cares about.
pub fn headline(step: &api::Step) -> Option<String> {
    let (kind, body) = step.input.as_object()?.iter().next()?;
    let data = || match body["data"].as_object().filter(|data| !data.is_empty()) {
        Some(_) => format!(" {}", brief(&body["data"].to_string(), 100)),
        None => String::new(),
    };
    let (by, news) = (plain(&body["by"]), &body["news"]);
    Some(match kind.as_str() {
        "start" => format!("{by} started the run"),
        "cancel" => format!("{by} cancelled the run"),
        "resume" => format!("{by} resumed the run"),
        "retry" => format!("{by} retried the run"),
        "steer" if body["action"] == "pause" => format!("{by} paused the run"),
        "steer" if body["action"] == "stop" => format!("{by} stopped the turn"),
        "steer" => format!("{by} said: {}", brief(&plain(&body["text"]), 100)),
        "attach" if body["request"]["leave"] == true => format!("{by} left the workspace"),
        "timer" => "a timer fired".to_owned(),
        "answer" => format!(
            "{by} answered {}{} at {}, visit {}",
            plain(&body["event"]),
            data(),
            plain(&body["gate"]),
            body["visit"]
        ),
        "pick" => format!("the agent picked {}{}", plain(&body["event"]), data()),
        "report" if news["quit"].is_object() => {
            format!(
                "the agent quit ({}): {}",
                plain(&news["quit"]["how"]).replace('_', " "),
                brief(&plain(&news["quit"]["detail"]), 200)
            )
        }
        "report" => match (
            news["output"]["output"]["outcome"].as_str()?,
            &news["output"]["output"]["exit_code"],
        ) {
            ("exited", code) => format!("a command exited with {code}"),
            (outcome @ ("pushed" | "rejected"), _) => format!("the commit was {outcome}"),
            (outcome, _) => format!("a command ended: {outcome}"),
        },
        _ => return None,
    })
}

/// What a step tells somebody who has the lifecycle and the transcript too.
pub fn besides(step: &api::Step) -> Vec<String> {
    let in_transcript =
        ["start", "steer", "resume"].iter().any(|kind| step.input.get(kind).is_some());
    let told = in_transcript || step.input["report"]["news"]["output"].is_object();
    let untold =
        |item: &&Value| !["steer", "paused", "cached"].iter().any(|kind| item["type"] == *kind);
    headline(step)
        .filter(|_| !told)
        .into_iter()
        .chain(step.feed.iter().filter(untold).map(news))
        .collect()
}

/// The kind of a step that only keeps the books.
fn routine(input: &Value) -> String {
    let kind = |value: &Value| value.as_object().and_then(|tagged| tagged.keys().next().cloned());
    kind(&input["report"]["news"])
        .map_or_else(|| kind(input).unwrap_or_default(), |news| format!("report: {news}"))
}

/// One item of a step's feed.
pub fn news(item: &Value) -> String {
    let mut rest = item.as_object().cloned().unwrap_or_default();
    let kind = plain(&rest.shift_remove("type").unwrap_or_default());
    format!(
        "{kind}: {}",
        rest.get("reason").map_or_else(|| Value::from(rest.clone()).to_string(), plain)
    )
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
