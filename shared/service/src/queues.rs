//! Queues of tasks for outside workers. A ticket in one only says where to look: its run decides.

use std::time::Duration;

use axum::http::StatusCode;
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use sprag_protocol::{
    InvocationId, RunId, Time,
    worker::{Poll, Queue, Rate, Task, Word},
};
use sprag_run::{Input, Known, Ticket, WorkerInput};
use sprag_store::Span;
use tokio::time::Instant;

use crate::{Alarm, Error, FULL_REPLY, Service, records::Held};

const SETTINGS: &str = "queues";
const LARGEST_BATCH: u8 = 32;
/// So many more tickets are read than are wanted, since other workers take some.
const SPARE: usize = 16;
const LONGEST_WAIT: f64 = 20.0;
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Offer = (RunId, InvocationId, u32);

#[derive(Default, Serialize, Deserialize)]
struct Pace {
    rate: Rate,
    /// No task is handed out before this.
    next: Option<Time>,
}

fn partition(queue: &str) -> Result<String, Error> {
    if queue.len() > 256 {
        Err(Error::not_found("no queue has so long a name"))
    } else {
        Ok(format!("queue#{queue}"))
    }
}

fn place(run: RunId, ticket: &Ticket) -> String {
    format!("{:012x}.{run}.{}.{}", ticket.at.timestamp_millis(), ticket.task, ticket.attempt)
}

impl Service {
    pub(crate) async fn enqueue(&self, run: RunId, ticket: &Ticket) -> Result<(), Error> {
        self.put(Held::<Offer>::new(
            partition(&ticket.queue)?,
            place(run, ticket),
            (run, ticket.task, ticket.attempt),
        ))
        .await
    }

    pub(crate) async fn dequeue(&self, run: RunId, ticket: &Ticket) -> Result<(), Error> {
        Ok(self
            .parts
            .store
            .erase(&partition(&ticket.queue)?, &place(run, ticket), None)
            .await
            .map(drop)?)
    }

    /// Leases tasks to a worker, waiting for the first. A lease whose reply is lost just lapses.
    pub async fn take_tasks(
        &self,
        queue: &str,
        poll: &Poll,
        token: &str,
    ) -> Result<Vec<Task>, Error> {
        // A function is paid for while it waits, so there the worker does the waiting.
        let longest = if matches!(self.parts.alarm, Alarm::Queue(_)) { 0.0 } else { LONGEST_WAIT };
        let wait = Duration::try_from_secs_f64(poll.wait.min(longest))
            .map_err(|_| Error::invalid("`wait` is a number of seconds, from 0"))?;
        let by =
            poll.worker.as_ref().map_or(token.to_owned(), |worker| format!("{token}/{worker:.64}"));
        let (deadline, mut pause) = (Instant::now() + wait, FIRST_PAUSE);
        let most = poll.most.unwrap_or(1).clamp(1, LARGEST_BATCH).into();
        loop {
            let (tasks, again) = self.take_ready(queue, most, &by).await?;
            if !tasks.is_empty() || Instant::now() >= deadline {
                return Ok(tasks);
            }
            pause = again.unwrap_or(LONGEST_PAUSE.min(pause * 2));
            tokio::time::sleep_until(deadline.min(Instant::now() + pause)).await;
        }
    }

    /// Also says how soon it is worth looking again, where that is known.
    async fn take_ready(
        &self,
        queue: &str,
        most: usize,
        by: &str,
    ) -> Result<(Vec<Task>, Option<Duration>), Error> {
        let (partition, now) =
            (partition(queue)?, format!("{:012x}/", self.now().timestamp_millis()));
        let mut offers = self
            .fetch_all::<Offer>(Span { to: &now, ..Span::all(&partition) }, most + SPARE)
            .await?;
        let (mut tasks, mut size, mut may_take, contested) =
            (Vec::new(), 0, false, !offers.is_empty());
        offers.reverse();
        while let Some(offer) = offers.pop().filter(|_| tasks.len() < most && size < FULL_REPLY) {
            if !may_take && let Some(wait) = self.pace(queue).await? {
                return Ok((tasks, Some(wait)));
            }
            match self.take(&offer, by).await {
                Ok(Some(task)) => {
                    size += serde_json::json!(task.input).to_string().len();
                    tasks.push(task);
                    may_take = false;
                }
                // Another worker is on the same tickets, so this one looks elsewhere.
                lost => {
                    lost.inspect_err(|error| tracing::warn!(run = %offer.value.0, %error, "a task could not be taken")).ok();
                    let turn = (self.parts.jitter)(Duration::from_nanos(offers.len() as u64))
                        .as_nanos() as usize;
                    let length = offers.len();
                    offers.rotate_left(turn.min(length));
                    may_take = true;
                }
            }
        }
        Ok((tasks, contested.then_some(FIRST_PAUSE * 10)))
    }

