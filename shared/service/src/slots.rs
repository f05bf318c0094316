//! What a workflow's runs share: its slots, and its day's spending.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_protocol::RunId;
use sprag_run::{Input, Known, Run};
use sprag_store::Span;

use crate::{Error, Snapshot, records::Held};

/// The record of who holds the slots. Those who wait each have one of their own, named by time.
const HOLDERS: &str = "holders";
/// How far past the free slots the line is read, to find runs that hold one and were never told.
const LOOK_AHEAD: usize = 64;
const MOST_RACES: u32 = 8;
/// Keeps a day's record small. A repeat that comes after more runs than this is counted twice.
const MOST_REMEMBERED: usize = 500;

#[derive(Default, Serialize, Deserialize)]
struct Day {
    dollars: f64,
    /// What the latest runs had spent when they were added, so that adding one again adds nothing.
    runs: Vec<(String, f64)>,
}

impl Day {
    /// `tallied` is as much of `spent` as the run knows to have been added.
    fn add(&mut self, run: RunId, tallied: f64, spent: f64) {
        let name = run.to_string()[..13].to_owned();
        let earlier = self.runs.extract_if(.., |(other, _)| *other == name).next();
        let added = earlier.map_or(0.0, |(_, added)| added);
        self.dollars += (spent - added.max(tallied)).max(0.0);
        self.runs.drain(..self.runs.len().saturating_sub(MOST_REMEMBERED));
        self.runs.push((name, added.max(spent)));
    }
}

fn contended() -> Error {
    Error::unavailable("too many of this workflow's runs are starting or spending at once")
}

impl Snapshot {
    fn line(&self) -> (String, String) {
        let run = &self.loaded.run;
        (
            format!("slots#{}", self.loaded.definition.root().name),
            format!("{:012x}{}", run.started_at.timestamp_millis(), run.id()),
        )
    }

    pub(crate) async fn ask_for_slot(&self) -> Result<(), Error> {
        let (partition, place) = self.line();
        self.service.put(Held::new(partition, place, self.loaded.item.id)).await?;
        self.hand_out_slots(None).await
    }

    pub(crate) async fn free_slot(&self) -> Result<(), Error> {
        let (partition, place) = self.line();
        let _ = self.service.parts.store.erase(&partition, &place, None).await?;
        self.hand_out_slots(Some(self.loaded.item.id)).await
    }

    /// Gives free slots to the front of the line, and then tells those runs. A run leaves the line
    /// only once it has been told, so whoever comes next finishes what a dead function began.
    ///
    /// One that is `leaving` always writes the holders, so nobody who saw it in the line can then
    /// give it a slot. If that leaves room it reads the line again, for any run that joined it
    /// meanwhile and still saw every slot held.
    async fn hand_out_slots(&self, mut leaving: Option<RunId>) -> Result<(), Error> {
        let (service, (partition, _)) = (&self.service, self.line());
        let cap = Run::concurrency(&self.loaded.definition).map_or(usize::MAX, |cap| cap as usize);
        for _ in 0..MOST_RACES {
            let mut holders = service
                .fetch::<Vec<RunId>>(&partition, HOLDERS)
                .await?
                .unwrap_or_else(|| Held::new(&partition, HOLDERS, Vec::new()));
            holders.value.retain(|id| Some(*id) != leaving);
            let (before, front) = (holders.value.len(), Span { to: "g", ..Span::all(&partition) });
            let line = service
                .fetch_all::<RunId>(front, cap.saturating_sub(before).min(LOOK_AHEAD) + LOOK_AHEAD)
                .await?;
            for waiting in &line {
                if holders.value.len() < cap && !holders.value.contains(&waiting.value) {
                    holders.value.push(waiting.value);
                }
            }
            if (leaving.is_some() || holders.value.len() > before)
                && !service.keep(&mut holders).await?
            {
                continue;
            }
            for admitted in line.iter().filter(|waiting| holders.value.contains(&waiting.value)) {
                match service.apply(admitted.value, Input::Admit {}, Known::default()).await {
                    Ok(_) => _ = service.erase(&admitted.record).await?,
                    Err(error) if error.is_passing() => return Err(error),
                    // It keeps its place and its slot, and holds up no run behind it.
                    Err(error) => {
                        tracing::error!(run = %admitted.value, %error, "it could not be admitted")
                    }
                }
            }
            if leaving.take().is_none() || holders.value.len() >= cap {
                return Ok(());
            }
        }
        Err(contended())
    }

    /// Gives what the run has spent, the day, and that day's total.
    pub(crate) async fn tally(&self) -> Result<Value, Error> {
        let (service, run, now) = (&self.service, &self.loaded.run, self.service.now());
        let (partition, date) =
            (format!("spending#{}", run.account(&self.loaded.definition).0), now.date_naive());
        let (tallied, spent) = run.untallied();
        for _ in 0..MOST_RACES {
            let new = || {
                Held::new(&partition, date.to_string(), Day::default())
                    .due(now + TimeDelta::days(2))
            };
            let mut day =
                service.fetch::<Day>(&partition, &date.to_string()).await?.unwrap_or_else(new);
            day.value.add(run.id(), tallied, spent);
            if service.keep(&mut day).await? {
                return Ok(json!([spent, date, day.value.dollars]));
            }
        }
        Err(contended())
    }
}
