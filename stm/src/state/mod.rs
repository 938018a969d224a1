//! Typed tables, and the state that holds their contents.

mod array;
mod borrowed;
mod checkpoint;
mod key;
mod map;
mod part;
mod schema;
mod share;
mod store;
mod stored_form;
mod tagged;
mod value;

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

pub use array::Array;
pub use borrowed::BorrowedKey;
pub(crate) use borrowed::Pair;
pub(crate) use key::{Address, AnyKey};
pub use key::{Key, KeyRef};
pub use map::Map;
pub(crate) use part::Part;
pub use schema::Schema;
pub use stored_form::{Saved, Saver};
pub(crate) use tagged::Tagged;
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
    Store(Tagged<dyn AnyStore>),
}

const FOREIGN_HANDLE: &str = "a table's handle was used on a state of another schema";

impl Table {
    #[inline]
    fn store(&self) -> &Tagged<dyn AnyStore> {
        match &self.contents {
            Contents::Store(store) => store,
            Contents::Words(_) => panic!("{FOREIGN_HANDLE}"),
        }
    }

    #[inline]
    fn typed<P: Part>(&self) -> &Store<P> {
        self.store().downcast_ref().expect(FOREIGN_HANDLE)
    }

    #[inline]
    pub(crate) fn part<P: Part>(&self, hash: u64) -> &Mutex<P> {
        self.typed().part(hash)
    }

    #[inline(always)]
    pub(crate) fn part_mut<P: Part>(&mut self, hash: u64) -> &mut P {
        let store: Option<&mut Store<P>> = match &mut self.contents {
            Contents::Store(store) => store.downcast_mut(),
            Contents::Words(_) => None,
        };
        store.expect(FOREIGN_HANDLE).part_mut(hash)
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

    /// The location that a hint must name to cover `key`. In a grouped table that is its group's.
    pub fn hinted_as(&self, key: KeyRef<'_>) -> Location {
        match key.exact {
            Some(_) => (self.tables[key.address.table as usize].store()).hinted_as(key),
            None => key.location(),
        }
    }

    /// Names the key at a location, such as `accounts[7]`.
    pub fn describe(&self, location: Location) -> String {
        self.tables[location.table as usize].describe(location.hash)
    }
}

/// Gives the location under which a key of the given table is hinted.
pub(crate) type Locate<K> = fn(u32, &K) -> Location;

/// A key, in the form `Q`, of a table that is not an array of words.
pub struct Slot<'k, P: Part, Q: ?Sized> {
    pub(crate) address: Address,
    pub(crate) key: &'k Q,
    locate: Option<Locate<P::Key>>,
}

impl<P: Part, Q: ?Sized> Clone for Slot<'_, P, Q> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P: Part, Q: ?Sized> Copy for Slot<'_, P, Q> {}

impl<P: Part, Q: BorrowedKey<P::Key> + ?Sized> Slot<'_, P, Q> {
    /// The location that a hint must name to cover this key.
    #[inline]
    pub(crate) fn hinted_as(self) -> Location {
        self.locate.map_or(self.address.location(), |locate| {
            locate(self.address.table, &self.key.to_key())
        })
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

/// A [`Slot`] that outlives its caller's key.
pub(crate) struct OwnedSlot<P: Part> {
    address: Address,
    key: P::Key,
    locate: Option<Locate<P::Key>>,
}

impl<P: Part> OwnedSlot<P> {
    pub(crate) fn new<Q: BorrowedKey<P::Key> + ?Sized>(slot: Slot<'_, P, Q>) -> Self {
        Self {
            address: slot.address,
            key: slot.key.to_key().into_owned(),
            locate: slot.locate,
        }
    }

    pub(crate) fn slot(&self) -> Slot<'_, P, P::Key> {
        Slot {
            address: self.address,
            key: &self.key,
            locate: self.locate,
        }
    }
}

/// Unseeded, so that simulated runs repeat.
#[inline]
pub(crate) fn hash_key(key: &(impl Hash + ?Sized)) -> u64 {
    foldhash::quality::FixedState::default().hash_one(key)
}
