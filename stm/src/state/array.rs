use super::key::{Address, KeyRef};
use super::part::{Cell, NO_MISSING_CELLS};
use super::value::{Counter, Delta, Ref, StateValue, from_word, is_word, to_word};
use super::{Slot, State};
use crate::access::Edit;
use crate::hints::Hints;
use crate::operator::Access;

/// The handle of a dense table, from [`Schema::array`](crate::Schema::array).
///
/// Arrays of `u64`, `i64`, `f64`, `u32` and `usize` are plain memory, and the fastest tables.
/// Every method panics on an index out of range.
#[derive(Clone, Debug)]
pub struct Array<V> {
    table: u32,
    first_word: u32,
    len: usize,
    initial: Ref<V>,
}

impl<V: StateValue> Array<V> {
    pub(super) fn new(table: u32, first_word: u32, len: usize, initial: Ref<V>) -> Self {
        Self {
            table,
            first_word,
            len,
            initial,
        }
    }

    #[inline(always)]
    fn address(&self, index: usize) -> Address {
        if index >= self.len {
            out_of_range(index, self.len);
        }
        Address {
            hash: index as u64,
            table: self.table,
            word: match is_word::<V>() {
                true => self.first_word + index as u32,
                false => Address::NO_WORD,
            },
        }
    }

    #[inline]
    fn slot<'k>(&self, index: &'k usize) -> Slot<'k, Cell<V>, usize> {
        Slot {
            address: self.address(*index),
            key: index,
            locate: None,
        }
    }

    /// Reads a cell.
    #[inline(always)]
    pub fn get(&self, cx: &mut impl Access, index: usize) -> Ref<V> {
        if is_word::<V>() {
            return Ref::new(from_word(cx.get_word(self.address(index))));
        }
        (cx.get(self.slot(&index))).expect(NO_MISSING_CELLS)
    }

    /// Looks at a cell where it lies, as [`Map::read`](crate::Map::read) does.
    #[inline(always)]
    pub fn read<R>(&self, cx: &mut impl Access, index: usize, look: impl FnOnce(&V) -> R) -> R {
        if is_word::<V>() {
            return look(&self.get(cx, index));
        }
        (cx.read(self.slot(&index), look)).expect(NO_MISSING_CELLS)
    }

    /// Changes a cell in place, as [`Map::update`](crate::Map::update) does.
    #[inline(always)]
    pub fn update<R>(
        &self,
        cx: &mut impl Access,
        index: usize,
        change: impl FnOnce(&mut V) -> R,
    ) -> R {
        if is_word::<V>() {
            let mut value = Ref::into_owned(self.get(cx, index));
            let result = change(&mut value);
            self.put(cx, index, value);
            return result;
        }
        cx.edit(self.slot(&index), |value| {
            (Edit::Keep, change(value.expect(NO_MISSING_CELLS)))
        })
    }

    /// Writes a cell.
    #[inline(always)]
    pub fn put(&self, cx: &mut impl Access, index: usize, value: V) {
        if is_word::<V>() {
            cx.put_word(self.address(index), to_word(&value));
        } else {
            cx.put(self.slot(&index), Some(value));
        }
    }

    /// Sets a cell back to the initial value.
    pub fn remove(&self, cx: &mut impl Access, index: usize) {
        self.put(cx, index, V::clone(&self.initial));
    }

    /// Hints that the event may read a cell.
    #[inline]
    pub fn hint_read(&self, hints: &mut Hints, index: usize) {
        hints.push(self.address(index).location(), false);
    }

    /// Hints that the event may do anything to a cell.
    #[inline]
    pub fn hint_write(&self, hints: &mut Hints, index: usize) {
        hints.push(self.address(index).location(), true);
    }

    /// Reads a cell outside a run.
    pub fn peek(&self, state: &State, index: usize) -> Ref<V> {
        let version = state.load(KeyRef {
            address: self.address(index),
            exact: None,
        });
        (version.typed().expect(NO_MISSING_CELLS)).value
    }
}

impl<V: Counter> Array<V> {
    /// Adds to a cell without conflicting with other adds. An overflow rejects the event.
    #[inline]
    pub fn add(&self, cx: &mut impl Access, index: usize, amount: i64) {
        let signed = V::SIGNED;
        cx.add_word(self.address(index), Delta { amount, signed });
    }
}

#[cold]
fn out_of_range(index: usize, len: usize) -> ! {
    panic!("index {index} is outside an array of {len} cells")
}
