//! Items that are not runs: tokens, deliveries, subjects, queues, transcripts and the like.

use crate::{
    Error, Saved, Store, compress, decompress,
    indexes::shard_of,
    item::{Item, LARGEST_BODY, key, number, text},
    transport::{Query, Range},
};

/// Some bytes under a key.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    /// A run's id, so that it is deleted with the run; else text whose first character is no
    /// hexadecimal digit, so that it is never taken for one.
    pub partition: String,
    /// Its name within the partition.
    pub sort: String,
    /// How many times it has been written. A new record has 0.
    pub version: u64,
    /// What it holds.
    pub body: Vec<u8>,
    /// When `wake` should look at it. One in a run's partition has none.
    pub due_at: Option<sprag_protocol::Time>,
}

/// The records of one partition whose names lie between two, both included.
#[derive(Clone, Copy, Debug)]
pub struct Span<'a> {
    /// The partition.
    pub partition: &'a str,
    /// The lowest name.
    pub from: &'a str,
    /// The highest name.
    pub to: &'a str,
    /// Whether to read from the highest down.
    pub backwards: bool,
}

impl<'a> Span<'a> {
    /// A whole partition, in order.
    pub fn all(partition: &'a str) -> Self {
        Self { partition, from: "\u{1}", to: "\u{10ffff}", backwards: false }
    }
}

impl Record {
    /// A record that has not been written.
    pub fn new(partition: impl Into<String>, sort: impl Into<String>, body: Vec<u8>) -> Self {
        Self { partition: partition.into(), sort: sort.into(), version: 0, body, due_at: None }
    }

    fn read(item: Item) -> Result<Self, Error> {
        let item = item.readable()?;
        Ok(Self {
            partition: item.text("pk")?.to_owned(),
            sort: item.text("sk")?.to_owned(),
            version: item.number("seq")?,
            body: decompress(item.body()?)?,
            due_at: item.time("due_at"),
        })
    }

    fn item(&self) -> Result<Item, Error> {
        let body = compress(&self.body);
        if body.len() > LARGEST_BODY {
            return Err(Error::TooLarge { size: body.len(), limit: LARGEST_BODY });
        }
        Ok(Item::new(&self.partition, &self.sort)
            .with_body(body)
            .with("seq", Some(number(self.version + 1)))
            .with("shard", self.due_at.map(|_| text(shard_of(&self.partition, &self.sort))))
            .with("due_at", self.due_at.map(|due| number(due.timestamp_millis()))))
    }
}

impl Store {
    /// Reads a record.
    pub async fn record(&self, partition: &str, sort: &str) -> Result<Option<Record>, Error> {
        self.get(partition, sort).await?.map(Record::read).transpose()
    }

    /// The first `most` records of a span.
    pub async fn records(&self, span: Span<'_>, most: usize) -> Result<Vec<Record>, Error> {
        let query = Query {
            backwards: span.backwards,
            ..Query::new(span.partition, Range::Between(text(span.from), text(span.to)))
        };
        self.query(query, most).await?.into_iter().map(Record::read).collect()
    }

    /// Writes a record if the stored one has its version, or is absent where that is 0, and then
    /// counts that write in it.
    pub async fn write(&self, record: &mut Record) -> Result<Saved, Error> {
        let saved = self.table.put(record.item()?.0, Some(record.version)).await?;
        record.version += u64::from(saved == Saved::Yes);
        Ok(saved)
    }

    /// Writes a record whatever is stored.
    pub async fn overwrite(&self, record: &Record) -> Result<(), Error> {
        self.put(record.item()?).await
    }

    /// Deletes a record if it has this version, or with none whatever it has.
    pub async fn erase(
        &self,
        partition: &str,
        sort: &str,
        version: Option<u64>,
    ) -> Result<Saved, Error> {
        self.table.delete(key(partition, sort), version).await
    }
}
