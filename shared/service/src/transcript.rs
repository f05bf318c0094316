//! Storing and reading transcripts.
//!
//! A transcript is a chain of records in its run's partition, each named by its first event's
//! `seq` and written only if that name is free. So one write both numbers a batch and commits it.

mod interventions;
mod read;

use std::{collections::BTreeMap, time::Duration};

use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use sprag_protocol::{
    RunId, SandboxId, WorkspaceId,
    transcript::{Batch, Body, Event, MAX_BATCH, MAX_EVENT, live::Frame},
};
use sprag_run::Refusal;
use sprag_store::Span;

use crate::{Error, Service, Snapshot, records::Held};

const MOST_RACES: u32 = 12;
const BACK_OFF: Duration = Duration::from_millis(10);

/// One record of the chain.
#[derive(Default, Serialize, Deserialize)]
struct Link {
    marks: Marks,
    items: Vec<Event>,
}

/// How far the transcript has got, up to and including one record.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Marks {
    /// The last event.
    seq: u64,
    /// The last step of the run whose interventions are in it.
    step: u64,
    /// The generation and the batch number that each workspace last stored.
    batches: BTreeMap<WorkspaceId, (u32, u64)>,
}

fn name(first: u64) -> String {
    format!("transcript#{first:020}")
}

impl Service {
    /// Stores a sandbox's batch unless it repeats one, and returns the transcript's last `seq`.
    /// A sandbox that was told to end may still send its last words.
    pub async fn store_transcript(
        &self,
        run: RunId,
        sandbox: SandboxId,
        Batch { number, mut items }: Batch,
    ) -> Result<u64, Error> {
        if items.iter().any(|event| matches!(event.body, Body::Intervention { .. })) {
            return Err(Error::invalid("only sprag records interventions"));
        }
        items.retain(|event| !event.body.is_fleeting());
        let sizes: Vec<_> = items.iter_mut().map(|event| event.cut(MAX_EVENT)).collect();
        if sizes.iter().sum::<usize>() > MAX_BATCH || sizes.iter().any(|size| *size > MAX_EVENT) {
            return Err(Error::invalid(format!(
                "a batch holds at most {MAX_BATCH} bytes, and an event {MAX_EVENT}; send smaller ones"
            )));
        }
        let mut snapshot = self.look(run).await?;
        if !snapshot.loaded.run.has_workspace(sandbox.workspace) {
            return Err(Refusal::Superseded.into());
        }
        snapshot.append(Some((sandbox, number, items))).await
    }

    /// Up to `most` records whose first events lie between two `seq`s.
    async fn links(
        &self,
        run: RunId,
        (from, to): (u64, u64),
        backwards: bool,
        most: usize,
    ) -> Result<Vec<Link>, Error> {
        let (partition, from, to) = (&run.to_string(), &name(from), &name(to));
        let held = self.fetch_all(Span { partition, from, to, backwards }, most).await?;
        Ok(held.into_iter().map(|held| held.value).collect())
    }

    async fn marks(&self, run: RunId) -> Result<Marks, Error> {
        Ok(self.links(run, (0, u64::MAX), true, 1).await?.pop().unwrap_or_default().marks)
    }

    /// The `seq` of a transcript's last event, or 0.
    pub(crate) async fn transcript_end(&self, run: RunId) -> Result<u64, Error> {
        Ok(self.marks(run).await?.seq)
    }
}

impl Snapshot {
    /// Copies new interventions from the run's history to its transcript. Whatever this fails to
    /// copy goes in with the next batch.
    pub async fn record_interventions(&mut self) {
        if let Err(error) = self.append(None).await {
            tracing::warn!(%error, "an intervention is not yet in the transcript");
        }
    }

    async fn append(&mut self, batch: Option<(SandboxId, u64, Vec<Event>)>) -> Result<u64, Error> {
        let (service, run) = (self.service.clone(), self.loaded.item.id);
        let (mut marks, mut races) = (service.marks(run).await?, 0);
        let mut wrote = false;
        loop {
            let mut link = Link { marks: marks.clone(), items: Vec::new() };
            (link.marks.step, link.items) = self.next_interventions(marks.step).await?;
            if let Some((sandbox, number, items)) = batch.as_ref().filter(|_| link.items.is_empty())
            {
                let mark = (sandbox.generation, *number);
                if link.marks.batches.insert(sandbox.workspace, mark) < Some(mark) {
                    link.items.clone_from(items);
                }
            }
            if link.items.is_empty() {
                break;
            }
            // A workspace that is newer than this reading of the run must keep its mark.
            if marks.step <= self.seq() {
                link.marks.batches.retain(|id, _| self.loaded.run.has_workspace(*id));
            }
            for event in &mut link.items {
                link.marks.seq += 1;
                (event.seq, event.run) = (link.marks.seq, run);
            }
            let mut held = Held::new(run.to_string(), name(marks.seq + 1), link);
            if service.keep(&mut held).await? {
                (marks, wrote) = (held.value.marks, true);
                continue;
            }
            races += 1;
            if races > MOST_RACES {
                return Err(Error::new(
                    StatusCode::TOO_MANY_REQUESTS,
                    "too many callers are writing this transcript; send the same request again",
                ));
            }
            tokio::time::sleep((service.parts.jitter)(BACK_OFF * races)).await;
            marks = service.marks(run).await?;
        }
        if wrote {
            service.tell_watchers(run, Frame::Stored { seq: marks.seq }).await;
        }
        Ok(marks.seq)
    }
}
