//! All that the store asks of a table. Everything else in this crate is built on these calls.

use std::collections::HashMap;

pub use aws_sdk_dynamodb::types::AttributeValue;
use futures::future::BoxFuture;

use crate::{Error, Saved};

/// An item, or its key.
pub type Attributes = HashMap<String, AttributeValue>;

/// DynamoDB, or a simulation of it. After an error a write may have happened all the same, and a
/// write that is refused may have been refused by its own first try.
pub trait Transport: Send + Sync {
    /// Reads an item, consistently.
    fn get(&self, key: Attributes) -> BoxFuture<'_, Result<Option<Attributes>, Error>>;

    /// Writes an item. With `expected`, only if the stored one has that `seq`, or is absent for 0.
    fn put(&self, item: Attributes, expected: Option<u64>) -> BoxFuture<'_, Result<Saved, Error>>;

    /// Deletes an item. With `expected`, only if it has that `seq`.
    fn delete(&self, key: Attributes, expected: Option<u64>)
    -> BoxFuture<'_, Result<Saved, Error>>;

    /// Reads on from the key `after`, looking at no more than `limit` items.
    fn query<'a>(
        &'a self,
        query: &'a Query,
        after: Option<Attributes>,
        limit: usize,
    ) -> BoxFuture<'a, Result<Page, Error>>;
}

/// Some items, and where to go on from. There can be none with more to come.
pub type Page = (Vec<Attributes>, Option<Attributes>);

/// Some of the items of one partition.
#[derive(Clone, Debug)]
pub struct Query {
    /// An index's name and sort key, if it is not of the table itself. An index may lag.
    pub index: Option<(&'static str, &'static str)>,
    /// The partition, or in an index the shard.
    pub partition: String,
    /// Which sort keys.
    pub range: Range,
    /// Attributes that must have these values.
    pub filter: Vec<(&'static str, String)>,
    /// Whether it goes from the highest sort key down.
    pub backwards: bool,
}

/// Some sort keys.
#[derive(Clone, Debug)]
pub enum Range {
    /// From one to the other, both included.
    Between(AttributeValue, AttributeValue),
    /// After this one.
    Above(AttributeValue),
    /// Before this one.
    Below(AttributeValue),
}

impl Query {
    pub(crate) fn new(partition: impl ToString, range: Range) -> Self {
        Self {
            index: None,
            partition: partition.to_string(),
            range,
            filter: Vec::new(),
            backwards: false,
        }
    }
}
