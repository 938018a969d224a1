//! Marks what a worker is doing, for a timeline and for a profile.

use super::activity::{Activity, TO_SKIP, skip_next};
use super::{now, profile, timeline};

/// After so many spans, a thread that nothing observes looks again whether something does.
const UNOBSERVED_SPANS: u32 = 64;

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
