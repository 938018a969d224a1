//! Time, workers, locks and signals that are either real or simulated.
//!
//! Code that takes all four from here runs unchanged inside [`simulate`], on any number of virtual
//! workers in virtual time. So a simulation runs the real executors, not a model of them.

mod activity;
mod atomic;
mod caches;
mod coroutine;
mod costs;
mod host;
mod key_lock;
mod lock;
mod profile;
mod shares;
mod signal;
mod simulator;
mod span;
mod stopwatch;
mod timeline;
mod timings;
mod turns;
mod watchdog;
mod workers;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use activity::Activity;
pub use atomic::AtomicU64;
pub(crate) use caches::{further_lines, note_buffer, note_guarded, note_line, watches_memory};
pub use costs::{Cost, Costs};
pub use host::cache_line_round_trip_ns;
pub use key_lock::{KeyGuard, KeyLock};
pub use lock::{Lock, LockGuard};
pub(crate) use profile::note_interruption;
pub use profile::profile;
pub use shares::{Profile, Shares};
pub use signal::Signal;
pub(crate) use simulator::{
    RealLockHeld, current_core, hold_real_lock, interleaves, simulate_work,
};
pub use simulator::{Recording, charge, charge_many, is_simulated, simulate, simulate_timed};
pub use span::{OpenSpan, span};
pub use timeline::{Span, record_timeline};
pub use timings::Timings;
pub(crate) use workers::check_thread_count;
pub use workers::{MAX_THREADS, cores, run_workers, with_pinning};

use crate::sync::MODEL_CHECKED;

/// Nanoseconds since an arbitrary start, real or virtual.
#[inline]
pub fn now() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    if is_simulated() {
        return simulator::now();
    }
    if MODEL_CHECKED {
        return crate::sync::model_clock_ns();
    }
    START.get_or_init(Instant::now).elapsed().as_nanos() as u64
}

/// Returns when [`now`] reaches `deadline_ns`, and never before.
pub fn sleep_until(deadline_ns: u64) {
    /// A sleep overshoots by about 80 µs, so the last stretch is spun.
    const SPUN_NS: u64 = 150_000;
    let _span = span(Activity::Wait, || None);
    if is_simulated() {
        return profile::simulated_wait(|| simulator::sleep_until(deadline_ns));
    }
    if let Some(asleep) = deadline_ns.checked_sub(now() + SPUN_NS) {
        profile::blocked(|| std::thread::sleep(Duration::from_nanos(asleep)));
    }
    while now() < deadline_ns {
        if !spin_until(deadline_ns, &mut || false) {
            profile::blocked(std::thread::yield_now);
        }
    }
}

/// How long a waiter spins before it parks: about what parking and waking would cost.
const SPIN_NS: u64 = 50_000;
/// After this long a spinner offers its core, in case the thread that it waits for needs it.
const POLITE_NS: u64 = 5_000;

/// Polls `done` for [`SPIN_NS`] at most, or to the deadline, and returns its last answer.
#[inline(never)]
fn spin_until(deadline_ns: u64, done: &mut dyn FnMut() -> bool) -> bool {
    if MODEL_CHECKED {
        return done();
    }
    let (mut start, mut spun_before) = (None, 0);
    loop {
        for _ in 0..8 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        let now = now();
        let spun = now - *start.get_or_insert(now);
        profile::add_wait(spun - std::mem::replace(&mut spun_before, spun));
        if spun >= SPIN_NS || now >= deadline_ns {
            return false;
        }
        if spun >= POLITE_NS {
            std::thread::yield_now();
        }
    }
}
