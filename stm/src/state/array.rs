use super::key::{Address, KeyRef};
use super::part::Cell;
use super::value::{Counter, Delta, Ref, StateValue, from_word, is_word, to_word};
use super::{Slot, State};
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
    fn slot<'k>(&self, index: &'k usize) -> Slot<'k, Cell<V>> {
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
        (cx.get(self.slot(&index))).expect("an array has no missing cells")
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

    /// Hints that the event may read, write or add to a cell.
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
        (version.typed().expect("an array has no missing cells")).value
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
