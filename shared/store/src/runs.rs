//! Run items.

use sprag_protocol::{RunId, Time};

use crate::{
    Error, Store, compress, decompress,
    indexes::{position, shard},
    item::{Item, LARGEST_BODY, key, number, text},
    transport::{Query, Range},
};

/// How much of an item a run may fill.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    /// All but a reserve, so that a run which has grown too large can still be ended and retried.
    Usual,
    /// The reserve too.
    All,
}

const RESERVE: usize = 40_000;

/// A run as it is stored.
#[derive(Clone, Debug, PartialEq)]
pub struct RunItem {
    /// The run's id.
    pub id: RunId,
    /// The number of its last step.
    pub seq: u64,
    /// Its state, as one line.
    pub state: Vec<u8>,
    /// Its newest history entries, each ended by a newline.
    pub tail: Vec<u8>,
    /// When `wake` should look at it.
    pub due_at: Option<Time>,
}

/// What the listings know of a run. Each change to it costs a write to an index.
#[derive(Clone, Copy, Debug)]
pub struct Listed<'a> {
    /// Its workflow's name.
    pub workflow: &'a str,
    /// Its status.
    pub status: &'a str,
    /// When it started.
    pub started_at: Time,
    /// Since when it has had an open gate.
    pub waiting_since: Option<Time>,
}

/// How a conditional write went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub enum Saved {
    /// It is on disk.
    Yes,
    /// The run is not as it was loaded. The other writer may have been an earlier try at this very
    /// write whose reply was lost, so load it and apply the input again.
    Raced,
}

impl Store {
    /// Reads a run.
    pub async fn load(&self, id: RunId) -> Result<Option<RunItem>, Error> {
        let Some(item) = self.get(id, "run").await? else { return Ok(None) };
        let mut state = decompress(item.body()?)?;
        let end = state
            .iter()
            .position(|byte| *byte == b'\n')
            .ok_or_else(|| Error::Damaged("it has no state".into()))?;
        let tail = state.split_off(end + 1);
        state.pop();
        Ok(Some(RunItem { id, seq: item.number("seq")?, state, tail, due_at: item.time("due_at") }))
    }

    /// Writes a run if the stored one is at step `expected`, or is absent where that is 0.
    pub async fn save(
        &self,
        run: &RunItem,
        expected: u64,
        listed: Listed<'_>,
        room: Room,
    ) -> Result<Saved, Error> {
        let Listed { workflow, status, started_at, waiting_since } = listed;
        let body = compress(&[&run.state[..], b"\n", &run.tail].concat());
        let limit = LARGEST_BODY - if room == Room::Usual { RESERVE } else { 0 };
        if body.len() > limit {
            return Err(Error::TooLarge { size: body.len(), limit });
        }
        let item = Item::new(run.id, "run")
            .with_body(body)
            .with("seq", Some(number(run.seq)))
            .with("shard", Some(text(shard(&run.id.to_string()))))
            .with("started", Some(text(position(started_at, run.id))))
            .with("workflow", Some(text(workflow)))
            .with("status", Some(text(status)))
            .with("waiting", waiting_since.map(|since| text(position(since, run.id))))
            .with("due_at", run.due_at.map(|due| number(due.timestamp_millis())));
        self.table.put(item.0, Some(expected)).await
    }

    /// Deletes a run and all that belongs to it. The run item goes last, so that one which was
    /// half deleted is still due.
    pub async fn purge(&self, id: RunId) -> Result<(), Error> {
        let own = Query::new(id, Range::Above(text("\u{1}")));
        let mut after = None;
        loop {
            let (page, next) = self.table.query(&own, after, 100).await?;
            for item in page.into_iter().map(Item) {
                let sort = item.text("sk")?;
                if sort != "run" {
                    let _ = self.table.delete(key(id, sort), None).await?;
                }
            }
            if next.is_none() {
                return self.table.delete(key(id, "run"), None).await.map(drop);
            }
            after = next;
        }
    }
}
