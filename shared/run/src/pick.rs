//! Picks and their receipts.

use sprag_chart::{Arrival, Definition, Event, Record, Stored, Values, unknown};
use sprag_protocol::{InvocationId, SandboxId, WorkspaceId, turn::Receipt};

use crate::{
    Known, Name, Refusal, Run, Seen, Settled, gate::list, hold::Hold, step::Stepper, turn::Turn,
};

/// A pick that was made: its fingerprint, its workspace and its receipt as it stands.
type Made = (Option<String>, WorkspaceId, Receipt<Stored>);

impl Run {
    /// A pick's receipt, for a person or for a sandbox of the workspace `reader`.
    pub fn receipt(
        &self,
        known: &Known,
        reader: Option<WorkspaceId>,
        turn: InvocationId,
        pick: u32,
    ) -> Result<Receipt, Refusal> {
        let made = self.made(known, turn, pick)?;
        let (_, workspace, receipt) =
            made.ok_or_else(|| Refusal::Unknown(format!("turn {turn} has no pick {pick}")))?;
        reader.map_or(Ok(()), |reader| owns(reader, workspace))?;
        Ok(written_out(&receipt, &known.values)?)
    }

    fn made(&self, known: &Known, id: InvocationId, pick: u32) -> Result<Option<Made>, Refusal> {
        if let Some(turn) = self.turns.iter().find(|turn| turn.id == id) {
            if let Some(hold) = turn.hold.as_ref().filter(|hold| hold.pick == pick) {
                return Ok(Some((
                    Some(hold.fingerprint.clone()),
                    turn.speaker.workspace,
                    Receipt::held(pick),
                )));
            } else if !(1..=turn.picks).contains(&pick) {
                return Ok(None);
            }
        }
        let settled = known.recall(Name::Pick(id, pick))?.cloned();
        Ok(settled.and_then(|one| {
            one.receipt.map(|(workspace, receipt)| (one.fingerprint, workspace, receipt))
        }))
    }

    /// The picks that the chart would take from an open turn now.
    pub(crate) fn allowed(
        &self,
        definition: &Definition,
        values: &Values,
        turn: &Turn,
    ) -> Result<Vec<String>, Refusal> {
        let allowed = self.machine.allowed(definition, values, turn.place, &turn.sender())?;
        Ok(allowed.into_iter().map(str::to_owned).collect())
    }
}

impl Stepper<'_> {
    pub fn pick(
        &mut self,
        sandbox: SandboxId,
        id: InvocationId,
        pick: u32,
        event: &str,
        data: &Record,
        seen: Option<&Seen>,
    ) -> Result<(), Refusal> {
        let fingerprint = self.known.fingerprint(&[event], data)?;
        if let Some((earlier, workspace, _)) = self.run.made(self.known, id, pick)? {
            owns(sandbox.workspace, workspace)?;
            let differs = || {
                Refusal::Conflict(format!(
                    "pick {pick} was already made, with another event or other data"
                ))
            };
            return if earlier == Some(fingerprint) { Ok(()) } else { Err(differs()) };
        }
        let turn = self.run.open_turns().find(|turn| turn.id == id).cloned();
        let turn = turn.ok_or_else(|| Refusal::Conflict(format!("turn {id} is over")))?;
        owns(sandbox.workspace, turn.speaker.workspace)?;
        self.run.listen_to(sandbox)?;
        if pick != turn.picks + 1 {
            return Err(Refusal::Conflict(format!(
                "the next pick of turn {id} is {}, not {pick}",
                turn.picks + 1
            )));
        }
        self.see(sandbox.workspace, seen)?;
        let sent = self.admit(&turn, event, data)?;
        let refusal = self.objection(&turn, pick, &sent)?;

        let kept = self.run.turn_mut(id).expect("the turn is open");
        kept.picks = pick;
        if let Some(receipt) = refusal {
            let receipt = Some((sandbox.workspace, receipt));
            self.settled.push(Settled {
                name: Name::Pick(id, pick),
                fingerprint: Some(fingerprint),
                receipt,
                outcome: None,
            });
            return Ok(());
        }
        kept.hold = Some(Hold::new(pick, event, fingerprint));
        self.deliver(Arrival::Sent(turn.place, sent))
    }

    /// The event that a pick stands for, if the workflow declares it with such data.
    fn admit(&mut self, turn: &Turn, event: &str, data: &Record) -> Result<Event, Refusal> {
        let chart = self.run.machine.chart(self.definition, turn.place);
        let admitted = match chart.declared(turn.place.state, event) {
            Some(declared) => {
                let admitted = declared.data.admit(self.known.values.object(data)?);
                admitted.map_err(|why| format!("bad data for `{event}`: {why}"))
            }
            None => Err(unknown("event", event, chart.menu(&turn.speaker.agent))),
        };
        match admitted {
            Ok(data) => Ok(Event {
                name: event.to_owned(),
                sender: turn.sender(),
                data: self.known.values.record(data)?,
            }),
            Err(cause) => Err(Refusal::Invalid {
                cause,
                allowed: self.run.allowed(self.definition, &self.known.values, turn)?,
            }),
        }
    }

    /// The receipt of a pick that the chart will not take.
    fn objection(
        &self,
        turn: &Turn,
        pick: u32,
        sent: &Event,
    ) -> Result<Option<Receipt<Stored>>, Refusal> {
        let (machine, values, event) = (&self.run.machine, &self.known.values, &sent.name);
        if turn.hold.is_some() || !machine.at_rest(self.definition, values, turn.place)? {
            let reason = match &turn.hold {
                Some(hold) => {
                    format!("`{}` has not been answered yet; wait for that first", hold.event)
                }
                None => {
                    "the workflow is busy with work for this turn; pick again when that is done"
                        .to_owned()
                }
            };
            return Ok(Some(Receipt::refusal(pick, reason, Vec::new())));
        }
        if machine.takes(self.definition, values, turn.place, sent)? {
            return Ok(None);
        }
        let allowed = self.run.allowed(self.definition, values, turn)?;
        let reason = match allowed.contains(event) {
            true => format!("the workflow does not take `{event}` with this data"),
            false => format!("`{event}` is not allowed now; you can pick: {}", list(&allowed)),
        };
        Ok(Some(Receipt::refusal(pick, reason, allowed)))
    }
}

fn owns(speaker: WorkspaceId, owner: WorkspaceId) -> Result<(), Refusal> {
    if speaker == owner {
        Ok(())
    } else {
        Err(Refusal::Forbidden("that turn is another workspace's".into()))
    }
}

pub(crate) fn written_out(
    receipt: &Receipt<Stored>,
    values: &Values,
) -> Result<Receipt, sprag_chart::Halt> {
    let answer = receipt.answer.as_ref().map(|answer| values.get(answer).cloned()).transpose()?;
    Ok(receipt.with_answer(answer))
}
