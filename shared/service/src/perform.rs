//! Carrying out a run's outbox.

use std::time::Duration;

use axum::http::StatusCode;
use chrono::TimeDelta;
use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use serde_json::Value;
use sprag_protocol::SandboxId;
use sprag_run::{Call, Effect, Input, Performed, Task};
use sprag_sandbox::{Error as DriverError, Start};
use tokio::time::timeout;

use crate::{Error, Snapshot, apply::Session, snapshot::Loaded};

/// No task is begun after this, and `wake` takes over. With the limits below, a function replies
/// within API Gateway's 30 seconds, and every attempt ends well within its lease.
const BEGIN_WITHIN: TimeDelta = TimeDelta::seconds(8);
const QUICK_LIMIT: Duration = Duration::from_secs(15);
const SLOW_LIMIT: Duration = Duration::from_secs(32);

/// What an attempt came to, before any output is held by the run.
pub(crate) enum Attempted {
    Gave(Value),
    Went(Performed),
}

impl From<Performed> for Attempted {
    fn from(outcome: Performed) -> Self {
        Self::Went(outcome)
    }
}

impl Session {
    /// Performs the leased tasks together, and saves each outcome as a further step. A failure here
    /// is not the caller's, whose step is saved: the lease ends and the task is tried again.
    pub async fn perform(&mut self) {
        let (began, mut attempts) = (self.service.now(), FuturesUnordered::new());
        loop {
            for task in std::mem::take(&mut self.tasks) {
                let Ok(loaded) = self.current().await else { return };
                let run = Snapshot {
                    service: self.service.clone(),
                    loaded,
                    known: self.known.clone(),
                    moved: false,
                };
                attempts.push(tokio::spawn(
                    run.attempt(task, self.service.now() - began > BEGIN_WITHIN),
                ));
            }
            let Some(attempt) = attempts.next().await else { return };
            let Ok((task, Some(attempted))) = attempt else { continue };
            let outcome = match attempted {
                Attempted::Went(outcome) => outcome,
                Attempted::Gave(output) => self
                    .known
                    .values
                    .keep(output)
                    .map_or_else(|why| Performed::Refused(why.to_string()), Performed::Output),
            };
            if let Err(error) = self
                .apply(&Input::Performed { task: task.id, attempt: task.attempt, outcome })
                .await
            {
                tracing::warn!(task = task.id, %error, "the task's outcome was not saved");
            }
        }
    }
}

impl Snapshot {
    /// Boxed, since performing can step other runs, and so perform again.
    fn attempt(
        mut self,
        task: Task,
        too_late: bool,
    ) -> BoxFuture<'static, (Task, Option<Attempted>)> {
        let attempt = async move {
            let now = self.service.now();
            if too_late {
                return (task, Some(Performed::Deferred(now).into()));
            }
            tracing::info!(target: "metric", outbox_age_ms = (now - task.added).num_milliseconds());
            let limit = if task.effect.is_slow() { SLOW_LIMIT } else { QUICK_LIMIT };
            let attempted = timeout(limit, self.carry_out(&task)).await.ok();
            if attempted.is_none() {
                tracing::warn!(task = task.id, "out of time; the task waits for its lease to end");
            }
            (
                task,
                attempted.map(|result| {
                    result.unwrap_or_else(|error| Performed::Later(error.to_string()).into())
                }),
            )
        };
        tracing::Instrument::in_current_span(attempt).boxed()
    }

    async fn carry_out(&mut self, task: &Task) -> Result<Attempted, Error> {
        let (service, id) = (self.service.clone(), self.loaded.item.id);
        match &task.effect {
            Effect::Start(sandbox) | Effect::Stop(sandbox) | Effect::Remove(sandbox) => {
                return Ok(self.drive(&task.effect, *sandbox).await?.into());
            }
            Effect::Invoke(invocation) => match self
                .read(|run, definition, known| run.call(definition, &known.values, *invocation))
                .await?
            {
                Some(Call::Http(request)) => {
                    return service
                        .send_http(request, format!("{id}-{invocation}"), task.lapsed)
                        .await;
                }
                Some(Call::Github(request)) => {
                    return self.act_on_github(request, *invocation, task).await;
                }
                Some(Call::Child(child)) => return self.start_child(child, *invocation).await,
                None => {}
            },
            Effect::CancelChild(invocation) => self.cancel_child(*invocation).await?,
            Effect::TellParent => self.tell_parent().await?,
            Effect::Enqueue(ticket) => service.enqueue(id, ticket).await?,
            Effect::Dequeue(ticket) => service.dequeue(id, ticket).await?,
            Effect::AskForSlot => self.ask_for_slot().await?,
            Effect::FreeSlot => self.free_slot().await?,
            Effect::Tally => return self.tally().await.map(Attempted::Gave),
            Effect::Status => return self.post_status(task).await,
            Effect::Say { on, to, why } => return self.say(on, to, why, task).await,
        }
        Ok(Performed::Done.into())
    }

    async fn drive(&mut self, effect: &Effect, sandbox: SandboxId) -> Result<Performed, Error> {
        let (parts, loaded) = (self.service.parts.clone(), self.loaded.clone());
        let Loaded { run, definition, .. } = &*loaded;
        let Some(driver) = &parts.driver else {
            return Ok(Performed::Later("this function has no sandbox driver".into()));
        };
        let result = match (driver.serves(run.origin()), effect) {
            (Err(other), _) => Err(other),
            (_, Effect::Start(_)) => {
                let orders = match self
                    .read(|run, definition, known| run.orders(definition, &known.values, sandbox))
                    .await
                {
                    Err(error) if error.status() == StatusCode::GONE => return Ok(Performed::Done),
                    orders => orders?,
                };
                let token = parts.tokens.for_sandbox(run.id(), sandbox);
                driver.start(Start { run, definition, sandbox, token, orders: &orders }).await
            }
            (_, Effect::Stop(_)) => driver.stop(run.id(), sandbox).await.map(|()| None),
            _ => driver.remove(run.id(), sandbox).await.map(|()| None),
        };
        Ok(match result {
            Ok(None) => Performed::Done,
            Ok(Some(volume)) => Performed::Started { volume },
            Err(DriverError::Lost(why)) => Performed::Lost(why),
            Err(DriverError::Refused(why)) if matches!(effect, Effect::Start(_)) => {
                Performed::Refused(why)
            }
            Err(DriverError::Later(why) | DriverError::Refused(why)) => Performed::Later(why),
        })
    }
}
