use std::{collections::HashMap, sync::Arc};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use sha2::{Digest, Sha256};
use sprag_protocol::Object;

/// Values with more bytes of JSON than this are kept outside the run.
pub(crate) const LARGEST_INLINE: usize = 1024;

/// Leaves room for the run's own nesting under the JSON parser's limit of 128, so that no value
/// can make a saved run unreadable.
pub(crate) const DEEPEST: usize = 64;

/// Why a step cannot go on.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Halt {
    /// It reads a large value. Give that to [`Values::supply`] and step again.
    #[error("the large value {0} is not loaded")]
    Missing(String),
    /// An expression failed, or the chart did not settle.
    #[error("{0}")]
    Failed(String),
}

/// A value as a run holds it. Equal values are held in equal ways.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stored {
    /// The value itself.
    #[serde(rename = "v")]
    Inline(Arc<Value>),
    /// The digest of a large value.
    #[serde(rename = "ref")]
    Large(String),
}

/// Named values, each held on its own so that reading one loads no other.
pub type Record = IndexMap<String, Stored>;

/// The large values that one step has been given, and those that it has made.
#[derive(Clone, Debug, Default)]
pub struct Values {
    known: HashMap<String, Arc<Value>>,
    made: Vec<String>,
    /// Where this is present, steps note in it the transitions that they take.
    pub taken: Option<crate::Coverage>,
}

/// 128 bits of SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    let half = Sha256::digest(bytes)[..16].try_into().expect("16 bytes");
    format!("{:032x}", u128::from_be_bytes(half))
}

/// One of sprag's own types as JSON, in a buffer that seldom has to grow.
pub fn encoded(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(LARGEST_INLINE);
    serde_json::to_writer(&mut json, value).expect("sprag's types encode as JSON");
    json
}

impl Values {
    /// Adds a value that is already in the store.
    pub fn supply(&mut self, digest: String, value: Arc<Value>) {
        self.known.insert(digest, value);
    }

    /// Takes the values that must be stored before a run that names them is saved.
    pub fn take_made(&mut self) -> Vec<(String, Arc<Value>)> {
        self.made.drain(..).map(|digest| (digest.clone(), self.known[&digest].clone())).collect()
    }

    /// Holds a value, inline if it is small.
    pub fn keep(&mut self, value: Value) -> Result<Stored, Halt> {
        if deeper_than(&value, DEEPEST) {
            return Err(Halt::Failed(format!("a value is nested more than {DEEPEST} levels deep")));
        }
        Ok(self.hold(value))
    }

    /// Holds what sprag has wrapped around values that were kept.
    pub fn hold(&mut self, value: Value) -> Stored {
        let json = encoded(&value);
        if json.len() <= LARGEST_INLINE {
            return Stored::Inline(Arc::new(value));
        }
        let digest = digest(&json);
        if !self.known.contains_key(&digest) {
            self.known.insert(digest.clone(), Arc::new(value));
            self.made.push(digest.clone());
        }
        Stored::Large(digest)
    }

    /// Holds anything that encodes as JSON.
    pub fn encode(&mut self, value: &impl Serialize) -> Result<Stored, Halt> {
        self.keep(serde_json::to_value(value).expect("sprag's types encode as JSON"))
    }

    /// Holds each of an object's values.
    pub fn record(&mut self, object: Object) -> Result<Record, Halt> {
        object.into_iter().map(|(name, value)| Ok((name, self.keep(value)?))).collect()
    }

    /// Reads a value.
    pub fn get<'a>(&'a self, stored: &'a Stored) -> Result<&'a Value, Halt> {
        match stored {
            Stored::Inline(value) => Ok(value),
            Stored::Large(digest) => {
                self.known.get(digest).map(Arc::as_ref).ok_or_else(|| Halt::Missing(digest.clone()))
            }
        }
    }

    /// Reads what [`encode`](Self::encode) held.
    pub fn decode<T: DeserializeOwned>(&self, stored: &Stored) -> Result<T, Halt> {
        T::deserialize(self.get(stored)?)
            .map_err(|error| Halt::Failed(format!("a stored value is damaged: {error}")))
    }

    /// Reads a whole record.
    pub fn object(&self, record: &Record) -> Result<Object, Halt> {
        record.iter().map(|(name, stored)| Ok((name.clone(), self.get(stored)?.clone()))).collect()
    }
}

fn deeper_than(value: &Value, levels: usize) -> bool {
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(|v| deeper_than(v, levels - 1)),
        Value::Object(map) => levels == 0 || map.values().any(|v| deeper_than(v, levels - 1)),
        _ => false,
    }
}
