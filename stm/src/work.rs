use std::hint::black_box;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::runtime;

/// An amount of synthetic computation, for [`Access::work`](crate::Access::work).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Work {
    steps: u64,
}

impl Work {
    /// A fixed number of steps, whatever they take on this machine.
    pub const fn from_steps(steps: u64) -> Self {
        Self { steps }
    }

    /// The number of steps.
    pub const fn steps(self) -> u64 {
        self.steps
    }

    /// Does the work outside an operator. A simulation charges it to the clock instead.
    #[inline]
    pub fn run(self, input: u64) -> u64 {
        if self.steps == 0 || runtime::simulate_work(self.steps) {
            return input;
        }
        churn(self.steps, input)
    }
}

/// A step is many instructions that each wait for the one before. The processor's window then
/// holds few steps, so it cannot shorten a run of events by overlapping their work.
#[inline(never)]
fn churn(steps: u64, input: u64) -> u64 {
    let (mut a, mut b) = (input, !input.rotate_left(32));
    for step in 0..steps {
        a = a.wrapping_add(b);
        b = b.rotate_left(13) ^ a;
        a = a.rotate_left(32).wrapping_add(b);
        b = b.rotate_left(17) ^ a ^ step;
    }
    a ^ b
}

/// How fast this machine does [`Work`]. Record it: results depend on step counts.
///
/// ```
/// use std::time::Duration;
/// use inorder_stm::Calibration;
///
/// let work = Calibration::from_steps_per_us(500.0).work(Duration::from_nanos(100));
/// assert_eq!(work.steps(), 50);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    steps_per_us: f64,
}

impl Calibration {
    /// Measures this machine, once a process, in about 20 ms.
    pub fn host() -> Self {
        static HOST: OnceLock<Calibration> = OnceLock::new();
        *HOST.get_or_init(Self::measure)
    }

    /// Measures it anew. The speed of a shared machine drifts by a tenth and more.
    pub fn measure() -> Self {
        const STEPS: u64 = 100_000;
        let mut times: Vec<f64> = (0..101)
            .map(|input| {
                let start = Instant::now();
                black_box(churn(black_box(STEPS), black_box(input)));
                start.elapsed().as_secs_f64()
            })
            .collect();
        times.sort_by(f64::total_cmp);
        Self::from_steps_per_us(STEPS as f64 / (times[times.len() / 2] * 1e6))
    }

    /// A calibration recorded earlier.
    pub const fn from_steps_per_us(steps_per_us: f64) -> Self {
        Self { steps_per_us }
    }

    /// Steps in a microsecond.
    pub const fn steps_per_us(self) -> f64 {
        self.steps_per_us
    }

    /// The work that takes `duration`.
    pub fn work(self, duration: Duration) -> Work {
        Work::from_steps((duration.as_secs_f64() * 1e6 * self.steps_per_us).round() as u64)
    }
}
