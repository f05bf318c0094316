//! Listings among many runs.

use chrono::TimeDelta;
use sprag_protocol::RunId;
use sprag_store::{Listed, Listing, Room, RunItem, Store};
use uuid::Uuid;

use super::{function::Function, world::World};

#[tokio::test]
async fn a_filter_that_passes_little_reads_a_bounded_part_and_goes_on_with_no_gap() {
    let world = World::empty();
    let store = Store::over(std::sync::Arc::new(Function {
        world: world.clone(),
        dead: Default::default(),
    }));
    let (mut rng, mut failed, began) = (fastrand::Rng::with_seed(0), Vec::new(), world.lock().now);
    for number in 0..12_000 {
        let id = RunId(Uuid::from_u128(rng.u128(..)));
        let item = RunItem { id, seq: 1, state: Vec::new(), tail: Vec::new(), due_at: None };
        let fails = rng.u32(..300) == 0;
        failed.extend(fails.then_some(id));
        let (status, started_at) =
            (if fails { "failed" } else { "done" }, began + TimeDelta::seconds(number));
        let listed = Listed { workflow: "w", status, started_at, waiting_since: None };
        assert_eq!(
            store.save(&item, 0, listed, Room::Usual).await.unwrap(),
            sprag_store::Saved::Yes
        );
    }
    let (mut found, mut after, mut pages) = (Vec::new(), None::<String>, 0);
    while pages == 0 || after.is_some() {
        let listing = Listing::Runs { workflow: None, status: Some("failed".into()) };
        let (runs, next) = store.list(listing, after.as_deref(), 50).await.unwrap();
        found.extend(runs.into_iter().map(|run| run.id));
        (after, pages) = (next, pages + 1);
    }
    failed.reverse();
    assert_eq!(found, failed);
    assert!(failed.len() < 50 && pages >= 3, "{pages} pages");
}
