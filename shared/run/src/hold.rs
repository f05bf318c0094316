//! Holds: picks that wait while the chart works for them.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sprag_chart::{Arrival, Halt, Log, Place, Step, Stored, Values};
use sprag_protocol::turn::{Answer, Notice, Receipt};

use crate::{Name, Refusal, Settled, step::Stepper, turn::Turn};

/// Every pick that moves the chart has one, if only until the end of its own step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Hold {
    pub pick: u32,
    pub event: String,
    pub fingerprint: String,
    /// The replies.
    chain: Log<Value>,
    /// From the last `answer` action.
    answer: Option<Stored>,
    cut_short: bool,
}

impl Hold {
    pub fn new(pick: u32, event: &str, fingerprint: String) -> Self {
        Self {
            pick,
            event: event.to_owned(),
            fingerprint,
            chain: Log::default(),
            answer: None,
            cut_short: false,
        }
    }

    fn add_reply(&mut self, reply: Value, values: &mut Values) {
        self.chain.push(reply, values);
        self.cut_short = false;
    }

    fn conclusion(&self, values: &mut Values) -> Result<Option<Stored>, Halt> {
        match &self.answer {
            None => self.chain.clone().pop(values)?.map(|last| values.keep(last)).transpose(),
            answer => Ok(answer.clone()),
        }
    }
}

/// Delivers an arrival, judging first what it is to each hold whose state is still active.
pub(crate) fn deliver(step: &mut Step, turns: &mut [Turn], arrival: Arrival) -> Result<(), Halt> {
    let source = match &arrival {
        Arrival::Sent(sender, _) => Some(*sender),
        Arrival::Output(id, _) => step.machine.invocation(*id).map(|invocation| invocation.place),
        _ => None,
    };
    let mut interrupted = Vec::new();
    step.chains.clear();
    for turn in turns.iter_mut() {
        let Some(hold) = turn.hold.as_mut().filter(|_| step.machine.invocation(turn.id).is_some())
        else {
            continue;
        };
        match source.filter(|source| step.machine.is_below(step.definition, *source, turn.place)) {
            Some(source) => hold.add_reply(reply(step, source, &arrival)?, step.values),
            None if step.machine.works_below(step.definition, turn.place) => {
                interrupted.push(turn.id)
            }
            None => {}
        }
        step.chains.push((turn.id, hold.chain.clone()));
    }
    let taken = step.deliver(arrival)?;
    for turn in turns {
        if let Some(hold) = &mut turn.hold {
            hold.cut_short |= taken && interrupted.contains(&turn.id);
        }
    }
    Ok(())
}

/// Gives each hold the values of the `answer` actions that spoke to it.
pub(crate) fn collect_answers(step: &mut Step, turns: &mut [Turn]) -> Result<(), Halt> {
    for (id, value) in std::mem::take(&mut step.answers) {
        if let Some(hold) =
            turns.iter_mut().find(|turn| turn.id == id).and_then(|turn| turn.hold.as_mut())
        {
            hold.answer = Some(step.values.encode(&Answer::Answer { value: &value })?);
        }
    }
    Ok(())
}

fn reply(step: &Step, source: Place, arrival: &Arrival) -> Result<Value, Halt> {
    Ok(match arrival {
        Arrival::Sent(_, event) => {
            let mut data = step.values.object(&event.data)?;
            data.shift_remove("commit");
            json!(Answer::Event { event: &event.name, sender: &event.sender, data: &data })
        }
        Arrival::Output(_, output) => {
            let state = &step.machine.path(step.definition, source);
            json!(Answer::Output { state, output: step.values.get(output)? })
        }
        _ => unreachable!("only events and outputs have a source"),
    })
}

impl Stepper<'_> {
    /// Freezes the answer of each hold whose state is at rest or has been left.
    pub fn answer_holds(&mut self) -> Result<(), Refusal> {
        for index in 0..self.run.turns.len() {
            let (run, values) = (&*self.run, &mut self.known.values);
            let turn = &run.turns[index];
            let Some(hold) = &turn.hold else { continue };
            let left = !run.is_active() || run.machine.invocation(turn.id).is_none();
            if !left && !run.machine.at_rest(self.definition, values, turn.place)? {
                continue;
            }
            let turn_complete = !run.wants(turn.id);
            let receipt = Receipt {
                outstanding: false,
                turn_complete,
                allowed: if turn_complete {
                    Vec::new()
                } else {
                    run.allowed(self.definition, values, turn)?
                },
                stopped: run.halted.is_some() || (left && hold.cut_short),
                answer: hold.conclusion(values)?,
                ..Receipt::held(hold.pick)
            };
            self.settled.push(Settled {
                name: Name::Pick(turn.id, hold.pick),
                fingerprint: Some(hold.fingerprint.clone()),
                receipt: Some((turn.speaker.workspace, receipt.clone())),
                outcome: None,
            });
            let (id, notice) = (turn.id, Notice { event: hold.event.clone(), receipt });
            self.run.turns[index].hold = None;
            if let Some(conversation) =
                self.run.conversation_of(id).filter(|_| notice.receipt.is_news())
            {
                conversation.owe(id, notice);
            }
        }
        Ok(())
    }
}
