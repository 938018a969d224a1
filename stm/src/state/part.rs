//! The pieces of a table that are locked one at a time: an array's cell, or a map's shard.

use hashbrown::HashTable;

use super::value::{MISSING, Stamped, StateKey, StateValue};
use crate::runtime::{self, Cost};

pub trait Part: Send + Sized + 'static {
    type Key: StateKey;
    type Value: StateValue;
    /// What it takes to undo a [`Part::swap`].
    type Undo: Send;
    /// Whether a key's hash is the key itself.
    const DENSE: bool;

    fn index(hash: u64) -> usize;
    fn hash(key: &Self::Key) -> u64;
    fn get(&self, hash: u64, key: &Self::Key) -> Option<&Stamped<Self::Value>>;
    fn swap(&mut self, hash: u64, key: &Self::Key, new: Option<Stamped<Self::Value>>)
    -> Self::Undo;
    /// Like [`Part::swap`], with the commonest case small enough to merge into its caller.
    #[inline(always)]
    fn swap_noting(
        &mut self,
        hash: u64,
        key: &Self::Key,
        new: Option<Stamped<Self::Value>>,
        note: impl FnOnce(Self::Undo),
    ) {
        note(self.swap(hash, key, new));
    }
    fn undo(&mut self, hash: u64, undo: Self::Undo);
    /// Whether a key with this hash still has this token. It may wrongly say no, never yes.
    fn holds(&self, hash: u64, token: u64) -> bool;
    /// Visits each key and value, given the part's own index.
    fn for_each(&self, index: usize, visit: impl FnMut(&Self::Key, &Self::Value));
    fn key_with(&self, hash: u64) -> Option<Self::Key>;

    /// What a simulation pays for finding a key.
    #[inline(always)]
    fn charge_lookup() {
        if !Self::DENSE {
            runtime::charge(Cost::Lookup);
        }
    }
}

pub struct Cell<V>(pub(crate) Stamped<V>);

impl<V: StateValue> Part for Cell<V> {
    type Key = usize;
    type Value = V;
    type Undo = Stamped<V>;
    const DENSE: bool = true;

    #[inline]
    fn index(hash: u64) -> usize {
        hash as usize
    }

    fn hash(key: &usize) -> u64 {
        *key as u64
    }

    #[inline]
    fn get(&self, _: u64, _: &usize) -> Option<&Stamped<V>> {
        Some(&self.0)
    }

    #[inline]
    fn swap(&mut self, _: u64, _: &usize, new: Option<Stamped<V>>) -> Stamped<V> {
        std::mem::replace(&mut self.0, new.expect("an array has no missing cells"))
    }

    fn undo(&mut self, _: u64, old: Stamped<V>) {
        self.0 = old;
    }

    fn holds(&self, _: u64, token: u64) -> bool {
        self.0.token == token
    }

    fn for_each(&self, index: usize, mut visit: impl FnMut(&usize, &V)) {
        visit(&index, &self.0.value);
    }

    fn key_with(&self, hash: u64) -> Option<usize> {
        Some(hash as usize)
    }
}

/// Enough that two workers seldom want the same one.
pub(crate) const SHARDS: usize = if crate::sync::MODEL_CHECKED { 2 } else { 256 };

pub struct Shard<K, V>(HashTable<Entry<K, V>>);

pub struct Entry<K, V> {
    hash: u64,
    key: K,
    stamped: Stamped<V>,
}

/// A write's token finds its entry again, so undoing needs no copy of the key.
pub enum ShardUndo<K, V> {
    Nothing,
    Inserted { token: u64 },
    Replaced { token: u64, old: Stamped<V> },
    Removed(Entry<K, V>),
}

impl<K, V> Default for Shard<K, V> {
    fn default() -> Self {
        Self(HashTable::new())
    }
}

impl<K, V> Shard<K, V> {
    fn insert(&mut self, entry: Entry<K, V>) {
        self.0.insert_unique(entry.hash, entry, |entry| entry.hash);
    }
}

impl<K: StateKey, V: StateValue> Part for Shard<K, V> {
    type Key = K;
    type Value = V;
    type Undo = ShardUndo<K, V>;
    const DENSE: bool = false;

    #[inline]
    fn index(hash: u64) -> usize {
        // The hash table itself uses the lowest and the highest bits.
        (hash >> 40) as usize % SHARDS
    }

    #[inline]
    fn hash(key: &K) -> u64 {
        super::hash_key(key)
    }

    #[inline]
    fn get(&self, hash: u64, key: &K) -> Option<&Stamped<V>> {
        let entry = self.0.find(hash, |entry| entry.key == *key)?;
        Some(&entry.stamped)
    }

    #[inline]
    fn swap(&mut self, hash: u64, key: &K, new: Option<Stamped<V>>) -> Self::Undo {
        match (self.0.find_entry(hash, |entry| entry.key == *key), new) {
            (Ok(mut entry), Some(new)) => ShardUndo::Replaced {
                token: new.token,
                old: std::mem::replace(&mut entry.get_mut().stamped, new),
            },
            (Ok(entry), None) => ShardUndo::Removed(entry.remove().0),
            (Err(_), Some(stamped)) => {
                let (token, key) = (stamped.token, key.clone());
                self.insert(Entry { hash, key, stamped });
                ShardUndo::Inserted { token }
            }
            (Err(_), None) => ShardUndo::Nothing,
        }
    }

    #[inline(always)]
    fn swap_noting(
        &mut self,
        hash: u64,
        key: &K,
        new: Option<Stamped<V>>,
        note: impl FnOnce(Self::Undo),
    ) {
        match (self.0.find_mut(hash, |entry| entry.key == *key), new) {
            (Some(entry), Some(new)) => note(ShardUndo::Replaced {
                token: new.token,
                old: std::mem::replace(&mut entry.stamped, new),
            }),
            (_, new) => note(self.swap(hash, key, new)),
        }
    }

    fn undo(&mut self, hash: u64, undo: Self::Undo) {
        let (token, old) = match undo {
            ShardUndo::Nothing => return,
            ShardUndo::Removed(entry) => return self.insert(entry),
            ShardUndo::Inserted { token } => (token, None),
            ShardUndo::Replaced { token, old } => (token, Some(old)),
        };
        // Only an executor that fails to isolate events lets the entry change meanwhile.
        if let Ok(mut entry) = (self.0).find_entry(hash, |entry| entry.stamped.token == token) {
            match old {
                Some(old) => entry.get_mut().stamped = old,
                None => drop(entry.remove()),
            }
        }
    }

    #[inline]
    fn holds(&self, hash: u64, token: u64) -> bool {
        match token {
            MISSING => self.0.find(hash, |entry| entry.hash == hash).is_none(),
            _ => (self.0.find(hash, |entry| entry.stamped.token == token)).is_some(),
        }
    }

    fn for_each(&self, _: usize, mut visit: impl FnMut(&K, &V)) {
        (self.0.iter()).for_each(|entry| visit(&entry.key, &entry.stamped.value));
    }

    fn key_with(&self, hash: u64) -> Option<K> {
        let entry = self.0.find(hash, |entry| entry.hash == hash)?;
        Some(entry.key.clone())
    }
}
