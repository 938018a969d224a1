use std::time::Duration;

use super::statistics::{Counts, Response};

/// One stage over one stretch of time: what a [`Controller`](super::Controller) sees, and what a
/// [`StageHistory`] keeps.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Sample {
    /// The end of the stretch, from the start of the run.
    pub at: Duration,
    /// Its length.
    pub elapsed: Duration,
    /// The events accepted, rejected, completed and shed in it, and those queued and in hand at
    /// its end.
    pub counts: Counts,
    /// The size of the stage's pool.
    pub threads: usize,
    /// The most of them that were awake at once.
    pub peak_threads: usize,
    /// The most events in a batch.
    pub batch: usize,
    /// The time that the completed batches took, added over threads.
    pub busy: Duration,
    /// The median time from enqueueing to completion, if any event completed.
    pub p50: Option<Duration>,
    /// Its 90th percentile.
    pub p90: Option<Duration>,
    /// Its 99th percentile.
    pub p99: Option<Duration>,
    pub(super) responses: Vec<Response>,
}

impl Sample {
    /// A count, per second of this stretch.
    pub fn rate(&self, count: u64) -> f64 {
        count as f64 / self.elapsed.as_secs_f64().max(1e-9)
    }

    /// Events completed per second.
    pub fn throughput(&self) -> f64 {
        self.rate(self.counts.completed)
    }

    /// The response times of one class; of more than 4,096 events, an evenly spaced selection.
    /// Only controllers get them.
    pub fn responses(&self, class: usize) -> impl Iterator<Item = Duration> {
        let own = move |(of, _): &&Response| usize::from(*of) == class;
        (self.responses.iter().filter(own)).map(|&(_, ns)| Duration::from_nanos(ns))
    }
}

/// What one stage did in a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StageHistory {
    /// The name of its queue.
    pub name: String,
    /// The totals at the end.
    pub counts: Counts,
    /// As [`Stages::sample_every`](super::Stages::sample_every) asked.
    pub samples: Vec<Sample>,
}

/// The least value that at least `share` of them do not exceed.
pub(super) fn quantile<T: Ord + Copy>(values: &mut [T], share: f64) -> Option<T> {
    let rank = ((values.len() as f64 * share).ceil() as usize).checked_sub(1)?;
    Some(*values.select_nth_unstable(rank).1)
}
