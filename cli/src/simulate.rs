//! `simulate`: a chart stepped by hand, on a clock that moves only when told to.

use std::process::ExitCode;

use anyhow::{Context, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use sprag_chart::{
    Arrival, Definition, End, Event, Halt, Invoke, Machine, Mistakes, Origin, Place, Step, Values,
    unknown,
};
use sprag_protocol::{Object, Time};

use crate::{
    pairs::{self, Pair},
    print,
    workflow::Source,
};

/// Stands for every commit, since nothing is checked out.
const COMMIT: &str = "0000000000000000000000000000000000000000";
const SENDER: &str = "simulate";
const MOST_TIMERS: u32 = 1_000_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    event: Option<String>,
    data: Option<Object>,
    at: Option<String>,
    advance: Option<String>,
    done: Option<String>,
    #[serde(default)]
    output: Value,
    error: Option<String>,
    #[serde(default)]
    reason: String,
}

struct Simulation {
    definition: Definition,
    machine: Machine,
    values: Values,
    now: Time,
}

/// A line that is refused changes nothing, and makes the exit status 1.
pub fn simulate(file: &str, input: &[Pair], params: &[Pair]) -> anyhow::Result<ExitCode> {
    let source = Source::open(file)?;
    let definition = source.compile(source.typed(params)?)?;
    Mistakes::unless_empty(definition.open.clone()).map_err(|open| source.located(open))?;
    let fields = &definition.root().input;
    let input = fields
        .admit(pairs::typed(input, &fields.schema())?)
        .map_err(|why| anyhow!("bad input: {why}"))?;
    let machine = Machine::new(Origin { volumes: "/work".into(), ..Origin::default() });
    let mut simulation =
        Simulation { definition, machine, values: Values::default(), now: Time::UNIX_EPOCH };
    let input = simulation.values.record(input)?;
    simulation.step(|step| step.start(input))?;
    simulation.print()?;

    let mut all_taken = true;
    for (number, line) in (1..).zip(std::io::stdin().lines()) {
        let line = line?;
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        if let Err(error) =
            serde_json::from_str(line).map_err(Into::into).and_then(|line| simulation.take(line))
        {
            tell!("error: line {number}: {error:#}");
            all_taken = false;
        }
        simulation.print()?;
    }
    Ok(print::exit_code(all_taken))
}

impl Simulation {
    fn take(&mut self, line: Line) -> anyhow::Result<()> {
        match (line.event, line.advance, line.done, line.error) {
            (Some(event), None, None, None) => {
                self.send(event, line.data.unwrap_or_default(), line.at)
            }
            (None, Some(length), None, None) => {
                let length = humantime::parse_duration(&length)
                    .ok()
                    .and_then(|length| chrono::TimeDelta::from_std(length).ok());
                self.advance(
                    length
                        .and_then(|length| self.now.checked_add_signed(length))
                        .context("write `advance` like 30s, 2h or 3d")?,
                )
            }
            (None, None, Some(state), None) => {
                let arrival =
                    Arrival::Output(self.invocation(&state)?, self.values.keep(line.output)?);
                Ok(self.step(|step| step.deliver(arrival).map(drop))?)
            }
            (None, None, None, Some(state)) => {
                let arrival = Arrival::Error(self.invocation(&state)?, line.reason);
                Ok(self.step(|step| step.deliver(arrival).map(drop))?)
            }
            _ => bail!("a line has one of `event`, `advance`, `done` and `error`"),
        }
    }

    /// The agents and gates that can send an event now, or only the one `at` this path.
    fn senders(&self, name: &str, at: Option<&str>) -> anyhow::Result<Vec<Place>> {
        let (machine, definition) = (&self.machine, &self.definition);
        let mut senders = Vec::new();
        for place in machine.invocations.iter().map(|one| one.place) {
            let state = machine.state(definition, place);
            let wanted = at.map_or(state.is_step(), |path| machine.path(definition, place) == path);
            if wanted && machine.allowed(definition, &self.values, place, SENDER)?.contains(&name) {
                senders.push(place);
            }
        }
        if let Some(path) = at.filter(|_| senders.is_empty()) {
            bail!("no agent or gate at `{path}` can send `{name}` now");
        }
        Ok(senders)
    }

