//! Tells outputs that differ between replicas from those that only come in another order.
//!
//! An engine that gives up order can deliver an output with a neighbouring batch, so no single batch
//! shows which it is. The outputs of differing batches are matched across batches.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// The most outputs that wait for their match. Beyond it, those that do are taken as changed.
const MAX_UNMATCHED: usize = 1 << 18;

/// How the outputs of one replica compare with those of another.
#[derive(Default)]
pub(crate) struct Differences {
    /// For each hash of an output, how many more of it the first has given. None is 0.
    surplus: BTreeMap<u64, i64>,
    /// The first's outputs in whose place the second has another, or none.
    displaced: u64,
    /// Those of them that are no longer in `surplus`.
    given_up: u64,
}

impl Differences {
    /// Takes the hashes of each one's outputs for one batch.
    pub fn add(&mut self, first: &[u64], second: &[u64]) {
        let in_place = first.iter().zip(second).filter(|(a, b)| a == b).count();
        self.displaced += (first.len() - in_place) as u64;
        for (hashes, sign) in [(first, 1), (second, -1)] {
            for &hash in hashes {
                match self.surplus.entry(hash) {
                    Entry::Occupied(count) if *count.get() == -sign => _ = count.remove(),
                    count => *count.or_default() += sign,
                }
            }
        }
        if self.surplus.len() > MAX_UNMATCHED {
            self.given_up = self.changed();
            self.surplus.clear();
        }
    }

    /// The first's outputs that the second never gave.
    pub fn changed(&self) -> u64 {
        let unmatched = self.surplus.values().map(|&count| count.max(0) as u64);
        self.given_up + unmatched.sum::<u64>()
    }

    /// Those that it gave in another place.
    pub fn moved(&self) -> u64 {
        self.displaced - self.changed()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_output_in_the_next_batch_has_only_moved() {
        let mut differences = super::Differences::default();
        differences.add(&[1, 2, 3], &[1, 4, 2]);
        differences.add(&[4, 5], &[3, 9]);
        assert_eq!((differences.changed(), differences.moved()), (1, 3));
    }

    #[test]
    fn outputs_that_never_match_take_bounded_memory() {
        let mut differences = super::Differences::default();
        (0..150_000).for_each(|output| differences.add(&[2 * output], &[2 * output + 1]));
        assert!(differences.surplus.len() <= super::MAX_UNMATCHED);
        assert_eq!((differences.changed(), differences.moved()), (150_000, 0));
    }
}
