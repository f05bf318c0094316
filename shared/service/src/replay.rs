//! Taking a run's steps again, from its history.

mod script;

use std::sync::Arc;

use chrono::TimeDelta;
use schemars::JsonSchema;
use serde::Serialize;
use sprag_chart::{Definition, Values};
use sprag_protocol::{RunId, api};
use sprag_run::{Entry, Known, Moved, Need, Refusal, Run, step};

use self::script::Script;
use crate::{Error, Service, Snapshot};

/// Leaves time to reply before a gateway gives up on the function.
const PATIENCE: TimeDelta = TimeDelta::seconds(20);
const ENTRIES_AT_ONCE: usize = 500;

/// How far a run's history replays.
#[derive(Serialize, JsonSchema)]
pub struct Replay {
    /// How many steps the run has taken.
    pub steps: u64,
    /// How many of them, from the first, gave the same result again.
    pub verified: u64,
    /// Why that is fewer than were asked for.
    pub stopped: Option<String>,
    /// The run as it was after the last of those.
    pub run: Option<api::Run>,
    /// Those steps as a file for `sprag test`, if that was asked for.
    pub scenario: Option<String>,
}

struct Replayer {
    snapshot: Snapshot,
    known: Known,
    /// The run so far, and the definition that it then has.
    reached: Option<(Run, Arc<Definition>)>,
    script: Option<Script>,
}

impl Service {
    /// Takes a run's steps again up to step `to`, or all of them, and saves nothing.
    pub async fn replay(
        &self,
        id: RunId,
        to: Option<u64>,
        scenario: bool,
    ) -> Result<Replay, Error> {
        let (deadline, snapshot) = (self.now() + PATIENCE, self.look(id).await?);
        let (steps, to) = (snapshot.seq(), to.unwrap_or(snapshot.seq()));
        if !(1..=steps).contains(&to) {
            return Err(Error::invalid(format!(
                "the run has no step {to}; its steps are 1 to {steps}"
            )));
        }
        let script = scenario.then(Script::default);
        let mut replayer = Replayer { snapshot, known: Known::default(), reached: None, script };
        let mut stopped = None;
        while replayer.seq() < to && stopped.is_none() {
            let most = ENTRIES_AT_ONCE.min((to - replayer.seq()) as usize);
            replayer.known.values = Values::default();
            for entry in replayer.snapshot.entries(replayer.seq(), most).await? {
                stopped = match self.now() < deadline {
                    true => {
                        replayer.take(&entry).await?.map(|why| format!("step {} {why}", entry.seq))
                    }
                    false => {
                        Some(format!("the replay stopped after {} seconds", PATIENCE.num_seconds()))
                    }
                };
                if stopped.is_some() {
                    break;
                }
            }
        }
        let (verified, Replayer { mut snapshot, reached, script, .. }) = (replayer.seq(), replayer);
        let mut run = None;
        if let Some((then, definition)) = &reached {
            run = Some(snapshot.read(|_, _, known| then.view(definition, &known.values)).await?);
            if verified == steps && *then != snapshot.loaded.run {
                stopped = Some("the saved run is not the one that its history leads to".to_owned());
            }
        }
        let scenario = script.zip(run.as_ref()).map(|(script, run)| script.finish(run));
        Ok(Replay { steps, verified, stopped, run, scenario })
    }

    /// The run as it was after step `seq`.
    pub async fn run_at(&self, id: RunId, seq: u64) -> Result<api::Run, Error> {
        let Replay { stopped, run, .. } = self.replay(id, Some(seq), false).await?;
        let why = format!(
            "the run cannot be shown at step {seq}: {}",
            stopped.as_deref().unwrap_or_default()
        );
        run.filter(|_| stopped.is_none())
            .ok_or_else(|| Error::new(axum::http::StatusCode::CONFLICT, why))
    }
}

impl Replayer {
    fn seq(&self) -> u64 {
        self.reached.as_ref().map_or(0, |(run, _)| run.seq)
    }

    async fn definition(&self, hash: &String) -> Result<Arc<Definition>, Error> {
        let found = self.snapshot.service.definition(hash).await?;
        found.ok_or_else(|| Error::damaged("the run's definition", "it is not in the table"))
    }

    /// Takes one step again, or says how it went otherwise.
    async fn take(&mut self, entry: &Entry) -> Result<Option<String>, Error> {
        let definition = match &self.reached {
            Some((_, definition)) => definition.clone(),
            None => self.definition(&entry.definition).await?,
        };
        let before = self.reached.as_ref().map(|(run, _)| run);
        let run = loop {
            let refusal = match step(&definition, before, &entry.input, entry.at, &mut self.known) {
                Ok(Some(Moved { run, entry: again, tasks, .. })) if again == *entry => {
                    let noted = self
                        .script
                        .as_mut()
                        .map(|script| script.note(&definition, entry, &run, &tasks, &self.known));
                    match noted {
                        Some(Err(refusal)) => refusal,
                        _ => break run,
                    }
                }
                Ok(Some(Moved { entry: again, .. })) => {
                    let outline =
                        |one: &Entry| format!("{} in [{}]", one.digest, one.states.join(", "));
                    return Ok(Some(format!(
                        "now gives {}, and gave {}",
                        outline(&again),
                        outline(entry)
                    )));
                }
                Ok(None) => return Ok(Some("now changes nothing".to_owned())),
                Err(refusal) => refusal,
            };
            match refusal {
                // All that earlier steps settled is known. The store would tell of later ones too.
                Refusal::Needs(Need::Settled(name)) => drop(self.known.settled.insert(name, None)),
                Refusal::Needs(need) => {
                    self.snapshot
                        .service
                        .supply(&self.snapshot.loaded, need, &mut self.known)
                        .await?
                }
                refusal => return Ok(Some(format!("is now refused: {refusal}"))),
            }
        };
        self.known.settled.extend(entry.settled.iter().map(|one| (one.name, Some(one.clone()))));
        let same = run.definition == definition.hash;
        let definition = if same { definition } else { self.definition(&run.definition).await? };
        self.reached = Some((run, definition));
        Ok(None)
    }
}
