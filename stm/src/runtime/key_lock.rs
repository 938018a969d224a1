use std::sync::atomic::{AtomicU16, Ordering};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::is_simulated;
use super::lock::{Release, acquire_contended, acquire_simulated};

/// Like [`Lock`](super::Lock), but it holds no value and readers can share it.
#[derive(Debug, Default)]
pub struct KeyLock {
    lock: RwLock<()>,
    last_holder: AtomicU16,
}

/// Holds a [`KeyLock`] until dropped.
#[must_use]
pub struct KeyGuard<'a> {
    _held: Held<'a>,
    _release: Option<Release>,
}

enum Held<'a> {
    Shared { _guard: RwLockReadGuard<'a, ()> },
    Exclusive { _guard: RwLockWriteGuard<'a, ()> },
}

impl KeyLock {
    /// Starts to bring the lock to this core, for a [`KeyLock::lock`] that is soon to come.
    #[inline]
    pub fn prefetch(&self) {
        // A store claims the cache line without waiting for it. Only a simulation reads this field.
        if !is_simulated() {
            self.last_holder.store(0, Ordering::Relaxed);
        }
    }

    /// Waits for the lock: alone, or alongside other readers.
    #[inline]
    pub fn lock(&self, exclusive: bool) -> KeyGuard<'_> {
        let try_lock = || match exclusive {
            true => (self.lock.try_write()).map(|_guard| Held::Exclusive { _guard }),
            false => self.lock.try_read().map(|_guard| Held::Shared { _guard }),
        };
        if is_simulated() {
            let (_held, address, _) = acquire_simulated(&self.last_holder, try_lock);
            let _release = Some(Release(address, usize::MAX));
            return KeyGuard { _held, _release };
        }
        let poll = || (!self.lock.is_locked_exclusive()).then(try_lock).flatten();
        let park = || match exclusive {
            true => Held::Exclusive {
                _guard: self.lock.write(),
            },
            false => Held::Shared {
                _guard: self.lock.read(),
            },
        };
        KeyGuard {
            _held: try_lock().unwrap_or_else(|| acquire_contended(poll, park)),
            _release: None,
        }
    }
}
