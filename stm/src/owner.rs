use std::sync::atomic::{AtomicU32, Ordering};

use crate::hints::{Hints, Location};

/// The one key that an event belongs to: see [`Operator::owner`](crate::Operator::owner).
///
/// A table's handle makes it, as [`Map::owner`](crate::Map::owner) does. It stands for that key in
/// every table of the schema: for equal keys and groups of other maps, or equal indices of other
/// arrays.
#[derive(Clone, Copy, Debug)]
pub struct Owner<'a> {
    /// As [`Location::key_hash`].
    pub(crate) key: u64,
    /// How many tables the schema has by now.
    pub(crate) tables: &'a AtomicU32,
}

impl Owner<'_> {
    /// Under 64. Keys of one shard always go to the same worker.
    #[doc(hidden)]
    #[inline]
    pub fn shard(self) -> usize {
        crate::hash::shard_of(self.key)
    }

    /// Hints that the event may do anything to this key, in every table.
    pub fn hint(self, hints: &mut Hints) {
        // Relaxed: tables are declared before any run starts.
        for table in 0..self.tables.load(Ordering::Relaxed) {
            let hash = self.key;
            hints.push(Location { table, hash }, true);
        }
    }
}

impl PartialEq for Owner<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Owner<'_> {}

/// In place of a key, for an event that has none. One whose key has this hash only runs alone.
pub(crate) const NO_OWNER: u64 = u64::MAX;

/// An event of a chunk, and the key that it promised.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(crate) struct Routed {
    pub(crate) key: u64,
    pub(crate) index: u32,
}
