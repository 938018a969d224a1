//! The ways in which an execution reaches state: in place, or through a transaction.

mod backend;
mod context;
mod in_place;
mod loader;
mod speculative;
mod transaction;
mod undo;
mod write_buffer;

pub use backend::{Backend, Edit};
pub(crate) use backend::{backend_methods, forward};
pub(crate) use context::{Execution, Isolation};
pub(crate) use in_place::{Exclusive, FalseHint, Hold, InPlace, Shared};
pub use loader::Loader;
pub(crate) use speculative::{Interrupted, Speculative};
pub use speculative::{Overlay, Seen};
pub use transaction::{Outcome, Transaction};

use crate::report::Report;
use crate::state::Tokens;
use undo::UndoLog;

/// One thread's scratch memory and counts. It serves one [`State`](crate::State).
#[derive(Default)]
pub struct Worker {
    /// Running an event adds its effort here. The other counts are the executor's to keep.
    pub report: Report,
    pub(crate) undo: UndoLog,
    pub(crate) tokens: Tokens,
    /// Whether nearly all of its events run in place, as in a solo phase.
    pub(crate) runs_in_place: bool,
}

impl Worker {
    /// Counts an execution of the given effort as thrown away.
    pub fn count_abort(&mut self, effort: u64) {
        self.report.aborts += 1;
        self.report.wasted_effort += effort;
    }
}
