//! Telling the transcript what an agent or a command does.
//!
//! Text goes to the custodian in fragments, as it comes. The custodian masks it, and joins it
//! into messages.

mod updates;

use std::sync::Arc;

use agent_client_protocol::v1::schema::{SessionUpdate, StopReason};
use parking_lot::Mutex;
use sprag_protocol::{
    InvocationId, RunId,
    sandbox::Turn,
    transcript::{Body, Event, Progress, Role, Source, Stop},
};
use tokio::sync::{mpsc, oneshot};

use self::updates::Calls;
use super::Harness;
use crate::link::{Link, Told};

/// How much of one program's output goes in the transcript, besides its end.
const MOST_OUTPUT: usize = 8 << 20;
/// Far above where the custodian cuts, so that no secret is split before it has been masked.
const LARGEST_EVENT: usize = 512 << 10;

enum Said {
    Event(Box<Event>),
    Flush(oneshot::Sender<()>),
}

/// The line to the custodian that a sandbox's narrators share. Nobody who speaks waits for it.
pub(super) struct Narration {
    run: RunId,
    queue: mpsc::UnboundedSender<Said>,
}

impl Narration {
    pub fn start(run: RunId, link: Link) -> Self {
        let (queue, mut queued) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            while let Some(first) = queued.recv().await {
                let (mut items, mut size, mut flush) = (Vec::new(), 0, None);
                let mut next = Some(first);
                while let Some(said) = next.take() {
                    match said {
                        Said::Flush(done) => flush = Some(done),
                        Said::Event(mut event) => {
                            size += event.cut(LARGEST_EVENT);
                            items.push(*event);
                            next = (size < LARGEST_EVENT).then(|| queued.try_recv().ok()).flatten();
                        }
                    }
                }
                if let Err(error) = link.tell(&Told { items, flush: flush.is_some() }).await {
                    tracing::warn!(%error, "part of the transcript is lost");
                }
            }
        });
        Self { run, queue }
    }

    /// Waits until all that has been said is stored, or has been refused.
    pub async fn flush(&self) {
        let (done, flushed) = oneshot::channel();
        let _ = self.queue.send(Said::Flush(done));
        let _ = flushed.await;
    }
}

/// Speaks for one attempt at one order. Its stream ends with a stop once its last clone is dropped.
#[derive(Clone)]
pub(super) struct Narrator(Arc<Mutex<Voice>>);

struct Voice {
    run: RunId,
    source: Source,
    queue: mpsc::UnboundedSender<Said>,
    calls: Calls,
    /// The bytes of a program's output so far, if it speaks for a program.
    output: Option<usize>,
    /// Whether anything has been said since the last stop.
    unstopped: bool,
    ending: Option<(Stop, String)>,
}

impl Harness {
    pub(super) fn narrator(&self, order: InvocationId, turn: Option<&Turn>) -> Narrator {
        let orders = self.orders.borrow();
        let source = Source {
            producer: format!("{:.12}", crate::loopback::new_secret()),
            order: Some(order),
            state: orders.orders.iter().find(|one| one.id == order).map(|one| one.state.clone()),
            attempt: turn.map_or(1, |turn| turn.attempt),
            agent: turn.map(|turn| turn.agent.clone()),
        };
        Narrator(Arc::new(Mutex::new(Voice {
            run: self.narration.run,
            source,
            queue: self.narration.queue.clone(),
            calls: Calls::default(),
            output: None,
            unstopped: false,
            ending: None,
        })))
    }
}

impl Narrator {
    /// Text that the agent was given: by sprag, or `by` a person.
    pub fn prompt(&self, text: &str, by: Option<&str>) {
        let body = Body::Message { text: text.to_owned(), by: by.map(str::to_owned) };
        self.0.lock().say(Role::User, body);
    }

    /// A remark of sprag's own.
    pub fn note(&self, text: String) {
        self.0.lock().say(Role::System, Body::Progress(Progress::Note { text }));
    }

    /// What an ACP agent sent after its prompt.
    pub fn update(&self, update: &SessionUpdate) {
        let mut voice = self.0.lock();
        for (role, body) in voice.calls.translate(update) {
            voice.say(role, body);
        }
    }

    /// How a prompt ended: for the agent's own reason, or with an error.
    pub fn stop(&self, how: Result<StopReason, &str>) {
        let (reason, detail) = match how {
            Ok(StopReason::EndTurn) => (Stop::EndOfTurn, ""),
            Ok(StopReason::MaxTokens | StopReason::MaxTurnRequests) => (Stop::Limit, ""),
            Ok(StopReason::Cancelled) => (Stop::Cancelled, ""),
            Ok(StopReason::Refusal) => (Stop::Error, "the model refused"),
            Ok(_) => (Stop::Other, ""),
            Err(why) => (Stop::Error, why),
        };
        self.end(reason, detail.to_owned());
    }

    /// A program's stop waits for the last of its output.
    pub fn end(&self, reason: Stop, detail: String) {
        let mut voice = self.0.lock();
        voice.ending = Some((reason, detail));
        if voice.output.is_none() {
            voice.stop();
        }
    }

    /// More of a program's output.
    pub fn output(&self, text: String) {
        let mut voice = self.0.lock();
        let before = voice.output.unwrap_or(0);
        voice.output = Some(before + text.len());
        if before < MOST_OUTPUT && !text.is_empty() {
            voice.say(Role::Tool, Body::Delta { text });
        }
    }

    /// The end of a program's output, which is told again where the middle was left out.
    pub fn tail(&self, tail: &str) {
        let mut voice = self.0.lock();
        if let Some(all) = voice.output.filter(|all| *all > MOST_OUTPUT) {
            // A secret may have been split where the tail begins.
            let tail = tail.split_once('\n').map_or("", |(_, whole_lines)| whole_lines);
            let text = format!("\n[sprag cut this output of {all} bytes; its end follows]\n{tail}");
            voice.say(Role::Tool, Body::Delta { text });
        }
    }
}

impl Voice {
    fn say(&mut self, role: Role, body: Body) {
        self.unstopped = !matches!(body, Body::Stop { .. });
        let (run, source, at) = (self.run, self.source.clone(), chrono::Utc::now());
        let event = Event { seq: 0, run, source, producer_seq: 0, at, role, body };
        let _ = self.queue.send(Said::Event(Box::new(event)));
    }

    fn stop(&mut self) {
        for (role, body) in self.calls.abandon() {
            self.say(role, body);
        }
        let (reason, detail) = self.ending.take().unwrap_or((Stop::Cancelled, String::new()));
        self.say(Role::System, Body::Stop { reason, detail });
    }
}

impl Drop for Voice {
    fn drop(&mut self) {
        if self.unstopped || self.ending.is_some() {
            self.stop();
        }
    }
}
