//! A run with a pretend store and sandbox. Every step starts from the run's saved bytes, and with
//! nothing else loaded.

use std::{collections::HashMap, sync::Arc};

use chrono::TimeDelta;
use serde_json::{Value, json};
use sprag_chart::{Definition, Origin, Values};
use sprag_protocol::{
    InvocationId, Object, RunId, SandboxId, Time,
    api::{self, Bundle},
    sandbox::{self, Checkout, News, Order, Orders, Quit, Work},
    turn::Receipt,
};
use sprag_run::{Effect, Entry, Input, Known, Need, Performed, Refusal, Run, Seen, step};

pub const BASE: &str = "ba5e000000000000000000000000000000000000";

/// What every chart with an agent needs.
const WITH_AGENTS: &str = "
agents: { coder: { runner: opencode }, critic: { runner: opencode } }
workspace: { repos: { app: /app } }
";

pub fn object(value: Value) -> Object {
    value.as_object().cloned().unwrap_or_default()
}

pub fn commit(digit: char) -> String {
    digit.to_string().repeat(40)
}

pub fn at_commit(digit: char) -> Option<Checkout> {
    Some(Checkout {
        head: Some(commit(digit)),
        diff: Some(format!("diff {digit}")),
        ..Checkout::default()
    })
}

/// `main.yaml` is `yaml` under a name.
pub fn bundle(yaml: &str, others: &[(&str, &str)]) -> Bundle {
    let mut bundle = Bundle::of("main.yaml", &format!("name: test\n{yaml}"));
    bundle.files.extend(others.iter().map(|(name, text)| (name.to_string(), text.to_string())));
    bundle
}

pub struct Kit {
    pub definition: Definition,
    pub saved: Vec<u8>,
    pub history: Vec<Entry>,
    pub large: HashMap<String, Arc<Value>>,
    /// How many large values steps have asked for.
    pub loads: usize,
    pub effects: Vec<Effect>,
    pub now: Time,
    /// Whether tasks succeed, workspaces are cloned and agents get their prompts, all at once.
    pub obliging: bool,
}

impl Kit {
    pub fn new(yaml: &str) -> Self {
        Self::start(&bundle(yaml, &[]), json!({})).unwrap()
    }

    pub fn with_agents(yaml: &str) -> Self {
        Self::new(&format!("{WITH_AGENTS}{yaml}"))
    }

    pub fn start(bundle: &Bundle, input: Value) -> Result<Self, Refusal> {
        let mut kit = Self::unstarted(bundle);
        kit.begin(input).map(|_| kit)
    }

    pub fn unstarted(bundle: &Bundle) -> Self {
        let definition =
            Definition::compile(bundle).unwrap_or_else(|mistakes| panic!("{mistakes}"));
        let (saved, history, large, effects) = Default::default();
        Self {
            definition,
            saved,
            history,
            large,
            effects,
            loads: 0,
            now: Time::UNIX_EPOCH,
            obliging: true,
        }
    }

    pub fn begin(&mut self, input: Value) -> Result<bool, Refusal> {
        let origin =
            Origin { id: RunId(Default::default()), volumes: "/work".into(), ..Origin::default() };
        self.apply(|values| Input::Start {
            origin,
            input: values.record(object(input)).unwrap(),
            terms: Default::default(),
            by: "ada".into(),
        })
    }

    pub fn run(&self) -> Run {
        serde_json::from_slice(&self.saved).unwrap()
    }

    /// Calls `pure` until it has all that it needs. Also says how many large values that took.
    pub fn supplying<T>(
        &self,
        known: &mut Known,
        mut pure: impl FnMut(&mut Known) -> Result<T, Refusal>,
    ) -> (Result<T, Refusal>, usize) {
        let mut loads = 0;
        loop {
            match pure(known) {
                Err(Refusal::Needs(Need::Value(digest))) => {
                    loads += 1;
                    known.values.supply(digest.clone(), self.large[&digest].clone());
                }
                Err(Refusal::Needs(Need::Settled(name))) => {
                    let found = self
                        .history
                        .iter()
                        .flat_map(|entry| &entry.settled)
                        .find(|one| one.name == name);
                    known.settled.insert(name, found.cloned());
                }
                result => return (result, loads),
            }
        }
    }

    fn read<T>(&self, view: impl Fn(&Run, &Known) -> Result<T, Refusal>) -> Result<T, Refusal> {
        let run = self.run();
        self.supplying(&mut Known::default(), |known| view(&run, known)).0
    }

    /// Says whether the input moved the run.
    pub fn apply(&mut self, input: impl FnOnce(&mut Values) -> Input) -> Result<bool, Refusal> {
        let mut known = Known::default();
        self.take(input(&mut known.values), known)
    }

