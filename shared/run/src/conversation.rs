//! Which conversation each turn speaks in, and the notices that a conversation is owed.

use serde::{Deserialize, Serialize};
use sprag_chart::{Speaker, Stored};
use sprag_protocol::{InvocationId, turn::Notice};

use crate::Run;

/// An agent's latest conversation. Its words are in the workspace's volume, not here.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Conversation {
    pub id: u64,
    pub speaker: Speaker,
    /// The last turn to speak in it.
    pub turn: InvocationId,
    /// Whether a prompt has reached it.
    pub spoken: bool,
    /// Answers that the harness has not acknowledged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notices: Vec<(InvocationId, Notice<Stored>)>,
}

/// An agent that abandons every call must not make its run grow without end.
const MOST_NOTICES: usize = 16;

impl Conversation {
    pub fn owe(&mut self, turn: InvocationId, notice: Notice<Stored>) {
        if self.notices.len() == MOST_NOTICES {
            self.notices.remove(0);
        }
        self.notices.push((turn, notice));
    }
}

impl Run {
    /// Gives `turn` its agent's conversation if it `continues` and no open turn is in it, and
    /// else a new one.
    pub(crate) fn converse(&mut self, turn: InvocationId, speaker: Speaker, continues: bool) {
        let open = |id: InvocationId| id != turn && self.turns.iter().any(|other| other.id == id);
        let free = |one: &Conversation| one.speaker == speaker && !open(one.turn);
        match self.conversations.iter_mut().rev().find(|one| free(one) && one.spoken && continues) {
            Some(latest) => latest.turn = turn,
            None => {
                self.conversations.retain(|one| !free(one) && one.turn != turn);
                self.conversed += 1;
                let id = self.conversed;
                self.conversations.push(Conversation {
                    id,
                    speaker,
                    turn,
                    spoken: false,
                    notices: Vec::new(),
                });
            }
        }
    }

    /// The conversation that `turn` was the last to speak in.
    pub(crate) fn conversation_of(&mut self, turn: InvocationId) -> Option<&mut Conversation> {
        self.conversations.iter_mut().find(|one| one.turn == turn)
    }

    /// Forgets the conversations that no turn can continue.
    pub(crate) fn prune_conversations(&mut self) {
        let (machine, active) = (&self.machine, self.is_active());
        self.conversations.retain(|Conversation { speaker, .. }| {
            let open = machine
                .workspace(speaker.workspace)
                .is_some_and(|workspace| workspace.place.is_some());
            active && open && machine.runs(speaker.instance)
        });
    }
}
