//! `queue` and `complete`.

use anyhow::{Context, bail};
use sprag_client::{Call, Method};
use sprag_protocol::{
    api::{self},
    worker::{ByHand, Queue, Rate},
};

use crate::{
    commands::act::Complete,
    deployment::{Deployment, segment},
    look, print,
};

pub async fn queue(
    deployment: &Deployment,
    name: &str,
    per_minute: Option<u32>,
    json: bool,
) -> anyhow::Result<()> {
    let path = format!("/v1/queues/{}", segment(name));
    let queue: Queue = deployment
        .send(match per_minute {
            Some(most) => Call::new(
                Method::PUT,
                path,
                "application/json",
                serde_json::to_vec(&Rate { per_minute: most.try_into().ok() })?,
            ),
            None => Call::get(path),
        })
        .await?;
    if json {
        print::json(&queue);
    } else {
        tell!(
            "{name} hands out {}.",
            queue
                .rate
                .per_minute
                .map_or("any number of tasks".to_owned(), |most| format!("{most} tasks a minute"))
        );
        print::table(
            ["RUN", "TASK"],
            queue.waiting.iter().map(|(run, task)| [run.short(), task.to_string()]),
        );
    }
    Ok(())
}

pub async fn complete(
    deployment: &Deployment,
    options: Complete,
    json: bool,
) -> anyhow::Result<()> {
    let run = deployment.run(&options.run).await?;
    let task = match (options.task, &run.tasks[..]) {
        (Some(id), _) => id,
        (None, [only]) => only.id.0,
        (None, []) => {
            bail!("run {} has no task; it is {}", run.id.short(), look::whereabouts(&run))
        }
        (None, several) => {
            let names: Vec<_> =
                several.iter().map(|task| format!("{} ({})", task.id, task.state)).collect();
            bail!("the run has several tasks; choose one with --task: {}", names.join(", "))
        }
    };
    let body = ByHand {
        output: serde_json::from_str(&options.output).context("--output is not a JSON object")?,
        reason: options.reason,
    };
    let after: api::Run =
        deployment.send(Call::post(format!("/v1/runs/{}/tasks/{task}", run.id), &body)).await?;
    if json {
        print::json(&after)
    } else {
        say!("Completed task {task}. The run is {}.", look::whereabouts(&after))
    }
    Ok(())
}
