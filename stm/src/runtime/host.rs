//! Measures what a simulation should model of this machine.

use std::hint::black_box;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use super::{Costs, Lock, Signal, cores, now, run_workers};
use crate::work::Calibration;

impl Costs {
    /// Measures this machine, in about 0.1 s. With one core, the costs of passing data between
    /// cores keep their defaults.
    pub fn measure(work: Calibration) -> Self {
        let lock = Lock::new(0u64);
        let mut costs = Self {
            step_ns: 1000.0 / work.steps_per_us(),
            lock_ns: median_ns(1000, || *black_box(&lock).lock() += 1),
            ..Self::default()
        };
        if cores() > 1 {
            costs.hand_over_ns = usual_round_trip_ns().map_or(costs.hand_over_ns, |ns| ns / 2.0);
            costs.wake_ns = wake_ns().unwrap_or(costs.wake_ns);
        }
        costs
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn median_ns(calls: u32, mut call: impl FnMut()) -> f64 {
    let sample = |_| {
        let start = Instant::now();
        (0..calls).for_each(|_| call());
        start.elapsed().as_nanos() as f64 / f64::from(calls)
    };
    median((0..41).map(sample).collect())
}

/// A host may move a virtual machine's cores whenever they sleep, and some pairs are five times as
/// far apart as others. So this looks often, each time after one core has idled as it does
/// during a sequential run.
fn usual_round_trip_ns() -> Option<f64> {
    let look = |_| {
        let until_ns = now() + 10_000_000;
        while now() < until_ns {}
        cache_line_round_trip_ns()
    };
    let looks: Vec<_> = (0..7).filter_map(look).collect();
    (!looks.is_empty()).then(|| median(looks))
}

/// The time for two threads to pass a cache line there and back, if they get to run at once.
///
/// It is the floor under any hand-over between cores, and on a shared machine it moves.
pub fn cache_line_round_trip_ns() -> Option<f64> {
    const TRIPS: u64 = 200;
    const LAPS: u64 = 5;
    const PATIENCE: Duration = Duration::from_millis(5);
    if cores() < 2 {
        return None;
    }
    let (ball, deadline) = (AtomicU64::new(0), Instant::now() + PATIENCE);
    // Relaxed is enough: the counter publishes nothing else.
    let hit = |turn: u64| {
        let mut spins = 0_u32;
        while ball.load(Ordering::Relaxed) != turn {
            spins += 1;
            if spins.is_multiple_of(1 << 14) {
                (Instant::now() < deadline).then(thread::yield_now)?;
            }
        }
        ball.store(turn + 1, Ordering::Relaxed);
        Some(())
    };
    thread::scope(|scope| {
        scope.spawn(|| (0..TRIPS * LAPS).try_for_each(|trip| hit(2 * trip + 1)));
        let lap = |lap: u64| {
            let start = Instant::now();
            (lap * TRIPS..(lap + 1) * TRIPS).try_for_each(|trip| hit(2 * trip))?;
            Some(start.elapsed().as_nanos() as f64 / TRIPS as f64)
        };
        let laps: Vec<_> = (0..LAPS).map(lap).collect::<Option<_>>()?;
        Some(median(laps).round())
    })
}

fn wake_ns() -> Option<f64> {
    const WAKES: u64 = 41;
    let (signal, sent_at) = (Signal::default(), Lock::new(0));
    let play = |worker| {
        let sample = |round| {
            if worker == 0 {
                signal.wait_for(|| (signal.epoch() > round).then_some(()));
                let sent_at = *sent_at.lock();
                return (now() - sent_at) as f64;
            }
            std::thread::sleep(Duration::from_micros(200));
            *sent_at.lock() = now();
            signal.notify();
            0.0
        };
        Ok((0..WAKES).map(sample).collect())
    };
    let release = || (0..WAKES).for_each(|_| signal.notify());
    Some(median(run_workers(2, release, play).ok()?.swap_remove(0)))
}
