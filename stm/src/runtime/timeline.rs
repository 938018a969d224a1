//! A record of what each worker did, and when.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use parking_lot::Mutex;

use super::activity::{Activity, skip_next};
use super::{is_simulated, now, simulator};

/// A stretch of one worker's time. A worker's spans nest, and otherwise don't overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Span {
    /// The worker, from 0.
    pub worker: usize,
    /// What it did.
    pub activity: Activity,
    /// The first event concerned, if any.
    pub event: Option<u64>,
    /// When it began, from the start of the recording.
    pub start_ns: u64,
    /// When it ended.
    pub end_ns: u64,
}

pub(super) struct Recorder {
    spans: Mutex<Vec<Span>>,
    limit: usize,
}

thread_local! {
    static RECORDING: Cell<bool> = const { Cell::new(false) };
    static RECORDER: RefCell<Option<(Arc<Recorder>, usize)>> = const { RefCell::new(None) };
}

pub(super) fn recorder() -> Option<Arc<Recorder>> {
    RECORDER.with_borrow(|joined| joined.as_ref().map(|(recorder, _)| Arc::clone(recorder)))
}

pub(super) fn join(recorder: Option<Arc<Recorder>>, worker: usize) {
    RECORDING.set(recorder.is_some());
    skip_next(0);
    RECORDER.set(recorder.map(|recorder| (recorder, worker)));
}

/// Runs `body`, and returns the first `limit` spans of it and the workers that it starts, in order
/// of their start. Recording slows a real run. To record a simulation, call this inside it.
pub fn record_timeline<R>(limit: usize, body: impl FnOnce() -> R) -> (R, Vec<Span>) {
    let spans = Mutex::default();
    let recorder = Arc::new(Recorder { spans, limit });
    join(Some(Arc::clone(&recorder)), 0);
    let origin = now();
    let result = body();
    join(None, 0);
    let mut spans = std::mem::take(&mut *recorder.spans.lock());
    for span in &mut spans {
        span.start_ns -= origin;
        span.end_ns -= origin;
    }
    spans.sort_by_key(|span| (span.start_ns, std::cmp::Reverse(span.end_ns)));
    (result, spans)
}

#[inline]
pub(super) fn is_recording() -> bool {
    RECORDING.get()
}

pub(super) fn record(activity: Activity, event: Option<u64>, start_ns: u64, end_ns: u64) {
    RECORDER.with_borrow(|joined| {
        let Some((recorder, thread)) = joined else {
            return;
        };
        let mut spans = recorder.spans.lock();
        if spans.len() < recorder.limit {
            spans.push(Span {
                worker: match is_simulated() {
                    true => simulator::current_place(),
                    false => *thread,
                },
                activity,
                event,
                start_ns,
                end_ns,
            });
        }
    });
}
