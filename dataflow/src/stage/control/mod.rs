//! Controllers: state machines with no I/O and no clock.

mod backlog;
mod batching;
mod elastic;
mod response_time;
mod thread_pool;

use std::time::Duration;

pub use backlog::Backlog;
pub use batching::Batching;
pub use elastic::Elastic;
pub use response_time::ResponseTime;
pub use thread_pool::ThreadPool;

use super::Sample;

/// Watches one stage and turns its knobs. Since all that it knows of time is in its samples, it
/// runs alike in real time and in a simulation.
///
/// ```
/// use std::time::Duration;
/// use inorder_stages::stage::{Controller, Knobs, Sample};
///
/// /// A thread for every ten events that wait.
/// struct Proportional;
///
/// impl Controller for Proportional {
///     fn period(&self) -> Duration { Duration::from_millis(100) }
///     fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
///         knobs.threads = 1 + sample.counts.queued as usize / 10;
///     }
/// }
///
/// let (mut sample, mut knobs) = (Sample::default(), Knobs::default());
/// sample.counts.queued = 25;
/// Proportional.step(&sample, &mut knobs);
/// assert_eq!(knobs.threads, 3);
/// ```
pub trait Controller: Send {
    /// The time between steps; 100 µs at least. Asked for once.
    fn period(&self) -> Duration;

    /// Sets the knobs before the run.
    fn start(&mut self, _knobs: &mut Knobs) {}

    /// Reacts to what the stage did since the last step.
    fn step(&mut self, sample: &Sample, knobs: &mut Knobs);
}

impl<C: Controller + ?Sized> Controller for Box<C> {
    fn period(&self) -> Duration {
        (**self).period()
    }

    fn start(&mut self, knobs: &mut Knobs) {
        (**self).start(knobs);
    }

    fn step(&mut self, sample: &Sample, knobs: &mut Knobs) {
        (**self).step(sample, knobs);
    }
}

/// What a [`Controller`] may change. Values out of range are clamped.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Knobs {
    /// The size of the stage's pool.
    pub threads: usize,
    /// Its upper limit, which cannot be changed.
    pub max_threads: usize,
    /// The most events in a batch.
    pub batch: usize,
    /// One for each class of the queue.
    pub gates: Vec<Gate>,
}

/// Which events of one class a queue admits. By default, all.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gate {
    /// Events a second, through a token bucket.
    pub rate: f64,
    /// The depth of that bucket.
    pub burst: f64,
    /// An event is admitted only while fewer than this many wait, of all classes.
    pub backlog: u64,
}

impl Default for Gate {
    fn default() -> Self {
        Self {
            rate: f64::INFINITY,
            burst: 1.0,
            backlog: u64::MAX,
        }
    }
}

/// The papers' moving average: 0.7 of the old value and 0.3 of the new.
fn smooth(average: &mut Option<f64>, new: f64) -> f64 {
    *average.insert(average.map_or(new, |old| 0.7 * old + 0.3 * new))
}
