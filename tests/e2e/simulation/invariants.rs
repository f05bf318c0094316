//! What must hold once faults have stopped and nothing is left to do.

use std::{collections::BTreeSet, fmt::Debug};

use chrono::TimeDelta;
use serde_json::json;
use sprag_protocol::{RunId, api::Status, worker::Word};
use sprag_run::{Entry, Input, Run, WorkerInput, step};

use super::actors::{Acknowledged, Cast};

pub async fn check(cast: &Cast) {
    let world = &cast.world;
    let stored: Vec<_> = world.lock().table.runs().map(|(id, _)| id).collect();
    let mut spans = Vec::new();
    for id in &stored {
        let entries = check_run(cast, *id).await;
        let admitted = entries.iter().find(|entry| matches!(entry.input, Input::Admit {}));
        let working = entries.iter().rfind(|entry| {
            entry.states.iter().any(|state| state.starts_with("work."))
                && matches!(entry.input, Input::Work { .. })
        });
        spans.extend(admitted.zip(working).map(|(from, to)| from.at..to.at));
        world.lock().tally.steps += entries.len() as u64;
    }
    assert!(
        cast.notes.borrow().runs.keys().all(|id| stored.contains(id)),
        "a run that was started is gone"
    );
    let skew = TimeDelta::milliseconds(2 * super::function::SKEW_MS);
    for span in &spans {
        assert_eq!(
            spans
                .iter()
                .filter(|other| other.start < span.end - skew && span.start < other.end - skew)
                .count(),
            1,
            "two runs held one slot"
        );
    }

    check_hub(cast);

    // A week takes the volumes that were kept, a quarter of a year the runs, and another their claims.
    for days in [8, 91, 92] {
        world.lock().now += TimeDelta::days(days);
        world.surely(async |service| service.sweep(service.now(), false).await).await;
        world.lock().cluster.collect();
        world.lock().cluster.collect();
        assert_eq!(
            world.lock().cluster.objects.keys().next(),
            None,
            "an object is left in the cluster"
        );
    }
    for ((partition, sort), item) in &world.lock().table.items {
        let lasting = ["definition#", "workflow", "triggers", "redeliveries"]
            .iter()
            .any(|kind| partition.starts_with(kind))
            || sort == "holders";
        assert!(lasting, "{partition} {sort} is left in the table");
        if sort == "holders" {
            assert!(
                item["body"].as_b().unwrap().as_ref().ends_with(b"[]"),
                "a slot of {partition} is still held"
            );
        }
    }
}

fn assert_unique<T: Ord + Debug>(all: impl IntoIterator<Item = T>, otherwise: &str) {
    let mut seen = BTreeSet::new();
    for one in all {
        assert_eq!(seen.replace(one), None, "{otherwise}");
    }
}

/// Nothing was done twice on GitHub or at the site, and nothing was merged unseen.
fn check_hub(cast: &Cast) {
    let state = &mut *cast.world.lock();
    let hub = &state.hub;
    let runs = state.table.runs().filter(|(_, workflow)| *workflow == "issue-to-pr").count();
    let labelled = hub.events.iter().filter(|(event, _)| *event == "issues").count();
    assert_eq!(runs, labelled, "an issue has no run, or two");
    assert_unique(&hub.posts, "a post was sent twice");
    let markers = hub.comments.iter().map(|(_, comment)| comment["body"].as_str()?.lines().next());
    assert_unique(markers, "a comment was posted twice");
    assert_unique(
        hub.pulls.iter().map(|pull| pull["head"]["ref"].as_str()),
        "a branch has two pull requests",
    );
    for pull in hub.pulls.iter().filter(|pull| !pull["merged_at"].is_null()) {
        let commit = pull["head"]["sha"].as_str().unwrap();
        let approved = cast.notes.borrow().approved.contains(commit);
        assert!(approved && hub.checks[commit], "a commit was merged unapproved or unchecked");
        state.tally.merges += 1;
    }
    state.tally.deliveries += hub.attempts.len() as u64;
}

