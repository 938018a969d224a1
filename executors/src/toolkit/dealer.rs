use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use crossbeam_utils::CachePadded;
use inorder_stm::runtime::AtomicU64;

/// Deals out the numbers below a bound to whichever worker asks, the lowest first.
#[derive(Debug)]
pub struct Dealer {
    /// Relaxed: it publishes nothing.
    next: CachePadded<AtomicU64>,
    len: usize,
}

impl Dealer {
    /// A dealer of the numbers `0..len`.
    pub fn new(len: usize) -> Self {
        Self {
            next: CachePadded::default(),
            len,
        }
    }

    /// The next `most` numbers, or those that are left, and at least one.
    #[inline]
    pub fn deal(&self, most: usize) -> Option<Range<usize>> {
        let most = most.clamp(1, self.len.max(1));
        let first = self.next.fetch_add(most as u64, Relaxed) as usize;
        (first < self.len).then(|| first..self.len.min(first + most))
    }
}
