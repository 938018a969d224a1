//! From the times of a profile's threads to five shares of the whole.

use super::Activity;
use crate::report::Report;

/// One thread's times, or those of all simulated workers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Times {
    pub(super) present_ns: u64,
    /// The part of `present_ns` in which other simulated workers stood in.
    pub(super) absent_ns: u64,
    pub(super) timed_wait_ns: u64,
    /// Whether something other than the runtime started the thread.
    pub(super) stray: bool,
    /// By activity, without the spans nested in it. Estimates, on a real thread.
    spans_ns: [u64; 5],
}

impl Times {
    pub(super) fn add(&mut self, activity: Activity, ns: u64) {
        self.spans_ns[activity as usize] += ns;
    }
}

/// Where the workers' time went in one run, from [`profile`](super::profile()).
#[derive(Clone, Debug)]
pub struct Profile {
    elapsed_ns: u64,
    threads: Vec<Times>,
}

/// Parts of the workers' time. They sum to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Shares {
    /// Executions that were kept.
    pub useful: f64,
    /// Executions that were thrown away, and throwing them away.
    pub wasted: f64,
    /// Checking executions and making them take effect.
    pub validation: f64,
    /// Waiting for a lock, a signal or an arrival; and workers that had not started or had ended.
    pub wait: f64,
    /// The rest: taking events, scheduling, locking and delivering outputs.
    pub other: f64,
}

impl Profile {
    pub(super) fn new(elapsed_ns: u64, mut threads: Vec<Times>) -> Self {
        // A caller that left all events to threads of its own making only waited for them.
        let only_watched = threads[0].spans_ns == [0; 5];
        if only_watched && threads.iter().any(|times| times.stray) {
            threads.remove(0);
        }
        Self {
            elapsed_ns,
            threads,
        }
    }

    /// The shares of a run that was given `workers` workers. Its `report` says what part of the
    /// executions was thrown away. Threads beyond `workers`, such as a second replica's, add to
    /// the whole.
    pub fn shares(&self, workers: usize, report: &Report) -> Shares {
        let mut spent_ns = [0.0; 5];
        let (mut present_ns, mut awake_ns) = (0.0, 0.0);
        for times in &self.threads {
            let present = times.present_ns.saturating_sub(times.absent_ns);
            let awake = present.saturating_sub(times.timed_wait_ns);
            // Estimates can add up to more time than there was.
            let fit = (awake as f64 / times.spans_ns.iter().sum::<u64>().max(1) as f64).min(1.0);
            for (total, ns) in spent_ns.iter_mut().zip(times.spans_ns) {
                *total += ns as f64 * fit;
            }
            present_ns += present as f64;
            awake_ns += awake as f64;
        }
        let whole_ns = (workers as f64 * self.elapsed_ns as f64).max(present_ns);
        let share = |activity: Activity| spent_ns[activity as usize] / whole_ns.max(1.0);
        let executing = share(Activity::Run) + share(Activity::Speculate);
        let thrown_away = executing * report.wasted_finished_work();
        let wasted = thrown_away + share(Activity::Abort);
        let (useful, validation) = (executing - thrown_away, share(Activity::Commit));
        let wait = 1.0 - awake_ns / whole_ns.max(1.0) + share(Activity::Wait);
        Shares {
            useful,
            wasted,
            validation,
            wait,
            other: (1.0 - useful - wasted - validation - wait).max(0.0),
        }
    }
}
