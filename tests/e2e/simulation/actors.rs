//! People, workers and the schedule. In a round they and the sandboxes each do one thing, all at once.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use chrono::TimeDelta;
use futures::{
    FutureExt,
    future::{LocalBoxFuture, join_all},
};
use serde_json::{Value, json};
use sprag_protocol::{
    InvocationId, Object, RunId, api,
    worker::{Poll, Word},
};
use sprag_run::{Input, Known};
use sprag_service::Error;

use super::{function::SKEW_MS, world::World};

/// What a caller was told had been saved.
#[derive(Debug, PartialEq)]
pub enum Acknowledged {
    Answer { visit: u64, event: String },
    Pick { turn: InvocationId, pick: u32 },
    Task { nonce: u64 },
}

pub struct Cast {
    pub world: Arc<World>,
    pub notes: RefCell<Notes>,
    /// Whether runs start from issues.
    on_github: bool,
}

#[derive(Default)]
pub struct Notes {
    /// With whether each may have been cancelled.
    pub runs: BTreeMap<RunId, bool>,
    pub acknowledged: Vec<(RunId, Acknowledged)>,
    /// Every view of a gate that anybody has had, so that some answers are late.
    gates: Vec<(RunId, api::Gate)>,
    pub approved: BTreeSet<String>,
    /// The commits that have had a review on GitHub.
    pub reviewed: BTreeSet<String>,
    /// The generation that ran each command.
    pub ran: BTreeMap<(RunId, InvocationId), u32>,
    pub prompted: BTreeSet<(RunId, InvocationId, u32, u32)>,
    held: Vec<sprag_protocol::worker::Task>,
}

impl Cast {
    pub fn new(world: Arc<World>, on_github: bool) -> Self {
        Self { world, on_github, notes: RefCell::default() }
    }

    fn one_in(&self, times: u32) -> bool {
        self.world.lock().rng.u32(..times) == 0
    }

    pub async fn views(&self) -> Vec<api::Run> {
        let runs: Vec<_> = self.notes.borrow().runs.keys().copied().collect();
        join_all(runs.into_iter().map(|id| self.view(id))).await
    }

    async fn view(&self, id: RunId) -> api::Run {
        self.world.surely(async |service| service.look(id).await?.view().await).await
    }

    /// A line for each of the last steps of each run that has not ended.
    pub async fn histories(&self) -> String {
        let mut lines = String::new();
        for run in self.views().await.iter().filter(|run| !run.status.is_over()) {
            let read = async |service: sprag_service::Service| {
                service.look(run.id).await?.entries(run.seq.saturating_sub(100), 100).await
            };
            for entry in self.world.surely(read).await {
                let (seq, at, input) = (entry.seq, entry.at.time(), json!(entry.input));
                lines += &format!("{} {seq} {at} {:?} {input}\n", run.id.short(), entry.states);
            }
        }
        lines
    }

    /// Says whether anything is left to do within a day.
    pub async fn play_round(&self, round: usize) -> bool {
        let mut acts: Vec<LocalBoxFuture<bool>> = Vec::new();
        if round == 0 || (round < 20 && self.one_in(12)) {
            acts.push(self.start(round).boxed_local());
        }
        let (pods, due, now, faults) = {
            let mut state = self.world.lock();
            let now = state.now;
            if state.rng.bool() {
                state.cluster.collect();
            }
            for (run, _) in state.table.runs().filter(|(_, workflow)| *workflow == "issue-to-pr") {
                self.notes.borrow_mut().runs.entry(run).or_default();
            }
            let pods = state.cluster.pods();
            if let Some((path, ..)) = pods.first().filter(|_| state.mishap(12)) {
                state.cluster.objects.remove(path);
                state.tally.evictions += 1;
            }
            // By then it is due by any function's clock, so none waits in real time.
            let by = now - TimeDelta::milliseconds(2 * SKEW_MS);
            let mut due: Vec<_> =
                state.messages.extract_if(.., |(at, _)| *at <= by).map(|(_, what)| what).collect();
            if !state.faults {
                due.sort();
                due.dedup();
            }
            (pods, due, now, state.faults)
        };
        acts.extend(
            pods.into_iter().map(|(_, run, sandbox)| self.serve(run, sandbox).boxed_local()),
        );
        acts.extend(due.into_iter().map(|what| {
            self.world.invoke(async |service| service.ring(what).await).map(|_| false).boxed_local()
        }));
        acts.extend([
            self.review().boxed_local(),
            self.work().boxed_local(),
            self.maintain().boxed_local(),
        ]);
        if faults {
            acts.extend([
                self.answer_any().boxed_local(),
                self.answer_any().boxed_local(),
                self.cancel().boxed_local(),
            ]);
        }
        let overdue = self
            .world
            .lock()
            .table
            .next_due(true)
            .is_some_and(|due| due + TimeDelta::seconds(30) < now);
        if overdue || self.one_in(30) {
            acts.push(
                self.world
                    .invoke(async |service| service.sweep(service.now(), false).await)
                    .map(|_| false)
                    .boxed_local(),
            );
        }
        let busy = join_all(acts).await.contains(&true);

        let mut state = self.world.lock();
        let awaited = state.hub.taken.len() < state.hub.events.len();
        let next =
            state.table.next_due(awaited).filter(|due| *due < state.now + TimeDelta::days(2));
        let pause = if busy {
            state.rng.i64(0..2000)
        } else {
            next.map_or(0, |due| (due - state.now).num_milliseconds()).clamp(500, 20_000)
        };
        state.now += TimeDelta::milliseconds(pause);
        busy || next.is_some() || awaited
    }

