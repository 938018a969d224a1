//! Measures what a simulation should charge on this machine.

use std::hint::black_box;
use std::time::{Duration, Instant};

use crate::access::{Context, Overlay, Reject, Seen, Transaction, Worker};
use crate::job::Job;
use crate::operator::Operator;
use crate::runtime::{Costs, Lock, Signal, cores, now, run_workers};
use crate::state::{KeyRef, Schema};
use crate::stream;
use crate::sync::{AtomicU64, Ordering};
use crate::tables::Array;
use crate::work::Calibration;

impl Costs {
    /// Measures this machine, in about 0.3 s. With one core, the costs of passing data between
    /// cores keep their defaults.
    pub fn measure(work: Calibration) -> Self {
        let lock = Lock::new(0u64);
        let mut costs = Self {
            step_ns: 1000.0 / work.steps_per_us(),
            lock_ns: median_ns(1000, || *black_box(&lock).lock() += 1),
            lookup_ns: lookup_ns(),
            miss_ns: miss_ns(),
            ..Self::default()
        };
        costs.measure_accesses();
        if cores() > 1 {
            costs.hand_over_ns = usual_round_trip_ns().map_or(costs.hand_over_ns, |ns| ns / 2.0);
            costs.wake_ns = wake_ns().unwrap_or(costs.wake_ns);
        }
        costs
    }

    fn measure_accesses(&mut self) {
        const EVENTS: usize = 64;
        struct Increment(Array<u64>);
        impl Operator for Increment {
            type Event = usize;
            type Output = ();

            fn process(&self, &cell: &usize, cx: &mut impl Context<()>) -> Result<(), Reject> {
                let old = *self.0.get(cx, cell);
                self.0.put(cx, cell, old | 1);
                Ok(())
            }
        }
        let mut schema = Schema::new();
        let operator = Increment(schema.array("cells", 10_000, 1));
        let events: Vec<_> = (0..EVENTS).map(|event| event * 151).collect();
        let job = Job::new(&operator, stream::slice(&events), Vec::new());
        let (mut chunk, mut outputs, state) = (job.chunk(), job.outputs(), schema.state());
        let (mut worker, mut transaction) = (Worker::default(), Transaction::default());
        chunk.fill(EVENTS);
        let each = |charges_an_event: usize, run: &mut dyn FnMut()| {
            median_ns(20, run) / (EVENTS * charges_an_event) as f64
        };
        self.access_ns = each(2, &mut || {
            drop(chunk.run_shared(0..EVENTS, &state, None, &mut worker, &mut outputs));
        });
        let alone_ns = each(1, &mut || {
            for index in 0..EVENTS {
                drop(chunk.run_shared(index..index + 1, &state, None, &mut worker, &mut outputs));
            }
        });
        self.call_ns = (alone_ns - 2.0 * self.access_ns).max(self.access_ns);
        self.logged_access_ns = each(3, &mut || {
            transaction.clear();
            chunk.speculate(
                0..EVENTS,
                &state,
                None,
                &mut worker,
                (&mut transaction, &mut outputs),
            );
        });
        self.validation_ns = each(2, &mut || {
            for attempt in 0..EVENTS {
                black_box(
                    transaction
                        .commit_once(attempt, &state, &mut worker)
                        .is_ok(),
                );
            }
        });
        // Through a real execution, since unwinding pays for every frame.
        self.unwind_ns = median_ns(20, || {
            transaction.clear();
            let into = (&mut transaction, &mut outputs);
            chunk.speculate(0..1, &state, Some(&mut Interrupter), &mut worker, into);
        });
    }
}

struct Interrupter;

impl Overlay for Interrupter {
    fn read(&mut self, _: KeyRef<'_>) -> Seen {
        Seen::Interrupt
    }

    fn may_continue(&mut self) -> bool {
        true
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

/// Each key decides the next, so that look-ups don't overlap.
fn lookup_ns() -> f64 {
    const KEYS: u64 = 4096;
    let table: foldhash::HashMap<u64, [u64; 8]> = (0..KEYS)
        .map(|key| (key, [(key * 5 + 1) % KEYS; 8]))
        .collect();
    let mut key = 0;
    median_ns(KEYS as u32, || key = black_box(&table)[&key][7])
}

/// A walk over 8 MiB, in which each word decides the next.
fn miss_ns() -> f64 {
    const WORDS: u64 = 1 << 20;
    let next: Vec<_> = (0..WORDS).map(|at| (at * 1_664_525 + 1) % WORDS).collect();
    let mut at = 0;
    median_ns(2000, || at = black_box(&next)[at as usize])
}

/// A host may move a virtual machine's cores whenever they sleep, and some pairs are five times as
/// far apart as others. So this looks often, each time after one core has idled as it does
/// during a sequential run.
fn usual_round_trip_ns() -> Option<f64> {
    let look = |_| {
        let until_ns = now() + 10_000_000;
        while now() < until_ns {}
        round_trip_ns()
    };
    let looks: Vec<_> = (0..15).filter_map(look).collect();
    (!looks.is_empty()).then(|| median(looks))
}

/// Two threads take turns to raise a counter. `None` if they never got a core each.
fn round_trip_ns() -> Option<f64> {
    const TRIPS: u64 = 200;
    let ball = AtomicU64::new(0);
    let deadline = now() + 30_000_000;
    let volley = |worker: usize, trip: u64| {
        let due = trip * 2 + worker as u64;
        // Relaxed: the counter is all that passes between the threads.
        let arrived = (0u32..)
            .take_while(|spins| spins % 1024 != 1023 || now() < deadline)
            .any(|_| ball.load(Ordering::Relaxed) == due);
        arrived && ball.fetch_add(1, Ordering::Relaxed) == due
    };
    let play = |worker| {
        let sample = |round: u64| {
            let start = now();
            let played = (round * TRIPS..(round + 1) * TRIPS).all(|trip| volley(worker, trip));
            played.then(|| (now() - start) as f64 / TRIPS as f64)
        };
        Ok((0..30).map_while(sample).collect::<Vec<_>>())
    };
    let samples = run_workers(2, || (), play).ok()?.swap_remove(0);
    (samples.len() > 2).then(|| median(samples))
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
