use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Halt, Stored, Values, values::LARGEST_INLINE};

/// A list that costs the same to add to however long it is. Only its newest entries are in the
/// machine; the rest are a chain of large values, each written once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log<T> {
    len: usize,
    open: Vec<T>,
    /// The log as it was when it last filled up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sealed: Option<Stored>,
}

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self { len: 0, open: Vec::new(), sealed: None }
    }
}

impl<T: Clone + Serialize + DeserializeOwned> Log<T> {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Adds an entry.
    pub fn push(&mut self, entry: T, values: &mut Values) {
        self.len += 1;
        self.open.push(entry);
        if serde_json::to_vec(self).expect("a log encodes").len() > LARGEST_INLINE {
            self.sealed = Some(values.hold(serde_json::to_value(&self).expect("a log encodes")));
            self.open.clear();
        }
    }

    /// Takes the newest entry.
    pub fn pop(&mut self, values: &Values) -> Result<Option<T>, Halt> {
        if let Some(sealed) = self.sealed.as_ref().filter(|_| self.open.is_empty()) {
            *self = values.decode(sealed)?;
        }
        Ok(self.open.pop().inspect(|_| self.len -= 1))
    }

    /// Every entry, oldest first.
    pub fn read(&self, values: &Values) -> Result<Vec<T>, Halt> {
        let (mut chunks, mut next) = (vec![self.open.clone()], self.sealed.clone());
        while let Some(sealed) = next {
            let older: Self = values.decode(&sealed)?;
            chunks.push(older.open);
            next = older.sealed;
        }
        Ok(chunks.into_iter().rev().flatten().collect())
    }
}
