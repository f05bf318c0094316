//! Carrying out a run's outbox.

use std::time::Duration;

use axum::http::StatusCode;
use sprag_run::{Effect, Input, Performed, Task};
use sprag_sandbox::{Error as DriverError, Start};
use tokio::time::{Instant, timeout_at};

use crate::{Error, Snapshot, apply::Session, snapshot::Loaded};

/// Leaves time to reply within API Gateway's 30 seconds. `wake` takes over what does not fit.
const BUDGET: Duration = Duration::from_secs(12);

impl Session {
    /// Performs each leased task, and saves its outcome as a further step. A failure here is not
    /// the caller's, whose step is saved: the lease ends and the task is tried again.
    pub async fn perform(&mut self) {
        let deadline = Instant::now() + BUDGET;
        while let Some(task) = self.tasks.pop_front() {
            let outcome = match timeout_at(deadline, self.attempt(&task)).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(error)) => Performed::Later(error.to_string()),
                Err(_) => {
                    return tracing::warn!(
                        ?task,
                        "out of time; the task waits for its lease to end"
                    );
                }
            };
            if let Err(error) = self
                .apply(&Input::Performed { task: task.id, attempt: task.attempt, outcome })
                .await
            {
                return tracing::warn!(?task, %error, "the task's outcome was not saved");
            }
        }
    }

    async fn attempt(&self, task: &Task) -> Result<Performed, Error> {
        let parts = &self.service.parts;
        let (Some(driver), Some(loaded)) = (&parts.driver, self.loaded.clone()) else {
            return Ok(Performed::Later("this function has no sandbox driver".into()));
        };
        if let Err(error) = driver.serves(loaded.run.origin()) {
            return Ok(Performed::Later(error.to_string()));
        }
        let result = match task.effect {
            Effect::Start => {
                let mut snapshot = Snapshot {
                    service: self.service.clone(),
                    loaded,
                    known: self.known.clone(),
                    moved: false,
                };
                let orders = match snapshot
                    .read(|run, definition, known| {
                        run.orders(definition, &known.values, task.sandbox)
                    })
                    .await
                {
                    Err(error) if error.status() == StatusCode::GONE => return Ok(Performed::Done),
                    orders => orders?,
                };
                let token = parts.tokens.for_sandbox(self.id, task.sandbox);
                let Loaded { run, definition, .. } = &*snapshot.loaded;
                driver
                    .start(Start { run, definition, sandbox: task.sandbox, token, orders: &orders })
                    .await
            }
            Effect::Stop => driver.stop(self.id, task.sandbox).await.map(|()| None),
            Effect::Remove => driver.remove(self.id, task.sandbox).await.map(|()| None),
        };
        Ok(match result {
            Ok(None) => Performed::Done,
            Ok(Some(volume)) => Performed::Started { volume },
            Err(DriverError::Lost(why)) => Performed::Lost(why),
            Err(DriverError::Later(why)) => Performed::Later(why),
            Err(DriverError::Refused(why)) if task.effect == Effect::Start => {
                Performed::Refused(why)
            }
            Err(DriverError::Refused(why)) => Performed::Later(why),
        })
    }
}
