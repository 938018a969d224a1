use super::undo::UndoLog;
use crate::report::Report;
use crate::state::Tokens;

/// One thread's scratch memory and counts. It serves one [`State`](crate::State).
#[derive(Default)]
pub struct Worker {
    /// Running an event adds its effort here. The other counts are the executor's to keep.
    pub report: Report,
    pub(super) undo: UndoLog,
    pub(crate) tokens: Tokens,
    /// Whether nearly all of its events run in place, as in a solo phase.
    pub(crate) runs_in_place: bool,
}
