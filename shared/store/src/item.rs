//! Attributes and keys.

use std::collections::HashMap;

use sprag_protocol::Time;

use crate::{Error, transport::AttributeValue};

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
