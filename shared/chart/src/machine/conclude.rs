//! Ending invocations: their timeouts, their retries and `optional`.

use std::time::Duration;

use serde_json::{Value, json};
use sprag_protocol::InvocationId;

use super::{Arrival, Event, Invocation, Place, Progress, Step, step::Internal};
use crate::{Halt, Invoke, Stored, chart::Trigger, outcome::with_fields};

const TIMED_OUT: &str = "it ran out of time";

impl Step<'_> {
    pub(super) fn conclude(
        &mut self,
        id: InvocationId,
        result: Result<Stored, String>,
    ) -> Result<bool, Halt> {
        let Some(&Invocation { place, timed_out, .. }) = self.machine.invocation(id) else {
            return Ok(false);
        };
        let state = self.state(place);
        let invoke = state.invoke.as_ref().expect("only states that invoke are listed");
        let judged =
            state.policy.retry.is_some() || (state.role.is_some() && invoke.fields().is_some());
        let (chart, mut outcome) = (self.chart(place), "error");
        let read = chart.stand_in_reads(place.state);
        let result = match result {
            Ok(output) if !read.is_empty() => {
                let output = with_fields(self.values.get(&output)?.clone(), &read);
                Ok(self.values.hold(output))
            }
            Err(why) if let Some(reason) = worker_timeout(invoke, &why) => {
                outcome = "timeout";
                Err(reason)
            }
            result => result,
        };
        let (output, failure) = match &result {
            Err(why) => (chart.stand_in(state, outcome, Some(why)), Some(why.clone())),
            Ok(output) if timed_out => {
                (self.values.get(output)?.clone(), Some(TIMED_OUT.to_owned()))
            }
            Ok(output) if judged => {
                let output = self.values.get(output)?;
                (output.clone(), invoke.failure(output))
            }
            Ok(_) => (Value::Null, None),
        };
        if self.try_again(place, &output, failure.as_deref(), result.is_err()) {
            return Ok(false);
        }
        if let (Err(why), true) = (&result, state.policy.optional) {
            self.report(place, why);
            self.arrivals.push_front(Arrival::Output(id, self.values.keep(output)?));
            return Ok(false);
        }
        if state.role.is_none() {
            return self.state_ended(place, result);
        }
        let (ending, bookmark) = match failure.filter(|_| !state.policy.optional) {
            None => (result.map(Some), None),
            Some(why) => {
                let passed_on = result.is_err() && state.control().is_some();
                let output = result.or_else(|_| self.values.keep(output))?;
                self.record(place, Some(output));
                let path = self.machine.path(self.definition, place);
                let why = if passed_on { why } else { format!("step `{path}` failed: {why}") };
                (Err(why), self.machine.bookmark(self.definition, place, self.values))
            }
        };
        self.step_ended(place, ending, bookmark)?;
        Ok(true)
    }

    fn state_ended(&mut self, place: Place, result: Result<Stored, String>) -> Result<bool, Halt> {
        let state = place.state;
        let finished_steps = result.is_ok() && self.state(place).control().is_some();
        let before = (finished_steps && self.unattended).then(|| self.snapshot());
        self.stop(place);
        let internal = match result {
            Ok(output) => Internal::Done { state, output },
            Err(reason) => Internal::Error { state, reason },
        };
        match (self.handle(place, internal), before) {
            // A mistake in what follows the steps leaves them finished.
            (Err(Halt::Failed(why)), Some(before)) => {
                self.checkpoint = Some(before);
                self.abort(why);
                Ok(true)
            }
            (taken, _) => taken,
        }
    }

    /// Removes the invocation at `place`, with its timer and whatever it runs.
    fn stop(&mut self, place: Place) {
        self.machine.invocations.retain(|invocation| invocation.place != place);
        self.machine.timers.retain(|timer| timer.place != place || timer.invocation.is_none());
        for step in &self.state(place).steps {
            self.leave(place.with(*step));
        }
        for inner in self.machine.run_by(place).map(|inner| inner.id).collect::<Vec<_>>() {
            self.remove_instance(inner);
        }
    }

    /// Lines up another attempt, if the state's `retry` calls for one.
    fn try_again(
        &mut self,
        place: Place,
        output: &Value,
        failure: Option<&str>,
        error: bool,
    ) -> bool {
        let retry = self.state(place).policy.retry.as_ref();
        let ended = self.machine.invocation_mut(place);
        let Some(wait) =
            retry.and_then(|retry| retry.after(ended.retries, output, failure.is_some(), error))
        else {
            return false;
        };
        let (retries, event) = (ended.retries + 1, ended.event());
        let (path, due) = (self.machine.path(self.definition, place), self.now + wait);
        self.feed.push(json!({ "type": "retry", "state": path, "attempt": retries + 1, "reason": failure, "at": due }));
        self.stop(place);
        let next = self.machine.invoke(place, Progress::Delayed);
        (next.retries, next.event) = (retries, Some(event));
        // Even no wait goes by a timer, so attempts that fail at once cannot spin within one step.
        let id = next.id;
        self.machine.set_timer(place, 0, Some(id), due.max(self.now + Duration::from_millis(1)));
        true
    }

    /// Ends the back-off, or the time, of the invocation at `place`.
    pub(super) fn expire(&mut self, place: Place) -> Result<bool, Halt> {
        let state = self.state(place);
        let invoke = state.invoke.as_ref().expect("only states that invoke are listed");
        let output = self.chart(place).stand_in(state, "timeout", None);
        let invocation = self.machine.invocation_mut(place);
        if invocation.progress == Progress::Delayed {
            invocation.rewind();
            return Ok(false);
        }
        let id = invocation.id;
        let routed =
            state.role.is_some() || state.transitions.iter().any(|t| t.trigger == Trigger::Done);
        match invoke {
            Invoke::Agent { name, .. } if !routed => {
                if self.try_again(place, &output, Some(TIMED_OUT), false) {
                    return Ok(false);
                }
                let event = Event::fault(name, &format!("gave out: {TIMED_OUT}"), self.values)?;
                self.give_out(place, event)
            }
            _ => {
                invocation.timed_out = true;
                self.arrivals.push_back(Arrival::Output(id, self.values.keep(output)?));
                Ok(false)
            }
        }
    }

    /// To a step, to `retry` and to `optional`, an agent's fault is an error.
    pub(super) fn fault(&mut self, id: InvocationId, event: Event) -> Result<bool, Halt> {
        let Some(place) = self.machine.invocation(id).map(|turn| turn.place) else {
            return Ok(false);
        };
        let data = self.values.object(&event.data)?;
        let why = data.get("reason").and_then(Value::as_str).unwrap_or_default();
        let state = self.state(place);
        if state.role.is_some() || state.policy.optional {
            self.conclude(id, Err(why.to_owned()))
        } else if self.try_again(place, &Value::Null, Some(why), true) {
            Ok(false)
        } else {
            self.give_out(place, event)
        }
    }

    fn give_out(&mut self, place: Place, event: Event) -> Result<bool, Halt> {
        self.machine.invocation_mut(place).progress = Progress::Over;
        self.machine.timers.retain(|timer| timer.place != place || timer.invocation.is_none());
        self.offer(vec![place], event)
    }

    /// Tells watchers of an error.
    pub(super) fn report(&mut self, place: Place, reason: &str) {
        let path = self.machine.path(self.definition, place);
        self.feed.push(json!({ "type": "error", "state": path, "reason": reason }));
    }
}

/// Why a worker ran out of time, if it did. Its error is then `{outcome, reason}` in JSON.
fn worker_timeout(invoke: &Invoke, why: &str) -> Option<String> {
    let told = serde_json::from_str::<Value>(why).ok()?;
    let timed_out = matches!(invoke, Invoke::Worker { .. }) && told["outcome"] == "timeout";
    told["reason"].as_str().filter(|_| timed_out).map(str::to_owned)
}
