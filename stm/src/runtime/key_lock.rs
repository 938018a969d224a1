use std::panic::Location;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::lock::{Release, acquire_contended, acquire_simulated};
use super::{caches, simulator};

/// Like [`Lock`](super::Lock), but it holds no value and readers can share it.
#[derive(Debug, Default)]
pub struct KeyLock {
    lock: RwLock<()>,
    /// Nobody reads it. A store to it claims the cache line, without waiting for that.
    claim: AtomicBool,
}

/// Holds a [`KeyLock`] until dropped.
#[must_use]
pub struct KeyGuard<'a> {
    _release: Option<Release>,
    _held: Held<'a>,
}

enum Held<'a> {
    Shared { _guard: RwLockReadGuard<'a, ()> },
    Exclusive { _guard: RwLockWriteGuard<'a, ()> },
}

impl KeyLock {
    /// Starts to bring the lock to this core, for a [`KeyLock::lock`] that is soon to come.
    #[inline]
    pub fn prefetch(&self) {
        caches::note_buffer(self, true);
        self.claim.store(true, Ordering::Relaxed);
    }

    /// Waits for the lock: alone, or alongside other readers.
    #[inline]
    #[track_caller]
    pub fn lock(&self, exclusive: bool) -> KeyGuard<'_> {
        let try_lock = || match exclusive {
            true => (self.lock.try_write()).map(|_guard| Held::Exclusive { _guard }),
            false => self.lock.try_read().map(|_guard| Held::Shared { _guard }),
        };
        if simulator::interleaves() {
            let (_held, _release) = acquire_simulated(self, None, Location::caller(), try_lock);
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
