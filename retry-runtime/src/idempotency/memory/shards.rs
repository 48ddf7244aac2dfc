//! A hash table that grows without a stall.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    sync::Arc,
};

/// One table would stop all callers to move a million entries, for over half a second. Each of these moves its own.
const SHARDS: u64 = 1024;

pub(super) struct ShardedMap<V> {
    hasher: RandomState,
    /// A shard exists only while it has entries, which keeps a small map small.
    shards: HashMap<u64, HashMap<Arc<str>, V>>,
}

impl<V> Default for ShardedMap<V> {
    fn default() -> Self {
        Self { hasher: RandomState::new(), shards: HashMap::new() }
    }
}

impl<V> ShardedMap<V> {
    pub(super) fn get(&self, key: &str) -> Option<&V> {
        self.shards.get(&self.shard_of(key))?.get(key)
    }

    pub(super) fn insert(&mut self, key: Arc<str>, value: V) {
        self.shards.entry(self.shard_of(&key)).or_default().insert(key, value);
    }

    pub(super) fn remove_entry(&mut self, key: &str) -> Option<(Arc<str>, V)> {
        let number = self.shard_of(key);
        let shard = self.shards.get_mut(&number)?;
        let entry = shard.remove_entry(key);
        if shard.is_empty() {
            self.shards.remove(&number);
        }
        entry
    }

    fn shard_of(&self, key: &str) -> u64 {
        self.hasher.hash_one(key) % SHARDS
    }
}
