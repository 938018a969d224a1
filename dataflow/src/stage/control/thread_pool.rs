use std::time::Duration;

use super::{Controller, Knobs, Sample, smooth};

/// SEDA's thread pool controller (Welsh, Culler and Brewer, SOSP 2001), with thrashing detection.
///
/// It adds a thread while the queue is long, and retires one that has stayed idle. If throughput
/// with a long queue falls 20% below the best seen, it goes back to the size that gave the best.
/// The defaults are the paper's, whose pools have at most 20 threads.
#[derive(Clone, Debug)]
pub struct ThreadPool {
    /// Between samples: 2 s.
    pub period: Duration,
    /// A longer queue gets another thread: 100.
    pub threshold: u64,
    /// A thread retires after idling this long: 5 s.
    pub idle: Duration,
    /// Whether to detect thrashing: yes.
    pub detect_thrashing: bool,
    idle_for: Duration,
    throughput: Option<f64>,
    /// The best throughput, and the size that gave it.
    best: (f64, usize),
}

impl Default for ThreadPool {
    fn default() -> Self {
        Self {
            period: Duration::from_secs(2),
            threshold: 100,
            idle: Duration::from_secs(5),
            detect_thrashing: true,
            idle_for: Duration::ZERO,
            throughput: None,
            best: (0.0, 1),
        }
    }
}

impl Controller for ThreadPool {
    fn period(&self) -> Duration {
        self.period
    }

    fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
        self.idle_for = match sample.peak_threads < knobs.threads {
            true => self.idle_for + sample.elapsed,
            false => Duration::ZERO,
        };
        if self.idle_for >= self.idle {
            knobs.threads -= 1;
        }
        if sample.counts.queued <= self.threshold {
            // With a short queue, throughput tells of the input and not of the pool.
            (self.throughput, self.best) = (None, (0.0, 1));
            return;
        }
        let throughput = smooth(&mut self.throughput, sample.throughput());
        if sample.throughput() > self.best.0 || knobs.threads <= self.best.1 {
            self.best = (sample.throughput(), knobs.threads);
        }
        if self.detect_thrashing && knobs.threads > self.best.1 && throughput < 0.8 * self.best.0 {
            (knobs.threads, self.throughput) = (self.best.1, None);
        } else {
            knobs.threads += 1;
        }
    }
}
