//! The pieces of a table that are locked one at a time: an array's cell, or a map's shard.

use hashbrown::HashTable;

use super::borrowed::BorrowedKey;
use super::value::{MISSING, StateKey, StateValue, Versioned};
use crate::hash::SHARD_SHIFT;

/// In place of a place that is not known.
pub(crate) const NO_PLACE: u32 = u32::MAX;

/// A *place* names an entry until the part next gains or loses one.
pub trait Part: Send + Sized + 'static {
    type Key: StateKey;
    type Value: StateValue;
    /// The part and its lock are aligned as this type is.
    type Alignment: Send + Sync;
    /// Whether a key's hash is the key itself.
    const DENSE: bool;

    fn index(hash: u64) -> usize;
    fn find<Q: BorrowedKey<Self::Key> + ?Sized>(&self, hash: u64, key: &Q) -> Option<usize>;
    /// The place of the entry with this hash that has this token.
    fn find_token(&self, hash: u64, token: u64) -> Option<usize>;
    /// Some key with this hash.
    fn key_with(&self, hash: u64) -> Option<Self::Key>;
    fn at(&mut self, place: usize) -> &mut Versioned<Self::Value>;
    /// The key must be missing.
    fn insert(&mut self, hash: u64, key: Self::Key, versioned: Versioned<Self::Value>);
    fn remove(&mut self, place: usize) -> (Self::Key, Versioned<Self::Value>);
    /// Whether a key with this hash still has this token. It may wrongly say no, never yes.
    fn holds(&self, hash: u64, token: u64) -> bool;
    /// The entry at a place where one with this hash once was, if such a one is there still.
    fn revisit(
        &mut self,
        _place: usize,
        _hash: u64,
    ) -> Option<(&Self::Key, &mut Versioned<Self::Value>)> {
        None
    }

    /// Visits each key and value, given the part's own index.
    fn for_each(&self, index: usize, visit: impl FnMut(&Self::Key, &Self::Value));

    /// About how much memory it fills, not counting what its entries point to.
    fn bytes(&self) -> usize;

    /// The entry that probably has this hash, without reading it. A cell has no key, and gives any.
    fn guess(&self, hash: u64) -> Option<(&Self::Key, &Versioned<Self::Value>)>;

    #[inline(always)]
    fn get<Q: BorrowedKey<Self::Key> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
    ) -> Option<&mut Versioned<Self::Value>> {
        self.find(hash, key).map(|place| self.at(place))
    }

    /// Like [`Part::replace`], with no look-up if the key is still at `place`.
    #[inline(always)]
    fn replace_at(
        &mut self,
        (hash, place): (u64, usize),
        key: &Self::Key,
        new: Option<Versioned<Self::Value>>,
    ) -> Option<Versioned<Self::Value>> {
        match (self.revisit(place, hash), new) {
            (Some((found, old)), Some(new)) if found == key => Some(std::mem::replace(old, new)),
            (_, new) => self.replace(hash, key, new),
        }
    }

    /// Writes or removes a key, and returns what it held.
    #[inline(never)]
    fn replace(
        &mut self,
        hash: u64,
        key: &Self::Key,
        new: Option<Versioned<Self::Value>>,
    ) -> Option<Versioned<Self::Value>> {
        match (self.find(hash, key), new) {
            (Some(place), Some(new)) => Some(std::mem::replace(self.at(place), new)),
            (Some(place), None) => Some(self.remove(place).1),
            (None, Some(new)) => {
                self.insert(hash, key.clone(), new);
                None
            }
            (None, None) => None,
        }
    }
}

pub struct Cell<V>(pub(crate) Versioned<V>);

pub(crate) const NO_MISSING_CELLS: &str = "an array has no missing cells";

impl<V: StateValue> Part for Cell<V> {
    type Key = usize;
    type Value = V;
    type Alignment = ();
    const DENSE: bool = true;

    #[inline]
    fn index(hash: u64) -> usize {
        hash as usize
    }

    #[inline]
    fn find<Q: ?Sized>(&self, _: u64, _: &Q) -> Option<usize> {
        Some(0)
    }

    fn find_token(&self, hash: u64, token: u64) -> Option<usize> {
        self.holds(hash, token).then_some(0)
    }

    fn key_with(&self, hash: u64) -> Option<usize> {
        Some(hash as usize)
    }

    #[inline]
    fn at(&mut self, _: usize) -> &mut Versioned<V> {
        &mut self.0
    }

    fn insert(&mut self, _: u64, _: usize, _: Versioned<V>) {
        unreachable!("{NO_MISSING_CELLS}")
    }

    fn remove(&mut self, _: usize) -> (usize, Versioned<V>) {
        unreachable!("{NO_MISSING_CELLS}")
    }

    fn holds(&self, _: u64, token: u64) -> bool {
        self.0.token == token
    }

    fn bytes(&self) -> usize {
        size_of::<Self>()
    }

    #[inline(always)]
    fn guess(&self, _: u64) -> Option<(&usize, &Versioned<V>)> {
        Some((&0, &self.0))
    }

    fn for_each(&self, index: usize, mut visit: impl FnMut(&usize, &V)) {
        visit(&index, &self.0.value);
    }
}

/// Enough that two workers seldom want the same one, and few enough to stay in the first cache.
pub(crate) const SHARDS: usize = if crate::sync::MODEL_CHECKED { 2 } else { 64 };

/// A shard with less room than this keeps it, so that a table which fills and empties with each
/// window does not allocate each time.
const KEPT_ROOM: usize = 1024;

