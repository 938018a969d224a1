//! The one door to threads, locks and atomics, so that `--cfg shuttle` and `--cfg loom` can swap
//! in a model checker's.

pub(crate) use std::sync::atomic::Ordering;

#[cfg(not(any(loom, shuttle)))]
pub use {
    parking_lot::{Condvar, Mutex, MutexGuard},
    std::sync::atomic::{AtomicBool, AtomicU64},
};

#[cfg(shuttle)]
pub(crate) use shuttle::thread;
#[cfg(not(shuttle))]
pub(crate) use std::thread;

#[cfg(any(loom, shuttle))]
pub use model::AtomicU64;
#[cfg(any(loom, shuttle))]
pub(crate) use model::{AtomicBool, Condvar, Mutex, MutexGuard};

/// Spinning only adds states for a model checker to visit.
pub(crate) const MODEL_CHECKED: bool = cfg!(any(loom, shuttle));

/// A schedule must replay exactly, so under shuttle time is its length. That still makes the
/// engine change phases.
pub(crate) fn model_clock_ns() -> u64 {
    #[cfg(shuttle)]
    return shuttle::current::context_switches() as u64 * 2_000;
    #[cfg(not(shuttle))]
    0
}

/// A model checker's types behind parking_lot's interface.
#[cfg(any(loom, shuttle))]
mod model {
    use std::ops::{Deref, DerefMut};
    use std::sync::{PoisonError, TryLockError};
    use std::time::Duration;

    #[cfg(loom)]
    use loom::sync as checker;
    #[cfg(shuttle)]
    use shuttle::sync as checker;

    pub use checker::atomic::{AtomicBool, AtomicU64};

    #[derive(Debug, Default)]
    pub(crate) struct Mutex<T>(checker::Mutex<T>);

    pub(crate) struct MutexGuard<'a, T>(Option<checker::MutexGuard<'a, T>>);

    impl<T> Mutex<T> {
        pub(crate) fn new(value: T) -> Self {
            Self(checker::Mutex::new(value))
        }

        pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
            MutexGuard(Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)))
        }

        pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            match self.0.try_lock() {
                Err(TryLockError::WouldBlock) => None,
                _unpoisoned @ Err(_) => Some(self.lock()),
                Ok(guard) => Some(MutexGuard(Some(guard))),
            }
        }

        pub(crate) fn is_locked(&self) -> bool {
            true
        }

        pub(crate) fn get_mut(&mut self) -> &mut T {
            self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
        }

        pub(crate) fn into_inner(self) -> T {
            self.0.into_inner().unwrap_or_else(PoisonError::into_inner)
        }
    }

    impl<T> Deref for MutexGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            self.0.as_ref().expect("only `wait` empties a guard")
        }
    }

    impl<T> DerefMut for MutexGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            self.0.as_mut().expect("only `wait` empties a guard")
        }
    }

    #[derive(Debug, Default)]
    pub(crate) struct Condvar(checker::Condvar);

    impl Condvar {
        pub(crate) fn wait<T>(&self, guard: &mut MutexGuard<'_, T>) {
            let held = guard.0.take().expect("only `wait` empties a guard");
            guard.0 = Some(self.0.wait(held).unwrap_or_else(PoisonError::into_inner));
        }

        /// Never times out, so that a lost wake-up shows as a deadlock.
        pub(crate) fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, _: Duration) {
            self.wait(guard);
        }

        pub(crate) fn notify_all(&self) {
            self.0.notify_all();
        }
    }
}
