//! The context of an operator that takes many events in one call.

use super::context::{Access, Draws, DynContext, Sealed};
use super::in_place::InPlace;
use crate::stream::Stamp;
use crate::work::Work;

/// Reaches keys that no other thread touches, as fast as the plain loop does. It is of no one event,
/// so its number and its clock are 0. See [`Operator::AT_ONCE`](crate::Operator::AT_ONCE).
pub struct AtOnce<'a> {
    /// Whether it has all keys, and not just one owner's.
    pub is_alone: bool,
    backend: InPlace<'a, true>,
    draws: Draws,
    pub(crate) steps: u64,
    running: &'a mut u64,
}

impl<'a> AtOnce<'a> {
    pub(crate) fn new(backend: InPlace<'a, true>, is_alone: bool, running: &'a mut u64) -> Self {
        Self {
            is_alone,
            backend,
            draws: Draws::of_event(0, 0),
            steps: 0,
            running,
        }
    }

    /// Lets the writes so far stand, and says whether those that follow may be rolled back.
    #[inline]
    pub fn settle(&mut self, undoable: bool) {
        self.backend.settle();
        self.backend.undoable = undoable;
        // A part that panicked may have left its own.
        self.backend.confinement.0 = None;
        self.backend.worker.tokens.mark();
    }

    /// Names the event that a panic from now on is reported with.
    pub fn blame(&mut self, event: u64) {
        *self.running = event;
    }
}

impl<'a> Sealed for AtOnce<'a> {
    type Backend = InPlace<'a, true>;

    #[inline(always)]
    fn backend(&mut self) -> &mut Self::Backend {
        &mut self.backend
    }

    #[inline]
    fn as_dyn<T>(&mut self) -> DynContext<'_, T> {
        let stamp = Stamp::default();
        DynContext::new(&mut self.backend, stamp, &mut self.draws, &mut self.steps)
    }
}

impl Access for AtOnce<'_> {
    fn event(&self) -> u64 {
        0
    }

    fn clock_ns(&self) -> u64 {
        0
    }

    fn random(&mut self) -> u64 {
        self.as_dyn::<()>().random()
    }

    fn work(&mut self, work: Work, input: u64) -> u64 {
        self.as_dyn::<()>().work(work, input)
    }
}
