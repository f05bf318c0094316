//! A run's history as a scenario for `sprag test`.

use std::{collections::HashMap, time::Duration};

use serde::Deserialize;
use serde_json::{Value, json};
use sprag_chart::{Definition, Machine, Progress, shipped};
use sprag_protocol::{InvocationId, Time, api, sandbox::News, worker::Word};
use sprag_run::{Effect, Entry, Input, Known, Name, Performed, Refusal, Run, Task, WorkerInput};

/// Keeps the reply within what Lambda can return.
const LARGEST: usize = 2 << 20;

#[derive(Default)]
pub(super) struct Script {
    /// The keys of the file, and those of its scenario.
    file: Value,
    scenario: Value,
    /// Each is a map, or a comment.
    lines: Vec<Value>,
    size: usize,
    /// The chart and the time after the latest step.
    last: Option<(Machine, Time)>,
    /// Time that has passed since the latest line, with a timer pending.
    waited: Duration,
    /// The invocation of each outbox task that carries one out.
    calls: HashMap<u64, InvocationId>,
}

impl Script {
    /// Adds what a step was, if a scenario has to say it. After an error nothing has been added.
    pub fn note(
        &mut self,
        definition: &Definition,
        entry: &Entry,
        after: &Run,
        tasks: &[Task],
        known: &Known,
    ) -> Result<(), Refusal> {
        let machine =
            Machine::deserialize(&json!(after)["machine"]).expect("a run holds its chart");
        let mut line = self.line(definition, entry, (after, &machine), known)?;
        self.calls.extend(tasks.iter().filter_map(|task| match task.effect {
            Effect::Invoke(id) => Some((task.id, id)),
            _ => None,
        }));
        let Some((before, then)) = self.last.replace((machine.clone(), entry.at)) else {
            return Ok(());
        };
        let moved_head = machine.workspaces.iter().find(|now| {
            before.workspace(now.id).is_some_and(|was| was.ready && was.head != now.head)
        });
        if let Some(head) = moved_head.map(|workspace| &workspace.head) {
            let carries = |line: &&mut Value| {
                ["pick", "done", "error", "fault"].iter().any(|key| line.get(key).is_some())
            };
            match line.iter_mut().chain(self.lines.last_mut()).find(carries) {
                Some(line) => line["commit"] = json!(head),
                None => self.push(json!(format!(
                    "step {} saw a new commit, which no line can say",
                    entry.seq
                ))),
            }
        }
        if before.next_timer().is_some() {
            self.waited += (entry.at - then).to_std().unwrap_or_default();
        }
        let Some(mut line) = line else { return Ok(()) };
        let waited = std::mem::take(&mut self.waited);
        if !waited.is_zero() && !matches!(entry.input, Input::Timer { .. }) {
            self.push(json!({ "advance": format!("{}ms", waited.as_millis()) }));
        }
        // A workspace that is still being cloned holds back steps that a scenario's would not.
        if line.is_object() && machine.workspaces.iter().all(|one| one.ready || one.place.is_none())
        {
            line["expect"] = json!({ "states": entry.states });
        }
        self.push(line);
        Ok(())
    }

    fn push(&mut self, line: Value) {
        self.size += line.to_string().len();
        self.lines.extend((self.size <= LARGEST).then_some(line));
    }

