//! Marks what a worker is doing, for a timeline and for a profile.

use super::activity::{Activity, TO_SKIP, skip_next};
use super::stopwatch::{Site, pause};
use super::{now, profile, simulator, timeline};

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

fn site(activity: Activity) -> Site {
    Site::SPAN.and(2 * activity as u32)
}

#[cold]
fn open(activity: Activity, event: Option<u64>) -> Option<OpenSpan> {
    let _paused = pause(site(activity));
    let profiled = profile::open_span();
    let orders_workers = simulator::interleaves() && simulator::is_timed();
    if !profiled && !timeline::is_recording() && !orders_workers {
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
        let _paused = pause(site(self.activity).and(1));
        let end_ns = now();
        if self.profiled {
            profile::close_span(self.activity, self.start_ns, end_ns);
        }
        if timeline::is_recording() {
            skip_next(0);
            timeline::record(self.activity, self.event, self.start_ns, end_ns);
        }
        // The executor may now tell others, by any means, that these events have run.
        if matches!(self.activity, Activity::Run | Activity::Speculate) {
            simulator::catch_up();
        }
    }
}
