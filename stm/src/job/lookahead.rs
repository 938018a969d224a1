//! Runs events in place, and first fetches their promised or hinted keys into the cache where that proves faster.

use std::ops::Range;

use super::chunk::{Chunk, Reach};
use super::loops::List;
use super::outputs::Outputs;
use crate::access::Worker;
use crate::error::{Error, contain};
use crate::hints::Hints;
use crate::owner::{NO_OWNER, Routed};
use crate::runtime::now;
use crate::state::{FETCHED_AT_ONCE, Lease};

/// One run in so many goes the other way, as the state and the skew may change.
const TRIAL_ONE_IN: u32 = 24;
/// An executor that runs events one at a time would pay for the clock at each.
const LEAST_EVENTS: usize = 2;

/// A large table may still have all its busy keys in the cache, and then fetching only costs.
#[derive(Default)]
pub(crate) struct Lookahead {
    /// The time for each event, without and with.
    event_ns: [f64; 2],
    runs: u32,
    room: Room,
}

#[derive(Default)]
struct Room {
    keys: Vec<u64>,
    list: Vec<Routed>,
    hints: Hints,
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
        // Any key serves to size the tables by, if the lease has it.
        let key = list.map_or(0, |list| list[0].key);
        if events < LEAST_EVENTS || self.runs_at_once() || !lease.outgrows_cache(key) {
            return self.run_in(range, list, Reach::Leased(lease), worker, outputs);
        }
        let (fetches, start) = (worker.lookahead.fetches(), now());
        let mut room = std::mem::take(&mut worker.lookahead.room);
        let mut run = |lease: Lease<'_>, range, list: List<'_>| {
            self.run_in(range, list, Reach::Leased(lease), worker, outputs)
        };
        let ran = if !fetches {
            run(lease, range, list)
        } else if let Some(listed) = list.or_else(|| self.listed(range.clone(), &mut room)) {
            listed.chunks(FETCHED_AT_ONCE).try_for_each(|events| {
                lease.fetch_ahead(events);
                run(lease.reborrow(), range.clone(), Some(events))
            })
        } else {
            let mut rest = range;
            loop {
                let end = self.gather_hints(rest.clone(), &mut room.hints);
                lease.fetch_hinted(&room.hints, &mut room.list);
                let ran = run(lease.reborrow(), rest.start..end, None);
                rest.start = end;
                if rest.is_empty() || ran.is_err() {
                    break ran;
                }
            }
        };
        worker.lookahead.room = room;
        worker.lookahead.observe(fetches, events, now() - start);
        ran
    }

    /// The events with their keys, if all promise one.
    fn listed<'r>(&self, range: Range<usize>, room: &'r mut Room) -> List<'r> {
        let keys = self.owners(range, &mut room.keys);
        room.list.clear();
        (!keys.contains(&NO_OWNER)).then(|| {
            (room.list).extend((0..).zip(keys).map(|(index, &key)| Routed { key, index }));
            &*room.list
        })
    }

    /// Takes the hints of the first events, until there are enough, and returns where those end.
    fn gather_hints(&self, mut range: Range<usize>, hints: &mut Hints) -> usize {
        hints.clear();
        // A run that needs no hints must not fail by them.
        _ = contain(|| {
            while hints.as_slice().len() < FETCHED_AT_ONCE
                && let Some(index) = range.next()
            {
                self.batch.hints(index, hints);
            }
        });
        range.start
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
