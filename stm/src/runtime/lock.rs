use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicU16;

use super::{Activity, Cost, charge_many, is_simulated, profile, simulator, span, spin_until};
use crate::sync::{Mutex, MutexGuard};

/// A mutex that spins briefly and then parks, and that a simulation can see. It is not poisoned
/// by a panic.
#[derive(Debug, Default)]
pub struct Lock<T> {
    mutex: Mutex<T>,
    /// Only a simulation uses it, to charge for moving the lock between cores.
    last_holder: AtomicU16,
}

/// Holds a [`Lock`] until dropped.
#[must_use]
pub struct LockGuard<'a, T> {
    guard: MutexGuard<'a, T>,
    /// Dropped after the guard, so that simulated waiters wake to a free lock.
    _release: Option<Release>,
    /// Whether, in a simulation, another worker held it last.
    moved: bool,
}

/// Wakes this many simulated workers blocked on this address, when dropped.
pub(super) struct Release(pub(super) usize, pub(super) usize);

impl Drop for Release {
    fn drop(&mut self) {
        simulator::release(self.0, self.1);
    }
}

impl<T> Lock<T> {
    /// A free lock around `value`.
    pub fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(value),
            last_holder: AtomicU16::new(0),
        }
    }

    /// Waits for the lock.
    #[inline]
    pub fn lock(&self) -> LockGuard<'_, T> {
        let try_lock = || self.mutex.try_lock();
        if is_simulated() {
            let (guard, address, moved) = acquire_simulated(&self.last_holder, try_lock);
            let _release = Some(Release(address, 1));
            return LockGuard {
                guard,
                _release,
                moved,
            };
        }
        // Looking first keeps the cache line shared while the holder works.
        let poll = || (!self.mutex.is_locked()).then(try_lock).flatten();
        LockGuard {
            guard: try_lock().unwrap_or_else(|| acquire_contended(poll, || self.mutex.lock())),
            _release: None,
            moved: false,
        }
    }

    /// The value, without locking.
    pub fn get_mut(&mut self) -> &mut T {
        self.mutex.get_mut()
    }

    /// The value, without the lock.
    pub fn into_inner(self) -> T {
        self.mutex.into_inner()
    }
}

/// The guard is all that is generic in these, so that the waiting is compiled once for all locks.
#[cold]
pub(super) fn acquire_contended<G>(poll: impl Fn() -> Option<G>, park: impl Fn() -> G) -> G {
    fn wait(acquire: &mut dyn FnMut(bool) -> bool) {
        let _span = span(Activity::Wait, || None);
        if !spin_until(u64::MAX, &mut || acquire(false)) {
            profile::blocked(|| acquire(true));
        }
    }
    let mut guard = None;
    wait(&mut |may_park| {
        guard = if may_park { Some(park()) } else { poll() };
        guard.is_some()
    });
    guard.expect("parking ends with the lock")
}

/// Returns the guard, the address on which other workers block, and whether another had it last.
#[cold]
pub(super) fn acquire_simulated<G>(
    last_holder: &AtomicU16,
    try_lock: impl Fn() -> Option<G>,
) -> (G, usize, bool) {
    fn wait(last_holder: &AtomicU16, try_lock: &mut dyn FnMut() -> bool) -> (usize, bool) {
        let address = std::ptr::from_ref(last_holder).addr();
        simulator::let_earlier_workers_run();
        while !try_lock() {
            let _span = span(Activity::Wait, || None);
            simulator::block(address, u64::MAX);
        }
        let moved = simulator::take_line(last_holder);
        simulator::touch_line(moved);
        (address, moved)
    }
    let mut guard = None;
    let (address, moved) = wait(last_holder, &mut || {
        guard = try_lock();
        guard.is_some()
    });
    (guard.expect("waiting ends with the lock"), address, moved)
}

impl<T> LockGuard<'_, T> {
    /// Charges a simulation for more cache lines behind the lock, if another worker had it last.
    #[inline]
    pub fn fetch_lines(guard: &Self, lines: usize) {
        if guard.moved {
            charge_many(Cost::HandOver, lines);
        }
    }
}

impl<T> Deref for LockGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for LockGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
