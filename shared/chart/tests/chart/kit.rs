//! A machine that is saved and reloaded around every step, with no large value loaded beforehand.

use std::{collections::HashMap, sync::Arc, time::Duration};

use serde_json::{Value, json};
use sprag_chart::{
    Arrival, Definition, End, Event, Halt, Invocation, Machine, Origin, Progress, Step, Stored,
    Values,
};
use sprag_protocol::{Object, Time, api::Bundle};

pub const HOSTILE: [&str; 3] = ["\"; rm -rf . #", "../x", "{{ 7*7 }}"];
pub const AGENTS: &str =
    "agents: { a: { runner: opencode }, b: { runner: opencode } }\nworkspace: {}\n";

pub struct Kit {
    pub definition: Definition,
    pub machine: Machine,
    pub now: Time,
    /// What every workspace is seen at.
    pub head: String,
    /// The bytes that the last step wrote, and the large values that it read.
    pub written: usize,
    pub loads: usize,
    /// The states whose outputs the last step delivered, in order.
    pub outputs: Vec<String>,
    store: HashMap<String, Arc<Value>>,
}

pub fn object(value: Value) -> Object {
    value.as_object().unwrap().clone()
}

pub fn sha(digit: char) -> String {
    digit.to_string().repeat(40)
}

pub fn bundle(yaml: &str) -> Bundle {
    Bundle::of("main.yaml", &format!("name: test\n{yaml}"))
}

pub fn compile(bundle: &Bundle) -> Definition {
    let definition = Definition::compile(bundle).unwrap_or_else(|why| panic!("{why}"));
    definition.runnable().unwrap_or_else(|why| panic!("{why}"));
    definition
}

pub fn mistakes(yaml: &str) -> String {
    Definition::compile(&bundle(yaml)).and_then(|one| one.check()).expect_err(yaml).to_string()
}

#[track_caller]
pub fn says(text: &str, part: &str) {
    assert!(text.contains(part), "{text:?} lacks {part:?}");
}

pub fn exited(code: i32) -> Value {
    json!({ "outcome": "exited", "exit_code": code, "tail": "the tail" })
}

impl Kit {
    pub fn new(yaml: &str) -> Self {
        Self::with(yaml, json!({}))
    }

    pub fn with(yaml: &str, input: Value) -> Self {
        Self::start(compile(&bundle(yaml)), Origin::default(), input)
    }

    pub fn start(definition: Definition, origin: Origin, input: Value) -> Self {
        let input = definition.root().input.admit(object(input)).unwrap();
        let (now, written, loads, outputs, store) = Default::default();
        let mut kit = Self {
            definition,
            machine: Machine::new(origin),
            head: sha('0'),
            now,
            written,
            loads,
            outputs,
            store,
        };
        kit.step(|step| {
            let input = step.values.record(input.clone())?;
            step.start(input).map(|()| None)
        })
        .unwrap();
        kit
    }

