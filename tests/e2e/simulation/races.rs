//! Races that are too narrow for the seeds of one CI run to find by chance.

use sprag_protocol::api::{self, Bundle, Status};
use sprag_run::{Input, Known};
use sprag_store::Due;

use super::world::World;

#[tokio::test]
async fn a_run_that_joins_the_line_as_a_slot_is_freed_gets_it() {
    let first = World::empty();
    let one = "{ name: one, limits: { concurrent_runs: 1 }, states: { open: { gate: {} } } }";
    first.surely(async |service| service.push(&Bundle::of("a.yaml", one), Some("one")).await).await;
    let start = async |service: sprag_service::Service| {
        service.start("one", api::Start::default(), None, "ada".into()).await?.view().await
    };
    let leaving = first.surely(start).await.id;
    let cancel = || Input::Cancel { by: "ada".into() };
    first.surely(async |service| service.apply(leaving, cancel(), Known::default()).await).await;
    for seed in 0..1000 {
        let world = first.copy(seed);
        let free = async {
            for _ in 0..seed % 20 {
                tokio::task::yield_now().await;
            }
            world.invoke(async |service| service.wake(Due::Run(leaving), false).await).await
        };
        let (_, run) = tokio::join!(free, world.surely(start));
        let run = world.surely(async |service| service.look(run.id).await?.view().await).await;
        assert_eq!(run.status, Status::Active, "seed {seed}");
    }
}
