//! Gates and their visits.

use serde::{Deserialize, Serialize};
use sprag_chart::{Arrival, Definition, Event, Invoke, Place, Progress, Record, Values, unknown};
use sprag_protocol::{InvocationId, Object, api};

use crate::{Name, Refusal, Run, Settled, step::Stepper};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub invocation: InvocationId,
    pub visit: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
}

impl Run {
    /// An open gate's state and id.
    pub(crate) fn locate(&self, definition: &Definition, gate: &Gate) -> (Place, String) {
        let place =
            self.machine.invocation(gate.invocation).expect("an open gate is invoked").place;
        let Some(Invoke::Gate { id, .. }) = &self.machine.state(definition, place).invoke else {
            unreachable!("only gates are tracked as gates")
        };
        (place, self.machine.qualify(definition, place, id))
    }

    /// Its open gates.
    pub fn gates(
        &self,
        definition: &Definition,
        values: &Values,
    ) -> Result<Vec<api::Gate>, Refusal> {
        let view = |gate: &Gate| {
            let (place, id) = self.locate(definition, gate);
            let chart = self.machine.chart(definition, place);
            let accepts = self.machine.allowed(definition, values, place, &format!("gate:{id}"))?;
            let show = match self
                .machine
                .invocation(gate.invocation)
                .map(|invocation| &invocation.progress)
            {
                Some(Progress::Running(show)) => values.decode(show)?,
                _ => Default::default(),
            };
            let accepts =
                accepts.into_iter().map(|event| chart.describe(place.state, event)).collect();
            Ok(api::Gate { id, visit: gate.visit, accepts, show, commit: gate.commit.clone() })
        };
        self.gates.iter().map(view).collect()
    }
}

impl Stepper<'_> {
    pub fn answer(
        &mut self,
        id: &str,
        visit: u64,
        event: &str,
        data: &Record,
    ) -> Result<(), Refusal> {
        let fingerprint = self.known.fingerprint(&[id, event], data)?;
        let named =
            |gate: &Gate| gate.visit == visit && self.run.locate(self.definition, gate).1 == id;
        let Some(index) = self.run.gates.iter().position(named) else {
            return self.answer_again(id, visit, &fingerprint);
        };
        let data = self.known.values.object(data)?;
        self.send_through(index, format!("gate:{id}"), event, data, Some(fingerprint))
    }

    /// Closes the visit of the open gate at `index` with an event.
    pub fn send_through(
        &mut self,
        index: usize,
        sender: String,
        event: &str,
        data: Object,
        fingerprint: Option<String>,
    ) -> Result<(), Refusal> {
        let gate = self.run.gates.remove(index);
        let (place, id) = self.run.locate(self.definition, &gate);
        let (machine, values) = (&self.run.machine, &mut self.known.values);
        let chart = machine.chart(self.definition, place);
        let accepts = |values: &Values| machine.allowed(self.definition, values, place, &sender);
        let Some(declared) = chart.declared(place.state, event) else {
            return Err(Refusal::invalid(unknown("event", event, accepts(values)?)));
        };
        let admitted = declared.data.admit(data);
        let mut data = values.record(
            admitted.map_err(|why| Refusal::invalid(format!("bad data for `{event}`: {why}")))?,
        )?;
        data.insert("commit".to_owned(), values.encode(&gate.commit)?);
        let sent = Event { name: event.to_owned(), sender: sender.clone(), data };
        if !machine.takes(self.definition, values, place, &sent)? {
            let accepts = accepts(values)?;
            return Err(Refusal::Conflict(match accepts.contains(&event) {
                true => format!("a guard refused `{event}` with this data"),
                false => {
                    format!("gate `{id}` does not take `{event}` now; it takes: {}", list(&accepts))
                }
            }));
        }
        self.settled.push(Settled { fingerprint, ..Settled::bare(Name::Visit(gate.visit)) });
        self.deliver(Arrival::Sent(place, sent))
    }

    /// An answer to no open visit succeeds only as a repeat of the one that closed it.
    fn answer_again(&self, id: &str, visit: u64, fingerprint: &str) -> Result<(), Refusal> {
        let open: Vec<_> = self
            .run
            .gates
            .iter()
            .map(|gate| (self.run.locate(self.definition, gate).1, gate.visit))
            .collect();
        let closed =
            (1..=self.run.visits).contains(&visit) && open.iter().all(|(_, open)| *open != visit);
        let settled = if closed { self.known.recall(Name::Visit(visit))? } else { None };
        let past = match settled.map(|settled| settled.fingerprint.as_deref()) {
            Some(Some(earlier)) if earlier == fingerprint => return Ok(()),
            Some(Some(_)) => format!("visit {visit} has had another answer"),
            Some(None) => {
                format!("visit {visit} closed, or its commit changed, before this answer came")
            }
            None => format!("gate `{id}` has no visit {visit}"),
        };
        Err(match open.iter().find(|(open, _)| open == id) {
            Some((_, now)) => {
                Refusal::Conflict(format!("{past}; read the gate again and answer visit {now}"))
            }
            None if !self.run.is_active() => {
                Refusal::Conflict(format!("{past}, and the run is {}", self.run.status()))
            }
            None if closed => Refusal::Conflict(format!("{past}, and gate `{id}` is not open")),
            None => Refusal::Unknown(unknown("open gate", id, open.iter().map(|(id, _)| id))),
        })
    }

    /// Gives a new visit to each gate that has opened, taken an answer, or seen its commit change.
    pub fn track_gates(&mut self) {
        let mut before = std::mem::take(&mut self.run.gates);
        let active = self.run.is_under_way();
        let Run { machine, gates, visits, waiting_since, .. } = &mut *self.run;
        for invocation in machine
            .invocations
            .iter()
            .filter(|invocation| active && matches!(invocation.progress, Progress::Running(_)))
        {
            if !matches!(
                machine.state(self.definition, invocation.place).invoke,
                Some(Invoke::Gate { .. })
            ) {
                continue;
            }
            let commit = machine
                .workspace_at(self.definition, invocation.place)
                .and_then(|workspace| workspace.head.clone());
            let same = before
                .extract_if(.., |gate| gate.invocation == invocation.id && gate.commit == commit)
                .next();
            gates.push(same.unwrap_or_else(|| {
                *visits += 1;
                Gate { invocation: invocation.id, visit: *visits, commit }
            }));
        }
        *waiting_since = (!gates.is_empty()).then(|| waiting_since.unwrap_or(self.now));
        let unanswered = |gate: Gate| Settled::bare(Name::Visit(gate.visit));
        self.settled.extend(before.into_iter().map(unanswered));
    }
}

/// Events as a message lists them.
pub(crate) fn list<S: AsRef<str>>(events: &[S]) -> String {
    match events {
        [] => "nothing".to_owned(),
        _ => events.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "),
    }
}
