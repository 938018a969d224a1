//! What a simulation models, because the host cannot show it.

use serde::{Deserialize, Serialize};

/// A kind of step, for [`charge`](super::charge). A timed simulation measures all but the
/// hand-over, and so charges only that.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cost {
    /// A read or write in place.
    Access,
    /// A read, write or output noted in a transaction.
    LoggedAccess,
    /// Checking one read, applying one write, or bookkeeping of that size.
    Validation,
    /// Running an operator on an event.
    Call,
    /// Finding or inserting a key in a hash table of some thousands.
    Lookup,
    /// Fetching a cache line that another core wrote, by a way that the runtime cannot see.
    HandOver,
    /// Unwinding an interrupted execution.
    Unwind,
    /// Fetching a cache line that this core's cache had no room for.
    Miss,
}

impl Cost {
    /// Round figures, for the clock that must not depend on the host.
    pub(super) fn fixed_ns(self) -> f64 {
        match self {
            Self::Access => 1.0,
            Self::Validation => 2.0,
            Self::LoggedAccess => 3.0,
            Self::Lookup => 15.0,
            Self::Call => 20.0,
            Self::HandOver | Self::Miss => 40.0,
            Self::Unwind => 1_500.0,
        }
    }
}

/// A simulated machine. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Costs {
    /// One step of synthetic work.
    pub step_ns: f64,
    /// Taking and releasing a free lock.
    pub lock_ns: f64,
    /// Half of a cache line's round trip between two neighbouring cores.
    pub hand_over_ns: f64,
    /// From a notification until a parked thread runs.
    pub wake_ns: f64,
    /// Cores lie in groups of so many, between which a hand-over takes so long.
    #[serde(skip)]
    pub groups: Option<(usize, f64)>,
    /// The same for sockets, which hold whole groups.
    #[serde(skip)]
    pub sockets: Option<(usize, f64)>,
}

/// Round figures for a server of today, for tests that must not depend on the host.
impl Default for Costs {
    fn default() -> Self {
        Self {
            step_ns: 1.0,
            lock_ns: 10.0,
            hand_over_ns: Cost::HandOver.fixed_ns(),
            wake_ns: 20_000.0,
            groups: None,
            sockets: None,
        }
    }
}

impl Costs {
    /// Workers fill one group before the next, and one socket before the next.
    pub(super) fn hand_over_between(&self, one: usize, other: usize) -> f64 {
        let mut borders = [self.sockets, self.groups].into_iter().flatten();
        let crossed = borders.find(|(cores, _)| one / cores != other / cores);
        crossed.map_or(self.hand_over_ns, |(_, ns)| ns)
    }
}
