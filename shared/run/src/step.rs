use serde_json::{Value, json};
use sprag_chart::{Arrival, Definition, Halt, Step, digest, encoded};
use sprag_protocol::Time;

use crate::{
    Effect, Entry, Input, Known, Need, Performed, Refusal, Run, Settled, Task, hold, run::Halted,
    slot::Slot,
};

/// The result of a step that changed something. All of it is saved by one write.
#[derive(Clone, Debug)]
pub struct Moved {
    /// The run.
    pub run: Run,
    /// The run as JSON, which is what the entry's digest covers.
    pub encoded: Vec<u8>,
    /// The step's history entry.
    pub entry: Entry,
    /// The outbox entries that are leased to whoever saves this.
    pub tasks: Vec<Task>,
}

/// Applies one input to a run, or makes the run if the input is its start.
///
/// `None` means that the input was a repeat or had nothing left to do. The result depends only on
/// the arguments, so a run's history replays to the same bytes.
pub fn step(
    definition: &Definition,
    before: Option<&Run>,
    input: &Input,
    now: Time,
    known: &mut Known,
) -> Result<Option<Moved>, Refusal> {
    let mut run = match (before, input) {
        (Some(run), _) => run.clone(),
        (None, Input::Start { origin, input, terms, .. }) => Run::new(
            origin.clone(),
            terms.clone(),
            definition.hash.clone(),
            known.fingerprint(&[], input)?,
            now,
        ),
        (None, _) => return Err(Refusal::Unknown("there is no such run".into())),
    };
    let target = match input {
        Input::Retry { request, .. } if run.has_retried(request) => return Ok(None),
        Input::Retry { request, .. } => request.definition.as_ref(),
        Input::Migrate { definition, .. } => Some(definition),
        _ => None,
    };
    let target = target.filter(|hash| **hash != definition.hash).map(|hash| {
        known
            .definitions
            .get(hash)
            .cloned()
            .ok_or_else(|| Refusal::Needs(Need::Definition(hash.clone())))
    });
    let target = target.transpose()?;
    target.iter().try_for_each(|target| run.migrate(definition, target, now))?;
    let definition = target.as_deref().unwrap_or(definition);

    let in_wake = matches!(input, Input::Wake { .. });
    let mut stepper = Stepper {
        run: &mut run,
        definition,
        known,
        now,
        feed: Vec::new(),
        settled: Vec::new(),
        in_wake,
    };
    let applied = stepper.apply(input);
    // A repeat is never saved, even where time has passed: history would show it taken twice.
    if applied.is_ok() && !in_wake && stepper.feed.is_empty() && before == Some(stepper.run) {
        return Ok(None);
    }
    match (applied.and_then(|()| stepper.reconcile()), before) {
        (Err(Refusal::Invalid { cause, .. }), Some(before)) if !input.is_request() => {
            stepper.run.clone_from(before);
            // Else the task would be performed again, and fail the run again, for ever.
            if let Input::Performed { task, attempt, .. } = input {
                stepper.run.outbox.finish(*task, *attempt, &Performed::Done, now, 0);
            }
            stepper.fail(cause)?;
        }
        (result, _) => result?,
    }
    let Stepper { feed, settled, in_wake, .. } = stepper;
    let tasks = run.outbox.lease(now, in_wake);
    if before == Some(&run) && feed.is_empty() {
        return Ok(None);
    }
    run.seq += 1;
    let encoded = encoded(&run);
    let entry = Entry {
        seq: run.seq,
        at: now,
        input: input.clone(),
        definition: definition.hash.clone(),
        digest: digest(&encoded)[..16].to_owned(),
        states: run.machine.states(definition),
        feed: (!feed.is_empty()).then(|| known.values.hold(feed.into())),
        settled,
    };
    Ok(Some(Moved { run, encoded, entry, tasks }))
}

/// A step under way. Each kind of input is handled in the module of the thing that it settles.
pub(crate) struct Stepper<'a> {
    pub run: &'a mut Run,
    pub definition: &'a Definition,
    pub known: &'a mut Known,
    pub now: Time,
    pub feed: Vec<Value>,
    pub settled: Vec<Settled>,
    /// Whether `wake` is taking this step, and so can be leased slow tasks.
    in_wake: bool,
}

