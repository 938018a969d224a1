//! Typed tables, and the state that holds their contents.

mod borrowed;
mod checkpoint;
mod fetch;
mod key;
mod lease;
mod part;
mod schema;
mod store;
mod stored_form;
mod tagged;
mod value;

use std::fmt::Debug;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

pub use borrowed::BorrowedKey;
pub(crate) use borrowed::Pair;
pub(crate) use fetch::FETCHED_AT_ONCE;
pub(crate) use key::{Address, AnyKey};
pub use key::{Key, KeyRef};
pub(crate) use lease::Lease;
pub(crate) use part::{Cell, NO_MISSING_CELLS, NO_PLACE, Part, SHARDS, Shard};
pub(crate) use schema::Recipe;
pub use schema::Schema;
pub(crate) use store::Store;
pub use stored_form::{Saved, Saver};
pub(crate) use tagged::Tagged;
pub use value::{Counter, Ref, StateKey, StateValue, Version};
pub(crate) use value::{Delta, MISSING, Tokens, Versioned, from_word, is_word, to_word};

use crate::hash::{hash_in_group, hash_key};
use crate::hints::Location;
use crate::runtime::{self, RealLockHeld, hold_real_lock};
use crate::sync::{AtomicU64, Mutex, MutexGuard, Ordering};
use store::AnyStore;

/// The contents of a [`Schema`]'s tables.
///
/// Threads may share it: each single access is safe, and ordering them is the executor's job.
pub struct State {
    /// All arrays of words, end to end. Accesses are relaxed. A word is its own version, so a
    /// racing reader gets some value once written, and validation decides whether it counts.
    /// Accesses that do count are ordered by the executor's locks or its hand-over of the turn.
    pub(crate) words: Box<[AtomicU64]>,
    pub(crate) tables: Box<[Table]>,
    schema: Schema,
    /// A bit for each simulated worker that has had it to itself, modulo 64.
    runners: u64,
}

/// A state with no table.
impl Default for State {
    fn default() -> Self {
        Schema::new().state()
    }
}

pub(crate) struct Table {
    name: Arc<str>,
    is_laned: bool,
    contents: Contents,
}

enum Contents {
    Words(Range<usize>),
    Store(Tagged<dyn AnyStore>),
}

/// The location itself or, in a table that is hinted by lane, its lane.
#[inline]
pub(crate) fn in_lane(tables: &[Table], location: Location) -> Location {
    match tables[location.table as usize].is_laned {
        true => location.lane(),
        false => location,
    }
}

const FOREIGN_HANDLE: &str = "a table's handle was used on a state of another schema";

impl Table {
    #[inline(always)]
    fn store(&self) -> &Tagged<dyn AnyStore> {
        match &self.contents {
            Contents::Store(store) => store,
            Contents::Words(_) => panic!("{FOREIGN_HANDLE}"),
        }
    }

    #[inline(always)]
    pub(crate) fn typed<P: Part>(&self) -> &Store<P> {
        self.store().downcast_ref().expect(FOREIGN_HANDLE)
    }

    #[inline(always)]
    pub(crate) fn part<P: Part>(&self, hash: u64) -> &Mutex<P> {
        self.typed().part(hash)
    }

    /// Locks a part while an operator's closure runs on it.
    #[inline(never)]
    pub(crate) fn lock_for_operator<P: Part>(
        &self,
        hash: u64,
        write: bool,
    ) -> (MutexGuard<'_, P>, Option<RealLockHeld>) {
        (self.typed().lock(hash, write), hold_real_lock())
    }

    /// Names a key of it, such as `accounts[7]`.
    pub(crate) fn name(&self, key: &dyn Debug) -> String {
        format!("{}[{key:?}]", self.name)
    }

    pub(crate) fn describe(&self, hash: u64) -> String {
        let key = match &self.contents {
            Contents::Words(_) => Some(hash.to_string()),
            Contents::Store(store) => store.describe(hash),
        };
        format!("{}[{}]", self.name, key.as_deref().unwrap_or("absent key"))
    }
}

impl State {
    /// The schema that it was made from.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Whether simulated workers take turns at it, so that its cache lines move with it.
    #[inline]
    pub(crate) fn is_passed_around(&mut self) -> bool {
        runtime::interleaves() && {
            self.runners |= 1 << (runtime::current_core() % 64);
            !self.runners.is_power_of_two()
        }
    }

    /// A word, which a simulation is told of.
    #[inline(always)]
    pub(crate) fn word(&self, at: Address, write: bool) -> &AtomicU64 {
        let word = &self.words[at.word as usize];
        runtime::note_line(word, write);
        word
    }

    /// A key's current value.
    #[inline]
    pub fn load(&self, key: KeyRef<'_>) -> Version {
        if key.address.is_word() {
            let bits = self.word(key.address, false).load(Ordering::Relaxed);
            return Version::word(bits, bits);
        }
        self.tables[key.address.table as usize].store().load(key)
    }

