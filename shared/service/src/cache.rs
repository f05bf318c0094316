//! What a process remembers: only what never changes, or what a conditional write checks.

use std::{hash::Hash, num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;
use sprag_chart::Definition;
use sprag_protocol::RunId;

use crate::snapshot::Loaded;

/// Larger values are read each time, which bounds the cache's memory.
pub(crate) const LARGEST_CACHED: usize = 512 << 10;

#[derive(Default)]
pub(crate) struct Cache {
    pub definitions: Arc<Recent<String, Definition, 64>>,
    /// By run as well, since being here means that the run's copy is stored.
    pub values: Recent<(RunId, String), Value, 64>,
    /// By a digest of its key. It holds only tokens, which are good until they expire.
    pub app: Recent<String, sprag_github::App, 1>,
    pub runs: Recent<RunId, Loaded, 512>,
}

pub(crate) struct Recent<K, V, const MOST: usize>(Mutex<LruCache<K, Arc<V>>>);

impl<K: Hash + Eq, V, const MOST: usize> Default for Recent<K, V, MOST> {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(NonZeroUsize::new(MOST).expect("a cache holds something"))))
    }
}

impl<K: Hash + Eq, V, const MOST: usize> Recent<K, V, MOST> {
    pub fn get(&self, key: &K) -> Option<Arc<V>> {
        self.0.lock().get(key).cloned()
    }

    pub fn put(&self, key: K, value: Arc<V>) {
        self.0.lock().put(key, value);
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn forget(&self, key: &K) {
        self.0.lock().pop(key);
    }
}