impl Stepper<'_> {
    fn apply(&mut self, input: &Input) -> Result<(), Refusal> {
        match input {
            Input::Start { input, terms, .. } if self.run.seq == 0 => {
                terms.delivery.iter().for_each(|delivery| _ = self.first_sight(delivery));
                let admitted = self.definition.root().input.admit(self.known.values.object(input)?);
                let admitted =
                    admitted.map_err(|why| Refusal::invalid(format!("bad input: {why}")))?;
                let input = self.known.values.record(admitted)?;
                self.drive(|step| step.start(input).map(|()| None))?;
                self.queue();
                Ok(())
            }
            Input::Start { input, .. } if self.known.fingerprint(&[], input)? == self.run.start => {
                Ok(())
            }
            Input::Start { .. } => Err(Refusal::Conflict(format!(
                "this idempotency key started run {} with other input; use a new key",
                self.run.id()
            ))),
            Input::Answer { gate, visit, event, data, .. } => {
                self.answer(gate, *visit, event, data)
            }
            Input::Pick { sandbox, turn, pick, event, data, seen } => {
                self.pick(*sandbox, *turn, *pick, event, data, seen.as_ref())
            }
            Input::Report { sandbox, news, seen } => self.report(*sandbox, news, seen.as_ref()),
            Input::Timer { id } if self.run.overdue_timer(self.now) == Some(*id) => {
                self.deliver(Arrival::Timer(*id))
            }
            Input::Cancel { .. } if self.run.is_active() => {
                self.run.halted = Some(Halted::Cancelled);
                Ok(())
            }
            Input::Cancel { .. } if self.run.halted != Some(Halted::Cancelled) => {
                Err(self.run.already_ended())
            }
            Input::Wake { reclaim: true } => {
                self.run.outbox.reclaim(self.now);
                Ok(())
            }
            Input::Performed { task, attempt, outcome } => self.performed(*task, *attempt, outcome),
            Input::Found { sandbox, health } => self.found(*sandbox, health),
            Input::Outgrown { reason } if self.run.is_active() => self.fail(reason.clone()),
            Input::Admit {} => self.admit_run(),
            Input::Child { invocation, output } => self.child_ended(*invocation, output),
            Input::Work { task, input, by } => self.work(*task, input, by),
            Input::Github(heard) => self.hear(heard),
            Input::Retry { .. } => self.retry(),
            Input::Migrate { .. } if self.run.is_active() => {
                self.drive(|step| step.open_missing_workspaces().map(|()| None))
            }
            Input::Migrate { .. } => Err(self.run.already_ended()),
            Input::Steer { action, turn, message } => self.steer(*action, *turn, message.clone()),
            Input::Resume { request, .. } => self.resume(request),
            Input::Attach { request, .. } => self.attach(request),
            Input::Timer { .. }
            | Input::Cancel { .. }
            | Input::Wake { .. }
            | Input::Outgrown { .. } => Ok(()),
        }
    }

    fn performed(&mut self, task: u64, attempt: u32, outcome: &Performed) -> Result<(), Refusal> {
        let seed = self.run.id().0.as_bytes()[0];
        let Some(Task { effect, .. }) =
            self.run.outbox.finish(task, attempt, outcome, self.now, seed)
        else {
            return Ok(());
        };
        self.in_wake = effect.is_slow() && !matches!(outcome, Performed::Deferred(_));
        match &effect {
            Effect::Start(id) | Effect::Stop(id) | Effect::Remove(id) => {
                self.sandbox_performed(&effect, id.workspace, outcome)
            }
            Effect::Invoke(id) => self.invoked(*id, outcome),
            Effect::Status => self.announced(outcome),
            Effect::Tally => self.tallied(outcome),
            _ => Ok(()),
        }
    }

    /// Ends the run over an error that no caller can be told of, and keeps its chart as it was.
    pub fn fail(&mut self, reason: String) -> Result<(), Refusal> {
        self.settled.clear();
        self.feed = vec![json!({ "type": "error", "reason": reason })];
        // What the failed step was told of the checkouts is dropped with the rest of it.
        self.run.sandboxes.iter_mut().for_each(|sandbox| sandbox.unsure = true);
        self.run.halted = Some(Halted::Failed(reason));
        self.reconcile()
    }

    pub fn deliver(&mut self, arrival: Arrival) -> Result<(), Refusal> {
        self.drive(|_| Ok(Some(arrival)))
    }

    /// Moves the chart until it is stable, showing each arrival to the holds first.
    pub fn drive(
        &mut self,
        begin: impl FnOnce(&mut Step) -> Result<Option<Arrival>, Halt>,
    ) -> Result<(), Refusal> {
        if self.run.is_active() { self.drive_even_if_ended(begin) } else { Ok(()) }
    }

    pub fn drive_even_if_ended(
        &mut self,
        begin: impl FnOnce(&mut Step) -> Result<Option<Arrival>, Halt>,
    ) -> Result<(), Refusal> {
        let Run { machine, turns, conversations, .. } = &mut *self.run;
        let mut step = Step::new(machine, self.definition, &mut self.known.values, self.now);
        step.spoken =
            conversations.iter().filter(|one| one.spoken).map(|one| one.speaker.clone()).collect();
        let mut first = begin(&mut step)?;
        while let Some(arrival) =
            first.take().map_or_else(|| step.settle(), |first| Ok(Some(first)))?
        {
            hold::deliver(&mut step, turns, arrival)?;
        }
        hold::collect_answers(&mut step, turns)?;
        self.feed.append(&mut step.feed);
        Ok(())
    }

    /// Does what is owed to others when a run ends.
    fn wind_up(&mut self) {
        if self.run.is_active() || self.run.ended_at.is_some() {
            return;
        }
        self.run.ended_at = Some(self.now);
        if std::mem::take(&mut self.run.slot) != Slot::None {
            self.run.outbox.add(Effect::FreeSlot, self.now);
        }
        if self.run.terms.parent.is_some() {
            self.run.outbox.add(Effect::TellParent, self.now);
        }
    }

    /// Brings everything around the chart into line with it.
    fn reconcile(&mut self) -> Result<(), Refusal> {
        self.enforce_deadlines()?;
        self.end_lapsed_attachments();
        self.time_out_tasks()?;
        loop {
            self.answer_holds()?;
            self.track_turns();
            self.track_jobs();
            self.track_calls();
            self.track_tasks()?;
            self.track_gates();
            if !self.use_what_was_heard()? {
                break;
            }
        }
        self.enforce_limits();
        self.track_sandboxes();
        self.wind_up();
        self.track_status();
        Ok(())
    }
}
