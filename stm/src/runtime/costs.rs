//! What a simulation charges.

use serde::{Deserialize, Serialize};

/// A kind of step that a simulation charges for, besides locks, waits and synthetic work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cost {
    /// A read or write in place.
    Access,
    /// A read, write or output noted in a transaction.
    LoggedAccess,
    /// Checking one read, applying one write, or bookkeeping of that size.
    Validation,
    /// Entering an operator's loop over a chunk, which counts where chunks are single events.
    Call,
    /// Finding or inserting a key in a hash table of some thousands.
    Lookup,
    /// Fetching a cache line that another core wrote.
    HandOver,
    /// Unwinding an interrupted execution.
    Unwind,
    /// Fetching a cache line that this core's cache had no room for.
    Miss,
}

/// The prices of a simulation, in nanoseconds. An operator's own computation, apart from its
/// synthetic work, is free.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Costs {
    /// One step of synthetic work.
    pub step_ns: f64,
    /// [`Cost::Access`].
    pub access_ns: f64,
    /// [`Cost::LoggedAccess`].
    pub logged_access_ns: f64,
    /// [`Cost::Validation`].
    pub validation_ns: f64,
    /// [`Cost::Call`].
    pub call_ns: f64,
    /// [`Cost::Lookup`].
    pub lookup_ns: f64,
    /// Taking and releasing a free lock, and the little that is done under it.
    pub lock_ns: f64,
    /// [`Cost::HandOver`]: half of a round trip.
    pub hand_over_ns: f64,
    /// From a notification until a parked thread runs.
    pub wake_ns: f64,
    /// [`Cost::Unwind`].
    pub unwind_ns: f64,
    /// [`Cost::Miss`].
    #[serde(default = "usual_miss_ns")]
    pub miss_ns: f64,
}

fn usual_miss_ns() -> f64 {
    50.0
}

/// Round figures for a server of today, for tests that must not depend on the host.
impl Default for Costs {
    fn default() -> Self {
        Self {
            step_ns: 1.0,
            access_ns: 1.0,
            logged_access_ns: 3.0,
            validation_ns: 2.0,
            call_ns: 20.0,
            lookup_ns: 15.0,
            lock_ns: 10.0,
            hand_over_ns: 40.0,
            wake_ns: 20_000.0,
            unwind_ns: 1_500.0,
            miss_ns: usual_miss_ns(),
        }
    }
}

impl Costs {
    pub(super) fn of(&self, cost: Cost) -> f64 {
        match cost {
            Cost::Access => self.access_ns,
            Cost::LoggedAccess => self.logged_access_ns,
            Cost::Validation => self.validation_ns,
            Cost::Call => self.call_ns,
            Cost::Lookup => self.lookup_ns,
            Cost::HandOver => self.hand_over_ns,
            Cost::Unwind => self.unwind_ns,
            Cost::Miss => self.miss_ns,
        }
    }
}
