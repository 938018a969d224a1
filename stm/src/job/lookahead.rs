//! Runs events in place, and first fetches their keys into the cache where that proves faster.

use std::ops::Range;

use super::chunk::{Chunk, Reach};
use super::outputs::Outputs;
use crate::access::Worker;
use crate::error::Error;
use crate::owner::{NO_OWNER, Routed};
use crate::runtime::now;
use crate::state::{FETCHED_AT_ONCE, Lease};

/// One run in so many goes the other way, as the state and the skew may change.
const TRIAL_ONE_IN: u32 = 24;
/// With fewer events, too few misses overlap.
const LEAST_EVENTS: usize = FETCHED_AT_ONCE / 4;

/// A large table may still have all its busy keys in the cache, and then fetching only costs.
#[derive(Default)]
pub(crate) struct Lookahead {
    /// The time for each event, without and with.
    event_ns: [f64; 2],
    runs: u32,
    keys: Vec<u64>,
    list: Vec<Routed>,
}

impl Lookahead {
    fn fetches(&mut self) -> bool {
        self.runs = self.runs.wrapping_add(1);
        (self.event_ns[1] <= self.event_ns[0]) != self.runs.is_multiple_of(TRIAL_ONE_IN)
    }

    fn observe(&mut self, fetched: bool, events: usize, elapsed_ns: u64) {
        let (known, seen) = (
            &mut self.event_ns[usize::from(fetched)],
            elapsed_ns as f64 / events as f64,
        );
        // A table that grows, or an interruption, makes one run slow. So only a fall is believed at once.
        *known = match *known {
            0.0 => seen,
            known => seen.min(1.125 * known),
        };
    }
}

impl Chunk<'_> {
    /// Runs the listed events or, without a list, all in the range.
    pub(crate) fn run_leased(
        &self,
        (range, list): (Range<usize>, Option<&[Routed]>),
        mut lease: Lease<'_>,
        worker: &mut Worker,
        outputs: &mut Outputs,
    ) -> Result<(), Error> {
        let events = list.map_or(range.len(), <[_]>::len);
        let keys = &mut worker.lookahead.keys;
        let is_worth_a_try = events >= LEAST_EVENTS && !self.runs_at_once() && {
            let key = list.map_or_else(
                || self.owners(range.start..range.start + 1, keys)[0],
                |list| list[0].key,
            );
            key != NO_OWNER && lease.outgrows_cache(key)
        };
        if !is_worth_a_try {
            return self.run_in(range, list, Reach::Leased(lease), worker, outputs);
        }
        let (fetches, start) = (worker.lookahead.fetches(), now());
        let mut own = std::mem::take(&mut worker.lookahead.list);
        own.clear();
        if fetches && list.is_none() {
            let keys = self.owners(range.clone(), &mut worker.lookahead.keys);
            if !keys.contains(&NO_OWNER) {
                own.extend(
                    keys.iter()
                        .zip(0..)
                        .map(|(&key, index)| Routed { key, index }),
                );
            }
        }
        let ran = match list.unwrap_or(&own) {
            listed @ [_, ..] if fetches => listed.chunks(FETCHED_AT_ONCE).try_for_each(|events| {
                lease.fetch_ahead(events);
                self.run_in(
                    range.clone(),
                    Some(events),
                    Reach::Leased(lease.reborrow()),
                    worker,
                    outputs,
                )
            }),
            _ => self.run_in(range, list, Reach::Leased(lease), worker, outputs),
        };
        worker.lookahead.list = own;
        worker.lookahead.observe(fetches, events, now() - start);
        ran
    }
}

#[test]
fn it_settles_on_the_faster_way_and_follows_a_change() {
    let mut lookahead = Lookahead::default();
    for (costs_ns, expected) in [([200, 80], 440..=470), ([20, 30], 10..=60)] {
        let fetched = (0..480).filter(|_| {
            let fetches = lookahead.fetches();
            lookahead.observe(fetches, 1, costs_ns[usize::from(fetches)]);
            fetches
        });
        let fetched = fetched.count();
        assert!(expected.contains(&fetched), "{fetched}");
    }
}
