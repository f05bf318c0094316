//! Which pushed workflows have triggers, and the schedules among those.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sprag_chart::{Cause, Definition, Origin};
use sprag_protocol::{Object, RunId, Time};
use sprag_store::{Record, Span};

use crate::{Error, Service, records::Held, start::NewRun};

const LISTENERS: &str = "triggers";
pub(crate) const SCHEDULES: &str = "schedules";

/// The webhook events that a workflow listens to, and the commands with `/` before each.
type Listens = Vec<String>;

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
    /// Makes a definition's triggers those of its name.
    pub(crate) async fn register_triggers(&self, definition: &Definition) -> Result<(), Error> {
        let (name, now) = (&definition.root().name, self.now());
        let listen = |trigger: &sprag_chart::StartTrigger| match &trigger.cause {
            Cause::Github { event, .. } => Some(event.clone()),
            Cause::Command(word) => Some(format!("/{word}")),
            Cause::Cron(_) => None,
        };
        let listens: Listens = definition.root().triggers.iter().filter_map(listen).collect();
        if listens.is_empty() {
            let _ = self.parts.store.erase(LISTENERS, name, None).await?;
        } else {
            self.put(Held::new(LISTENERS, name, listens)).await?;
            self.look_for_failed_deliveries().await?;
        }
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

    /// The workflows that listen to any of `names`, and every command that some workflow takes.
    pub(crate) async fn listeners(
        &self,
        names: &[String],
    ) -> Result<(Vec<Arc<Definition>>, Vec<String>), Error> {
        let (mut found, mut commands) = (Vec::new(), Vec::new());
        for Held { value, record } in
            self.fetch_all::<Listens>(Span::all(LISTENERS), usize::MAX).await?
        {
            commands
                .extend(value.iter().filter_map(|name| name.strip_prefix('/')).map(str::to_owned));
            if value.iter().any(|name| names.contains(name)) {
                match self.workflow(&record.sort, None).await {
                    Ok(definition) => found.push(definition),
                    Err(error) if error.is_passing() => return Err(error),
                    Err(error) => {
                        tracing::error!(workflow = record.sort, %error, "its triggers cannot be read")
                    }
                }
            }
        }
        Ok((found, commands))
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
                let new = NewRun::new(
                    definition.clone(),
                    Some(format!("\0{cron} {time}").as_bytes()),
                    start.input,
                    "schedule".into(),
                );
                let origin = Origin { subject: start.subject, ..new.origin.clone() };
                Ok::<_, Error>(Some(self.launch(NewRun { origin, ..new }).await?.loaded.item.id))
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