    fn take(&mut self, input: Input, mut known: Known) -> Result<bool, Refusal> {
        let before = (!self.saved.is_empty()).then(|| self.run());
        let (result, loads) = self.supplying(&mut known, |known| {
            step(&self.definition, before.as_ref(), &input, self.now, known)
        });
        self.loads += loads;
        let Some(moved) = result? else { return Ok(false) };
        self.large.extend(known.values.take_made());
        self.saved = moved.encoded;
        self.history.push(moved.entry);
        self.effects.extend(moved.tasks.iter().map(|task| task.effect.clone()));
        if self.obliging {
            for task in moved.tasks {
                if task.effect == Effect::AskForSlot {
                    self.apply(|_| Input::Admit {})?;
                }
                self.apply(|_| Input::Performed {
                    task: task.id,
                    attempt: task.attempt,
                    outcome: Performed::Done,
                })?;
            }
            self.oblige()?;
        }
        Ok(true)
    }

    fn oblige(&mut self) -> Result<(), Refusal> {
        for sandbox in self.run().running_sandboxes() {
            let Ok(orders) = self.orders_of(sandbox) else { continue };
            if !orders.prepared {
                self.report_from(sandbox, News::Prepared { base: Some(BASE.into()) }, None)?;
            }
        }
        Ok(())
    }

    pub fn view(&self) -> api::Run {
        self.read(|run, known| run.view(&self.definition, &known.values)).unwrap()
    }

    pub fn states(&self) -> String {
        self.view().states.join(" ")
    }

    pub fn context(&self, name: &str) -> Value {
        self.view().context[name].clone()
    }

    /// Everything that watchers have been told.
    pub fn feed(&self) -> Vec<Value> {
        self.history
            .iter()
            .flat_map(|entry| self.read(|_, known| entry.view(known)).unwrap().feed)
            .collect()
    }

    pub fn diff(&self) -> Result<api::Diff, Refusal> {
        self.read(|run, known| run.diff(&self.definition, &known.values, None))
    }

    pub fn gate(&self, id: &str) -> api::Gate {
        self.view()
            .gates
            .into_iter()
            .find(|gate| gate.id == id)
            .unwrap_or_else(|| panic!("{id} is not open"))
    }

    pub fn accepts(&self, id: &str) -> Vec<String> {
        self.gate(id).accepts.into_iter().map(|one| one.event).collect()
    }

    pub fn answer_visit(
        &mut self,
        gate: &str,
        visit: u64,
        event: &str,
        data: Value,
    ) -> Result<bool, Refusal> {
        let (gate, event) = (gate.to_owned(), event.to_owned());
        self.apply(|values| Input::Answer {
            gate,
            visit,
            event,
            data: values.record(object(data)).unwrap(),
            by: "ada".into(),
        })
    }

    pub fn answer(&mut self, gate: &str, event: &str, data: Value) -> Result<bool, Refusal> {
        self.answer_visit(gate, self.gate(gate).visit, event, data)
    }

    /// Sends an event with no data through the first open gate, and returns the states after.
    pub fn send(&mut self, event: &str) -> String {
        let gate = self.view().gates[0].id.clone();
        self.answer(&gate, event, json!({})).unwrap();
        self.states()
    }

    pub fn cancel(&mut self) -> Result<bool, Refusal> {
        self.apply(|_| Input::Cancel { by: "ada".into() })
    }

    /// Lets time pass, waking the run whenever it is due.
    pub fn advance(&mut self, seconds: i64) {
        let until = self.now + TimeDelta::seconds(seconds);
        while let Some(due) =
            self.run().due_at().filter(|due| *due <= until && self.run().expires_at().is_none())
        {
            self.now = self.now.max(due);
            let input = self
                .run()
                .overdue_timer(self.now)
                .map_or(Input::Wake { reclaim: false }, |id| Input::Timer { id });
            assert!(self.apply(|_| input).unwrap(), "the run was due with nothing to do");
        }
        self.now = until;
    }

    /// The sandbox that was started last.
    pub fn sandbox(&self) -> SandboxId {
        let started = |effect: &Effect| {
            if let Effect::Start(sandbox) = effect { Some(*sandbox) } else { None }
        };
        self.effects.iter().rev().find_map(started).expect("a sandbox has started")
    }

    pub fn orders_of(&self, sandbox: SandboxId) -> Result<Orders, Refusal> {
        self.read(|run, known| run.orders(&self.definition, &known.values, sandbox))
    }

    pub fn orders(&self) -> Orders {
        self.orders_of(self.sandbox()).unwrap()
    }

    pub fn report_from(
        &mut self,
        sandbox: SandboxId,
        news: News,
        checkout: Option<Checkout>,
    ) -> Result<bool, Refusal> {
        self.apply(|values| Input::Report {
            sandbox,
            news: news.try_map(|output| values.keep(output)).unwrap(),
            seen: Seen::keep(checkout, values).unwrap(),
        })
    }

