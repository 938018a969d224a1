use std::ops::Deref;
use std::panic::Location;

use super::{caches, simulator};
use crate::sync::{self, Ordering};

/// The standard library's atomic, whose cache line a simulation sees move between cores. Under
/// `--cfg loom` or `--cfg shuttle` it is the model checker's. Never spin on it: wait for a
/// [`Signal`](super::Signal).
#[derive(Debug, Default)]
pub struct AtomicU64(sync::AtomicU64);

macro_rules! updates {
    ($($name:ident($($argument:ident: $kind:ty),*) -> $result:ty;)*) => {$(
        #[doc = concat!("As [`std::sync::atomic::AtomicU64::", stringify!($name), "`].")]
        #[inline]
        #[track_caller]
        pub fn $name(&self, $($argument: $kind),*) -> $result {
            if simulator::interleaves() {
                simulator::before_update(&self.0, Location::caller());
            }
            self.0.$name($($argument),*)
        }
    )*};
}

impl AtomicU64 {
    /// An atomic that holds `value`.
    pub fn new(value: u64) -> Self {
        Self(sync::AtomicU64::new(value))
    }

    /// As [`std::sync::atomic::AtomicU64::load`].
    #[inline]
    pub fn load(&self, order: Ordering) -> u64 {
        caches::note_line(self, false);
        self.0.load(order)
    }

    updates! {
        store(value: u64, order: Ordering) -> ();
        swap(value: u64, order: Ordering) -> u64;
        fetch_add(value: u64, order: Ordering) -> u64;
        fetch_sub(value: u64, order: Ordering) -> u64;
        fetch_or(value: u64, order: Ordering) -> u64;
        fetch_and(value: u64, order: Ordering) -> u64;
        fetch_xor(value: u64, order: Ordering) -> u64;
        fetch_min(value: u64, order: Ordering) -> u64;
        fetch_max(value: u64, order: Ordering) -> u64;
        compare_exchange(old: u64, new: u64, success: Ordering, failure: Ordering) -> Result<u64, u64>;
        compare_exchange_weak(old: u64, new: u64, success: Ordering, failure: Ordering) -> Result<u64, u64>;
        fetch_update(set: Ordering, fetch: Ordering, change: impl FnMut(u64) -> Option<u64>) -> Result<u64, u64>;
    }
}

/// For its other methods.
impl Deref for AtomicU64 {
    type Target = sync::AtomicU64;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
