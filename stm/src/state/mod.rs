//! Typed tables, and the state that holds their contents.

mod array;
mod checkpoint;
mod key;
mod map;
mod part;
mod schema;
mod share;
mod store;
mod value;

use std::any::Any;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

pub use array::Array;
pub(crate) use key::{Address, AnyKey};
pub use key::{Key, KeyRef};
pub use map::Map;
pub(crate) use part::Part;
pub use schema::Schema;
pub use value::{Counter, Ref, StateKey, StateValue, Version};
pub(crate) use value::{Delta, MISSING, Stamped, Tokens, from_word, to_word};

use crate::hints::Location;
use crate::sync::{AtomicU64, Mutex, Ordering};
use store::{AnyStore, Store};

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
}

pub(crate) struct Table {
    name: Arc<str>,
    contents: Contents,
}

enum Contents {
    Words(Range<usize>),
    Store(Box<dyn AnyStore>),
}

const FOREIGN_HANDLE: &str = "a table's handle was used on a state of another schema";

impl Table {
    #[inline]
    fn store(&self) -> &dyn AnyStore {
        match &self.contents {
            Contents::Store(store) => &**store,
            Contents::Words(_) => panic!("{FOREIGN_HANDLE}"),
        }
    }

    #[inline]
    pub(crate) fn part<P: Part>(&self, hash: u64) -> &Mutex<P> {
        let store: &Store<P> = (self.store() as &dyn Any)
            .downcast_ref()
            .expect(FOREIGN_HANDLE);
        &store.0[P::index(hash)]
    }

    #[inline]
    pub(crate) fn part_mut<P: Part>(&mut self, hash: u64) -> &mut P {
        let store: Option<&mut Store<P>> = match &mut self.contents {
            Contents::Store(store) => (&mut **store as &mut dyn Any).downcast_mut(),
            Contents::Words(_) => None,
        };
        store.expect(FOREIGN_HANDLE).0[P::index(hash)].get_mut()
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

    /// A key's current value.
    #[inline]
    pub fn load(&self, key: KeyRef<'_>) -> Version {
        if key.address.is_word() {
            let bits = self.words[key.address.word as usize].load(Ordering::Relaxed);
            return Version::word(bits, bits);
        }
        self.tables[key.address.table as usize].store().load(key)
    }

    /// Makes a [`Transaction`](crate::drive::Transaction)'s write take effect.
    #[inline(always)]
    pub fn install(&self, key: KeyRef<'_>, version: &Version) {
        if key.address.is_word() {
            self.words[key.address.word as usize].store(version.token, Ordering::Relaxed);
        } else {
            (self.tables[key.address.table as usize].store()).install(key, version);
        }
    }

    /// Whether a read that saw `token` would see the same now.
    #[inline(always)]
    pub(crate) fn holds(&self, address: Address, token: u64) -> bool {
        if address.is_word() {
            return self.words[address.word as usize].load(Ordering::Relaxed) == token;
        }
        (self.tables[address.table as usize].store()).holds(address.hash, token)
    }

    /// Names the key at a location, such as `accounts[7]`.
    pub fn describe(&self, location: Location) -> String {
        self.tables[location.table as usize].describe(location.hash)
    }
}

/// Gives the table and hash under which a key of the given table is hinted.
type Locate<K> = fn(u32, &K) -> (u32, u64);

/// A key of a table that is not an array of words.
pub struct Slot<'k, P: Part> {
    pub(crate) address: Address,
    pub(crate) key: &'k P::Key,
    locate: Option<Locate<P::Key>>,
}

impl<P: Part> Clone for Slot<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Part> Copy for Slot<'_, P> {}

impl<'k, P: Part> Slot<'k, P> {
    /// The location that a hint must name to cover this key.
    #[inline]
    pub(crate) fn hinted_as(self) -> Location {
        self.locate.map_or(self.address.location(), |locate| {
            let (table, hash) = locate(self.address.table, self.key);
            Location { table, hash }
        })
    }

    #[inline]
    pub(crate) fn erased(self) -> KeyRef<'k> {
        KeyRef {
            address: self.address,
            exact: (!P::DENSE).then_some(self.key),
        }
    }
}

/// A [`Slot`] that outlives its caller's key.
pub(crate) struct OwnedSlot<P: Part> {
    address: Address,
    key: P::Key,
    locate: Option<Locate<P::Key>>,
}

impl<P: Part> OwnedSlot<P> {
    pub(crate) fn new(slot: Slot<'_, P>) -> Self {
        Self {
            address: slot.address,
            key: slot.key.clone(),
            locate: slot.locate,
        }
    }

    pub(crate) fn slot(&self) -> Slot<'_, P> {
        Slot {
            address: self.address,
            key: &self.key,
            locate: self.locate,
        }
    }
}

/// Unseeded, so that simulated runs repeat.
#[inline]
pub(crate) fn hash_key(key: &impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}
