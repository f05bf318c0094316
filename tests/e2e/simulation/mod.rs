//! The real service, store and Kubernetes driver in a pretend world, on a clock that the test moves.
//!
//! A seed decides everything, so one that fails fails again: `SPRAG_SEEDS=FROM..TO` picks the seeds.

mod actors;
mod cluster;
mod invariants;
mod prices;
mod table;
mod world;

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use serde_json::json;
use sprag_chart::shipped;
use sprag_protocol::api::Bundle;

use self::{
    actors::Cast,
    world::{Tally, World},
};

const ROUNDS_WITH_FAULTS: usize = 40;
const MOST_ROUNDS: usize = 2000;

/// Timers, workers, child runs and a cap on runs, none of which the shipped workflows have without GitHub.
const ERRANDS: &str = "
name: errands
input: { prompt: string }
limits: { concurrent_runs: 1 }
context: { fired: 0 }
states:
  nap: { after: { 20s: { target: work, actions: [assign: { fired: '{{ context.fired + 1 }}' }] } } }
  work:
    steps:
      - name: jobs
        for_each: [1, 2]
        concurrency: 2
        steps: [{ name: job, worker: { queue: q }, retry: { attempts: 9 } }]
      - { name: child, run: { workflow: child.yaml } }
    on_done: done
  done: { type: final, output: '{{ [context.fired, steps.child.output.output] }}' }
";
const CHILD: &str =
    "{ name: child, states: { nap: { after: { 20s: done } }, done: { type: final, output: up } } }";

/// A world with every workflow pushed, to be copied for each seed.
async fn first_world() -> Arc<World> {
    let world = World::empty();
    let mut errands = Bundle::of("errands.yaml", ERRANDS);
    errands.files.insert("child.yaml".into(), CHILD.into());
    let params = json!({ "repos": "https://git.test/app", "runner": { "command": ["agent"] }, "model": "none", "test": "true" });
    let bind = |name: &str| Bundle {
        params: params.as_object().unwrap().clone(),
        ..Bundle::of(&format!("{name}.yaml"), shipped::text(name).unwrap())
    };
    for (name, bundle) in [
        ("errands", errands),
        ("task", bind("task")),
        ("plan-code-review", bind("plan-code-review")),
    ] {
        world.surely(async |service| service.push(&bundle, Some(name)).await).await;
    }
    world
}

async fn simulate(world: Arc<World>) -> Tally {
    let cast = Cast::new(world.clone());
    for round in 0.. {
        assert!(round < MOST_ROUNDS, "the runs never end: {:#?}", cast.views().await);
        world.lock().faults = round < ROUNDS_WITH_FAULTS;
        if !cast.play_round(round).await && round >= ROUNDS_WITH_FAULTS {
            break;
        }
    }
    invariants::check(&cast).await;
    world.lock().tally
}

fn run_seeds(seeds: std::ops::Range<u64>) -> Tally {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let (first, next) = (runtime().block_on(first_world()), AtomicU64::new(seeds.start));
    let work = || {
        let mut total = Tally::default();
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < seeds.end)
        {
            let ran = std::panic::catch_unwind(AssertUnwindSafe(|| {
                runtime().block_on(simulate(first.copy(seed)))
            }));
            total += ran.unwrap_or_else(|_| {
                next.store(seeds.end, Ordering::Relaxed);
                panic!("seed {seed} fails; SPRAG_SEEDS={seed}..{} runs it alone", seed + 1)
            });
        }
        total
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..std::thread::available_parallelism().unwrap().get())
            .map(|_| scope.spawn(work))
            .collect();
        threads.into_iter().fold(Tally::default(), |mut total, thread| {
            total += thread.join().unwrap();
            total
        })
    })
}

#[test]
fn a_seed_replays_exactly() {
    let tally = run_seeds(0..12);
    assert!(tally.deaths > 0 && tally.errors > 0 && tally.steps > 0, "{tally:?}");
    assert_eq!(run_seeds(0..12), tally);
}

#[test]
#[ignore = "takes a minute; run .ci/run faults"]
fn faults_at_every_point_lose_nothing() {
    let seeds = std::env::var("SPRAG_SEEDS").unwrap_or("0..200".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let tally = run_seeds(from.parse().unwrap()..to.parse().unwrap());
    println!("seeds {seeds}: {tally:?}");
    assert!(tally.steps > 0);
}