    /// Makes a [`Transaction`](crate::drive::Transaction)'s write take effect.
    #[inline(always)]
    pub fn install(&self, key: KeyRef<'_>, version: &Version) {
        if key.address.is_word() {
            self.word(key.address, true)
                .store(version.token, Ordering::Relaxed);
        } else {
            (self.tables[key.address.table as usize].store()).install(key, version);
        }
    }

    /// Whether a read that saw `token` would see the same now. `place` is where it found its key.
    #[inline(always)]
    pub(crate) fn holds(&self, address: Address, place: u32, token: u64) -> bool {
        if address.is_word() {
            return self.word(address, false).load(Ordering::Relaxed) == token;
        }
        (self.tables[address.table as usize].store()).holds(address.hash, place, token)
    }

    /// The location that a hint must name to cover `key`. In a grouped table that is its group's.
    pub fn hinted_as(&self, key: KeyRef<'_>) -> Location {
        let location = match key.exact {
            Some(_) => (self.tables[key.address.table as usize].store()).hinted_as(key),
            None => key.location(),
        };
        in_lane(&self.tables, location)
    }

    /// Exchanges the contents of these tables with those in another state of the same schema.
    pub fn swap_tables(&mut self, other: &mut Self, tables: Range<usize>) {
        for table in tables {
            match (&self.tables[table].contents, &other.tables[table].contents) {
                (Contents::Words(cells), Contents::Words(_)) => {
                    for cell in cells.clone() {
                        let own = self.words[cell].load(Ordering::Relaxed);
                        let others = other.words[cell].swap(own, Ordering::Relaxed);
                        self.words[cell].store(others, Ordering::Relaxed);
                    }
                }
                _ => std::mem::swap(&mut self.tables[table], &mut other.tables[table]),
            }
        }
    }

    /// Names the key at a location, such as `accounts[7]`.
    pub fn describe(&self, location: Location) -> String {
        self.tables[location.table as usize].describe(location.hash)
    }
}

/// Gives the group of a key of the given table, as hints and owners name it, and a hash of the rest.
pub(crate) type Locate<K> = fn(u32, &K) -> (Location, u64);

/// Only such keys are in groups. This folds at compile time, and spares all others a branch.
#[inline(always)]
pub(crate) fn is_tuple<K>() -> bool {
    matches!(std::any::type_name::<K>().as_bytes(), [b'(', ..])
}

/// A key, in the form `Q`, of a table that is not an array of words.
pub struct Slot<'k, P: Part, Q: ?Sized> {
    pub(crate) address: Address,
    pub(crate) key: &'k Q,
    /// The location that a hint or an owner must name to cover it.
    pub(crate) hinted_as: Location,
    part: PhantomData<fn() -> P>,
}

impl<P: Part, Q: ?Sized> Clone for Slot<'_, P, Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Part, Q: ?Sized> Copy for Slot<'_, P, Q> {}

impl<'k, P: Part, Q: BorrowedKey<P::Key> + ?Sized> Slot<'k, P, Q> {
    /// A key that is in no group.
    #[inline(always)]
    pub(crate) fn at(address: Address, key: &'k Q) -> Self {
        Self::new(address, key, address.location())
    }

    #[inline(always)]
    pub(crate) fn new(address: Address, key: &'k Q, hinted_as: Location) -> Self {
        Self {
            address,
            key,
            hinted_as,
            part: PhantomData,
        }
    }

    /// A key of a map.
    #[inline(always)]
    pub(crate) fn hashed(table: u32, key: &'k Q, locate: Option<Locate<P::Key>>) -> Self {
        #[inline(never)]
        fn located<K: StateKey>(
            table: u32,
            key: &(impl BorrowedKey<K> + ?Sized),
            locate: Locate<K>,
        ) -> (Location, u64) {
            let (group, rest) = locate(table, &key.to_key());
            (group, hash_in_group(group.hash, rest))
        }
        let (hinted_as, hash) = match (key.hashes_of_halves(), locate) {
            (Some((hash, rest)), _) => (Location { table, hash }, hash_in_group(hash, rest)),
            (None, Some(locate)) if is_tuple::<P::Key>() => located(table, key, locate),
            (None, _) => {
                let hash = hash_key(key);
                (Location { table, hash }, hash)
            }
        };
        let word = Address::NO_WORD;
        Self::new(Address { hash, table, word }, key, hinted_as)
    }

    /// Lends the key with its type erased. A borrowed key is copied for that.
    #[inline]
    pub(crate) fn erased<R>(self, act: impl FnOnce(KeyRef<'_>) -> R) -> R {
        let key = self.key.to_key();
        act(KeyRef {
            address: self.address,
            exact: (!P::DENSE).then_some(&*key),
        })
    }
}
