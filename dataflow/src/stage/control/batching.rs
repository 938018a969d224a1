use std::time::Duration;

use super::{Controller, Knobs, Sample, smooth};

/// SEDA's batching controller, with the constants of its Sandstorm implementation. It looks for
/// the smallest batch that keeps throughput, starting from the queue's own batch size.
///
/// At every fifth sample it divides the batch by 1.2 until throughput falls to 0.90 of the best,
/// and then multiplies by 1.2 until it is back at 0.98. Below 0.2 or above 2 times the best, it
/// starts over.
#[derive(Clone, Debug)]
pub struct Batching {
    /// Between samples: 1 s.
    pub period: Duration,
    max: f64,
    batch: f64,
    growing: bool,
    samples: u64,
    throughput: Option<f64>,
    best: f64,
}

impl Default for Batching {
    fn default() -> Self {
        Self {
            period: Duration::from_secs(1),
            max: 1.0,
            batch: 1.0,
            growing: false,
            samples: 0,
            throughput: None,
            best: 0.0,
        }
    }
}

impl Controller for Batching {
    fn period(&self) -> Duration {
        self.period
    }

    fn start(&mut self, knobs: &mut Knobs) {
        self.max = knobs.batch.max(1) as f64;
        self.batch = self.max;
    }

    fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
        let throughput = smooth(&mut self.throughput, sample.throughput());
        self.samples += 1;
        if !self.samples.is_multiple_of(5) {
            return;
        }
        let changed = throughput < 0.2 * self.best || throughput > 2.0 * self.best;
        // If the largest batch cannot bring the best back, the load has changed too.
        if changed || self.growing && self.batch == self.max {
            (self.batch, self.best) = (self.max, throughput);
        }
        self.best = self.best.max(throughput);
        self.growing = throughput < self.best * if self.growing { 0.98 } else { 0.90 };
        let factor = if self.growing { 1.2 } else { 1.0 / 1.2 };
        self.batch = (self.batch * factor).clamp(1.0, self.max);
        knobs.batch = self.batch.round() as usize;
    }
}
