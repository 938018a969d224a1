//! A queue's statistics, which are the same whatever its events are.

use std::sync::Arc;

use super::control::Gate;
use super::pool::PoolState;

/// What became of the events offered to a queue. At every moment,
/// `accepted = completed + shed + queued + in_hand`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counts {
    /// Let in.
    pub accepted: u64,
    /// Handed back to the sender.
    pub rejected: u64,
    /// Handled.
    pub completed: u64,
    /// Accepted, and then dropped to make room or lost with a handler that failed.
    pub shed: u64,
    /// Waiting now.
    pub queued: u64,
    /// In a batch that is being handled now.
    pub in_hand: u64,
}

/// A class is kept in a byte.
pub(super) const MAX_CLASSES: usize = 256;

/// One completed event's class and response time in nanoseconds.
pub(super) type Response = (u8, u64);

pub(super) struct Statistics {
    pub counts: Counts,
    /// Entries now and ever. They differ from the counts where an entry stands for many events.
    pub len: usize,
    pub entered: u64,
    pub closed: bool,
    pub batch: usize,
    /// Batches being handled, and the most that may be.
    pub running: usize,
    pub copies: usize,
    pub busy_ns: u64,
    /// One for each class.
    pub buckets: Vec<Bucket>,
    /// One for each controller or sampler. Without any, nobody reads the clock.
    pub windows: Vec<Window>,
    pub pool_state: Option<Arc<PoolState>>,
}

impl Statistics {
    pub fn new(batch: usize, classes: usize) -> Self {
        Self {
            counts: Counts::default(),
            len: 0,
            entered: 0,
            closed: false,
            batch,
            running: 0,
            copies: usize::MAX,
            busy_ns: 0,
            buckets: vec![Bucket::default(); classes],
            windows: Vec::new(),
            pool_state: None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.len + self.running == 0
    }

    pub fn is_runnable(&self) -> bool {
        self.len > 0 && self.running < self.copies
    }
}

/// A token bucket behind a [`Gate`].
#[derive(Clone, Default)]
pub(super) struct Bucket {
    pub gate: Gate,
    /// Tokens taken and not yet replaced, so that a new bucket is full.
    spent: f64,
    refilled_ns: u64,
}

impl Bucket {
    #[inline]
    pub fn admits(&mut self, queued: u64, now_ns: u64) -> bool {
        if self.gate.rate.is_finite() {
            let seconds = now_ns.saturating_sub(self.refilled_ns) as f64 / 1e9;
            self.spent = (self.spent - seconds * self.gate.rate).max(0.0);
            self.refilled_ns = now_ns;
            if self.spent + 1.0 > self.gate.burst {
                return false;
            }
        }
        queued < self.gate.backlog
    }

    #[inline]
    pub fn spend(&mut self) {
        if self.gate.rate.is_finite() {
            self.spent += 1.0;
        }
    }
}

/// Response times since an observer last looked. Past a limit it keeps every second one, then
/// every fourth, and so on.
#[derive(Default)]
pub(super) struct Window {
    pub responses: Vec<Response>,
    seen: u64,
    halvings: u32,
}

impl Window {
    const LIMIT: usize = 4096;

    #[inline]
    pub fn note(&mut self, response: Response) {
        if self.seen.trailing_zeros() >= self.halvings {
            if self.responses.len() == Self::LIMIT {
                keep_every_second(&mut self.responses);
                self.halvings += 1;
            }
            self.responses.push(response);
        }
        self.seen += 1;
    }
}

pub(super) fn keep_every_second<T>(items: &mut Vec<T>) {
    let mut keep = false;
    items.retain(|_| {
        keep = !keep;
        keep
    });
}
