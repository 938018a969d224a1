//! The ways in which an execution reaches state: in place, or through a transaction.

mod context;
mod in_place;
mod loader;
mod speculative;
mod transaction;
mod undo;
mod write_buffer;

pub(crate) use context::{Execution, Isolation};
pub(crate) use in_place::{Exclusive, FalseHint, Hold, InPlace, Shared};
pub use loader::Loader;
pub(crate) use speculative::{Interrupted, Speculative};
pub use speculative::{Overlay, Seen};
pub use transaction::{Outcome, Transaction};

use crate::report::Report;
use crate::state::{Address, Delta, Part, Ref, Slot, Tokens, from_word, to_word};
use undo::UndoLog;

/// What tables call. It cannot be named outside the crate, which seals [`Access`](crate::Access).
pub trait Backend {
    #[doc(hidden)]
    fn get_word(&mut self, at: Address) -> u64;

    #[doc(hidden)]
    fn put_word(&mut self, at: Address, bits: u64);

    #[doc(hidden)]
    fn get<P: Part>(&mut self, slot: Slot<'_, P>) -> Option<Ref<P::Value>>;

    #[doc(hidden)]
    fn put<P: Part>(&mut self, slot: Slot<'_, P>, value: Option<P::Value>);

    /// Dooms the event to be rejected when it returns.
    #[doc(hidden)]
    fn overflow(&mut self);

    #[doc(hidden)]
    #[inline]
    fn add_word(&mut self, at: Address, delta: Delta) {
        add_word_now(self, at, delta);
    }

    #[doc(hidden)]
    #[inline]
    fn add<P: Part>(&mut self, slot: Slot<'_, P>, delta: Delta) {
        add_now(self, slot, delta);
    }
}

#[inline]
fn add_word_now(backend: &mut (impl Backend + ?Sized), at: Address, delta: Delta) {
    let (sum, overflowed) = delta.apply(backend.get_word(at));
    backend.put_word(at, sum);
    if overflowed {
        backend.overflow();
    }
}

#[inline]
fn add_now<P: Part>(backend: &mut (impl Backend + ?Sized), slot: Slot<'_, P>, delta: Delta) {
    let (sum, overflowed) = delta.apply(backend.get(slot).map_or(0, |old| to_word(&*old)));
    backend.put(slot, Some(from_word(sum)));
    if overflowed {
        backend.overflow();
    }
}

/// One thread's scratch memory and counts. It serves one [`State`](crate::State).
#[derive(Default)]
pub struct Worker {
    /// Running an event adds its effort here. The other counts are the executor's to keep.
    pub report: Report,
    pub(crate) undo: UndoLog,
    pub(crate) tokens: Tokens,
}

impl Worker {
    /// Counts an execution of the given effort as thrown away.
    pub fn count_abort(&mut self, effort: u64) {
        self.report.aborts += 1;
        self.report.wasted_effort += effort;
    }
}
