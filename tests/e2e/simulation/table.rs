//! DynamoDB at its least obliging: indexes that lag, and pages that are short or empty.

use std::collections::{BTreeMap, VecDeque};

use chrono::TimeDelta;
use futures::{FutureExt, future::BoxFuture};
use sprag_protocol::{RunId, Time};
use sprag_store::{
    Error, Saved,
    transport::{AttributeValue, Attributes, Page, Query, Range, Transport},
};

use super::{function::Function, world::State};

type Key = (String, String);

#[derive(Clone, Default)]
pub struct Table {
    pub items: BTreeMap<Key, Attributes>,
    indexed: BTreeMap<Key, Attributes>,
    /// Changes on their way to the indexes, in order.
    lagging: VecDeque<(Time, Key, Option<Attributes>)>,
}

/// Text that sorts as DynamoDB sorts the value.
fn sortable(value: &AttributeValue) -> String {
    value.as_s().cloned().unwrap_or_else(|number| format!("{:0>20}", number.as_n().unwrap()))
}

fn key_of(item: &Attributes) -> Key {
    (sortable(&item["pk"]), sortable(&item["sk"]))
}

fn size(item: Option<&Attributes>) -> usize {
    let length = |value: &AttributeValue| {
        value.as_b().map_or_else(
            |other| other.as_s().or(other.as_n()).unwrap().len(),
            |bytes| bytes.as_ref().len(),
        )
    };
    item.into_iter().flatten().map(|(name, value)| name.len() + length(value)).sum()
}

/// The larger of the item before and after, and then what changes in each index.
fn write_units(before: Option<&Attributes>, after: Option<&Attributes>) -> usize {
    let read = |name: &str| {
        [before, after].map(|item| {
            item.filter(|item| item.contains_key("shard")).and_then(|item| item.get(name))
        })
    };
    let index = |key: &str| match read(key) {
        [Some(old), Some(new)] if old != new => 2,
        [Some(_), Some(_)] => {
            usize::from(key == "started" && read("status")[0] != read("status")[1])
        }
        [old, new] => usize::from(old.is_some() || new.is_some()),
    };
    size(before).max(size(after)).div_ceil(1024).max(1)
        + ["due_at", "started", "waiting", "pk"].map(index).iter().sum::<usize>()
}

impl Table {
    /// When the first item is due. The look for failed deliveries recurs for ever, and can be left out.
    pub fn next_due(&self, recurring_too: bool) -> Option<Time> {
        let items = self.items.iter().filter(|(key, _)| recurring_too || key.0 != "redeliveries");
        let due = items.filter_map(|(_, item)| item.get("due_at")?.as_n().ok()?.parse().ok());
        due.min().and_then(Time::from_timestamp_millis)
    }

    /// The runs in the inbox.
    pub fn waiting(&self) -> Vec<RunId> {
        let waiting = self.items.iter().filter(|(_, item)| item.contains_key("waiting"));
        waiting.map(|(key, _)| key.0.parse().unwrap()).collect()
    }

    /// The stored runs, each with its workflow.
    pub fn runs(&self) -> impl Iterator<Item = (RunId, &str)> {
        let runs = self.items.iter().filter(|(key, _)| key.1 == "run");
        runs.map(|(key, item)| (key.0.parse().unwrap(), item["workflow"].as_s().unwrap().as_str()))
    }
}

impl State {
    fn write(&mut self, key: Key, item: Option<Attributes>, expected: Option<u64>) -> Saved {
        let stored = self
            .table
            .items
            .get(&key)
            .and_then(|item| item.get("seq"))
            .map_or(0, |seq| seq.as_n().unwrap().parse().unwrap());
        self.bill.write_units += write_units(self.table.items.get(&key), item.as_ref()) as f64;
        if expected.is_some_and(|expected| expected != stored) {
            return Saved::Raced;
        }
        let lag = TimeDelta::seconds(if self.mishap(4) { self.rng.i64(1..90) } else { 0 });
        let projected = item.as_ref().map(|item| {
            item.iter()
                .filter(|(name, _)| *name != "body")
                .map(|(name, value)| (name.clone(), value.clone()))
                .collect()
        });
        self.table.lagging.push_back((self.now + lag, key.clone(), projected));
        match item {
            Some(item) => self.table.items.insert(key, item),
            None => self.table.items.remove(&key),
        };
        Saved::Yes
    }

