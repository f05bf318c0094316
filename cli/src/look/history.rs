//! A run's history, in words.

use serde_json::Value;
use sprag_protocol::{
    RunId,
    api::{self, Page},
};

use crate::{
    deployment::Deployment,
    print::{self, brief, plain},
};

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
fn headline(step: &api::Step) -> Option<String> {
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
fn news(item: &Value) -> String {
    let mut rest = item.as_object().cloned().unwrap_or_default();
    let kind = plain(&rest.shift_remove("type").unwrap_or_default());
    format!(
        "{kind}: {}",
        rest.get("reason").map_or_else(|| Value::from(rest.clone()).to_string(), plain)
    )
}
