use std::ops::{Deref, DerefMut};
use std::panic::Location;

use super::stopwatch::{Site, pause};
use super::{Activity, caches, profile, simulator, span, spin_until};
use crate::sync::{Mutex, MutexGuard};

/// A mutex that spins briefly and then parks, and that a simulation can see. It is not poisoned
/// by a panic.
#[derive(Debug, Default)]
pub struct Lock<T> {
    mutex: Mutex<T>,
}

/// Holds a [`Lock`] until dropped.
#[must_use]
pub struct LockGuard<'a, T> {
    _release: Option<Release>,
    guard: MutexGuard<'a, T>,
}

/// Tells a simulation of the lock's release. It is dropped just before that, so that workers whose
/// clocks are behind still find the lock taken.
pub(super) struct Release {
    address: usize,
    site: Site,
    wakes_all: bool,
}

impl Drop for Release {
    #[cold]
    fn drop(&mut self) {
        let _paused = pause(self.site);
        simulator::catch_up();
        simulator::wake(self.address, if self.wakes_all { usize::MAX } else { 1 });
    }
}

impl<T> Lock<T> {
    /// A free lock around `value`.
    pub fn new(value: T) -> Self {
        Self {
            mutex: Mutex::new(value),
        }
    }

    /// Waits for the lock.
    #[inline]
    #[track_caller]
    pub fn lock(&self) -> LockGuard<'_, T> {
        let try_lock = || self.mutex.try_lock();
        if simulator::interleaves() {
            let behind = Some(caches::further_lines::<T>());
            let (guard, _release) = acquire_simulated(self, behind, Location::caller(), try_lock);
            return LockGuard { _release, guard };
        }
        // Looking first keeps the cache line shared while the holder works.
        let poll = || (!self.mutex.is_locked()).then(try_lock).flatten();
        LockGuard {
            guard: try_lock().unwrap_or_else(|| acquire_contended(poll, || self.mutex.lock())),
            _release: None,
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

/// `behind` is how many more cache lines the lock guards, unless readers can share it.
#[cold]
pub(super) fn acquire_simulated<L, G>(
    lock: &L,
    behind: Option<usize>,
    caller: &Location<'_>,
    try_lock: impl Fn() -> Option<G>,
) -> (G, Option<Release>) {
    let (address, site) = (std::ptr::from_ref(lock).addr(), Site::of(caller));
    let (_paused, mut guard) = (pause(site), None);
    simulator::acquire(address, &mut || {
        guard = try_lock();
        guard.is_some()
    });
    caches::note_guarded(lock, address as u64, behind.unwrap_or(0), true);
    let release = Release {
        address,
        site: site.and(1),
        wakes_all: behind.is_none(),
    };
    (guard.expect("waiting ends with the lock"), Some(release))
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
