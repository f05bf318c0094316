//! Waiting for one of a workflow's slots.

use serde::{Deserialize, Serialize};
use sprag_chart::Definition;

use crate::{Effect, Refusal, Run, step::Stepper};

/// For a workflow with agents. One without spends nothing, and has no cap unless it sets one.
const CONCURRENT_RUNS: u64 = 50;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Slot {
    #[default]
    None,
    Queued,
    Held,
}

impl Run {
    /// How many runs of a workflow may be under way at once, if that is limited.
    pub fn concurrency(definition: &Definition) -> Option<u64> {
        definition
            .root()
            .limits
            .concurrent_runs
            .or((definition.agent_count() > 0).then_some(CONCURRENT_RUNS))
    }
}

impl Stepper<'_> {
    /// Holds back all of a run's work until it has a slot, where its workflow has a cap.
    pub fn queue(&mut self) {
        if self.run.is_active() && Run::concurrency(self.definition).is_some() {
            self.run.slot = Slot::Queued;
            self.run.outbox.add(Effect::AskForSlot, self.now);
        }
    }

    /// Its timers start from now, so that time in the queue times nothing out.
    pub fn admit_run(&mut self) -> Result<(), Refusal> {
        if self.run.slot != Slot::Queued || !self.run.is_active() {
            return Ok(());
        }
        self.run.slot = Slot::Held;
        self.drive(|step| step.retry().map(|()| None))
    }
}
