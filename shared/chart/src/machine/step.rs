//! One step: arrivals, each followed by a macrostep, until nothing more happens.

use std::collections::VecDeque;

use serde_json::Value;
use sprag_protocol::{InvocationId, Time};

use super::{End, Event, Machine, Place, Speaker, TimerId, select::Selector};
use crate::{
    Chart, ChartId, Definition, Halt, Log, Record, State, StateId, Stored, Values, chart::Trigger,
    expression::Scope,
};

const MOST_MICROSTEPS: usize = 1000;
const MOST_PASSES: usize = 50_000;
const MICROSTEPS_PER_PASS: usize = 20;

/// Something that reaches a chart instance from outside it.
#[derive(Clone, Debug)]
pub enum Arrival {
    /// An event from the party that this state invokes. Only that party's transitions take it.
    Sent(Place, Event),
    /// An event for this place's instance, whoever it belongs to.
    Simulated(Place, Event),
    /// An invocation ended.
    Output(InvocationId, Stored),
    /// An invocation could not be carried out, for this reason.
    Error(InvocationId, String),
    /// A timer is due.
    Timer(TimerId),
    /// The agent of this turn gave out. The event is offered to its state and those above.
    Fault(InvocationId, Event),
    /// The workspace of this state is gone. The event is offered to every state in it or above it.
    Lost(Place, Event),
}

/// An entry of SCXML's internal queue.
pub(super) enum Internal {
    Raised(Event),
    Done { state: StateId, output: Stored },
    Error { state: StateId, reason: String },
    End(End),
}

/// Moves a machine. The caller [`deliver`](Self::deliver)s an arrival, then each one that
/// [`settle`](Self::settle) returns, and so sees every arrival before the chart handles it.
///
/// After an error the machine is in no defined state: step a copy, or reload it.
pub struct Step<'a> {
    /// The machine.
    pub machine: &'a mut Machine,
    /// Its definition.
    pub definition: &'a Definition,
    /// Its large values.
    pub values: &'a mut Values,
    /// What watchers are told, in order.
    pub feed: Vec<Value>,
    /// Set by the caller: each turn with a pick waiting, and its replies.
    pub chains: Vec<(InvocationId, Log<Value>)>,
    /// Set by the caller: the agents whose conversations are not empty.
    pub spoken: Vec<Speaker>,
    /// The values of the `answer` actions that spoke to those turns, in order.
    pub answers: Vec<(InvocationId, Value)>,
    pub(super) now: Time,
    pub(super) internal: VecDeque<Internal>,
    /// SCXML's `statesToInvoke`, each with the event that entered it.
    pub(super) entered: VecDeque<(Place, Event)>,
    /// The ends of invocations that the machine carries out itself.
    pub(super) arrivals: VecDeque<Arrival>,
    /// What a retry would go on from, should this step fail the run.
    pub(super) checkpoint: Option<Box<Machine>>,
    /// Whether the step has no caller who could be refused.
    pub(super) unattended: bool,
    /// Whether the next arrival is one that `settle` returned.
    own_arrival: bool,
    passes: usize,
    microsteps: usize,
    cycle: Vec<String>,
}

impl<'a> Step<'a> {
    /// A step taken at `now`.
    pub fn new(
        machine: &'a mut Machine,
        definition: &'a Definition,
        values: &'a mut Values,
        now: Time,
    ) -> Self {
        let (feed, chains, spoken, answers, internal, entered, arrivals, cycle) =
            Default::default();
        Self {
            machine,
            definition,
            values,
            now,
            feed,
            chains,
            spoken,
            answers,
            internal,
            entered,
            arrivals,
            cycle,
            checkpoint: None,
            unattended: false,
            own_arrival: false,
            passes: 0,
            microsteps: 0,
        }
    }

    /// Enters the initial states, with an input that the chart has admitted.
    pub fn start(&mut self, input: Record) -> Result<(), Halt> {
        self.instantiate(Place::ROOT.instance, ChartId(0), None, input)
    }