    pub fn step(
        &mut self,
        begin: impl Fn(&mut Step) -> Result<Option<Arrival>, Halt>,
    ) -> Result<(), String> {
        let saved = serde_json::to_vec(&self.machine).unwrap();
        let reloaded: Machine = serde_json::from_slice(&saved).unwrap();
        assert_eq!(reloaded, self.machine);
        let mut values = Values::default();
        for loads in 0.. {
            let mut machine = reloaded.clone();
            match self.attempt(&mut machine, &mut values, &begin) {
                Err(Halt::Missing(digest)) => {
                    values.supply(digest.clone(), self.store[&digest].clone())
                }
                Err(Halt::Failed(why)) => return Err(why),
                Ok(()) => {
                    let made = values.take_made();
                    self.written = serde_json::to_vec(&machine).unwrap().len()
                        + made.iter().map(|(_, value)| value.to_string().len()).sum::<usize>();
                    self.store.extend(made);
                    (self.machine, self.loads) = (machine, loads);
                    break;
                }
            }
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        machine: &mut Machine,
        values: &mut Values,
        begin: &impl Fn(&mut Step) -> Result<Option<Arrival>, Halt>,
    ) -> Result<(), Halt> {
        self.outputs.clear();
        let mut step = Step::new(machine, &self.definition, values, self.now);
        let mut next = begin(&mut step)?;
        loop {
            for workspace in &mut step.machine.workspaces {
                (workspace.ready, workspace.base, workspace.head) =
                    (true, Some(sha('0')), Some(self.head.clone()));
            }
            let Some(arrival) = next.take().map_or_else(|| step.settle(), |one| Ok(Some(one)))?
            else {
                return Ok(());
            };
            if let Arrival::Output(id, _) = &arrival {
                let place = step.machine.invocation(*id).map(|one| one.place);
                self.outputs.extend(place.map(|place| step.machine.path(step.definition, place)));
            }
            step.deliver(arrival)?;
        }
    }

    pub fn read(&self, stored: &Stored) -> Value {
        match stored {
            Stored::Inline(value) => (**value).clone(),
            Stored::Large(digest) => (*self.store[digest]).clone(),
        }
    }

    /// The paths of the invocations that someone outside the machine would be carrying out.
    pub fn running(&self) -> Vec<String> {
        let outside = |one: &&Invocation| {
            let state = self.machine.state(&self.definition, one.place);
            matches!(one.progress, Progress::Running(_))
                && (state.party().is_some() || state.invoke.as_ref().unwrap().awaits_output())
        };
        let running = self.machine.invocations.iter().filter(outside);
        running.map(|one| self.machine.path(&self.definition, one.place)).collect()
    }

    #[track_caller]
    pub fn at(&self, path: &str) -> Invocation {
        let mut all = self.machine.invocations.iter();
        let found = all.find(|one| self.machine.path(&self.definition, one.place) == path);
        found
            .unwrap_or_else(|| {
                panic!("no `{path}` in {:?}, {:?}", self.running(), self.machine.end)
            })
            .clone()
    }

    #[track_caller]
    pub fn arguments(&self, path: &str) -> Value {
        match self.at(path).progress {
            Progress::Running(arguments) => self.read(&arguments),
            other => panic!("`{path}` is {other:?}"),
        }
    }

    #[track_caller]
    pub fn done(&mut self, path: &str, output: Value) {
        let id = self.at(path).id;
        self.step(|step| Ok(Some(Arrival::Output(id, step.values.keep(output.clone())?)))).unwrap();
    }

    #[track_caller]
    pub fn error(&mut self, path: &str, reason: &str) {
        let id = self.at(path).id;
        self.step(|_| Ok(Some(Arrival::Error(id, reason.into())))).unwrap();
    }

    pub fn fault(&mut self, path: &str) {
        let id = self.at(path).id;
        self.step(|step| {
            let event =
                Event::own("agent.fault", [("reason", step.values.encode(&"it gave out")?)]);
            Ok(Some(Arrival::Fault(id, event)))
        })
        .unwrap();
    }

    #[track_caller]
    pub fn send(&mut self, path: &str, event: &str, data: Value) {
        self.send_as("party", path, event, object(data)).unwrap();
    }

    #[track_caller]
    pub fn send_as(
        &mut self,
        sender: &str,
        path: &str,
        name: &str,
        data: Object,
    ) -> Result<(), String> {
        let place = self.at(path).place;
        let declared = self.machine.chart(&self.definition, place).declared(place.state, name);
        let mut data = declared.ok_or("not declared")?.data.admit(data)?;
        data.insert("commit".into(), self.head.clone().into());
        self.step(|step| {
            let event = Event {
                name: name.into(),
                sender: sender.into(),
                data: step.values.record(data.clone())?,
            };
            match step.machine.takes(step.definition, step.values, place, &event)? {
                true => Ok(Some(Arrival::Sent(place, event))),
                false => Err(Halt::Failed("not taken".into())),
            }
        })
    }

    #[track_caller]
    pub fn signal(&mut self, path: &str, signal: &str, fields: Value) -> Result<(), String> {
        let found = self.machine.signal(
            &self.definition,
            &Values::default(),
            self.at(path).place,
            signal,
            &object(fields),
        );
        let (event, data) = found.unwrap().ok_or("not mapped")?;
        self.send_as("github:someone", path, &event, data)
    }

    pub fn allowed(&self, path: &str, stamp: &str) -> Vec<&str> {
        self.machine
            .allowed(&self.definition, &Values::default(), self.at(path).place, stamp)
            .unwrap()
    }

    pub fn advance(&mut self, seconds: u64) {
        let until = self.now + Duration::from_secs(seconds);
        while let Some((timer, due)) = self.machine.next_timer().filter(|(_, due)| *due <= until) {
            self.now = due;
            self.step(|_| Ok(Some(Arrival::Timer(timer)))).unwrap();
        }
        self.now = until;
    }

    pub fn retry(&mut self) {
        self.step(|step| step.retry().map(|()| None)).unwrap();
    }

    pub fn mend(&mut self, yaml: &str) -> Result<(), String> {
        let new = compile(&bundle(yaml));
        self.machine = self.machine.migrate(&self.definition, &new, self.now)?;
        self.definition = new;
        Ok(())
    }

    #[track_caller]
    pub fn output(&self) -> Value {
        match &self.machine.end {
            Some(End::Done(output)) => self.read(output),
            other => panic!("it is {other:?}, running {:?}", self.running()),
        }
    }

    #[track_caller]
    pub fn failure(&self) -> &str {
        match &self.machine.end {
            Some(End::Failed(why)) => why,
            other => panic!("it is {other:?}, running {:?}", self.running()),
        }
    }
}
