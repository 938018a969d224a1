//! How many chunks to keep in flight when the committer makes all repairs.
//!
//! An event that starts `lead` chunks ahead of the turn is stale with a chance of about `p × lead`,
//! and its repair holds up every commit. With `H` chunks in flight, the time between commits is
//! thus at least `p × H` executions for repairs, and about `2 ÷ H` for want of parallelism: a chunk
//! keeps its room for one execution of its own, and for about one more behind a repair. Throughput
//! is highest where the two are equal. That may well be fewer chunks than there are workers.

use super::sample::Sample;

/// Older commits count for half each time that this many repairs, or chunks, have been seen.
const REMEMBERED_ABORTS: f64 = 48.0;
const REMEMBERED_CHUNKS: f64 = 8192.0;

/// Counts of recent commits, from which `p` is estimated.
pub(super) struct RepairRate {
    chunks: f64,
    events: f64,
    aborts: f64,
    /// The sum of the events' leads.
    leads: f64,
}

/// As if a few conflicts had been seen: a horizon that is too short costs less, and is soon noticed.
impl Default for RepairRate {
    fn default() -> Self {
        Self {
            chunks: 8.0,
            events: 8.0,
            aborts: 1.0,
            leads: 64.0,
        }
    }
}

impl RepairRate {
    pub(super) fn observe(&mut self, sample: &Sample) {
        if self.aborts > REMEMBERED_ABORTS || self.chunks > REMEMBERED_CHUNKS {
            for count in [
                &mut self.chunks,
                &mut self.events,
                &mut self.aborts,
                &mut self.leads,
            ] {
                *count /= 2.0;
            }
        }
        self.chunks += f64::from(sample.chunks);
        self.events += f64::from(sample.events);
        self.aborts += f64::from(sample.aborts);
        self.leads += sample.leads as f64;
    }

    /// The chance that an event reads what a given earlier chunk writes.
    pub(super) fn per_chunk(&self) -> f64 {
        let stale_share = (self.aborts / self.events).min(0.95);
        -(1.0 - stale_share).ln() * self.events / self.leads.max(1.0)
    }

    pub(super) fn best_horizon(&self) -> usize {
        (2.0 / self.per_chunk()).sqrt().round() as usize
    }
}
