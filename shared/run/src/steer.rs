//! A person's interventions: messages, stopping a turn, pausing and resuming.

use serde_json::json;
use sprag_chart::{Stored, digest};
use sprag_protocol::{
    InvocationId,
    sandbox::Again,
    steer::{Action, Message, Outcome},
};

use crate::{Known, Name, Refusal, Run, Settled, step::Stepper};

const MOST_MESSAGES: usize = 16;

fn name(key: &str) -> Name {
    Name::Steer(u64::from_str_radix(&digest(key.as_bytes())[..13], 16).expect("it is hexadecimal"))
}

impl Run {
    /// What has become of the intervention with this key, if there was one.
    pub fn steered(&self, known: &Known, key: &str) -> Result<Option<Outcome>, Refusal> {
        if self.turns.iter().flat_map(|turn| &turn.messages).any(|message| message.key == key) {
            return Ok(Some(Outcome::Queued));
        }
        Ok(known.recall(name(key))?.and_then(|settled| settled.outcome))
    }
}

impl Stepper<'_> {
    pub fn steer(
        &mut self,
        action: Action,
        turn: Option<InvocationId>,
        message: Message<Stored>,
    ) -> Result<(), Refusal> {
        let key = &message.key;
        let says = self
            .known
            .values
            .get(&message.text)?
            .as_str()
            .is_some_and(|text| !text.trim().is_empty());
        if !(1..=64).contains(&key.len()) {
            return Err(Refusal::invalid("`key` is 1 to 64 bytes"));
        } else if says != matches!(action, Action::Message | Action::Interrupt) {
            return Err(Refusal::invalid("a message has `text`, and nothing else does"));
        } else if self.run.steered(self.known, key)?.is_some() {
            return Ok(());
        }
        self.intervene(action, turn, message)
    }

    /// Carries out an intervention that is known to be new.
    pub fn intervene(
        &mut self,
        action: Action,
        turn: Option<InvocationId>,
        message: Message<Stored>,
    ) -> Result<(), Refusal> {
        let Message { key, by, .. } = &message;
        let open: Vec<_> = self
            .run
            .open_turns()
            .map(|one| one.id)
            .filter(|id| turn.is_none_or(|turn| turn == *id))
            .collect();
        match (action, &open[..]) {
            (Action::Pause, _) if self.run.is_active() => {
                self.conclude_steer(key, by, Outcome::Applied);
                self.pause(format!("{by} paused it"));
            }
            (_, []) => self.conclude_steer(key, by, Outcome::TooLate),
            (Action::Stop, [id]) => {
                self.conclude_steer(key, by, Outcome::Applied);
                return self.fault(*id, &format!("was stopped by {by}"));
            }
            (_, [id]) => {
                let messages = &mut self.run.turn_mut(*id).expect("the turn is open").messages;
                if messages.len() >= MOST_MESSAGES {
                    return Err(Refusal::Conflict(format!(
                        "{MOST_MESSAGES} messages are waiting for this agent already"
                    )));
                }
                messages.push(message);
            }
            _ => {
                let ids: Vec<_> = open.iter().map(ToString::to_string).collect();
                return Err(Refusal::Conflict(format!(
                    "several turns are open; name one of: {}",
                    ids.join(", ")
                )));
            }
        }
        Ok(())
    }

    pub fn conclude_steer(&mut self, key: &str, by: &str, outcome: Outcome) {
        self.feed.push(json!({ "type": "steer", "key": key, "by": by, "outcome": outcome }));
        self.settled.push(Settled { outcome: Some(outcome), ..Settled::bare(name(key)) });
    }

    /// Withdraws every turn from the orders. Each goes on in its conversation on resuming.
    pub fn pause(&mut self, reason: String) {
        if self.run.paused.is_some() {
            return;
        }
        self.feed.push(json!({ "type": "paused", "reason": reason }));
        self.run.paused = Some(reason);
        let begun = self.run.open_turns().filter(|turn| turn.begun);
        for (id, workspace) in
            begun.map(|turn| (turn.id, turn.speaker.workspace)).collect::<Vec<_>>()
        {
            self.run.await_stop(workspace, id, self.now);
            self.run.turn_mut(id).expect("the turn is open").run_again(Again::Resume);
        }
    }
}
