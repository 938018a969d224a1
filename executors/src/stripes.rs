//! The locks that a batch's events need, from their hints.

use std::ops::Range;

use inorder_stm::drive::Chunk;
use inorder_stm::{Error, Hints};

use crate::toolkit::required_hints;

/// Keys share this many locks, so that memory does not grow with the keys seen.
pub(crate) const STRIPES: usize = 1 << 14;

/// A stripe, and whether an event writes there. Of two uses of one stripe, a write sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StripeUse(u32);

impl StripeUse {
    pub(crate) fn stripe(self) -> usize {
        self.0 as usize / 2
    }

    pub(crate) fn writes(self) -> bool {
        self.0.is_multiple_of(2)
    }
}

#[derive(Default)]
pub(crate) struct LockSets {
    hints: Vec<Hints>,
    /// Each event's stripes in turn, in rising order and each once. Locking in that order rules
    /// out deadlock.
    pub(crate) uses: Vec<StripeUse>,
    /// Each event's stretch of `uses`.
    spans: Vec<Range<usize>>,
    scratch: Vec<StripeUse>,
}

impl LockSets {
    /// Finds the sets of the events up to the first without hints.
    pub(crate) fn prepare(&mut self, chunk: &Chunk<'_>) -> Result<(), Error> {
        self.uses.clear();
        self.spans.clear();
        (self.hints).resize_with(self.hints.len().max(chunk.len()), Hints::default);
        for (index, hints) in self.hints[..chunk.len()].iter_mut().enumerate() {
            required_hints(chunk, index, hints)?;
            list_stripes(hints, &mut self.scratch);
            let first = self.uses.len();
            self.uses.extend(self.scratch.iter().copied());
            self.spans.push(first..self.uses.len());
        }
        Ok(())
    }

    /// Each prepared event's index, its hints, and its stretch of [`LockSets::uses`].
    pub(crate) fn events(&self) -> impl Iterator<Item = (usize, &Hints, Range<usize>)> {
        let sets = self.hints.iter().zip(&self.spans).enumerate();
        sets.map(|(index, (hints, span))| (index, hints, span.clone()))
    }
}

#[inline]
fn list_stripes(hints: &Hints, uses: &mut Vec<StripeUse>) {
    uses.clear();
    uses.extend(hints.as_slice().iter().map(|hint| {
        let stripe = hint.location.fingerprint() as usize % STRIPES;
        StripeUse(2 * stripe as u32 + u32::from(!hint.writes))
    }));
    match &mut uses[..] {
        // The commonest case, without a branch that is a toss of a coin.
        [first, second] => (first.0, second.0) = (first.0.min(second.0), first.0.max(second.0)),
        all => all.sort_unstable(),
    }
    uses.dedup_by_key(|used| used.stripe());
}