    /// Starts invocations, until the machine is stable or has an arrival of its own to deliver.
    pub fn settle(&mut self) -> Result<Option<Arrival>, Halt> {
        while self.arrivals.is_empty() && self.invoke_next()? {}
        self.own_arrival = !self.arrivals.is_empty();
        Ok(self.arrivals.pop_front())
    }

    /// Handles one arrival, and says whether any transition took it. One that names something
    /// which is no longer there changes nothing.
    pub fn deliver(&mut self, arrival: Arrival) -> Result<bool, Halt> {
        if !std::mem::take(&mut self.own_arrival) {
            self.unattended = !matches!(arrival, Arrival::Sent(..) | Arrival::Simulated(..));
            self.mark();
        }
        match arrival {
            Arrival::Sent(sender, event) => {
                let selected = self.select().sent(sender, &event)?;
                self.macrostep(sender, &selected, event)
            }
            Arrival::Simulated(near, event) => self.handle(near, Internal::Raised(event)),
            Arrival::Output(id, output) => self.conclude(id, Ok(output)),
            Arrival::Error(id, reason) => self.conclude(id, Err(reason)),
            Arrival::Timer(id) => {
                let Some(timer) = self.machine.timers.extract_if(.., |timer| timer.id == id).next()
                else {
                    return Ok(false);
                };
                if timer.invocation.is_some() {
                    return self.expire(timer.place);
                }
                let (place, event) = (timer.place, Event::own("after", []));
                let selected = self.select().own(place, &Trigger::After(timer.delay), &event)?;
                self.macrostep(place, &selected, event)
            }
            Arrival::Fault(id, event) => self.fault(id, event),
            Arrival::Lost(place, event) => {
                self.offer(self.machine.leaves_below(self.definition, place), event)
            }
        }
    }

    pub(super) fn select(&self) -> Selector<'a, '_> {
        Selector { machine: self.machine, definition: self.definition, values: self.values }
    }

    /// Counts a loop's pass or an item. Each earns some microsteps, since a loop is no cycle.
    pub(super) fn count_pass(&mut self, place: Place) -> Result<(), Halt> {
        self.passes += 1;
        self.microsteps = self.microsteps.saturating_sub(MICROSTEPS_PER_PASS);
        if self.passes <= MOST_PASSES {
            return Ok(());
        }
        let why = format!("loops made {MOST_PASSES} passes without waiting for anything");
        Err(Halt::Failed(self.state(place).at.mistake(why).to_string()))
    }

    pub(super) fn release(&mut self, left: &dyn Fn(Place) -> bool) {
        self.machine.release(left);
        self.entered.retain(|(place, _)| !left(*place) && self.machine.runs(place.instance));
    }

    /// Counts a microstep from `place`. Those of the second half are the cycle, if there is one.
    pub(super) fn count(&mut self, place: Place) -> Result<(), Halt> {
        self.microsteps += 1;
        if self.microsteps > MOST_MICROSTEPS / 2 {
            let path = self.machine.path(self.definition, place);
            if !self.cycle.contains(&path) {
                self.cycle.push(path);
            }
        }
        if self.microsteps <= MOST_MICROSTEPS {
            return Ok(());
        }
        let cycle = [&self.cycle[..], &self.cycle[..1]].concat().join(" -> ");
        let why = format!(
            "the chart did not settle in {MOST_MICROSTEPS} microsteps; it cycles through {cycle}"
        );
        Err(Halt::Failed(self.state(place).at.mistake(why).to_string()))
    }

    pub(super) fn chart(&self, place: Place) -> &'a Chart {
        self.machine.chart(self.definition, place)
    }

    pub(super) fn state(&self, place: Place) -> &'a State {
        self.machine.state(self.definition, place)
    }

    pub(super) fn scope<'s>(&'s self, place: Place, event: &'s Event) -> Scope<'s> {
        self.machine.scope(self.definition, self.values, place, event)
    }
}