    pub fn report(&mut self, news: News) -> bool {
        self.report_from(self.sandbox(), news, None).unwrap()
    }

    pub fn lose_sandbox(&mut self) {
        let sandbox = self.sandbox();
        assert!(
            self.apply(|_| Input::Found {
                sandbox,
                health: sandbox::Health::Gone("evicted".into())
            })
            .unwrap()
        );
    }

    /// Says that every withdrawn order has stopped.
    pub fn stopped(&mut self, checkout: Option<Checkout>) {
        assert!(
            self.report_from(
                self.sandbox(),
                News::Stopped { orders: self.orders().stop },
                checkout
            )
            .unwrap()
        );
    }

    pub fn turn(&self, agent: &str) -> (InvocationId, sandbox::Turn) {
        let own = |order: Order| match order.work {
            Work::Turn(turn) if turn.agent == agent => Some((order.id, *turn)),
            _ => None,
        };
        self.orders()
            .orders
            .into_iter()
            .find_map(own)
            .unwrap_or_else(|| panic!("{agent} has no turn"))
    }

    pub fn prompt(&mut self, agent: &str) -> sandbox::Turn {
        let (order, turn) = self.turn(agent);
        self.report(News::Prompted { order, attempt: turn.attempt });
        turn
    }

    pub fn quit(&mut self, agent: &str, how: Quit) {
        let attempt = self.prompt(agent).attempt;
        assert!(self.report(News::Quit {
            order: self.turn(agent).0,
            attempt,
            how,
            detail: "exit status: 0".into()
        }));
    }

    pub fn pick_number(
        &mut self,
        turn: InvocationId,
        pick: u32,
        event: &str,
        data: Value,
        checkout: Option<Checkout>,
    ) -> Result<Receipt, Refusal> {
        let (sandbox, event) = (self.sandbox(), event.to_owned());
        self.apply(|values| {
            let (data, seen) =
                (values.record(object(data)).unwrap(), Seen::keep(checkout, values).unwrap());
            Input::Pick { sandbox, turn, pick, event, data, seen }
        })?;
        Ok(self.receipt((turn, pick)))
    }

    /// The agent's next pick, and its first receipt.
    pub fn pick_with(
        &mut self,
        agent: &str,
        event: &str,
        data: Value,
        checkout: Option<Checkout>,
    ) -> Result<Receipt, Refusal> {
        let made = self.prompt(agent).picks;
        self.pick_number(self.turn(agent).0, made + 1, event, data, checkout)
    }

    pub fn pick(&mut self, event: &str) -> Receipt {
        self.pick_with("coder", event, json!({}), None).unwrap()
    }

    /// Makes a pick that must be held, and returns what its receipt is read by.
    pub fn hold(&mut self, event: &str) -> (InvocationId, u32) {
        let turn = self.turn("coder").0;
        let receipt = self.pick(event);
        assert!(receipt.moved && receipt.outstanding, "{receipt:?}");
        (turn, receipt.pick)
    }

    pub fn receipt(&self, (turn, pick): (InvocationId, u32)) -> Receipt {
        self.read(|run, known| run.receipt(known, None, turn, pick)).unwrap()
    }

    /// The order for the command whose program is `program`.
    pub fn command(&self, program: &str) -> (InvocationId, sandbox::Command) {
        let own = |order: Order| match order.work {
            Work::Command(command) if command.argv[0] == program => Some((order.id, command)),
            _ => None,
        };
        self.orders()
            .orders
            .into_iter()
            .find_map(own)
            .unwrap_or_else(|| panic!("{program} is not ordered"))
    }

    pub fn exit(&mut self, program: &str, code: i32) {
        let order = self.command(program).0;
        self.report(News::Began { order });
        assert!(self.report(News::Output { order, output: exited(code) }));
    }

    pub fn break_down(&mut self, program: &str) {
        assert!(self.report(News::Error {
            order: self.command(program).0,
            reason: "no such folder".into()
        }));
    }
}

pub fn exited(code: i32) -> Value {
    json!({ "outcome": "exited", "exit_code": code, "tail": "" })
}

/// What compiling and checking say of a workflow, a line for each mistake.
pub fn mistakes(yaml: &str) -> String {
    let checked =
        Definition::compile(&bundle(yaml, &[])).and_then(|definition| definition.runnable());
    checked.err().map(|mistakes| mistakes.to_string()).unwrap_or_default()
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T, Refusal>, words: &str) -> Refusal {
    let refusal = result.expect_err("it was not refused");
    assert!(refusal.to_string().contains(words), "{refusal:?} does not say {words:?}");
    refusal
}
