//! A run whose sandboxes start at once and do nothing until the script says so.

use std::collections::{HashMap, VecDeque};

use anyhow::{Context, bail};
use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_chart::{Coverage, Definition, Invoke, Machine, Origin, Progress, digest, unknown};
use sprag_protocol::{
    InvocationId, Object, SandboxId, Time,
    api::{self, Status},
    sandbox::{Checkout, News, Order, Work, is_commit},
};
use sprag_run::{Effect, Input, Known, Need, Performed, Refusal, Run, Seen, Task, step};

use super::file::Scenario;

pub const PERSON: &str = "scenario";
/// Bounds what one line can set off, as with a short timer that repeats through a long wait.
const MOST_STEPS: usize = 100_000;
const NEVER: TimeDelta = TimeDelta::days(365_000);

pub struct Stage<'d> {
    pub definition: &'d Definition,
    pub known: Known,
    pub now: Time,
    /// The latest pick.
    pub picked: Option<(InvocationId, u32)>,
    /// The latest attempt that each worker task has been offered for.
    pub attempts: HashMap<InvocationId, u32>,
    /// What the steps of this line have told watchers.
    pub feed: Vec<Value>,
    /// Leased, and still to be performed.
    pub tasks: VecDeque<Task>,
    run: Option<Run>,
    base: String,
}

/// A hash as it is, and a hash of any other word.
pub fn commit(word: &str) -> String {
    if is_commit(word) { word.to_owned() } else { format!("{:0<40}", digest(word.as_bytes())) }
}

impl<'d> Stage<'d> {
    pub fn start(definition: &'d Definition, scenario: &Scenario) -> anyhow::Result<Self> {
        let (known, now, picked, attempts, feed, tasks, run) = Default::default();
        let base = commit(scenario.base.as_deref().unwrap_or("base"));
        let mut stage = Self { definition, known, now, picked, attempts, feed, tasks, run, base };
        stage.known.values.taken = Some(Coverage::default());
        let mut origin = Origin {
            volumes: "/work".into(),
            subject: scenario.subject.clone(),
            ..Origin::default()
        };
        origin.id = scenario.run.unwrap_or(origin.id);
        let input = stage.known.values.record(scenario.input.clone())?;
        stage.apply(Input::Start {
            origin,
            input,
            terms: Default::default(),
            by: PERSON.into(),
        })?;
        Ok(stage)
    }

    pub fn run(&self) -> &Run {
        self.run.as_ref().expect("a stage begins with its run")
    }

    pub fn view(&self) -> anyhow::Result<api::Run> {
        Ok(self.run().view(self.definition, &self.known.values)?)
    }

    /// One step. Says whether it moved the run.
    pub fn take(&mut self, input: &Input) -> Result<bool, Refusal> {
        loop {
            let before = self.known.values.taken.clone();
            match step(self.definition, self.run.as_ref(), input, self.now, &mut self.known) {
                Ok(None) => return Ok(false),
                Ok(Some(moved)) => {
                    let settled = moved.entry.settled.into_iter();
                    self.known.settled.extend(settled.map(|one| (one.name, Some(one))));
                    if let Some(feed) = &moved.entry.feed {
                        self.feed.extend(self.known.values.decode::<Vec<Value>>(feed)?);
                    }
                    self.tasks.extend(moved.tasks);
                    self.run = Some(moved.run);
                    return Ok(true);
                }
                Err(Refusal::Needs(Need::Settled(name))) => {
                    drop(self.known.settled.insert(name, None))
                }
                Err(refusal) => {
                    self.known.values.taken = before;
                    return Err(refusal);
                }
            }
        }
    }

    /// One step, and then all that a deployment would do without being asked.
    pub fn apply(&mut self, input: Input) -> anyhow::Result<()> {
        self.take(&input)?;
        for _ in 0..MOST_STEPS {
            if !self.oblige()? {
                return Ok(());
            }
        }
        bail!("the run took {MOST_STEPS} steps without waiting for anything")
    }

