//! Multi-version memory: for each key, what each transaction of the block last wrote to it.

use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use inorder_stm::State;
use inorder_stm::drive::{Key, KeyRef, Version};
use inorder_stm::runtime::{Activity, Lock, LockGuard, span};
use smallvec::SmallVec;

use super::scheduler::Incarnation;

const SHARDS: usize = 256;

pub(super) struct Memory(Vec<CachePadded<Lock<HashTable<History>>>>);

struct History {
    key: Key,
    /// In order of transaction. `None` marks an estimate: the writer was aborted, and will
    /// probably write here again.
    writes: SmallVec<[(Incarnation, Option<Version>); 1]>,
}

impl History {
    fn find(&self, transaction: usize) -> Result<usize, usize> {
        (self.writes).binary_search_by_key(&transaction, |(writer, _)| writer.transaction)
    }
}

/// The latest write below a reader.
pub(super) enum Latest<T> {
    /// There is none in this block.
    Storage,
    Written(Incarnation, T),
    Estimate {
        writer: usize,
    },
}

impl Memory {
    pub(super) fn new() -> Self {
        Self((0..SHARDS).map(|_| CachePadded::default()).collect())
    }

    fn with_history<R>(&self, key: KeyRef<'_>, act: impl FnOnce(&mut History) -> R) -> Option<R> {
        let hash = key.location().fingerprint();
        let mut shard = self.shard(hash);
        (shard.find_mut(hash, |history| history.key.as_ref() == key)).map(act)
    }

    fn shard(&self, hash: u64) -> LockGuard<'_, HashTable<History>> {
        self.0[(hash >> 32) as usize % SHARDS].lock()
    }

    pub(super) fn latest<T>(
        &self,
        key: KeyRef<'_>,
        reader: usize,
        copy: impl FnOnce(&Version) -> T,
    ) -> Latest<T> {
        let found = self.with_history(key, |history| {
            let (Ok(place) | Err(place)) = history.find(reader);
            match history.writes[..place].last() {
                None => Latest::Storage,
                Some((writer, Some(version))) => Latest::Written(*writer, copy(version)),
                Some((writer, None)) => Latest::Estimate {
                    writer: writer.transaction,
                },
            }
        });
        found.unwrap_or(Latest::Storage)
    }

    pub(super) fn write(&self, key: KeyRef<'_>, writer: Incarnation, version: Version) {
        let hash = key.location().fingerprint();
        let mut shard = self.shard(hash);
        let entry = shard.entry(
            hash,
            |history| history.key.as_ref() == key,
            |history| history.key.as_ref().location().fingerprint(),
        );
        let history = (entry.or_insert_with(|| History {
            key: key.to_key(),
            writes: SmallVec::new(),
        }))
        .into_mut();
        match history.find(writer.transaction) {
            Ok(place) => history.writes[place] = (writer, Some(version)),
            Err(place) => history.writes.insert(place, (writer, Some(version))),
        }
    }

    pub(super) fn remove(&self, key: KeyRef<'_>, writer: usize) {
        self.with_history(key, |history| {
            if let Ok(place) = history.find(writer) {
                history.writes.remove(place);
            }
        });
    }

    pub(super) fn mark_estimate(&self, key: KeyRef<'_>, writer: usize) {
        self.with_history(key, |history| {
            if let Ok(place) = history.find(writer) {
                history.writes[place].1 = None;
            }
        });
    }

    /// Moves the last write of each key to the state. Each worker takes its share of the shards.
    pub(super) fn flush(&self, state: &State, worker: usize, workers: usize) {
        let _span = span(Activity::Commit, || None);
        for shard in self.0.iter().skip(worker).step_by(workers) {
            for history in shard.lock().drain() {
                if let Some((_, Some(version))) = history.writes.last() {
                    state.install(history.key.as_ref(), version);
                }
            }
        }
    }
}
