//! Tasks for outside workers. The run alone says who holds a task; a queue only helps to find one.

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sprag_chart::{Arrival, Definition, Invoke, Stored, Values};
use sprag_protocol::{
    InvocationId, Time,
    invocation::Worker,
    worker::{self, Attempt, Word},
};

use crate::{Effect, Name, Refusal, Run, Settled, outbox::Lane, step::Stepper};

const PICKUP_MS: u64 = 24 * 3_600_000;
const SILENCE_MS: u64 = 60_000;
const COMPLETION_MS: u64 = 3_600_000;
/// A task that kills each worker that takes it must not be offered for ever.
const MOST_LAPSES: u32 = 5;

/// One offer of a task on its queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticket {
    /// The queue.
    pub queue: String,
    /// The task.
    pub task: InvocationId,
    /// The attempt.
    pub attempt: u32,
    /// From when it can be taken.
    pub at: Time,
}

/// What a worker or a person does to a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerInput {
    /// Takes an attempt under a lease with this key.
    Take {
        /// The attempt.
        attempt: u32,
        /// The key.
        lease: u64,
    },
    /// Speaks under a lease.
    Say {
        /// The queue that the speaker has the right to.
        queue: String,
        /// The lease's key.
        lease: u64,
        /// What it says.
        word: Word<Stored>,
    },
    /// Completes it, whoever holds it.
    ByHand {
        /// Its output.
        output: Stored,
        /// Why.
        reason: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct WorkerTask {
    id: InvocationId,
    queue: String,
    attempt: Attempt,
    /// Its key, and when its holder last spoke.
    lease: Option<(u64, Time)>,
    lapses: u32,
    /// For pick-up, silence and completion, in milliseconds.
    timeouts: [u64; 3],
}

impl WorkerTask {
    fn ticket(&self) -> Ticket {
        Ticket {
            queue: self.queue.clone(),
            task: self.id,
            attempt: self.attempt.attempt,
            at: self.attempt.scheduled,
        }
    }

    pub fn has_lease_ending(&self, at: Time) -> bool {
        self.lease.is_some() && self.deadline().0 == at
    }

    /// When its first timeout runs out, and which that is.
    pub fn deadline(&self) -> (Time, &'static str) {
        let [pickup, silence, completion] =
            self.timeouts.map(|ms| TimeDelta::milliseconds(ms as i64));
        match self.lease.zip(self.attempt.polled) {
            Some(((_, heard), polled)) => {
                (polled + completion, "completion").min((heard + silence, "silence"))
            }
            None => (self.attempt.scheduled + pickup, "pickup"),
        }
    }
}

impl Run {
    /// A task as it is given to the holder of `lease`, if that still holds it.
    pub fn leased_task(
        &self,
        definition: &Definition,
        values: &Values,
        id: InvocationId,
        lease: u64,
    ) -> Result<Option<worker::Task>, Refusal> {
        let held =
            |task: &&WorkerTask| task.id == id && task.lease.is_some_and(|(key, _)| key == lease);
        let Some(task) = self.tasks.iter().find(held) else { return Ok(None) };
        let Worker { input, .. } = values.decode(self.arguments(definition, id).1)?;
        let (run, attempt) = (self.id(), task.attempt.attempt);
        Ok(Some(worker::Task {
            id: format!("{run}.{id}.{lease}"),
            run,
            attempt,
            input,
            silence_ms: task.timeouts[1],
        }))
    }

    pub(crate) fn pending_tasks(&self, definition: &Definition) -> Vec<worker::Pending> {
        let view = |task: &WorkerTask| {
            let state = self.machine.path(definition, self.machine.invocation(task.id)?.place);
            Some(worker::Pending {
                id: task.id,
                queue: task.queue.clone(),
                state,
                attempt: task.attempt.clone(),
            })
        };
        self.tasks.iter().filter_map(view).collect()
    }
}

impl Stepper<'_> {
    pub fn work(&mut self, id: InvocationId, input: &WorkerInput, by: &str) -> Result<(), Refusal> {
        // A lease that has lapsed counts for nothing, whether or not `wake` has seen that yet.
        let index =
            self.run.tasks.iter().position(|task| task.id == id && task.deadline().0 > self.now);
        let task = index.map(|index| (index, &mut self.run.tasks[index]));
        match (input, task) {
            (WorkerInput::Take { attempt, lease }, Some((_, task)))
                if task.attempt.attempt == *attempt && task.lease.is_none() =>
            {
                task.lease = Some((*lease, self.now));
                (task.attempt.polled, task.attempt.by) = (Some(self.now), Some(by.to_owned()));
                // Whoever takes a ticket erases it, unless it is about to be written again.
                if self.run.outbox.count(Lane::Invocation(id)) > 0 {
                    self.run.outbox.add(Effect::Dequeue(task.ticket()), self.now);
                }
                Ok(())
            }
            (WorkerInput::Take { .. }, _) => Ok(()),
            (WorkerInput::Say { queue, lease, word }, Some((index, task)))
                if task.queue == *queue && task.lease.is_some_and(|(key, _)| key == *lease) =>
            {
                task.lease = Some((*lease, self.now));
                let (name, said) = (Name::Lease(id, *lease), Some(fingerprint(word)));
                match word {
                    Word::Heartbeat {} => Ok(()),
                    Word::Complete(output) => self.end_task(
                        index,
                        name,
                        said,
                        "completed",
                        Arrival::Output(id, output.clone()),
                    ),
                    Word::Fail { reason } => self.end_task(
                        index,
                        name,
                        said,
                        "failed",
                        Arrival::Error(id, format!("{reason:.4000}")),
                    ),
                    Word::Later { seconds } => {
                        self.offer_again(
                            index,
                            said,
                            "later",
                            TimeDelta::seconds((*seconds).into()),
                        );
                        Ok(())
                    }
                }
            }
            (WorkerInput::Say { lease, word, .. }, _) => self.repeat(
                Name::Lease(id, *lease),
                &fingerprint(word),
                "this lease has lapsed, or its task has ended",
            ),
            (WorkerInput::ByHand { reason, .. }, _) if reason.trim().is_empty() => {
                Err(Refusal::invalid("`reason` must say why"))
            }
            (WorkerInput::ByHand { output, .. }, Some((index, task))) => {
                task.attempt.by = Some(by.to_owned());
                if task.lease.is_none() {
                    self.run.outbox.add(Effect::Dequeue(task.ticket()), self.now);
                }
                self.end_task(
                    index,
                    Name::Lease(id, 0),
                    Some(fingerprint(output)),
                    "completed by hand",
                    Arrival::Output(id, output.clone()),
                )
            }
            (WorkerInput::ByHand { output, .. }, None) => self.repeat(
                Name::Lease(id, 0),
                &fingerprint(output),
                "there is no such task, or it has ended",
            ),
        }
    }

    fn repeat(&self, name: Name, said: &str, otherwise: &str) -> Result<(), Refusal> {
        let earlier = self.known.recall(name)?.and_then(|settled| settled.fingerprint.as_deref());
        if earlier == Some(said) { Ok(()) } else { Err(Refusal::Conflict(otherwise.into())) }
    }

    fn record_attempt(
        &mut self,
        task: &WorkerTask,
        name: Name,
        fingerprint: Option<String>,
        outcome: &str,
    ) {
        let Attempt { attempt, scheduled, polled, by } = &task.attempt;
        self.feed.push(json!({
            "type": "attempt", "task": task.id, "queue": task.queue, "attempt": attempt, "outcome": outcome,
            "scheduled": scheduled, "polled": polled, "finished": self.now, "by": by,
        }));
        self.settled.push(Settled { fingerprint, ..Settled::bare(name) });
    }

    fn end_task(
        &mut self,
        index: usize,
        name: Name,
        said: Option<String>,
        outcome: &str,
        arrival: Arrival,
    ) -> Result<(), Refusal> {
        let task = self.run.tasks.remove(index);
        self.record_attempt(&task, name, said, outcome);
        self.deliver(arrival)
    }

    fn offer_again(&mut self, index: usize, said: Option<String>, outcome: &str, after: TimeDelta) {
        let before = self.run.tasks[index].clone();
        self.record_attempt(
            &before,
            Name::Lease(before.id, before.lease.map_or(0, |(key, _)| key)),
            said,
            outcome,
        );
        let task = &mut self.run.tasks[index];
        task.lease = None;
        task.attempt = Attempt {
            attempt: before.attempt.attempt + 1,
            scheduled: self.now + after,
            polled: None,
            by: None,
        };
        self.run.outbox.add(Effect::Enqueue(task.ticket()), self.now);
    }

    pub fn time_out_tasks(&mut self) -> Result<(), Refusal> {
        while let Some(index) = self
            .run
            .tasks
            .iter()
            .position(|task| task.deadline().0 <= self.now && self.run.wants(task.id))
        {
            let task = &mut self.run.tasks[index];
            let (id, which) = (task.id, task.deadline().1);
            task.lapses += 1;
            let reason = match which {
                "silence" if task.lapses < MOST_LAPSES => {
                    self.offer_again(index, None, "lapsed", TimeDelta::zero());
                    continue;
                }
                "silence" => format!("{MOST_LAPSES} workers fell silent on it"),
                "pickup" => format!("no worker took it from the queue `{}`", task.queue),
                _ => "its worker did not complete it in time".to_owned(),
            };
            let name = Name::Lease(id, task.lease.map_or(0, |(key, _)| key));
            if task.lease.is_none() {
                self.run.outbox.add(Effect::Dequeue(task.ticket()), self.now);
            }
            let error =
                Arrival::Error(id, json!({ "outcome": "timeout", "reason": reason }).to_string());
            self.end_task(index, name, None, "timeout", error)?;
        }
        Ok(())
    }

    /// Withdraws the tasks whose states were left, and offers those that the chart has invoked.
    pub fn track_tasks(&mut self) -> Result<(), Refusal> {
        let run = &mut *self.run;
        for task in std::mem::take(&mut run.tasks) {
            match task.lease {
                _ if run.wants(task.id) => run.tasks.push(task),
                Some((key, _)) => self.settled.push(Settled::bare(Name::Lease(task.id, key))),
                None => run.outbox.add(Effect::Dequeue(task.ticket()), self.now),
            }
        }
        for index in 0..run.machine.invocations.len() {
            let (id, place) =
                (run.machine.invocations[index].id, run.machine.invocations[index].place);
            let is_worker = matches!(
                run.machine.state(self.definition, place).invoke,
                Some(Invoke::Worker { .. })
            );
            if is_worker && run.tasks.iter().all(|task| task.id != id) && run.wants(id) {
                let Worker { queue, timeouts, .. } =
                    self.known.values.decode(run.arguments(self.definition, id).1)?;
                let timeouts = [
                    timeouts.pickup_ms.unwrap_or(PICKUP_MS),
                    timeouts.silence_ms.unwrap_or(SILENCE_MS),
                    timeouts.completion_ms.unwrap_or(COMPLETION_MS),
                ];
                let attempt = Attempt { attempt: 1, scheduled: self.now, polled: None, by: None };
                let task = WorkerTask { id, queue, attempt, lease: None, lapses: 0, timeouts };
                run.outbox.add(Effect::Enqueue(task.ticket()), self.now);
                run.tasks.push(task);
            }
        }
        Ok(())
    }
}

fn fingerprint(said: &impl Serialize) -> String {
    sprag_chart::digest(json!(said).to_string().as_bytes())[..16].to_owned()
}
