//! Open-loop arrivals and blocking calls, real or simulated.

use std::time::Duration;

use inorder_executors::stage::{Queue, Stages};
use inorder_stm::runtime::{is_simulated, now, sleep_until};
use rand::{RngExt, SeedableRng};
use rand_distr::Exp1;
use rand_xoshiro::Xoshiro256PlusPlus;

/// Waits without taking a core, as a call to a disk would. A real wait overshoots a little.
pub fn block(time: Duration) {
    match is_simulated() {
        true => sleep_until(now() + time.as_nanos() as u64),
        false => std::thread::sleep(time),
    }
}

/// Poisson arrivals, which keep their schedule however far behind their consumer is.
pub struct Arrivals<F> {
    pub rng: Xoshiro256PlusPlus,
    /// Events a second, by the share of the duration that has passed.
    rate: F,
    duration_ns: f64,
    /// The schedule starts at the first call, so that starting threads is no event's latency.
    start_ns: Option<u64>,
    next_ns: f64,
    /// Spaces them evenly instead.
    pub even: bool,
}

impl<F: Fn(f64) -> f64> Arrivals<F> {
    pub fn new(seed: u64, duration: Duration, rate: F) -> Self {
        let rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        Self {
            rng,
            rate,
            duration_ns: duration.as_nanos() as f64,
            start_ns: None,
            next_ns: 0.0,
            even: false,
        }
    }

    /// Waits for the next arrival, and calls `arrive` with the intended time of each that is due,
    /// up to 256. Returns whether more will come.
    pub fn wait(&mut self, mut arrive: impl FnMut(u64, &mut Self)) -> bool {
        let start_ns = *self.start_ns.get_or_insert_with(now);
        let due_ns = |next_ns| start_ns + next_ns as u64;
        let wait_ns = due_ns(self.next_ns).saturating_sub(now());
        block(Duration::from_nanos(wait_ns));
        let now_ns = now();
        for _ in 0..256 {
            if self.progress() >= 1.0 || due_ns(self.next_ns) > now_ns {
                break;
            }
            arrive(due_ns(self.next_ns), self);
            let gap: f64 = match self.even {
                true => 1.0,
                false => self.rng.sample(Exp1),
            };
            self.next_ns += gap * 1e9 / (self.rate)(self.progress());
        }
        self.progress() < 1.0
    }

    /// The share of the duration that has passed at the current arrival.
    pub fn progress(&self) -> f64 {
        self.next_ns / self.duration_ns
    }
}

pub fn deadline_ns(duration: Duration) -> u64 {
    now() + duration.as_nanos() as u64
}

/// Keeps `queue` full until the deadline.
pub fn saturate<'a>(
    stages: &mut Stages<'a>,
    queue: &'a Queue<u64>,
    together: u64,
    deadline_ns: u64,
) {
    stages.source("load", move |cx| {
        let mut events = Vec::new();
        while now() < deadline_ns {
            events.extend(0..together);
            cx.send_all(queue, &mut events)?;
        }
        Ok(())
    });
}
