use std::collections::BTreeMap;
use std::time::Duration;

use super::{Controller, Knobs, Sample};

/// Elastic parallelism, after Schneider and others (IPDPS 2009), with the constants of its
/// successor in IBM Streams.
///
/// It remembers the throughput at each size of the pool, goes up while a step gains over 5%, and
/// goes down when the size below does as well. When throughput stays over 20% away from what it
/// remembers, it forgets everything and searches again.
///
/// A change of load may show only at a larger size. So, unlike those two, it tries the size above
/// again after eight steps at rest.
#[derive(Clone, Debug)]
pub struct Elastic {
    /// Between steps: 1 s.
    pub period: Duration,
    seen: BTreeMap<usize, f64>,
    /// Whether the last sample was far from what is remembered.
    surprised: bool,
    steps_at_rest: u32,
}

const STEPS_TO_RETRY: u32 = 8;

impl Default for Elastic {
    fn default() -> Self {
        Self {
            period: Duration::from_secs(1),
            seen: BTreeMap::new(),
            surprised: false,
            steps_at_rest: 0,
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
        if self.steps_at_rest >= STEPS_TO_RETRY {
            self.seen.retain(|&size, _| size <= threads);
        }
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
        self.steps_at_rest = match knobs.threads == threads {
            true => self.steps_at_rest.saturating_add(1),
            false => 0,
        };
    }
}
