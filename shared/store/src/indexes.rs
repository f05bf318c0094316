//! Finding runs without a scan. Every index is sharded by the first character of the run's id.

use aws_sdk_dynamodb::{operation::query::builders::QueryFluentBuilder, types::AttributeValue};
use futures::future::try_join_all;
use sprag_protocol::{RunId, Time};

use crate::{
    Error, Store,
    item::{Item, number, text},
};

#[derive(Clone, Copy)]
pub(crate) struct Index {
    pub name: &'static str,
    /// The sort key. A run that lacks it is not in the index.
    pub key: &'static str,
    /// What it holds beside keys.
    pub includes: &'static [&'static str],
}

const DUE: Index = Index { name: "due", key: "due_at", includes: &[] };
const STARTED: Index = Index { name: "started", key: "started", includes: &["workflow", "status"] };
const WAITING: Index = Index { name: "waiting", key: "waiting", includes: &[] };
const IDS: Index = Index { name: "ids", key: "pk", includes: &[] };
pub(crate) const INDEXES: [Index; 4] = [DUE, STARTED, WAITING, IDS];

const SHARDS: &str = "0123456789abcdef";

/// A list of runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Listing {
    /// Newest first, and only those with this workflow and status where they are given.
    Runs {
        /// The workflow's name.
        workflow: Option<String>,
        /// The status.
        status: Option<String>,
    },
    /// Those with an open gate, longest waiting first.
    Waiting,
}

/// A run in a listing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Found {
    /// Its place there.
    pub position: String,
    /// Its id.
    pub id: RunId,
    /// Its workflow's name, where the listing holds that.
    pub workflow: String,
}

impl Found {
    /// The time that its listing goes by.
    pub fn time(&self) -> Option<Time> {
        Time::from_timestamp_millis(i64::from_str_radix(self.position.get(..12)?, 16).ok()?)
    }
}

/// Something that `wake` has work to do on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Due {
    /// A run.
    Run(RunId),
    /// A record, by its partition and its name.
    Record(String, String),
}

pub(crate) fn shard(id: &str) -> String {
    id.chars().take(1).collect()
}

/// Spreads records evenly, by FNV-1a.
pub(crate) fn shard_of(partition: &str, sort: &str) -> String {
    let hash = partition
        .bytes()
        .chain(sort.bytes())
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    format!("{:x}", (hash >> 16) % 16)
}

/// Sorts by time, and differs between runs.
pub(crate) fn position(time: Time, id: RunId) -> String {
    format!("{:012x}{}", time.timestamp_millis(), id.short())
}

fn run_of(item: &Item) -> Result<RunId, Error> {
    item.text("pk")?.parse().map_err(|_| Error::Damaged("an indexed item is not a run".into()))
}

impl Store {
    /// Up to `most` runs after the position `after`, each with its own position.
    pub async fn list(
        &self,
        listing: Listing,
        after: Option<&str>,
        most: usize,
    ) -> Result<Vec<Found>, Error> {
        let forward = listing == Listing::Waiting;
        let (index, condition) =
            if forward { (WAITING, "#key > :key") } else { (STARTED, "#key < :key") };
        let after = after.unwrap_or(if forward { "0" } else { "g" });
        let wanted = match &listing {
            Listing::Runs { workflow, status } => vec![("workflow", workflow), ("status", status)],
            Listing::Waiting => Vec::new(),
        };
        let wanted: Vec<_> =
            wanted.into_iter().filter_map(|(name, value)| Some((name, value.as_ref()?))).collect();
        let filter = wanted
            .iter()
            .map(|(name, _)| format!("#{name} = :{name}"))
            .reduce(|all, one| all + " AND " + &one);
        let items = self.every_shard(most, |shard| {
            let query =
                self.in_shard(index, shard, condition, text(after)).scan_index_forward(forward);
            wanted.iter().fold(
                query.set_filter_expression(filter.clone()),
                |query, (name, value)| {
                    query
                        .expression_attribute_names(format!("#{name}"), *name)
                        .expression_attribute_values(format!(":{name}"), text(*value))
                },
            )
        });
        let read = |item: &Item| {
            let workflow = item.text("workflow").unwrap_or_default().to_owned();
            Ok(Found { position: item.text(index.key)?.to_owned(), id: run_of(item)?, workflow })
        };
        let mut runs = items.await?.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
        runs.sort();
        if !forward {
            runs.reverse();
        }
        runs.truncate(most);
        Ok(runs)
    }

    /// What is due by `time`, earliest first: up to `most` from each shard.
    pub async fn due(&self, time: Time, most: usize) -> Result<Vec<(Time, Due)>, Error> {
        let items = self.every_shard(most, |shard| {
            self.in_shard(DUE, shard, "#key <= :key", number(time.timestamp_millis()))
        });
        let read = |item: &Item| {
            let (partition, sort) = (item.text("pk")?, item.text("sk")?);
            let due = partition
                .parse()
                .map_or_else(|_| Due::Record(partition.to_owned(), sort.to_owned()), Due::Run);
            Ok((item.time(DUE.key).unwrap_or(time), due))
        };
        let mut runs = items.await?.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
        runs.sort();
        Ok(runs)
    }

    /// Up to `most` runs whose ids start with `prefix`, which is not empty.
    pub async fn find(&self, prefix: &str, most: usize) -> Result<Vec<RunId>, Error> {
        let query = self.in_shard(IDS, shard(prefix), "begins_with(#key, :key)", text(prefix));
        self.query(query, most).await?.iter().map(run_of).collect()
    }

    fn in_shard(
        &self,
        index: Index,
        shard: String,
        condition: &str,
        key: AttributeValue,
    ) -> QueryFluentBuilder {
        self.client
            .query()
            .index_name(index.name)
            .key_condition_expression(format!("#shard = :shard AND {condition}"))
            .expression_attribute_names("#shard", "shard")
            .expression_attribute_names("#key", index.key)
            .expression_attribute_values(":shard", text(shard))
            .expression_attribute_values(":key", key)
    }

    async fn every_shard(
        &self,
        most: usize,
        query: impl Fn(String) -> QueryFluentBuilder,
    ) -> Result<Vec<Item>, Error> {
        let shards =
            try_join_all(SHARDS.chars().map(|shard| self.query(query(shard.into()), most))).await?;
        Ok(shards.into_iter().flatten().collect())
    }
}
