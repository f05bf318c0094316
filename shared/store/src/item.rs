//! Attributes, keys and compression.

use std::{cell::RefCell, collections::HashMap, io::Read};

use sprag_protocol::Time;

use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::{
    Error, Store,
    transport::{AttributeValue, Query},
};

/// The version of everything that is stored. Any change to a stored shape raises it.
pub const FORMAT: u64 = 1;

/// DynamoDB's limit of 400 KB, less room for keys.
pub(crate) const LARGEST_BODY: usize = 390_000;

pub(crate) struct Item(pub HashMap<String, AttributeValue>);

pub(crate) fn text(value: impl Into<String>) -> AttributeValue {
    AttributeValue::S(value.into())
}

pub(crate) fn number(value: impl ToString) -> AttributeValue {
    AttributeValue::N(value.to_string())
}

pub(crate) fn key(
    partition: impl ToString,
    sort: impl Into<String>,
) -> HashMap<String, AttributeValue> {
    HashMap::from([("pk".to_owned(), text(partition.to_string())), ("sk".to_owned(), text(sort))])
}

/// A body as it is stored.
pub fn compress(bytes: &[u8]) -> Vec<u8> {
    thread_local! {
        // Making a context costs more than compressing a run.
        static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> =
            RefCell::new(zstd::bulk::Compressor::new(1).expect("level 1 exists"));
    }
    COMPRESSOR
        .with_borrow_mut(|compressor| compressor.compress(bytes))
        .expect("compressing in memory succeeds")
}

/// A stored body as it was.
pub fn decompress(bytes: &[u8]) -> Result<Vec<u8>, Error> {
    thread_local! {
        static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
    }
    let mut plain = Vec::new();
    let read = CONTEXT.with_borrow_mut(|context| {
        context.reset(ResetDirective::SessionOnly).expect("a session can always be reset");
        zstd::Decoder::with_context(bytes, context).read_to_end(&mut plain)
    });
    read.map(|_| plain).map_err(|error| Error::Damaged(error.to_string()))
}

impl Item {
    pub fn new(partition: impl ToString, sort: impl Into<String>) -> Self {
        Self(key(partition, sort)).with("format", Some(number(FORMAT)))
    }

    pub fn with(mut self, name: &str, value: Option<AttributeValue>) -> Self {
        self.0.extend(value.map(|value| (name.to_owned(), value)));
        self
    }

    pub fn with_body(self, body: Vec<u8>) -> Self {
        self.with("body", Some(AttributeValue::B(body.into())))
    }

    /// Refuses what a later release wrote.
    pub fn readable(self) -> Result<Self, Error> {
        match self.number("format")? {
            ..=FORMAT => Ok(self),
            newer => Err(Error::Newer(newer)),
        }
    }

    pub fn text(&self, name: &str) -> Result<&str, Error> {
        self.0
            .get(name)
            .and_then(|value| value.as_s().ok())
            .map(String::as_str)
            .ok_or_else(|| lacks(name))
    }

    pub fn number(&self, name: &str) -> Result<u64, Error> {
        self.0
            .get(name)
            .and_then(|value| value.as_n().ok()?.parse().ok())
            .ok_or_else(|| lacks(name))
    }

    pub fn time(&self, name: &str) -> Option<Time> {
        Time::from_timestamp_millis(self.number(name).ok()? as i64)
    }

    pub fn body(&self) -> Result<&[u8], Error> {
        self.0
            .get("body")
            .and_then(|value| value.as_b().ok())
            .map(AsRef::as_ref)
            .ok_or_else(|| lacks("body"))
    }
}

fn lacks(name: &str) -> Error {
    Error::Damaged(format!("it has no valid `{name}`"))
}

impl Store {
    pub(crate) async fn get(
        &self,
        partition: impl ToString,
        sort: impl Into<String>,
    ) -> Result<Option<Item>, Error> {
        self.table.get(key(partition, sort)).await?.map(|item| Item(item).readable()).transpose()
    }

    pub(crate) async fn put(&self, item: Item) -> Result<(), Error> {
        self.table.put(item.0, None).await.map(drop)
    }

    /// The first `most` items of a query.
    pub(crate) async fn query(&self, query: Query, most: usize) -> Result<Vec<Item>, Error> {
        Ok(self.search(query, most, usize::MAX).await?.0)
    }

    /// The same, but it gives up after looking at about `effort` items, and then names the last of
    /// those. A page can be empty with more to come.
    pub(crate) async fn search(
        &self,
        query: Query,
        most: usize,
        effort: usize,
    ) -> Result<(Vec<Item>, Option<Item>), Error> {
        let (mut items, mut after, mut pages, mut looked) = (Vec::new(), None, 0, 0);
        loop {
            // The limit counts what is read before a filter, so one that passes little is given more.
            let limit = (most - items.len()).saturating_mul(1 << (2 * pages.min(5))).min(1000);
            let (page, next) = self.table.query(&query, after, limit).await?;
            items.extend(page.into_iter().map(Item));
            (after, pages, looked) = (next, pages + 1, looked + limit);
            if after.is_none() || items.len() >= most {
                items.truncate(most);
                return Ok((items, None));
            } else if looked >= effort {
                return Ok((items, after.map(Item)));
            }
        }
    }
}