    async fn take(&self, offer: &Held<Offer>, by: &str) -> Result<Option<Task>, Error> {
        // It fits a JSON number, and is never 0.
        let ((run, task, attempt), lease) =
            (offer.value, (self.parts.jitter)(Duration::from_nanos(1 << 52)).as_nanos() as u64 + 1);
        let input =
            Input::Work { task, input: WorkerInput::Take { attempt, lease }, by: by.to_owned() };
        let taken = match self.apply(run, input, Known::default()).await {
            Err(error) if error.status() == StatusCode::NOT_FOUND => None,
            after => {
                after?
                    .read(|run, definition, known| {
                        run.leased_task(definition, &known.values, task, lease)
                    })
                    .await?
            }
        };
        // A ticket that stays is found to be stale by the next worker.
        let _ = self.erase(&offer.record).await;
        Ok(taken)
    }

    /// Takes the right to hand out one task, or says how long to wait for that.
    async fn pace(&self, queue: &str) -> Result<Option<Duration>, Error> {
        let Some(mut pace) = self.fetch::<Pace>(SETTINGS, queue).await? else { return Ok(None) };
        let (Some(per_minute), now) = (pace.value.rate.per_minute, self.now()) else {
            return Ok(None);
        };
        if let Some(wait) = pace
            .value
            .next
            .and_then(|next| (next - now).to_std().ok())
            .filter(|wait| !wait.is_zero())
        {
            return Ok(Some(wait));
        }
        pace.value.next =
            Some(now + TimeDelta::microseconds(60_000_000 / i64::from(per_minute.get())));
        Ok((!self.keep(&mut pace).await?).then_some(FIRST_PAUSE))
    }

    /// Takes what the holder of a task on `queue` says of it.
    pub async fn hear_worker(
        &self,
        queue: String,
        id: &str,
        word: Word,
        by: String,
    ) -> Result<(), Error> {
        let mut parts = id.split('.');
        let mut parse = || {
            Some((
                parts.next()?.parse().ok()?,
                parts.next()?.parse().ok()?,
                parts.next()?.parse().ok()?,
            ))
        };
        let (run, task, lease) =
            parse().ok_or_else(|| Error::not_found("that is not the `id` of a task"))?;
        let mut known = Known::default();
        let word = match word {
            Word::Complete(output) => Word::Complete(known.values.keep(output.into())?),
            Word::Heartbeat {} => Word::Heartbeat {},
            Word::Fail { reason } => Word::Fail { reason: format!("{reason:.4000}") },
            Word::Later { seconds } => Word::Later { seconds },
        };
        self.apply(
            run,
            Input::Work { task, input: WorkerInput::Say { queue, lease, word }, by },
            known,
        )
        .await
        .map(drop)
    }

    /// How a queue stands, after giving it a `rate` if there is one.
    pub async fn queue(&self, queue: &str, rate: Option<Rate>) -> Result<Queue, Error> {
        let partition = partition(queue)?;
        if let Some(rate) = rate {
            self.put(Held::new(SETTINGS, queue, Pace { rate, next: None })).await?;
        }
        let rate = self
            .fetch::<Pace>(SETTINGS, queue)
            .await?
            .map(|pace| pace.value.rate)
            .unwrap_or_default();
        let offers = self.fetch_all::<Offer>(Span::all(&partition), 200).await?;
        Ok(Queue {
            rate,
            waiting: offers.into_iter().map(|offer| (offer.value.0, offer.value.1)).collect(),
        })
    }
}