/// It has ended as it should, its history replays, and all that was acknowledged is there once.
async fn check_run(cast: &Cast, id: RunId) -> Vec<Entry> {
    let (view, entries, applied) = cast
        .world
        .surely(async |service| {
            let mut snapshot = service.look(id).await?;
            let (entries, mut replayed, mut applied) =
                (snapshot.entries(0, usize::MAX).await?, None::<Run>, Vec::new());
            for entry in &entries {
                let moved = snapshot.read(|_, definition, known| {
                    // What history says of a name now is not what it said then, when the input was new.
                    let mut known = known.clone();
                    known.settled.values_mut().for_each(|settled| *settled = None);
                    step(definition, replayed.as_ref(), &entry.input, entry.at, &mut known)
                });
                let moved = moved.await?.expect("a step that was saved changes nothing");
                assert_eq!(&moved.entry, entry, "history does not replay");
                replayed = Some(moved.run);
                applied.extend(match &entry.input {
                    Input::Answer { visit, event, .. } => {
                        Some(Acknowledged::Answer { visit: *visit, event: event.clone() })
                    }
                    Input::Pick { turn, pick, .. } => {
                        let receipt = snapshot
                            .read(|run, _, known| run.receipt(known, None, *turn, *pick))
                            .await?;
                        assert!(!receipt.outstanding, "a pick was never answered");
                        Some(Acknowledged::Pick { turn: *turn, pick: *pick })
                    }
                    Input::Work {
                        input: WorkerInput::Say { word: Word::Complete(output), .. },
                        ..
                    } => Some(Acknowledged::Task {
                        nonce: json!(output)["v"]["nonce"].as_u64().unwrap(),
                    }),
                    _ => None,
                });
            }
            assert!(
                snapshot.read(|run, _, _| Ok(Some(run) == replayed.as_ref())).await?,
                "history does not end in the saved run"
            );
            Ok((snapshot.view().await?, entries, applied))
        })
        .await;

    let heard = entries.iter().filter_map(|entry| match &entry.input {
        Input::Github(heard) => Some(&heard.delivery),
        _ => None,
    });
    assert_unique(heard, "a delivery was applied twice");
    let notes = cast.notes.borrow();
    for (_, acknowledged) in notes.acknowledged.iter().filter(|(run, _)| *run == id) {
        assert_eq!(
            applied.iter().filter(|one| *one == acknowledged).count(),
            1,
            "{acknowledged:?} was not applied exactly once"
        );
    }
    let cancelled = notes.runs.get(&view.parent.unwrap_or(id)) == Some(&true);
    let lost = entries
        .iter()
        .filter(|entry| {
            matches!(
                &entry.input,
                Input::Found { health: sprag_protocol::sandbox::Health::Gone(_), .. }
            )
        })
        .count()
        >= 5;
    let unknown = view.error.as_ref().is_some_and(|error| error.contains("unknown"));
    assert!(
        view.status == Status::Done || (view.status.is_over() && (cancelled || lost || unknown)),
        "{view:#?}"
    );
    if view.workflow == "errands" && view.status == Status::Done {
        assert_eq!(json!(view.output.as_array().unwrap()[..2]), json!([1, "up"]));
        let posted = cast.world.lock().hub.posts.iter().any(|key| key.starts_with(&id.to_string()));
        assert!(posted || view.output[2] != 200, "a post that was never sent has a reply");
    }
    if let Some(fired) = entries.iter().find(|entry| matches!(entry.input, Input::Timer { .. })) {
        let set = entries
            .iter()
            .rfind(|entry| {
                entry.seq < fired.seq
                    && matches!(entry.input, Input::Start { .. } | Input::Admit {})
            })
            .unwrap();
        assert!(fired.at - set.at >= TimeDelta::seconds(20), "a timer fired early");
    }
    entries
}
