//! What steps and runs cost on AWS, counted in a world without faults.

use std::sync::Arc;

use chrono::TimeDelta;
use serde_json::{Value, json};
use sprag_protocol::{
    Object, RunId, SandboxId,
    api::{self, Bundle},
    sandbox::News,
    transcript::{Batch, live::Request},
    usage::Usage,
    worker::{Poll, Task, Word},
};
use sprag_run::{Input, Known};

use super::{actors::Cast, bill::Bill, hub, world::World};
use crate::support::{NOTES, figure, noise, outside};

fn object(value: Value) -> Object {
    value.as_object().unwrap().clone()
}

async fn start(world: &Arc<World>, name: &str, yaml: &str, input: Value) -> RunId {
    world.surely(async |service| service.push(&Bundle::of("a.yaml", yaml), Some(name)).await).await;
    Bill::take(world);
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

async fn take_task(world: &Arc<World>) -> Task {
    let poll = Poll { worker: None, most: None, wait: 0.0 };
    world.surely(async |service| service.take_tasks("q", &poll, "w").await).await.remove(0)
}

async fn complete(world: &Arc<World>, task: Task) {
    let word = Word::Complete(object(json!({ "text": noise(32) })));
    world
        .surely(async |service| {
            service.hear_worker("q".into(), &task.id, word.clone(), "w".into()).await
        })
        .await;
}

/// Moves the clock on, and answers the queue's messages that are due.
async fn pass(world: &Arc<World>, time: TimeDelta) {
    let before = world.lock().now;
    world.lock().now += time;
    if (before + time).timestamp() / 60 > before.timestamp() / 60 {
        // The schedule's own calls are part of the idle price. Its messages are the run's.
        let bill = world.lock().bill;
        world.surely(async |service| service.look_ahead().await).await;
        let state = &mut *world.lock();
        state.bill = Bill { messages: state.bill.messages, ..bill };
    }
    let next = || {
        let state = &mut *world.lock();
        state.messages.extract_if(.., |(at, _)| *at <= state.now).next()
    };
    while let Some((_, what)) = next() {
        world.lock().bill.wakings += 1.0;
        world.invoke(async |service| service.ring(what).await).await;
    }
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
        for _ in 0..tasks {
            complete(&world, take_task(&world).await).await;
        }
        costs.push(Bill::take(&world).table());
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
    figure("a million steps of the review loop", Bill::take(&world).total() / 11.0, "dollars");

    let mut means = Vec::new();
    for (title, before) in [(32, 10), (32, 10_000), (250_000, 10)] {
        let run = start(&world, "notes", NOTES, json!({ "title": noise(title) })).await;
        for visit in 1..before + 100 {
            if visit == before {
                Bill::take(&world);
            }
            answer(&world, run, ("open", visit), "note", json!({ "text": noise(96) })).await;
        }
        means.push(Bill::take(&world).table());
    }
    figure("units from step 10,000 over from step 10", means[1] / means[0], "x");
    figure("units with a 250 KB prompt over without", means[2] / means[0], "x");

    assert!(means[1..].iter().all(|mean| mean / means[0] <= 1.2), "{means:?}");
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn bench_the_price_of_a_step_that_performs() {
    let (world, mut sums) = (World::empty(), [0.0; 2]);
    let tasks = "name: loop\nwhile: 'true'\nmax: 999\nsteps: [{ name: s, worker: { queue: q } }]";
    start(&world, "loop", tasks, json!({})).await;
    Bill::take(&world);
    for _ in 0..100 {
        let task = take_task(&world).await;
        pass(&world, TimeDelta::seconds(2)).await;
        sums[0] += Bill::take(&world).total();
        complete(&world, task).await;
        pass(&world, TimeDelta::seconds(2)).await;
        sums[1] += Bill::take(&world).total();
    }
    figure("a million polls that take a task", sums[0] / 100.0, "dollars");
    figure("a million completions that offer the next", sums[1] / 100.0, "dollars");

    let post = format!("{{ method: POST, url: '{}/hook' }}", hub::URL);
    let posts =
        format!("name: posts\nwhile: loop.iteration < 100\nsteps: [{{ name: s, http: {post} }}]");
    let one_post = format!(
        "name: post\nevents: {{ go: {{}} }}
states: {{ open: {{ gate: {{}}, on: {{ go: post }} }}, post: {{ http: {post}, on_done: open }} }}"
    );
    start(&world, "posts", &posts, json!({})).await;
    pass(&world, TimeDelta::seconds(2)).await;
    figure("a million http steps in a row", Bill::take(&world).total() / 100.0, "dollars");
    let run = start(&world, "post", &one_post, json!({})).await;
    for visit in 1..=100 {
        answer(&world, run, ("open", visit), "go", json!({})).await;
        pass(&world, TimeDelta::seconds(2)).await;
    }
    figure(
        "a million answers that each lead to an http step",
        Bill::take(&world).total() / 100.0,
        "dollars",
    );
    assert_eq!(world.lock().hub.posts.len(), 200);
}

/// The sandbox of a busy agent that nobody watches: every 6 seconds a model's reply and 6 KB of
/// transcript, and every 10 a ping. Each step's hint brings a poll.
async fn work_for(cast: &Cast, (run, sandbox): (RunId, SandboxId), seconds: u64) {
    let world = &cast.world;
    let ticket = world.surely(async |service| service.ticket(run, Some(sandbox))).await.ticket;
    world.surely(async |service| service.connected("c", &ticket).await).await;
    for second in (0..seconds).step_by(2) {
        if second % 6 == 0 {
            let event = json!({
                "run": run, "producer": "p", "producer_seq": second, "at": world.lock().now,
                "role": "tool", "kind": "tool_result", "id": "call", "output": noise(6000), "failed": false,
            });
            let batch =
                Batch { number: second + 1, items: vec![serde_json::from_value(event).unwrap()] };
            world
                .surely(async |service| service.store_transcript(run, sandbox, batch.clone()).await)
                .await;
            let usage =
                Usage { tokens: second * 5000, dollars: second as f64 * 0.002, ..Usage::default() };
            assert!(cast.report(run, sandbox, News::Spent(usage)).await);
            cast.orders(run, sandbox).await;
        }
        if second % 10 == 0 {
            let ping = json!(Request::Ping).to_string();
            world.surely(async |service| service.received("c", &ping).await).await;
        }
        pass(world, TimeDelta::seconds(2)).await;
    }
}

#[tokio::test]
#[ignore = "a benchmark; run tests/bench/run"]
async fn bench_the_price_of_an_issue_with_twenty_minutes_of_work() {
    let world = super::first_world(true).await;
    let cast = Cast::new(world.clone(), true);
    Bill::take(&world);
    cast.play_round(0).await;
    while cast.notes.borrow().prompted.is_empty() {
        cast.play_round(99).await;
    }
    let (_, run, sandbox) = world.lock().cluster.pods().remove(0);
    work_for(&cast, (run, sandbox), 20 * 60).await;
    while !cast.views().await[0].status.is_over() || !world.lock().cluster.objects.is_empty() {
        cast.play_round(99).await;
    }
    let bill = Bill::take(&world);
    println!("{bill:.0?}");
    figure("an issue, from its label to its merge", bill.total() / 1e4, "cents");
    assert_eq!(cast.views().await[0].output["outcome"], "merged");
}

#[tokio::test]
async fn a_run_that_is_parked_for_a_week_makes_no_request() {
    let world = World::empty();
    start(&world, "notes", NOTES, json!({})).await;
    Bill::take(&world);
    pass(&world, TimeDelta::days(7)).await;
    assert_eq!((Bill::take(&world).total(), world.lock().table.next_due(true)), (0.0, None));
}

#[tokio::test]
async fn the_alarms_of_a_run_whose_timer_is_always_due_do_not_multiply() {
    let world = World::empty();
    let spin = "name: spin\nstates: { a: { after: { 1ms: { target: a, reenter: true } } } }";
    let run = start(&world, "spin", spin, json!({})).await;
    let mut steps = vec![1];
    for _ in 0..4 {
        world.lock().now += TimeDelta::seconds(1);
        let messages = std::mem::take(&mut world.lock().messages);
        assert_eq!(messages.len(), 1);
        for (_, ring) in messages {
            world.invoke(async |service| service.ring(ring).await).await;
        }
        steps.push(world.surely(async |service| service.look(run).await).await.seq());
    }
    let taken: Vec<_> = steps.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(taken[0] > 0 && taken.iter().all(|each| *each == taken[0]), "{taken:?}");
}
