//! Which keys cause aborts, in bounded memory.

use std::collections::BTreeMap;

use crate::hints::Location;
use crate::state::State;

const TRACKED: usize = 1024;
const NAMED: usize = 32;

/// Misra and Gries's frequent-items count: exact for up to [`TRACKED`] keys, and a lower bound
/// beyond.
#[derive(Default)]
pub(super) struct AbortKeys(foldhash::HashMap<Location, u64>);

impl AbortKeys {
    #[inline]
    pub(super) fn add(&mut self, location: Location, aborts: u64) {
        *self.0.entry(location).or_default() += aborts;
        if self.0.len() > TRACKED {
            self.0.retain(|_, count| {
                *count -= 1;
                *count > 0
            });
        }
    }

    pub(super) fn merge(&mut self, other: AbortKeys) {
        (other.worst().into_iter()).for_each(|(location, aborts)| self.add(location, aborts));
    }

    fn worst(self) -> Vec<(Location, u64)> {
        let mut counts: Vec<_> = self.0.into_iter().collect();
        counts.sort_unstable_by_key(|&(location, aborts)| (std::cmp::Reverse(aborts), location));
        counts
    }

    pub(super) fn named(self, state: &State) -> BTreeMap<String, u64> {
        let mut named = BTreeMap::new();
        for (location, aborts) in self.worst().into_iter().take(NAMED) {
            *named.entry(state.describe(location)).or_default() += aborts;
        }
        named
    }
}
