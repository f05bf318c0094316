//! One step: arrivals, each followed by a macrostep, until nothing more happens.

use std::collections::{BTreeSet, VecDeque};

use serde_json::{Value, json};
use sprag_protocol::{InvocationId, Time};

use super::{
    End, Event, Instance, Machine, Place, Progress, Speaker, TimerId,
    select::{Selected, Selector},
};
use crate::{
    Chart, ChartId, Definition, Halt, Record, State, StateId, Stored, Values, chart::Trigger,
    expression::Scope,
};

const MOST_MICROSTEPS: usize = 1000;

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
    /// Set by the caller: each turn with a pick waiting, and its replies as lists to be joined.
    pub chains: Vec<(InvocationId, Vec<Stored>)>,
    /// Set by the caller: the agents whose conversations are not empty.
    pub spoken: Vec<Speaker>,
    /// The values of the `answer` actions that spoke to those turns, in order.
    pub answers: Vec<(InvocationId, Value)>,
    pub(super) now: Time,
    pub(super) internal: VecDeque<Internal>,
    /// SCXML's `statesToInvoke`, each with the event that entered it.
    pub(super) entered: VecDeque<(Place, Event)>,
    /// The ends of nested instances, on their way to their users.
    arrivals: VecDeque<Arrival>,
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
        Ok(self.arrivals.pop_front())
    }

    /// Handles one arrival, and says whether any transition took it. One that names something
    /// which is no longer there changes nothing.
    pub fn deliver(&mut self, arrival: Arrival) -> Result<bool, Halt> {
        match arrival {
            Arrival::Sent(sender, event) => {
                let selected = self.select().sent(sender, &event)?;
                self.macrostep(sender, &selected, event)
            }
            Arrival::Simulated(near, event) => self.handle(near, Internal::Raised(event)),
            Arrival::Output(id, output) => {
                self.conclude(id, |state| Internal::Done { state, output })
            }
            Arrival::Error(id, reason) => {
                self.conclude(id, |state| Internal::Error { state, reason })
            }
            Arrival::Timer(id) => {
                let Some(timer) = self.machine.timers.extract_if(.., |timer| timer.id == id).next()
                else {
                    return Ok(false);
                };
                let (place, event) = (timer.place, Event::own("after", []));
                let selected = self.select().own(place, &Trigger::After(timer.delay), &event)?;
                self.macrostep(place, &selected, event)
            }
            Arrival::Fault(id, event) => {
                let Some(turn) = self.machine.invocations.iter_mut().find(|turn| turn.id == id)
                else {
                    return Ok(false);
                };
                turn.progress = Progress::Over;
                let place = turn.place;
                self.offer(vec![place], event)
            }
            Arrival::Lost(place, event) => {
                self.offer(self.machine.leaves_below(self.definition, place), event)
            }
        }
    }

    fn select(&self) -> Selector<'a, '_> {
        Selector { machine: self.machine, definition: self.definition, values: self.values }
    }

    fn conclude(
        &mut self,
        id: InvocationId,
        outcome: impl FnOnce(StateId) -> Internal,
    ) -> Result<bool, Halt> {
        let Some(ended) =
            self.machine.invocations.extract_if(.., |invocation| invocation.id == id).next()
        else {
            return Ok(false);
        };
        self.handle(ended.place, outcome(ended.place.state))
    }

    /// Offers one of sprag's own events to `starts` and the states above them, innermost instance
    /// first. If none takes it, the run fails.
    fn offer(&mut self, mut starts: Vec<Place>, event: Event) -> Result<bool, Halt> {
        let data = self.values.object(&event.data)?;
        let reason = format!(
            "{}: {}",
            event.name,
            data.get("reason").and_then(Value::as_str).unwrap_or_default()
        );
        let told =
            std::iter::once(("type".to_owned(), event.name.as_str().into())).chain(data).collect();
        self.feed.push(told);
        while let Some(near) = starts.iter().copied().max_by_key(|place| place.instance) {
            let states: Vec<_> = starts
                .extract_if(.., |place| place.instance == near.instance)
                .map(|place| place.state)
                .collect();
            let selected =
                self.select().upwards(near, &states, &event, |t| t.trigger.matches(&event.name))?;
            if !selected.is_empty() {
                return self.macrostep(near, &selected, event);
            }
            starts.extend(self.machine.instance(near.instance).parent);
        }
        self.end(Place::ROOT, End::Failed(reason), &event)?;
        Ok(true)
    }

    fn handle(&mut self, near: Place, first: Internal) -> Result<bool, Halt> {
        let (selected, event) = self.select_internal(near, first)?;
        self.macrostep(near, &selected, event)
    }

    /// Takes `first`, then eventless transitions and internal events, until there are none.
    fn macrostep(
        &mut self,
        near: Place,
        first: &[Selected],
        mut event: Event,
    ) -> Result<bool, Halt> {
        if !first.is_empty() {
            self.microstep(near, first, &event)?;
        }
        loop {
            let ending = self.internal.iter().find_map(|internal| match internal {
                Internal::End(end) => Some(end.clone()),
                _ => None,
            });
            if let Some(end) = ending {
                self.end(near, end, &event)?;
                return Ok(true);
            }
            let mut selected =
                self.select().anywhere(near, &event, |t| t.trigger == Trigger::Always)?;
            if selected.is_empty() {
                let Some(next) = self.internal.pop_front() else { return Ok(!first.is_empty()) };
                (selected, event) = self.select_internal(near, next)?;
            }
            if !selected.is_empty() {
                self.microstep(near, &selected, &event)?;
            }
        }
    }

    fn select_internal(
        &mut self,
        near: Place,
        internal: Internal,
    ) -> Result<(Vec<Selected<'a>>, Event), Halt> {
        let chart = self.chart(near);
        match internal {
            Internal::Raised(event) => {
                let selected =
                    self.select().anywhere(near, &event, |t| t.trigger.matches(&event.name))?;
                Ok((selected, event))
            }
            Internal::Done { state, output } => {
                let event = Event::own("done", [("output", output.clone())]);
                let mut selected = Vec::new();
                if self.machine.instance(near.instance).active.contains(&state) {
                    selected = self.select().own(near.with(state), &Trigger::Done, &event)?;
                }
                if selected.is_empty() && state == StateId::ROOT {
                    let own = chart
                        .output
                        .as_ref()
                        .map(|own| own.eval(&self.scope(near.with(state), &event)))
                        .transpose()?;
                    let output = own.map_or(Ok(output), |own| self.values.keep(own))?;
                    self.internal.push_back(Internal::End(End::Done(output)));
                }
                Ok((selected, event))
            }
            Internal::Error { state, reason } => {
                let path = self.machine.path(self.definition, near.with(state));
                self.feed.push(json!({ "type": "error", "state": path, "reason": reason }));
                let data = [
                    ("reason", self.values.encode(&reason)?),
                    ("state", self.values.encode(&path)?),
                ];
                let event = Event::own("error", data);
                let active = &self.machine.instance(near.instance).active;
                let start = chart.lineage(state).find(|state| active.contains(state));
                let selected = self
                    .select()
                    .upwards(near, start.as_slice(), &event, |t| t.trigger == Trigger::Error)?;
                if selected.is_empty() {
                    self.internal.push_back(Internal::End(End::Failed(reason)));
                }
                Ok((selected, event))
            }
            Internal::End(_) => unreachable!("a macrostep looks for its end before its next event"),
        }
    }

    pub(super) fn instantiate(
        &mut self,
        id: InvocationId,
        chart: ChartId,
        parent: Option<Place>,
        input: Record,
    ) -> Result<(), Halt> {
        let (context, active, history) = Default::default();
        self.machine.instances.push(Instance {
            id,
            chart,
            parent,
            input,
            context,
            active,
            history,
        });
        let (root, chart) = (Place { instance: id, state: StateId::ROOT }, &self.definition[chart]);
        let event = Event::own("start", []);
        for (name, first) in &chart.context {
            let value = first.eval(&self.scope(root, &event))?;
            let stored = self.values.keep(value)?;
            self.machine.instance_mut(id).context.insert(name.clone(), stored);
        }
        let mut entry_set = BTreeSet::from([StateId::ROOT]);
        self.machine.instance(id).add_entries(chart, &[], StateId::ROOT, &mut entry_set);
        self.enter(root, entry_set, &event)?;
        self.macrostep(root, &[], event).map(drop)
    }

    /// Ends an instance. The root keeps its last states, to be shown.
    fn end(&mut self, near: Place, end: End, event: &Event) -> Result<(), Halt> {
        let (id, chart) = (near.instance, self.chart(near));
        for state in
            self.machine.instance(id).active.clone().range(chart.below(StateId::ROOT)).rev()
        {
            self.perform(near.with(*state), &chart[*state].exit, event)?;
        }
        self.internal.clear();
        self.release(&|place| place.instance == id);
        if id == Place::ROOT.instance {
            self.machine.end = Some(end);
        } else {
            self.machine.instances.retain(|instance| instance.id != id);
            self.arrivals.push_back(match end {
                End::Done(output) => Arrival::Output(id, output),
                End::Failed(reason) => Arrival::Error(id, reason),
            });
        }
        Ok(())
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
