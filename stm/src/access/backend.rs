//! What tables call.

use std::fmt::Debug;

use crate::state::{
    Address, BorrowedKey, Delta, Part, Ref, Slot, StateKey, Table, from_word, to_word,
};

/// What becomes of a key after a closure has seen its value, or that it has none.
pub enum Edit<V> {
    /// A value stays, as the closure left it, and counts as written. A missing key stays missing.
    Keep,
    /// Only for a missing key.
    Insert(V),
    /// Only for a key with a value.
    Remove,
}

/// The accesses of one event, each of which sees the event's own earlier writes.
pub trait Backend {
    fn get_word(&mut self, at: Address) -> u64;

    fn put_word(&mut self, at: Address, bits: u64);

    /// An add that overflows dooms the event to be rejected when it returns.
    fn add_word(&mut self, at: Address, delta: Delta);

    /// Reads a key, and lends its value. `look` may share the value, and must not change it.
    fn read<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        look: impl FnOnce(&mut Ref<P::Value>) -> R,
    ) -> Option<R>;

    /// Writes or removes a key without reading it.
    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    );

    /// Reads a key, and writes it unless it was missing and stays so.
    fn edit<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        edit: impl FnOnce(Option<&mut P::Value>) -> (Edit<P::Value>, R),
    ) -> R;

    /// Reads a key, and removes it if it is there.
    fn take<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>>;

    /// Like [`Backend::add_word`]. A missing key counts as 0.
    fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(&mut self, slot: Slot<'_, P, Q>, delta: Delta);
}

/// How an event's writes are taken back.
pub trait Isolation {
    /// The key that the running event is held to.
    fn confinement(&mut self) -> &mut Option<u64>;
    /// Dooms the event to be rejected when it returns.
    fn overflow(&mut self);
    fn overflowed(&self) -> bool;
    fn has_written(&self) -> bool;
    /// Whether it may be rolled back once it has written. It may not if its operator
    /// [promises](crate::Operator::rejects_before_writing) that it won't be.
    fn can_undo(&self) -> bool;
    /// Drops the event's writes so far, and forgets an overflow.
    fn roll_back(&mut self);
    /// Notes a step that a runaway execution might repeat without end.
    fn tick(&mut self) {}
}

/// Comes before a roll-back, also in a backend that could undo the writes anyway, so that a broken
/// promise ends a run in the same way under every executor.
#[inline(always)]
pub(super) fn check_promise(event: &impl Isolation) {
    assert!(
        event.can_undo() || !event.has_written(),
        "the event was rejected or rolled back after a write, or one of its adds overflowed, \
         but its operator promises to reject before writing"
    );
}

/// The key that the running event has promised to keep to, if any. Each access is checked first.
#[derive(Clone, Copy, Default)]
pub(crate) struct Confinement(pub(crate) Option<u64>);

impl Confinement {
    #[inline(always)]
    pub(super) fn check_word<'t>(self, at: Address, tables: impl FnOnce() -> &'t [Table]) {
        if self.0.is_some_and(|owner| owner != at.hash) {
            trespass(&tables()[at.table as usize], &{ at.hash });
        }
    }

    #[inline(always)]
    pub(super) fn check<'t, P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        self,
        slot: Slot<'_, P, Q>,
        tables: impl FnOnce() -> &'t [Table],
    ) {
        #[cold]
        fn of_key<K: StateKey>(table: &Table, key: &(impl BorrowedKey<K> + ?Sized)) -> ! {
            trespass(table, &key.to_key())
        }
        if self.0.is_some_and(|owner| owner != slot.hinted_as.hash) {
            of_key(&tables()[slot.address.table as usize], slot.key);
        }
    }
}

#[cold]
fn trespass(table: &Table, key: &dyn Debug) -> ! {
    let key = table.name(key);
    let message = format!("it touched {key}, but its operator names another key as its owner");
    std::panic::resume_unwind(Box::new(message))
}

/// An add as a read and a write. Returns whether it overflowed.
#[inline(always)]
pub(super) fn add_word_now(backend: &mut impl Backend, at: Address, delta: Delta) -> bool {
    let (sum, overflowed) = delta.apply(backend.get_word(at));
    backend.put_word(at, sum);
    overflowed
}

/// The edit that an add amounts to, and whether it overflowed.
#[inline(always)]
pub(super) fn sum<V: Clone + 'static>(value: Option<&mut V>, delta: Delta) -> (Edit<V>, bool) {
    let (sum, overflowed) = delta.apply(value.as_deref().map_or(0, to_word));
    let Some(value) = value else {
        return (Edit::Insert(from_word(sum)), overflowed);
    };
    *value = from_word(sum);
    (Edit::Keep, overflowed)
}