    /// Sends an event from the first step that it can end. With none, offers it to each instance
    /// that declares it, innermost first, until one takes it.
    fn send(&mut self, name: String, data: Object, at: Option<String>) -> anyhow::Result<()> {
        let sender = self.senders(&name, at.as_deref())?.first().copied();
        let mut arrivals = Vec::new();
        for place in sender.map_or_else(|| self.machine.instances().collect(), |one| vec![one]) {
            let data =
                match self.machine.chart(&self.definition, place).declared(place.state, &name) {
                    Some(declared) => declared
                        .data
                        .admit(data.clone())
                        .map_err(|why| anyhow!("bad data for `{name}`: {why}"))?,
                    None if sprag_chart::BUILT_IN.iter().any(|(own, _)| *own == name) => {
                        data.clone()
                    }
                    None => continue,
                };
            let mut data = self.values.record(data)?;
            data.insert("commit".into(), self.values.encode(&COMMIT)?);
            let event = Event { name: name.clone(), sender: SENDER.into(), data };
            arrivals.push(match sender {
                Some(_) => Arrival::Sent(place, event),
                None => Arrival::Simulated(place, event),
            });
        }
        if arrivals.is_empty() {
            bail!(unknown("event", &name, self.definition.root().events.keys()));
        }
        Ok(self.step(|step| {
            arrivals
                .into_iter()
                .rev()
                .try_fold(false, |taken, arrival| Ok(taken || step.deliver(arrival)?))
                .map(drop)
        })?)
    }

    /// Fires each timer at its own time. One whose step fails ends the run, as it would a real one.
    fn advance(&mut self, until: Time) -> anyhow::Result<()> {
        for _ in 0..MOST_TIMERS {
            let Some((timer, due)) = self
                .machine
                .next_timer()
                .filter(|(_, due)| *due <= until && self.machine.end.is_none())
            else {
                self.now = until;
                return Ok(());
            };
            self.now = due;
            if let Err(why) = self.step(|step| step.deliver(Arrival::Timer(timer)).map(drop)) {
                self.machine.end = Some(End::Failed(why.to_string()));
            }
        }
        bail!("more than {MOST_TIMERS} timers fired")
    }

    fn invocation(&self, path: &str) -> anyhow::Result<sprag_protocol::InvocationId> {
        let (machine, definition) = (&self.machine, &self.definition);
        let ending = machine.invocations.iter().filter(|one| {
            machine.state(definition, one.place).invoke.as_ref().is_some_and(Invoke::awaits_output)
        });
        let running: Vec<_> =
            ending.map(|one| (machine.path(definition, one.place), one.id)).collect();
        let found = running.iter().find(|(state, _)| state == path).map(|(_, id)| *id);
        found.with_context(|| {
            unknown(
                "state with a running command or push:",
                path,
                running.iter().map(|(state, _)| state),
            )
        })
    }

    fn step(&mut self, begin: impl FnOnce(&mut Step) -> Result<(), Halt>) -> Result<(), Halt> {
        if self.machine.end.is_some() {
            return Ok(());
        }
        let mut machine = self.machine.clone();
        let mut step = Step::new(&mut machine, &self.definition, &mut self.values, self.now);
        begin(&mut step)?;
        loop {
            step.machine.workspaces.retain(|workspace| workspace.place.is_some());
            for workspace in &mut step.machine.workspaces {
                (workspace.ready, workspace.base, workspace.head) =
                    (true, Some(COMMIT.into()), Some(COMMIT.into()));
            }
            match step.settle()? {
                Some(arrival) => drop(step.deliver(arrival)?),
                None if step.machine.workspaces.iter().all(|workspace| workspace.ready) => break,
                None => {}
            }
        }
        self.machine = machine;
        Ok(())
    }

    fn print(&self) -> Result<(), Halt> {
        let (status, output) = match &self.machine.end {
            None => ("active", &Value::Null),
            Some(End::Done(output)) => ("done", self.values.get(output)?),
            Some(End::Failed(_)) => ("failed", &Value::Null),
        };
        let (states, context) =
            (self.machine.states(&self.definition), self.values.object(self.machine.context())?);
        let mut line =
            json!({ "states": states, "context": context, "status": status, "output": output });
        if let Some(End::Failed(reason)) = &self.machine.end {
            line["error"] = json!(reason);
        }
        print::json(&line);
        Ok(())
    }
}
