//! Records that hold JSON.

use serde::{Serialize, de::DeserializeOwned};
use sprag_protocol::Time;
use sprag_store::{Due, Record, Saved, Span};

use crate::{Error, Service};

/// A value, and the record that it was read from or will be written as.
pub(crate) struct Held<T> {
    pub value: T,
    pub record: Record,
}

impl<T: Serialize + DeserializeOwned> Held<T> {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>, value: T) -> Self {
        Self { value, record: Record::new(partition, sort, Vec::new()) }
    }

    pub fn due(mut self, due_at: Time) -> Self {
        self.record.due_at = Some(due_at);
        self
    }

    pub fn read(record: Record) -> Result<Self, Error> {
        let value =
            serde_json::from_slice(&record.body).map_err(|why| Error::damaged("a record", why))?;
        Ok(Self { value, record })
    }

    fn encode(&mut self) {
        self.record.body = serde_json::to_vec(&self.value).expect("records encode as JSON");
    }
}

impl Service {
    pub(crate) async fn fetch<T: Serialize + DeserializeOwned>(
        &self,
        partition: &str,
        sort: &str,
    ) -> Result<Option<Held<T>>, Error> {
        self.parts.store.record(partition, sort).await?.map(Held::read).transpose()
    }

    pub(crate) async fn fetch_all<T: Serialize + DeserializeOwned>(
        &self,
        span: Span<'_>,
        most: usize,
    ) -> Result<Vec<Held<T>>, Error> {
        self.parts.store.records(span, most).await?.into_iter().map(Held::read).collect()
    }

    /// Writes it unless it has changed since it was read, and says whether it did. The change may
    /// have been this very write, with its reply lost.
    pub(crate) async fn keep<T: Serialize + DeserializeOwned>(
        &self,
        held: &mut Held<T>,
    ) -> Result<bool, Error> {
        held.encode();
        let saved = self.parts.store.write(&mut held.record).await? == Saved::Yes;
        if let Some(due) = held.record.due_at.filter(|_| saved) {
            self.set_alarm(
                Due::Record(held.record.partition.clone(), held.record.sort.clone()),
                due,
            )
            .await;
        }
        Ok(saved)
    }

    /// Writes it whatever is stored.
    pub(crate) async fn put<T: Serialize + DeserializeOwned>(
        &self,
        mut held: Held<T>,
    ) -> Result<(), Error> {
        held.encode();
        Ok(self.parts.store.overwrite(&held.record).await?)
    }

    /// Deletes a record unless it has changed since it was read.
    pub(crate) async fn erase(&self, record: &Record) -> Result<bool, Error> {
        Ok(self.parts.store.erase(&record.partition, &record.sort, Some(record.version)).await?
            == Saved::Yes)
    }
}
