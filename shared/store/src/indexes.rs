//! Finding runs without a scan. Every index is sharded by the first character of the run's id.

use futures::future::try_join_all;
use sprag_protocol::{RunId, Time};

use crate::{
    Error, Store,
    item::{Item, number, text},
    transport::{Query, Range},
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

/// How many runs of each shard one request tries a filter on, so that its time has a bound.
const EFFORT: usize = 250;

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
    /// Up to `most` runs after the position `after`, and the position to go on from. With a filter,
    /// there can be few or none with more to come.
    pub async fn list(
        &self,
        listing: Listing,
        after: Option<&str>,
        most: usize,
    ) -> Result<(Vec<Found>, Option<String>), Error> {
        let forward = listing == Listing::Waiting;
        let after = text(after.unwrap_or(if forward { "0" } else { "g" }));
        let (index, range, wanted) = match listing {
            Listing::Runs { workflow, status } => {
                (STARTED, Range::Below(after), vec![("workflow", workflow), ("status", status)])
            }
            Listing::Waiting => (WAITING, Range::Above(after), Vec::new()),
        };
        let filter: Vec<_> =
            wanted.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let effort = if filter.is_empty() { usize::MAX } else { EFFORT };
        let query = Query { filter, backwards: !forward, ..index.query(range) };
        let (items, stops) = self.every_shard(query, most + 1, effort).await?;
        // Only as far as every shard has been searched is the listing whole.
        let stop = stops.iter().filter_map(|stop| stop.text(index.key).ok()).max();
        let read = |item: &Item| {
            let workflow = item.text("workflow").unwrap_or_default().to_owned();
            Ok(Found { position: item.text(index.key)?.to_owned(), id: run_of(item)?, workflow })
        };
        let mut runs = items.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
        runs.retain(|run| Some(run.position.as_str()) >= stop);
        runs.sort();
        if !forward {
            runs.reverse();
        }
        let next = if runs.len() > most { Some(runs[most - 1].position.as_str()) } else { stop };
        let next = next.map(str::to_owned);
        runs.truncate(most);
        Ok((runs, next))
    }

    /// What is due by `time`, earliest first: up to `most` from each shard.
    pub async fn due(&self, time: Time, most: usize) -> Result<Vec<(Time, Due)>, Error> {
        let query = DUE.query(Range::Below(number(time.timestamp_millis() + 1)));
        let (items, _) = self.every_shard(query, most, usize::MAX).await?;
        let read = |item: &Item| {
            let (partition, sort) = (item.text("pk")?, item.text("sk")?);
            let due = partition
                .parse()
                .map_or_else(|_| Due::Record(partition.to_owned(), sort.to_owned()), Due::Run);
            Ok((item.time(DUE.key).unwrap_or(time), due))
        };
        let mut runs = items.iter().map(read).collect::<Result<Vec<_>, Error>>()?;
        runs.sort();
        Ok(runs)
    }

    /// Up to `most` runs whose ids start with `prefix`, which is not empty.
    pub async fn find(&self, prefix: &str, most: usize) -> Result<Vec<RunId>, Error> {
        let query = Query {
            partition: shard(prefix),
            ..IDS.query(Range::Between(text(prefix), text(format!("{prefix}g"))))
        };
        self.query(query, most).await?.iter().map(run_of).collect()
    }

    /// What [`Self::search`] finds in each shard, and where it gave up.
    async fn every_shard(
        &self,
        query: Query,
        most: usize,
        effort: usize,
    ) -> Result<(Vec<Item>, Vec<Item>), Error> {
        let in_shard = |shard: char| {
            self.search(Query { partition: shard.into(), ..query.clone() }, most, effort)
        };
        let (items, stops): (Vec<_>, Vec<_>) =
            try_join_all(SHARDS.chars().map(in_shard)).await?.into_iter().unzip();
        Ok((items.into_iter().flatten().collect(), stops.into_iter().flatten().collect()))
    }
}

impl Index {
    fn query(self, range: Range) -> Query {
        Query { index: Some((self.name, self.key)), ..Query::new("", range) }
    }
}
