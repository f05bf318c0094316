//! The real service, store and Kubernetes driver in a pretend world, on a clock that the test moves.
//!
//! A seed decides everything, so one that fails fails again: `SPRAG_SEEDS=FROM..TO` picks the seeds.

mod actors;
mod bill;
mod cluster;
mod function;
mod harness;
mod hub;
mod invariants;
mod listings;
mod maintainer;
mod prices;
mod races;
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

/// Timers, workers, `http`, child runs and a cap on runs.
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
      - { name: post, http: { method: POST, url: 'http://127.0.0.1:9/hook' }, optional: true }
      - { name: child, run: { workflow: child.yaml } }
    on_done: done
  done: { type: final, output: '{{ [context.fired, steps.child.output.output, steps.post.output.status] }}' }
";
const CHILD: &str =
    "{ name: child, states: { nap: { after: { 20s: done } }, done: { type: final, output: up } } }";

/// A world with its workflows pushed, to be copied for each seed.
async fn first_world(on_github: bool) -> Arc<World> {
    let world = World::empty();
    let mut errands = Bundle::of("errands.yaml", ERRANDS);
    errands.files.insert("child.yaml".into(), CHILD.into());
    let bind = |name: &str| {
        let params = json!({ "runner": { "command": ["agent"] }, "model": "none", "test": "true" });
        let mut params = params.as_object().unwrap().clone();
        params.extend((!on_github).then(|| ("repos".into(), "https://git.test/app".into())));
        Bundle { params, ..Bundle::of(&format!("{name}.yaml"), shipped::text(name).unwrap()) }
    };
    let names =
        if on_github { &["issue-to-pr"][..] } else { &["errands", "task", "plan-code-review"] };
    for name in names {
        let bundle = if *name == "errands" { errands.clone() } else { bind(name) };
        world.surely(async |service| service.push(&bundle, Some(name)).await).await;
    }
    world
}

/// Every fourth seed has GitHub in it.
async fn simulate(firsts: &[Arc<World>; 2], seed: u64) -> Tally {
    let on_github = seed.is_multiple_of(4);
    let world = firsts[usize::from(on_github)].copy(seed);
    let cast = Cast::new(world.clone(), on_github);
    let mut was_busy = true;
    for round in 0.. {
        assert!(round < MOST_ROUNDS, "the runs never end:\n{}", cast.histories().await);
        world.lock().faults = round < ROUNDS_WITH_FAULTS;
        // A gate that opens late in one round is seen only in the next.
        let busy = cast.play_round(round).await;
        if !busy && !was_busy && round >= ROUNDS_WITH_FAULTS {
            break;
        }
        was_busy = busy;
    }
    invariants::check(&cast).await;
    // They hold the world, which would never be freed.
    world.warm.lock().unwrap().take();
    world.lock().tally
}

fn run_seeds(seeds: std::ops::Range<u64>) -> Tally {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let firsts = [false, true].map(|on_github| runtime().block_on(first_world(on_github)));
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut total = Tally::default();
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| *seed < seeds.end)
        {
            let ran = std::panic::catch_unwind(AssertUnwindSafe(|| {
                runtime().block_on(simulate(&firsts, seed))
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
    assert!(tally.deaths > 0 && tally.errors > 0 && tally.merges > 0, "{tally:?}");
    assert_eq!(run_seeds(0..12), tally);
}

#[test]
#[ignore = "takes up to two minutes; run .ci/run faults"]
fn faults_at_every_point_lose_nothing() {
    let seeds = std::env::var("SPRAG_SEEDS").unwrap_or("0..2000".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let tally = run_seeds(from.parse().unwrap()..to.parse().unwrap());
    println!("seeds {seeds}: {tally:?}");
    assert!(tally.steps > 0);
}
