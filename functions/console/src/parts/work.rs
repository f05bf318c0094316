//! What a run is doing now: its turns and their holds, its sandboxes, tasks and children.

use maud::{Markup, html};
use sprag_protocol::{Time, api};
use sprag_run::Input;
use sprag_service::{Error, Snapshot};

use super::text::{brief, clock, fitting, since};
use crate::links;

const ROOM: usize = 5 << 10;
/// How far back the history is read for a held pick, first briefly and then at most.
const LOOK_BACK: [u64; 2] = [32, 512];

pub async fn panel(snapshot: &Snapshot, run: &api::Run, now: Time) -> Result<Markup, Error> {
    let mut rows = Vec::new();
    for (turn, picked) in run.turns.iter().zip(held_since(snapshot, run).await?) {
        rows.push(html! {
            dt { "Agent" }
            dd {
                b { (turn.agent) } " in " code { (turn.state) }
                @if let Some(event) = &turn.held {
                    br; span.held {
                        "Its pick " code { (event) } " is held"
                        @match picked {
                            Some(time) => { " since " (clock(time)) " (" (since(time, now)) ")" }
                            None => { " since before step " (run.seq.saturating_sub(LOOK_BACK[1]) + 1) }
                        }
                    }
                }
            }
        });
    }
    for workspace in &run.workspaces {
        rows.push(html! {
            dt { "Sandbox" }
            dd {
                @match (workspace.kept_until, &workspace.waiting) {
                    (Some(time), _) => { "Ended. Its unpushed work is kept until " (clock(time)) }
                    (_, Some(why)) => { "Starting: " (brief(why, 300)) }
                    _ if workspace.awake => "Awake",
                    _ => "Asleep. It wakes when there is work",
                }
                @if let Some(pod) = &workspace.pod { br; code { (pod) } }
                @if workspace.interactive || workspace.kept_until.is_some() {
                    br; "For a shell there: " code { "sprag attach " (run.id.short()) }
                }
            }
            dt { "Branch" } dd { code { (brief(&workspace.branch, 300)) } }
        });
    }
    rows.extend(run.tasks.iter().map(|task| {
        html! { dt { "Task" } dd { code { (task.state) } " on the queue " code { (task.queue) } } }
    }));
    let parent = run.parent.iter().map(|id| ("Parent", id));
    rows.extend(parent.chain(run.children.iter().map(|id| ("Child", id))).map(|(kin, id)| {
        html! { dt { (kin) } dd { a href=(links::run(*id)) { code { (id.short()) } } } }
    }));
    let all = rows.len();
    let rows = fitting(rows, ROOM);
    Ok(html! {
        #work {
            @if all > 0 {
                section.panel aria-labelledby="work-name" {
                    h2 #work-name { "Now" }
                    dl.facts { @for row in &rows { (row) } }
                    @if rows.len() < all { (super::values::rest(&links::under(run.id, "raw"))) }
                }
            }
        }
    })
}

/// For each turn, when its held pick was made. The run keeps no such time; its history does.
async fn held_since(snapshot: &Snapshot, run: &api::Run) -> Result<Vec<Option<Time>>, Error> {
    let mut times = vec![None; run.turns.len()];
    for steps in LOOK_BACK {
        if run.turns.iter().zip(&times).all(|(turn, time)| turn.held.is_none() || time.is_some()) {
            break;
        }
        for entry in snapshot.entries(run.seq.saturating_sub(steps), steps as usize).await? {
            if let Input::Pick { turn, event, .. } = &entry.input
                && let Some(index) = run.turns.iter().position(|open| open.id == *turn)
                && run.turns[index].held.as_ref() == Some(event)
            {
                times[index] = Some(entry.at);
            }
        }
    }
    Ok(times)
}
