use std::panic::Location;
use std::time::Duration;

use super::stopwatch::{Site, pause};
use super::{Activity, is_simulated, now, profile, simulator, span, spin_until};
use crate::sync::{AtomicU64, Condvar, Mutex, Ordering};

/// Lets workers wait for a change that another announces. Waiters spin briefly and then park.
///
/// Read [`Signal::epoch`], check the condition, and only then wait. A notification in between is
/// not lost.
///
/// ```
/// use inorder_stm::runtime::{Lock, Signal, run_workers};
///
/// let (ready, signal) = (Lock::new(false), Signal::default());
/// run_workers(2, || (), |worker| {
///     if worker == 0 {
///         signal.wait_for(|| ready.lock().then_some(()));
///     } else {
///         *ready.lock() = true;
///         signal.notify();
///     }
///     Ok(())
/// })?;
/// # Ok::<(), inorder_stm::Error>(())
/// ```
#[derive(Debug, Default)]
pub struct Signal {
    /// Notifications so far, doubled, plus [`PARKED`]. Sharing one word puts "I am about to park"
    /// and "something changed" in one order, so that one side always sees the other.
    word: AtomicU64,
    mutex: Mutex<()>,
    condvar: Condvar,
}

const PARKED: u64 = 1;

impl Signal {
    /// The number of notifications so far.
    #[inline]
    pub fn epoch(&self) -> u64 {
        // Acquire: whoever sees a notification sees what was written before it.
        self.word.load(Ordering::Acquire) >> 1
    }

    /// Wakes every waiter. Without a parked one it makes no system call.
    #[inline]
    #[track_caller]
    pub fn notify(&self) {
        if simulator::interleaves() {
            self.notify_simulated(Location::caller());
        }
        // Release: pairs with `epoch`.
        if self.word.fetch_add(2, Ordering::Release) & PARKED != 0 {
            // A waiter holds the mutex from raising the flag until it sleeps, so by now it sleeps.
            let _held = self.mutex.lock();
            self.word.fetch_and(!PARKED, Ordering::Relaxed);
            self.condvar.notify_all();
        }
    }

    #[cold]
    fn notify_simulated(&self, caller: &Location<'_>) {
        let _paused = pause(Site::of(caller));
        simulator::catch_up();
        simulator::update(self);
        simulator::wake(self.address(), usize::MAX);
    }

    /// Returns once the epoch has moved on from `seen`.
    pub fn wait(&self, seen: u64) {
        self.wait_until(seen, u64::MAX);
    }

    /// Calls `check`, and again after each notification, until it gives a value.
    pub fn wait_for<T>(&self, mut check: impl FnMut() -> Option<T>) -> T {
        loop {
            let seen = self.epoch();
            match check() {
                Some(value) => return value,
                None => self.wait(seen),
            }
        }
    }

    /// Like [`Signal::wait`], but also returns when [`now`] reaches `deadline_ns`.
    pub fn wait_until(&self, seen: u64, deadline_ns: u64) {
        let _span = span(Activity::Wait, || None);
        if is_simulated() {
            if self.epoch() == seen {
                profile::simulated_wait(|| simulator::block(self.address(), None, deadline_ns));
            }
        } else if !spin_until(deadline_ns, &mut || self.epoch() != seen) {
            profile::blocked(|| self.park(seen, deadline_ns));
        }
    }

    fn park(&self, seen: u64, deadline_ns: u64) {
        let mut held = self.mutex.lock();
        // Acquire: as in `epoch`.
        while self.word.fetch_or(PARKED, Ordering::Acquire) >> 1 == seen {
            match deadline_ns.saturating_sub(now()) {
                0 => return,
                _ if deadline_ns == u64::MAX => self.condvar.wait(&mut held),
                left => {
                    self.condvar.wait_for(&mut held, Duration::from_nanos(left));
                }
            }
        }
    }

    fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;

    /// A lost wake-up is a deadlock, and too weak an ordering shows the old value for ever.
    #[test]
    fn every_waiter_wakes_and_sees_what_was_announced() {
        for (waiters, notifications) in [(1, 2), (2, 1)] {
            loom::model(move || {
                let shared = Arc::new((Signal::default(), AtomicU64::new(0)));
                let wait = |_| {
                    let shared = Arc::clone(&shared);
                    loom::thread::spawn(move || {
                        let (signal, value) = &*shared;
                        signal.wait_for(|| {
                            (value.load(Ordering::Relaxed) == notifications).then_some(())
                        });
                    })
                };
                let threads: Vec<_> = (0..waiters).map(wait).collect();
                for value in 1..=notifications {
                    shared.1.store(value, Ordering::Relaxed);
                    shared.0.notify();
                }
                threads
                    .into_iter()
                    .for_each(|thread| thread.join().unwrap());
            });
        }
    }
}