/// Up to half of a hash table is empty, so it holds only places, and the entries lie side by side.
pub struct Shard<K, V> {
    places: Places,
    entries: Vec<Entry<K, V>>,
}

/// It knows no type of key or value, so that growing and shrinking it are compiled once.
#[derive(Default)]
struct Places(HashTable<u32>);

impl Places {
    #[cold]
    fn search(&self, hash: u64, is_it: &dyn Fn(usize) -> bool) -> Option<usize> {
        Some(*self.0.find(hash, |&place| is_it(place as usize))? as usize)
    }

    fn insert(&mut self, hash: u64, place: usize, hash_at: &dyn Fn(usize) -> u64) {
        let place = u32::try_from(place).expect("a shard holds under 2^32 keys");
        (self.0).insert_unique(hash, place, |&place| hash_at(place as usize));
    }

    /// The last entry has moved to `place`, if its hash is given.
    fn remove(&mut self, hash: u64, place: usize, moved: Option<u64>) {
        const INDEXED: &str = "every entry has its place in the hash table";
        let found = self.0.find_entry(hash, |&other| other as usize == place);
        found.unwrap_or_else(|_| unreachable!("{INDEXED}")).remove();
        if let Some(hash) = moved {
            let last = self.0.len() as u32;
            *self
                .0
                .find_mut(hash, |&other| other == last)
                .expect(INDEXED) = place as u32;
        }
    }

    #[cold]
    fn shrink_to(&mut self, room: usize, hash_at: &dyn Fn(usize) -> u64) {
        self.0.shrink_to(room, |&place| hash_at(place as usize));
    }
}

struct Entry<K, V> {
    hash: u64,
    key: K,
    versioned: Versioned<V>,
}

/// A shard and its lock fill one cache line, so that two shards never share one.
#[repr(align(64))]
pub struct CacheLine;

impl<K, V> Default for Shard<K, V> {
    fn default() -> Self {
        Self {
            places: Places::default(),
            entries: Vec::new(),
        }
    }
}

impl<K, V> Shard<K, V> {
    /// The first entry whose short tag fits is nearly always the one. With no comparison inside, the
    /// probe is a few instructions, and spills nothing of the operator's loop.
    #[inline(always)]
    fn find_by(&self, hash: u64, is_it: impl Fn(&Entry<K, V>) -> bool) -> Option<usize> {
        let place = *self.places.0.find(hash, |_| true)? as usize;
        if is_it(&self.entries[place]) {
            return Some(place);
        }
        (self.places).search(hash, &move |place| is_it(&self.entries[place]))
    }
}

impl<K: StateKey, V: StateValue> Part for Shard<K, V> {
    type Key = K;
    type Value = V;
    type Alignment = CacheLine;
    const DENSE: bool = false;

    #[inline]
    fn index(hash: u64) -> usize {
        (hash >> SHARD_SHIFT) as usize % SHARDS
    }

    #[inline(always)]
    fn find<Q: BorrowedKey<K> + ?Sized>(&self, hash: u64, key: &Q) -> Option<usize> {
        self.find_by(
            hash,
            #[inline(always)]
            move |entry| key.is(&entry.key),
        )
    }

    #[inline]
    fn find_token(&self, hash: u64, token: u64) -> Option<usize> {
        self.find_by(hash, |entry| entry.versioned.token == token)
    }

    fn key_with(&self, hash: u64) -> Option<K> {
        let place = self.find_by(hash, |entry| entry.hash == hash)?;
        Some(self.entries[place].key.clone())
    }

    #[inline(always)]
    fn at(&mut self, place: usize) -> &mut Versioned<V> {
        &mut self.entries[place].versioned
    }

    #[inline(never)]
    fn insert(&mut self, hash: u64, key: K, versioned: Versioned<V>) {
        let Self { places, entries } = self;
        places.insert(hash, entries.len(), &|place| entries[place].hash);
        entries.push(Entry {
            hash,
            key,
            versioned,
        });
    }

    #[inline(never)]
    fn remove(&mut self, place: usize) -> (K, Versioned<V>) {
        let Self { places, entries } = self;
        let Entry {
            hash,
            key,
            versioned,
        } = entries.swap_remove(place);
        places.remove(hash, place, entries.get(place).map(|moved| moved.hash));
        if entries.capacity() > KEPT_ROOM.max(entries.len() * 3) {
            entries.shrink_to(entries.len() * 3 / 2);
            places.shrink_to(entries.capacity(), &|place| entries[place].hash);
        }
        (key, versioned)
    }

    #[inline]
    fn holds(&self, hash: u64, token: u64) -> bool {
        match token {
            MISSING => self.find_by(hash, |entry| entry.hash == hash).is_none(),
            _ => self.find_token(hash, token).is_some(),
        }
    }

    #[inline(always)]
    fn revisit(&mut self, place: usize, hash: u64) -> Option<(&K, &mut Versioned<V>)> {
        let entry = self.entries.get_mut(place).filter(|it| it.hash == hash)?;
        Some((&entry.key, &mut entry.versioned))
    }

    fn bytes(&self) -> usize {
        size_of_val(&*self.entries)
    }

    #[inline(always)]
    fn guess(&self, hash: u64) -> Option<(&K, &Versioned<V>)> {
        let entry = self
            .entries
            .get(*self.places.0.find(hash, |_| true)? as usize)?;
        Some((&entry.key, &entry.versioned))
    }

    fn for_each(&self, _: usize, mut visit: impl FnMut(&K, &V)) {
        (self.entries.iter()).for_each(|entry| visit(&entry.key, &entry.versioned.value));
    }
}
