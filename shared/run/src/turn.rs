//! Turns, and what happens when an agent ends without ending its turn.

use serde::{Deserialize, Serialize};
use sprag_chart::{Arrival, Event, Invoke, Place, Progress, Speaker, Stored};
use sprag_protocol::{
    InvocationId,
    sandbox::{Again, Quit},
    steer::{Message, Outcome},
};

use crate::{Refusal, Run, hold::Hold, step::Stepper};

const NUDGES: u8 = 2;
const RESTARTS: u8 = 1;
const RETRIES: u8 = 2;

/// An open turn, or one that faulted and still has a pick to be answered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Turn {
    pub id: InvocationId,
    pub place: Place,
    pub speaker: Speaker,
    pub attempt: u32,
    pub again: Option<Again>,
    /// Whether this attempt's prompt has reached the agent.
    pub begun: bool,
    /// Whether the conversation has had the turn's prompt.
    pub prompted: bool,
    pub picks: u32,
    pub hold: Option<Hold>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Message<Stored>>,
    /// Kept in the run, so that no crash gives an agent more of them.
    spent: Spent,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Spent {
    nudges: u8,
    restarts: u8,
    retries: u8,
}

impl Turn {
    /// Its `event.sender`.
    pub fn sender(&self) -> String {
        format!("agent:{}", self.speaker.agent)
    }

    pub fn run_again(&mut self, why: Again) {
        self.attempt += 1;
        self.again = Some(why);
        self.begun = false;
    }
}

impl Run {
    /// Whether this invocation is still to be carried out.
    pub(crate) fn wants(&self, id: InvocationId) -> bool {
        self.is_under_way()
            && self
                .machine
                .invocation(id)
                .is_some_and(|one| matches!(one.progress, Progress::Running(_)))
    }

    pub(crate) fn open_turns(&self) -> impl Iterator<Item = &Turn> {
        self.turns.iter().filter(|turn| self.wants(turn.id))
    }

    /// The open turns whose agents should be running.
    pub(crate) fn ordered_turns(&self) -> impl Iterator<Item = &Turn> {
        self.open_turns().filter(|_| self.paused.is_none())
    }

    pub(crate) fn turn_mut(&mut self, id: InvocationId) -> Option<&mut Turn> {
        self.turns.iter_mut().find(|turn| turn.id == id)
    }

    /// Runs a turn's agent again in an empty conversation.
    pub(crate) fn start_over(&mut self, id: InvocationId, why: Again) {
        let Some(turn) = self.turn_mut(id) else { return };
        turn.run_again(why);
        turn.prompted = false;
        let speaker = turn.speaker.clone();
        self.converse(id, speaker, false);
    }
}

impl Stepper<'_> {
    /// Runs an agent again while its turn has allowance for that, and else faults it.
    pub fn quit(&mut self, id: InvocationId, how: Quit, detail: &str) -> Result<(), Refusal> {
        let Some(turn) = self.run.turn_mut(id) else { return Ok(()) };
        turn.begun = false;
        let Spent { nudges, restarts, retries } = &mut turn.spent;
        let (spent, allowance, again, reason) = match how {
            Quit::Stopped => {
                (nudges, NUDGES, Again::Nudge, "it kept stopping without a pick that ends its turn")
            }
            Quit::ModelError => (retries, RETRIES, Again::Retry, "its model kept failing"),
            Quit::RanAway => {
                (restarts, RESTARTS, Again::Restart, "it ran away again after a restart")
            }
            Quit::Unavailable => (retries, 0, Again::Retry, "it could not be started"),
        };
        if *spent < allowance {
            *spent += 1;
            match again {
                Again::Restart => self.run.start_over(id, again),
                _ => turn.run_again(again),
            }
            return Ok(());
        }
        self.run.conversations.retain(|conversation| conversation.turn != id);
        self.fault(id, &format!("gave out: {reason} ({detail})"))
    }

    /// Ends a turn by telling the chart `what` its agent did.
    pub fn fault(&mut self, id: InvocationId, what: &str) -> Result<(), Refusal> {
        let Some(turn) = self.run.turn_mut(id) else { return Ok(()) };
        let event = Event::fault(&turn.speaker.agent, what, &mut self.known.values)?;
        self.deliver(Arrival::Fault(id, event))
    }

    /// Withdraws the turns that have ended, and opens those that the chart has invoked.
    pub fn track_turns(&mut self) {
        for index in 0..self.run.turns.len() {
            if !self.run.wants(self.run.turns[index].id) {
                for Message { key, by, .. } in std::mem::take(&mut self.run.turns[index].messages) {
                    self.conclude_steer(&key, &by, Outcome::TooLate);
                }
            }
        }
        let run = &mut *self.run;
        for turn in std::mem::take(&mut run.turns) {
            if run.wants(turn.id) || turn.hold.is_some() {
                run.turns.push(turn);
            } else if turn.begun {
                run.await_stop(turn.speaker.workspace, turn.id, self.now);
            }
        }
        run.prune_conversations();
        for index in 0..run.machine.invocations.len() {
            let (id, place) =
                (run.machine.invocations[index].id, run.machine.invocations[index].place);
            if let Some(Invoke::Agent { name, continues, .. }) =
                &run.machine.state(self.definition, place).invoke
                && run.wants(id)
                && run.turns.iter().all(|turn| turn.id != id)
                && let Some(speaker) = Speaker::at(&run.machine, self.definition, place, name)
            {
                run.converse(id, speaker.clone(), *continues);
                run.budget.turns += 1;
                let (again, hold, messages, spent) = Default::default();
                run.turns.push(Turn {
                    id,
                    place,
                    speaker,
                    attempt: 1,
                    begun: false,
                    prompted: false,
                    picks: 0,
                    again,
                    hold,
                    messages,
                    spent,
                });
            }
        }
    }
}
