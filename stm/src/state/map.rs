use std::marker::PhantomData;

use super::key::Address;
use super::part::Shard;
use super::value::{Counter, Delta, Ref, StateKey, StateValue};
use super::{Locate, Slot, State, hash_key};
use crate::hints::Hints;
use crate::operator::Access;

/// The handle of a keyed table, from [`Schema::map`](crate::Schema::map).
#[derive(Clone, Debug)]
pub struct Map<K, V> {
    table: u32,
    locate: Option<Locate<K>>,
    value: PhantomData<fn() -> V>,
}

impl<K: StateKey, V: StateValue> Map<K, V> {
    pub(super) fn new(table: u32) -> Self {
        Self {
            table,
            locate: None,
            value: PhantomData,
        }
    }

    pub(crate) fn located_by(self, locate: Locate<K>) -> Self {
        let locate = Some(locate);
        Self { locate, ..self }
    }

    #[inline(always)]
    fn slot<'k>(&self, key: &'k K) -> Slot<'k, Shard<K, V>> {
        let address = Address {
            hash: hash_key(key),
            table: self.table,
            word: Address::NO_WORD,
        };
        Slot {
            address,
            key,
            locate: self.locate,
        }
    }

    /// Reads a key. Finding it missing is a read too.
    #[inline(always)]
    pub fn get(&self, cx: &mut impl Access, key: &K) -> Option<Ref<V>> {
        cx.get(self.slot(key))
    }

    /// Writes a key.
    #[inline(always)]
    pub fn put(&self, cx: &mut impl Access, key: &K, value: V) {
        cx.put(self.slot(key), Some(value));
    }

    /// Removes a key, if it is there.
    #[inline]
    pub fn remove(&self, cx: &mut impl Access, key: &K) {
        cx.put(self.slot(key), None);
    }

    /// Hints that the event may read a key.
    pub fn hint_read(&self, hints: &mut Hints, key: &K) {
        hints.push(self.slot(key).hinted_as(), false);
    }

    /// Hints that the event may read, write, remove or add to a key.
    pub fn hint_write(&self, hints: &mut Hints, key: &K) {
        hints.push(self.slot(key).hinted_as(), true);
    }

    /// Reads a key outside a run.
    pub fn peek(&self, state: &State, key: &K) -> Option<Ref<V>> {
        Some(state.load(self.slot(key).erased()).typed()?.value)
    }
}

impl<K: StateKey, V: Counter> Map<K, V> {
    /// Adds to a key without conflicting with other adds. A missing key counts as 0, and an
    /// overflow rejects the event.
    #[inline]
    pub fn add(&self, cx: &mut impl Access, key: &K, amount: i64) {
        let signed = V::SIGNED;
        cx.add(self.slot(key), Delta { amount, signed });
    }
}
