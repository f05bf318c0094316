//! Starting runs by the clock.

use serde::{Deserialize, Serialize};
use sprag_chart::{Cause, Definition};
use sprag_protocol::{Object, RunId, Time};
use sprag_store::Record;

use crate::{Error, Service, records::Held, start::NewRun};

pub(crate) const SCHEDULES: &str = "schedules";

#[derive(Default, Serialize, Deserialize)]
struct Schedule {
    /// Times up to this one have been dealt with.
    since: Option<Time>,
    /// The latest run of each cron expression.
    last: Vec<(String, RunId)>,
}

fn next_time(definition: &Definition, after: Time) -> Option<Time> {
    definition.root().triggers.iter().filter_map(|trigger| trigger.next_after(after)).min()
}

impl Service {
    pub(crate) async fn register_schedule(&self, definition: &Definition) -> Result<(), Error> {
        let (name, now) = (&definition.root().name, self.now());
        // A schedule that its workflow no longer has ends itself when it is next due.
        if let Some(next) = next_time(definition, now) {
            let mut schedule = self
                .fetch(SCHEDULES, name)
                .await?
                .unwrap_or_else(|| Held::new(SCHEDULES, name, Schedule::default()));
            schedule.value.since = Some(now);
            if !self.keep(&mut schedule.due(next)).await? {
                return Err(Error::unavailable(
                    "its schedule was being changed; send the same request again",
                ));
            }
        }
        Ok(())
    }

    /// Starts one run for each cron expression that has come round, however many times it has.
    pub(crate) async fn keep_schedule(&self, record: Record) -> Result<(), Error> {
        let (mut schedule, now) = (Held::<Schedule>::read(record)?, self.now());
        let definition = self.workflow(&schedule.record.sort, None).await?;
        let (chart, Schedule { since, last }) = (definition.root(), &mut schedule.value);
        for trigger in &chart.triggers {
            let (Cause::Cron(cron), Some(time)) =
                (&trigger.cause, trigger.next_after(since.unwrap_or(now)))
            else {
                continue;
            };
            let earlier = last.iter().find(|(other, _)| other == cron).map(|(_, run)| *run);
            if time > now {
                continue;
            } else if let Some(run) = earlier
                && self.is_live(run).await? == Some(true)
            {
                tracing::info!(workflow = chart.name, %run, "a scheduled run is skipped, since the last is still live");
                continue;
            }
            let started = async {
                let Some(start) = chart
                    .fire(trigger, &Object::from_iter([("time".into(), time.to_rfc3339().into())]))
                    .map_err(Error::invalid)?
                else {
                    return Ok(None);
                };
                let new = NewRun::triggered(
                    definition.clone(),
                    &format!("{cron} {time}"),
                    start,
                    "schedule".into(),
                );
                Ok::<_, Error>(Some(self.launch(new).await?.loaded.item.id))
            };
            match started.await {
                Ok(run) => {
                    last.retain(|(other, _)| other != cron || run.is_none());
                    last.extend(run.map(|run| (cron.clone(), run)));
                }
                Err(error) if error.is_passing() => return Err(error),
                Err(error) => {
                    tracing::error!(workflow = chart.name, %error, "a scheduled run could not start")
                }
            }
        }
        *since = Some(now);
        match next_time(&definition, now) {
            Some(next) => self.keep(&mut schedule.due(next)).await.map(drop),
            None => self.erase(&schedule.record).await.map(drop),
        }
    }
}