    fn line(
        &mut self,
        definition: &Definition,
        entry: &Entry,
        after: (&Run, &Machine),
        known: &Known,
    ) -> Result<Option<Value>, Refusal> {
        let (values, (run, machine)) = (&known.values, after);
        let before = self.last.as_ref().map(|(machine, _)| machine);
        let state =
            |id: &InvocationId| Some(before?.path(definition, before?.invocation(*id)?.place));
        let done = |id, output| {
            Ok::<_, Refusal>(
                state(id)
                    .zip(Some(values.get(output)?))
                    .map(|(state, output)| json!({ "done": state, "output": output })),
            )
        };
        let failed = |act: &str, id, reason: &str| {
            state(id).map(|state| json!({ act: state, "reason": reason }))
        };
        let call = |task| self.calls.get(task).filter(|_| before != Some(machine));
        let unsaid = |what: &str| {
            Some(json!(format!("step {} was {what}, which a scenario cannot say", entry.seq)))
        };
        Ok(match &entry.input {
            Input::Start { origin, input, .. } => {
                let bundle = &definition.bundle;
                self.scenario = json!({
                    "name": format!("run {}", origin.id.short()), "run": origin.id,
                    "subject": origin.subject, "input": values.object(input)?,
                });
                self.file = json!({ "workflow": bundle.main.trim_start_matches(shipped::PREFIX), "params": bundle.params });
                None
            }
            Input::Answer { gate, event, data, .. } => {
                Some(json!({ "answer": event, "at": gate, "data": values.object(data)? }))
            }
            Input::Pick { turn, pick, event, data, .. } => {
                let mut known = Known { values: values.clone(), ..Known::default() };
                let own = entry.settled.iter().find(|one| one.name == Name::Pick(*turn, *pick));
                known.settled.insert(Name::Pick(*turn, *pick), own.cloned());
                let receipt = run.receipt(&known, None, *turn, *pick)?;
                let refused = receipt.refused.filter(|_| !receipt.moved);
                Some(
                    json!({ "pick": event, "at": state(turn), "data": values.object(data)?, "refused": refused }),
                )
            }
            Input::Report { news: News::Prepared { base }, .. }
                if self.scenario["base"].is_null() =>
            {
                self.scenario["base"] = json!(base);
                None
            }
            Input::Report { news: News::Prepared { .. }, .. } | Input::Admit {} => None,
            Input::Report { news: News::Output { order, output }, .. } => done(order, output)?,
            Input::Report { news: News::Error { order, reason }, .. } => {
                failed("error", order, reason)
            }
            Input::Report { news: News::Quit { order, detail, .. }, .. } => {
                let goes_on =
                    machine.invocation(*order).is_some_and(|one| one.progress != Progress::Over);
                failed("fault", order, detail).filter(|_| !goes_on)
            }
            Input::Report { news: News::Lost { reason } | News::Broken { reason }, .. } => {
                Some(json!({ "lose": reason }))
            }
            Input::Timer { .. } => Some(json!({ "advance": "next" })),
            Input::Cancel { .. } => Some(json!({ "cancel": true })),
            Input::Retry { .. } if entry.definition == definition.hash => {
                Some(json!({ "retry": true }))
            }
            Input::Retry { .. } | Input::Migrate { .. } => unsaid("a move to another definition"),
            Input::Steer { .. } => unsaid("a person steering an agent"),
            Input::Resume { .. } => unsaid("a person resuming the run"),
            Input::Child { invocation, output } => done(invocation, output)?,
            Input::Work {
                task,
                input:
                    WorkerInput::Say { word: Word::Complete(output), .. }
                    | WorkerInput::ByHand { output, .. },
                ..
            } => done(task, output)?,
            Input::Work {
                task,
                input: WorkerInput::Say { word: Word::Fail { reason }, .. },
                ..
            } => failed("error", task, reason),
            Input::Performed { task, outcome: Performed::Output(output), .. }
                if call(task).is_some() =>
            {
                done(&self.calls[task], output)?
            }
            Input::Performed { task, outcome: Performed::Refused(reason), .. }
                if call(task).is_some() =>
            {
                failed("error", &self.calls[task], reason)
            }
            Input::Github(heard) if heard.command.is_none() => {
                Some(json!({ "github": heard.signal, "data": values.get(&heard.fields)? }))
            }
            Input::Github(_) => unsaid("a command typed on GitHub"),
            _ if before.is_some_and(|before| before.invocations != machine.invocations) => {
                unsaid("something that sprag found by itself, such as a dead sandbox")
            }
            _ => None,
        })
    }

    /// The file. Each value is written as JSON, which YAML reads as it is.
    pub fn finish(mut self, run: &api::Run) -> String {
        self.lines.push(match self.size <= LARGEST {
            true => json!({ "expect": { "status": run.status, "states": run.states, "output": run.output } }),
            false => json!("the rest of the run is left out, since it is too large"),
        });
        let mut text = block(&self.file, "", "")
            + "scenarios:\n"
            + &block(&self.scenario, "  - ", "    ")
            + "    script:\n";
        for line in &self.lines {
            text += &line.as_str().map_or_else(
                || block(line, "      - ", "        "),
                |comment| format!("      # {comment}\n"),
            );
        }
        text
    }
}

/// A map, a key to a line, without those that say nothing.
fn block(map: &Value, first: &str, rest: &str) -> String {
    let entries = map
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null() && **value != json!({}));
    let indents = std::iter::once(first).chain(std::iter::repeat(rest));
    entries.zip(indents).map(|((key, value), indent)| format!("{indent}{key}: {value}\n")).collect()
}
