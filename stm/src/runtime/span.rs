//! Marks what a worker is doing, for a timeline and for a profile.

use std::cell::Cell;

use super::{now, profile, timeline};

/// What a worker spent some time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Activity {
    /// Running events in place.
    Run,
    /// Running events into a transaction.
    Speculate,
    /// Waiting for a lock, a signal or an arrival.
    Wait,
    /// Throwing an execution away. It encloses the re-run, if that follows at once.
    Abort,
    /// Validating executions and making them take effect. It encloses their aborts.
    Commit,
}

thread_local! {
    /// How many more spans pass unobserved. Counting down is all that most spans cost, and they
    /// cost the same whether or not anything observes them.
    static TO_SKIP: Cell<u32> = const { Cell::new(0) };
}

/// After so many spans, a thread that nothing observes looks again whether something does.
const UNOBSERVED_SPANS: u32 = 64;

pub(super) fn skip_next(spans: u32) {
    TO_SKIP.set(spans);
}

/// A span that ends when dropped.
#[must_use]
pub struct OpenSpan {
    activity: Activity,
    event: Option<u64>,
    start_ns: u64,
    profiled: bool,
}

/// Opens a span, if a timeline is being recorded or a profile wants to time it.
#[inline]
pub fn span(activity: Activity, event: impl FnOnce() -> Option<u64>) -> Option<OpenSpan> {
    match TO_SKIP.get().checked_sub(1) {
        Some(left) => {
            TO_SKIP.set(left);
            None
        }
        None => open(activity, timeline::is_recording().then(event).flatten()),
    }
}

#[cold]
fn open(activity: Activity, event: Option<u64>) -> Option<OpenSpan> {
    let profiled = profile::open_span();
    if !profiled && !timeline::is_recording() {
        skip_next(UNOBSERVED_SPANS);
        return None;
    }
    Some(OpenSpan {
        activity,
        event,
        profiled,
        start_ns: now(),
    })
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        let end_ns = now();
        if self.profiled {
            profile::close_span(self.activity, self.start_ns, end_ns);
        }
        if timeline::is_recording() {
            skip_next(0);
            timeline::record(self.activity, self.event, self.start_ns, end_ns);
        }
    }
}