    async fn start(&self, round: usize) -> bool {
        if self.on_github {
            self.world.lock().label_an_issue();
            return true;
        }
        let name = self
            .world
            .lock()
            .rng
            .choice(["task", "task", "plan-code-review", "errands", "errands"])
            .unwrap();
        let request = api::Start {
            input: Object::from_iter([("prompt".into(), "Go.".into())]),
            ..Default::default()
        };
        for copy in 0..if name == "errands" { 2 } else { 1 } {
            let key = format!("{round}.{copy}.{}", self.world.lock().rng.u64(..));
            let start = async |service: sprag_service::Service| {
                service
                    .start(name, request.clone(), Some(key.as_bytes()), "ada".into())
                    .await?
                    .view()
                    .await
            };
            let run = self.world.surely(start).await;
            self.notes.borrow_mut().runs.insert(run.id, false);
        }
        true
    }

    pub async fn apply(
        &self,
        run: RunId,
        input: impl Fn(&mut Known) -> Input,
    ) -> Result<sprag_service::Snapshot, Error> {
        self.world
            .request(async |service| {
                let mut known = Known::default();
                service.apply(run, input(&mut known), known).await
            })
            .await
    }

    /// Any of `events` while there are faults, and afterwards the one that gets on with it.
    pub fn choose(&self, events: &[&api::Event]) -> Option<(String, Object)> {
        let mut state = self.world.lock();
        let onwards = events
            .iter()
            .find(|one| ["finish", "approve"].contains(&one.event.as_str()))
            .or(events.first());
        let chosen = if state.mishap(2) { state.rng.choice(events) } else { onwards }?;
        let field = |(name, schema): (&String, &Value)| {
            (
                name.clone(),
                if schema["type"] == "boolean" {
                    json!(!state.mishap(2))
                } else {
                    json!(format!("text {}", state.rng.u8(..2)))
                },
            )
        };
        Some((
            chosen.event.clone(),
            chosen.schema["properties"].as_object()?.iter().map(field).collect(),
        ))
    }

    async fn review(&self) -> bool {
        let (mut any, waiting) = (false, self.world.lock().table.waiting());
        for id in waiting {
            let run = self.view(id).await;
            for gate in run.gates {
                any = true;
                if self.is_on_github(&gate) {
                    continue;
                }
                self.notes.borrow_mut().gates.push((run.id, gate.clone()));
                if !self.world.lock().mishap(2) {
                    self.answer(run.id, gate).await;
                }
            }
        }
        any
    }

    async fn answer_any(&self) -> bool {
        let recent = self.world.lock().rng.usize(..3);
        let seen = self.notes.borrow().gates.iter().rev().nth(recent).cloned();
        if let Some((run, gate)) = seen {
            self.answer(run, gate).await;
        }
        false
    }

    async fn answer(&self, run: RunId, gate: api::Gate) {
        let Some((event, data)) = self.choose(&gate.accepts.iter().collect::<Vec<_>>()) else {
            return;
        };
        self.notes.borrow_mut().approved.extend(gate.commit.clone().filter(|_| event == "approve"));
        let input = |known: &mut Known| Input::Answer {
            gate: gate.id.clone(),
            visit: gate.visit,
            event: event.clone(),
            data: known.values.record(data.clone()).unwrap(),
            by: "ada".into(),
        };
        if self.apply(run, input).await.is_ok() {
            self.notes
                .borrow_mut()
                .acknowledged
                .push((run, Acknowledged::Answer { visit: gate.visit, event }));
        }
    }

    async fn cancel(&self) -> bool {
        let run = self.world.lock().rng.choice(self.notes.borrow().runs.keys().copied());
        if let Some(run) = run.filter(|_| self.one_in(100)) {
            self.notes.borrow_mut().runs.insert(run, true);
            let _ = self.apply(run, |_| Input::Cancel { by: "ada".into() }).await;
        }
        false
    }

    async fn work(&self) -> bool {
        let held = self.notes.borrow_mut().held.pop();
        if let Some(task) = held.filter(|_| !self.world.lock().mishap(5)) {
            let nonce = self.world.lock().rng.u64(..1 << 50);
            let word = Word::Complete(Object::from_iter([("nonce".into(), nonce.into())]));
            if self
                .world
                .request(async |service| {
                    service.hear_worker("q".into(), &task.id, word.clone(), "w".into()).await
                })
                .await
                .is_ok()
            {
                self.notes.borrow_mut().acknowledged.push((task.run, Acknowledged::Task { nonce }));
            }
            return true;
        } else if !self.world.lock().table.items.keys().any(|(partition, _)| partition == "queue#q")
        {
            return false;
        }
        let poll = Poll { worker: None, most: Some(2), wait: 0.0 };
        let tasks =
            self.world.surely(async |service| service.take_tasks("q", &poll, "w").await).await;
        self.notes.borrow_mut().held.extend(tasks);
        true
    }
}