    fn query(&mut self, query: &Query, after: Option<&Attributes>, limit: usize) -> Page {
        while let Some((_, key, item)) = self.table.lagging.pop_front_if(|(at, ..)| *at <= self.now)
        {
            match item.filter(|item| item.contains_key("shard")) {
                Some(item) => self.table.indexed.insert(key, item),
                None => self.table.indexed.remove(&key),
            };
        }
        let limit = if self.mishap(5) { self.rng.usize(..=limit.min(2)) } else { limit };
        let (items, partition, sort) = match query.index {
            Some((_, sort)) => (&self.table.indexed, "shard", sort),
            None => (&self.table.items, "pk", "sk"),
        };
        let place = |item: &Attributes| Some((sortable(item.get(sort)?), key_of(item)));
        let in_range = |key: &String| match &query.range {
            Range::Between(low, high) => (&sortable(low)..=&sortable(high)).contains(&key),
            Range::Above(low) => *key > sortable(low),
            Range::Below(high) => *key < sortable(high),
        };
        let first = (
            if query.index.is_some() { String::new() } else { query.partition.clone() },
            String::new(),
        );
        let here = items
            .range(first..)
            .take_while(|(key, _)| query.index.is_some() || key.0 == query.partition);
        let here = here
            .map(|(_, item)| item)
            .filter(|item| item[partition].as_s() == Ok(&query.partition));
        let mut found: Vec<_> = here
            .filter_map(|item| Some((place(item)?, item)))
            .filter(|(place, _)| in_range(&place.0))
            .collect();
        found.sort_by(|a, b| if query.backwards { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) });
        if let Some(last) = after.and_then(place) {
            found.retain(|(place, _)| *place != last && (*place < last) == query.backwards);
        }
        let more = found.len() > limit;
        found.truncate(limit);
        let next = found.last().map(|(_, item)| *item).or(after).cloned().unwrap_or_default();
        let read =
            found.iter().map(|(_, item)| size(Some(item))).sum::<usize>().div_ceil(4096).max(1);
        self.bill.read_units += read as f64 / if query.index.is_some() { 2.0 } else { 1.0 };
        let passes = |item: &&Attributes| {
            query.filter.iter().all(|(name, value)| item[*name].as_s() == Ok(value))
        };
        (
            found.into_iter().map(|(_, item)| item).filter(passes).cloned().collect(),
            more.then_some(next),
        )
    }
}

fn or_failure<T>(result: Option<T>) -> Result<T, Error> {
    result.ok_or(Error::Unavailable {
        action: "answer",
        cause: "throttled, or the reply was lost".into(),
    })
}

impl Transport for Function {
    fn get(&self, key: Attributes) -> BoxFuture<'_, Result<Option<Attributes>, Error>> {
        let read = move |state: &mut State| {
            let item = state.table.items.get(&key_of(&key)).cloned();
            state.bill.read_units += size(item.as_ref()).div_ceil(4096).max(1) as f64;
            item
        };
        self.call(read).map(or_failure).boxed()
    }

    fn put(&self, item: Attributes, expected: Option<u64>) -> BoxFuture<'_, Result<Saved, Error>> {
        self.call(move |state| state.write(key_of(&item), Some(item.clone()), expected))
            .map(or_failure)
            .boxed()
    }

    fn delete(
        &self,
        key: Attributes,
        expected: Option<u64>,
    ) -> BoxFuture<'_, Result<Saved, Error>> {
        self.call(move |state| state.write(key_of(&key), None, expected)).map(or_failure).boxed()
    }

    fn query<'a>(
        &'a self,
        query: &'a Query,
        after: Option<Attributes>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Page, Error>> {
        self.call(move |state| state.query(query, after.as_ref(), limit)).map(or_failure).boxed()
    }
}
