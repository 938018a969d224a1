//! The right to use some shards of a state without their locks.
#![allow(unsafe_code)]

use super::{AnyStore, Contents, FETCHED_AT_ONCE, Part, State, Store, Table};
use crate::hash::shard_of;
use crate::hints::Hints;
use crate::owner::Routed;
use crate::sync::AtomicU64;

/// Some shards of every table. No two leases have the same, and while any lives nobody else has the
/// state: leases start from a `&mut State`, and shards only ever move from one to another.
pub(crate) struct Lease<'s> {
    state: &'s State,
    /// One bit each.
    shards: u64,
}

impl State {
    /// Of all shards.
    #[inline]
    pub(crate) fn lease(&mut self) -> Lease<'_> {
        Lease {
            state: self,
            shards: u64::MAX,
        }
    }
}

impl<'s> Lease<'s> {
    /// Gives up these shards, as far as it has them.
    pub(crate) fn split_off(&mut self, shards: u64) -> Self {
        let (state, shards) = (self.state, self.shards & shards);
        self.shards ^= shards;
        Self { state, shards }
    }

    pub(crate) fn join(&mut self, other: Self) {
        assert!(std::ptr::eq(self.state, other.state));
        self.shards |= other.shards;
    }

    #[inline(always)]
    pub(crate) fn reborrow(&mut self) -> Lease<'_> {
        Lease { ..*self }
    }

    /// They are atomic, and so anybody's.
    #[inline(always)]
    pub(crate) fn words(&self) -> &'s [AtomicU64] {
        &self.state.words
    }

    /// For their names, and for an undo log. That locks only parts which were written under this
    /// lease, and must not be kept beyond it.
    #[inline(always)]
    pub(crate) fn tables(&self) -> &[Table] {
        &self.state.tables
    }

    #[inline(always)]
    fn has<P: Part>(&self, hash: u64) -> bool {
        let shard = if P::DENSE {
            shard_of(hash)
        } else {
            P::index(hash)
        };
        self.shards >> shard & 1 == 1
    }

    /// # Panics
    /// If the part belongs to another lease.
    #[inline(always)]
    pub(crate) fn with_part<P: Part, R>(
        &mut self,
        (table, hash): (u32, u64),
        act: impl FnOnce(&mut P) -> R,
    ) -> R {
        assert!(self.has::<P>(hash), "a key of another owner");
        let part = self.state.tables[table as usize].part::<P>(hash);
        #[cfg(any(loom, shuttle))]
        return act(&mut part.try_lock().expect("two workers have one shard"));
        // SAFETY: a part belongs to one shard, which this lease has. So no other thread reaches the
        // part, and `&mut self` keeps this one from reaching it twice.
        #[cfg(not(any(loom, shuttle)))]
        act(unsafe { &mut *part.data_ptr() })
    }

    /// Reads the part of a key, if it has that. `store` must be a table of its own state.
    #[inline(always)]
    pub(super) fn look<'l, P: Part, R>(
        &'l self,
        store: &'l Store<P>,
        key: u64,
        look: impl FnOnce(&'l P) -> R,
    ) -> Option<R> {
        let _part = store.try_part(key).filter(|_| self.has::<P>(key))?;
        #[cfg(any(loom, shuttle))]
        return None.map(look);
        // SAFETY: as above. While `self` is borrowed, this thread writes no part either.
        #[cfg(not(any(loom, shuttle)))]
        Some(look(unsafe { &*_part.data_ptr() }))
    }

    /// With their numbers.
    fn large_tables(&self, key: u64) -> impl Iterator<Item = (u32, &dyn AnyStore)> {
        let tables = (0..).zip(&self.state.tables);
        tables.filter_map(move |(number, table)| match &table.contents {
            Contents::Store(store) if store.is_large(self, key) => Some((number, &**store)),
            _ => None,
        })
    }

    /// Whether some table seems too large for a core's cache, by the part of this key.
    pub(crate) fn outgrows_cache(&self, key: u64) -> bool {
        self.large_tables(key).next().is_some()
    }

    /// Brings these keys of the large tables into the cache. Their misses overlap, as those of events
    /// that run one after another hardly do.
    pub(crate) fn fetch_ahead(&self, events: &[Routed]) {
        if let Some(first) = events.first() {
            (self.large_tables(first.key)).for_each(|(_, table)| table.fetch_ahead(self, events));
        }
    }

    /// Likewise, each key in its own table. `keys` is room to work in.
    pub(crate) fn fetch_hinted(&self, hints: &Hints, keys: &mut Vec<Routed>) {
        for (number, table) in self.large_tables(0) {
            let locations = hints.as_slice().iter().map(|hint| hint.location);
            keys.clear();
            keys.extend(
                (locations.filter(|at| at.table == number)).map(|at| Routed {
                    key: at.hash,
                    index: 0,
                }),
            );
            (keys.chunks(FETCHED_AT_ONCE)).for_each(|keys| table.fetch_ahead(self, keys));
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::Schema;
    use crate::hash::{hash_key, shard_of};
    use crate::state::Shard;

    #[test]
    #[should_panic(expected = "a key of another owner")]
    fn a_shard_that_was_given_up_is_out_of_reach() {
        let mut schema = Schema::new();
        schema.map::<u8, u8>("any");
        let (mut state, at) = (schema.state(), (0, hash_key(&7_u8)));
        let mut rest = state.lease();
        let mut one = rest.split_off(1 << shard_of(at.1));
        one.with_part(at, |_: &mut Shard<u8, u8>| ());
        rest.with_part(at, |_: &mut Shard<u8, u8>| ());
    }
}
