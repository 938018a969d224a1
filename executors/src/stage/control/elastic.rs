use std::collections::BTreeMap;
use std::time::Duration;

use super::{Controller, Knobs, Sample};

/// Elastic parallelism, after Schneider and others (IPDPS 2009), with the constants of its
/// successor in IBM Streams.
///
/// It remembers the throughput at each size of the pool, goes up while a step gains over 5%, and
/// goes down when the size below does as well. When throughput stays over 20% away from what it
/// remembers, it forgets everything and searches again.
#[derive(Clone, Debug)]
pub struct Elastic {
    /// Between steps: 1 s.
    pub period: Duration,
    seen: BTreeMap<usize, f64>,
    /// Whether the last sample was far from what is remembered.
    surprised: bool,
}

impl Default for Elastic {
    fn default() -> Self {
        Self {
            period: Duration::from_secs(1),
            seen: BTreeMap::new(),
            surprised: false,
        }
    }
}

impl Controller for Elastic {
    fn period(&self) -> Duration {
        self.period
    }

    fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
        let (threads, throughput) = (knobs.threads, sample.throughput());
        let far = |known: &f64| (throughput - known).abs() > 0.2 * known;
        if self.seen.get(&threads).is_some_and(far) {
            if !std::mem::replace(&mut self.surprised, true) {
                return;
            }
            self.seen.clear();
        }
        self.surprised = false;
        let here = *self.seen.entry(threads).or_insert(throughput);
        let gains = |from: f64, to: f64| to > 1.05 * from;
        let known = |threads| self.seen.get(&threads).copied();
        if threads > 1 && known(threads - 1).is_none_or(|below| !gains(below, here)) {
            knobs.threads -= 1;
        } else if threads < knobs.max_threads
            && known(threads + 1).is_none_or(|above| gains(here, above))
        {
            knobs.threads += 1;
        }
    }
}