    /// Does one thing that the run waits for, if there is any that the script has no say in.
    pub fn oblige(&mut self) -> anyhow::Result<bool> {
        if let Some(task) = self.tasks.pop_front() {
            let outcome = match &task.effect {
                Effect::Start(_) => Performed::Started { volume: PERSON.into() },
                slow if slow.is_slow() => Performed::Deferred(self.now + NEVER),
                _ => Performed::Done,
            };
            if let Effect::Enqueue(ticket) = &task.effect {
                self.attempts.insert(ticket.task, ticket.attempt);
            }
            self.take(&Input::Performed { task: task.id, attempt: task.attempt, outcome })?;
            return Ok(true);
        } else if self.run().status() == Status::Queued {
            return Ok(self.take(&Input::Admit {})?);
        }
        for sandbox in self.run().running_sandboxes().collect::<Vec<_>>() {
            let orders = self.run().orders(self.definition, &self.known.values, sandbox)?;
            let base = (!orders.workspace.repos.is_empty()).then(|| self.base.clone());
            let prompts = orders.orders.iter().filter_map(|order| match &order.work {
                Work::Turn(turn) => Some(News::Prompted { order: order.id, attempt: turn.attempt }),
                _ => None,
            });
            let first = [
                (!orders.prepared).then_some(News::Prepared { base }),
                (!orders.stop.is_empty()).then_some(News::Stopped { orders: orders.stop }),
            ];
            for news in first.into_iter().flatten().chain(prompts) {
                if self.take(&Input::Report { sandbox, news, seen: None })? {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Wakes the run whenever it is due, up to `until`; with none, up to its next timer.
    pub fn advance(&mut self, until: Option<Time>) -> anyhow::Result<()> {
        let next = || {
            Ok::<_, anyhow::Error>(self.machine()?.next_timer().context("no timer is pending")?.1)
        };
        let (only_one, until) = (until.is_none(), until.map_or_else(next, Ok)?);
        for _ in 0..MOST_STEPS {
            let due =
                self.run().due_at().filter(|due| *due <= until && !self.run().status().is_over());
            let Some(due) = due else {
                self.now = self.now.max(until);
                return Ok(());
            };
            self.now = self.now.max(due);
            let timer = self.run().overdue_timer(self.now);
            self.apply(timer.map_or(Input::Wake { reclaim: false }, |id| Input::Timer { id }))?;
            if only_one && timer.is_some() {
                return Ok(());
            }
        }
        bail!("more than {MOST_STEPS} timers fired")
    }

    /// The run's chart, as it would be saved.
    pub fn machine(&self) -> anyhow::Result<Machine> {
        Ok(Machine::deserialize(&json!(self.run())["machine"])?)
    }

    /// Each running invocation's state, id, kind and arguments.
    pub fn running(&self) -> anyhow::Result<Vec<(String, InvocationId, &'d Invoke, Value)>> {
        let (machine, mut all) = (self.machine()?, Vec::new());
        for one in machine.invocations.iter().filter(|_| !self.run().status().is_over()) {
            if let (Progress::Running(arguments), Some(invoke)) =
                (&one.progress, &machine.state(self.definition, one.place).invoke)
            {
                let mut arguments = self.known.values.get(arguments)?.clone();
                // A turn that continues a conversation is prompted with its follow-up.
                if matches!(invoke, Invoke::Agent { .. }) && arguments["follow_up"].is_string() {
                    arguments["prompt"] = arguments["follow_up"].take();
                }
                all.push((machine.path(self.definition, one.place), one.id, invoke, arguments));
            }
        }
        Ok(all)
    }

    /// The sandbox that has this order.
    pub fn order(&self, id: InvocationId) -> anyhow::Result<(SandboxId, Order)> {
        for sandbox in self.run().running_sandboxes() {
            let orders = self.run().orders(self.definition, &self.known.values, sandbox)?.orders;
            if let Some(order) = orders.into_iter().find(|order| order.id == id) {
                return Ok((sandbox, order));
            }
        }
        bail!(
            "no sandbox is at work on that: {}",
            self.view()?.paused.unwrap_or("it has no workspace".into())
        )
    }

    pub fn seen(&mut self, head: Option<&str>) -> anyhow::Result<Option<Seen>> {
        let checkout = |word| Checkout {
            head: Some(commit(word)),
            diff: Some(String::new()),
            ..Checkout::default()
        };
        Ok(Seen::keep(head.map(checkout), &mut self.known.values)?)
    }

    /// What `expect` is held to.
    pub fn facts(&self) -> anyhow::Result<Value> {
        let view = self.view()?;
        let mut facts = json!(view);
        let receipt =
            self.picked.map(|(turn, pick)| self.run().receipt(&self.known, None, turn, pick));
        let running: Object =
            self.running()?.into_iter().map(|(path, .., arguments)| (path, arguments)).collect();
        (facts["receipt"], facts["running"]) = (json!(receipt.transpose()?), running.into());
        (facts["error"], facts["paused"]) = (json!(view.error), json!(view.paused));
        Ok(facts)
    }
}

/// The one of `all` that is `named`, or else the only one.
pub fn choose<T>(what: &str, named: Option<&str>, mut all: Vec<(String, T)>) -> anyhow::Result<T> {
    let names = || all.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>();
    let index = match (named, all.len()) {
        (Some(name), _) => names()
            .iter()
            .position(|one| *one == name)
            .with_context(|| unknown(what, name, names()))?,
        (None, 1) => 0,
        (None, 0) => bail!("there is no {what}"),
        (None, _) => {
            bail!("there is more than one {what}; say which with `at`: {}", names().join(", "))
        }
    };
    Ok(all.swap_remove(index).1)
}
