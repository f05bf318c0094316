//! Run items.

use sprag_protocol::{RunId, Time};

use crate::{
    Error, Store, failed_to,
    indexes::{position, shard},
    item::{Item, LARGEST_BODY, compress, decompress, key, number, text},
};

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
    ) -> Result<Saved, Error> {
        let Listed { workflow, status, started_at, waiting_since } = listed;
        let body = compress(&[&run.state[..], b"\n", &run.tail].concat());
        if body.len() > LARGEST_BODY {
            return Err(Error::TooLarge(body.len()));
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
        self.put_if(item, expected).await
    }

    pub(crate) async fn put_if(&self, item: Item, expected: u64) -> Result<Saved, Error> {
        let request = self.client.put_item().table_name(&self.table).set_item(Some(item.0));
        let request = match expected {
            0 => request.condition_expression("attribute_not_exists(pk)"),
            _ => request
                .condition_expression("seq = :seq")
                .expression_attribute_values(":seq", number(expected)),
        };
        match request.send().await {
            Ok(_) => Ok(Saved::Yes),
            Err(error)
                if error
                    .as_service_error()
                    .is_some_and(|error| error.is_conditional_check_failed_exception()) =>
            {
                Ok(Saved::Raced)
            }
            Err(error) => Err(failed_to("save an item")(error)),
        }
    }

    /// Deletes a run and all that belongs to it. The run item goes last, so that one which was
    /// half deleted is still due.
    pub async fn purge(&self, id: RunId) -> Result<(), Error> {
        let own = self
            .client
            .query()
            .key_condition_expression("pk = :pk")
            .expression_attribute_values(":pk", text(id.to_string()));
        let items =
            self.query(own.projection_expression("sk").consistent_read(true), usize::MAX).await?;
        let mut keys = items.iter().map(|item| item.text("sk")).collect::<Result<Vec<_>, _>>()?;
        keys.sort_by_key(|sort| *sort == "run");
        for sort in keys {
            let request =
                self.client.delete_item().table_name(&self.table).set_key(Some(key(id, sort)));
            request.send().await.map_err(failed_to("delete an item"))?;
        }
        Ok(())
    }
}
