//! What steps cost in DynamoDB's units, counted in a world without faults.

use std::sync::Arc;

use serde_json::{Value, json};
use sprag_protocol::{
    Object, RunId,
    api::{self, Bundle},
    worker::{Poll, Word},
};
use sprag_run::{Input, Known};

use super::world::World;
use crate::support::{NOTES, figure, noise, outside};

/// Dollars per million, at list prices in us-east-1.
const READ_UNIT: f64 = 0.125;
const WRITE_UNIT: f64 = 0.625;
/// API Gateway, Lambda's request, and 30 ms of a 128 MB arm64 function.
const REQUEST: f64 = 1.0 + 0.2 + 0.05;

fn object(value: Value) -> Object {
    value.as_object().unwrap().clone()
}

async fn start(world: &Arc<World>, name: &str, yaml: &str, input: Value) -> RunId {
    world.surely(async |service| service.push(&Bundle::of("a.yaml", yaml), Some(name)).await).await;
    take_units(world);
    let request = api::Start { input: object(input), ..Default::default() };
    world
        .surely(async |service| {
            service.start(name, request.clone(), None, "ada".into()).await?.view().await
        })
        .await
        .id
}

async fn answer(
    world: &Arc<World>,
    run: RunId,
    (gate, visit): (&str, u64),
    event: &str,
    data: Value,
) {
    world
        .surely(async |service| {
            let mut known = Known::default();
            let data = known.values.record(object(data.clone()))?;
            service
                .apply(
                    run,
                    Input::Answer {
                        gate: gate.into(),
                        visit,
                        event: event.into(),
                        data,
                        by: "ada".into(),
                    },
                    known,
                )
                .await?
                .view()
                .await
        })
        .await;
}

async fn complete_tasks(world: &Arc<World>, count: usize) {
    for _ in 0..count {
        world
            .surely(async |service| {
                let task = service
                    .take_tasks("q", &Poll { worker: None, most: None, wait: 0.0 }, "w")
                    .await?
                    .remove(0);
                service
                    .hear_worker(
                        "q".into(),
                        &task.id,
                        Word::Complete(object(json!({ "text": noise(32) }))),
                        "w".into(),
                    )
                    .await
            })
            .await;
    }
}

/// The units since the last call, as dollars per million times as many.
fn take_units(world: &World) -> f64 {
    let table = &mut world.lock().table;
    std::mem::take(&mut table.read_units) * READ_UNIT
        + std::mem::take(&mut table.write_units) * WRITE_UNIT
}

/// What the last hundred of `count` tasks cost, over what an early hundred did.
async fn late_over_early(steps: &str, count: usize) -> (f64, api::Run) {
    let world = World::empty();
    let run = start(
        &world,
        "loop",
        &format!("name: loop\n{steps}\nsteps: [{{ name: s, worker: {{ queue: q }} }}]"),
        json!({}),
    )
    .await;
    let mut costs = Vec::new();
    for tasks in [100, 100, count - 301, 100, 1] {
        complete_tasks(&world, tasks).await;
        costs.push(take_units(&world));
    }
    (costs[3] / costs[1], world.surely(async |service| service.look(run).await?.view().await).await)
}

#[tokio::test]
#[ignore = "takes a minute; run .ci/run faults"]
async fn faults_a_late_pass_or_item_costs_what_an_early_one_does() {
    let (ratio, run) = late_over_early("while: loop.iteration < 10000\nmax: 10000", 10_000).await;
    assert_eq!(run.output, json!({ "iterations": 10_000 }));
    assert!(ratio < 1.1, "{ratio}");
    figure("pass 10,000 over pass 100", ratio, "x");
    let (ratio, run) = late_over_early("for_each: '{{ range(1000) | list }}'", 1000).await;
    assert_eq!(run.output.as_array().unwrap().len(), 1000);
    assert!(ratio < 1.1, "{ratio}");
    figure("item 1,000 over item 100", ratio, "x");
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn bench_the_price_of_a_step() {
    let (world, yaml) =
        (World::empty(), std::fs::read_to_string(outside("peers/review-loop.yaml")).unwrap());
    let run = start(&world, "review-loop", &yaml, json!({ "prompt": noise(256) })).await;
    for visit in 1..=9 {
        answer(&world, run, ("review", visit), "request_changes", json!({ "notes": noise(96) }))
            .await;
    }
    answer(&world, run, ("review", 10), "approve", json!({})).await;
    figure("a million steps of the review loop", REQUEST + take_units(&world) / 11.0, "dollars");

    let mut means = Vec::new();
    for (title, before) in [(32, 10), (32, 10_000), (250_000, 10)] {
        let run = start(&world, "notes", NOTES, json!({ "title": noise(title) })).await;
        for visit in 1..before + 100 {
            if visit == before {
                take_units(&world);
            }
            answer(&world, run, ("open", visit), "note", json!({ "text": noise(96) })).await;
        }
        means.push(take_units(&world));
    }
    figure("units from step 10,000 over from step 10", means[1] / means[0], "x");
    figure("units with a 250 KB prompt over without", means[2] / means[0], "x");

    start(
        &world,
        "loop",
        "name: loop\nwhile: 'true'\nmax: 999\nsteps: [{ name: s, worker: { queue: q } }]",
        json!({}),
    )
    .await;
    complete_tasks(&world, 100).await;
    figure(
        "a million worker tasks, each a poll and a completion",
        2.0 * REQUEST + take_units(&world) / 100.0,
        "dollars",
    );
    assert!(means[0] > 0.0);
}
