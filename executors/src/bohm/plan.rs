//! Concurrency control: for each hinted access of a batch, the event that may write there last
//! before it.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use hashbrown::HashTable;
use inorder_stm::drive::Chunk;
use inorder_stm::runtime::{Cost, charge, charge_many};
use inorder_stm::{Error, Hints, Location};

use crate::toolkit::{owner, required_hints};

const NO_WRITER: u32 = u32::MAX;

pub(super) struct Plan {
    /// One from each worker, of `slice_len` consecutive events.
    slices: Vec<OnceLock<Slice>>,
    slice_len: usize,
    /// By event. Relaxed: a barrier comes before any read.
    shared: Vec<AtomicBool>,
}

#[derive(Default)]
struct Slice {
    /// By event, and within an event by location.
    accesses: Vec<Access>,
    /// Where each event's accesses start, and where the last one's end.
    bounds: Vec<u32>,
}

pub(super) struct Access {
    location: Location,
    event: u32,
    pub(super) writes: bool,
    /// Only the location's owner sets it. Relaxed: a barrier comes before any read.
    previous_writer: AtomicU32,
}

impl Access {
    pub(super) fn previous_writer(&self) -> Option<usize> {
        Some(self.previous_writer.load(Relaxed))
            .filter(|&writer| writer != NO_WRITER)
            .map(|writer| writer as usize)
    }
}

/// The one of an event's `accesses` that covers `location`.
#[inline]
pub(super) fn covering(accesses: &[Access], location: Location) -> Option<&Access> {
    let place = accesses.binary_search_by_key(&location, |access| access.location);
    Some(&accesses[place.ok()?])
}

impl Plan {
    pub(super) fn new(events: usize, workers: usize) -> Self {
        Self {
            slices: (0..workers).map(|_| OnceLock::new()).collect(),
            slice_len: events.div_ceil(workers),
            shared: (0..events).map(|_| AtomicBool::new(false)).collect(),
        }
    }

    /// Whether another event's access follows one of this event's writes, or another's write comes
    /// before one. If not, nobody else needs its versions, and they can be installed in any order.
    #[inline]
    pub(super) fn is_shared(&self, event: usize) -> bool {
        self.shared[event].load(Relaxed)
    }

    pub(super) fn gather(&self, worker: usize, chunk: &Chunk<'_>) -> Result<(), Error> {
        let (mut slice, mut hints) = (Slice::default(), Hints::default());
        slice.bounds.push(0);
        for event in (worker * self.slice_len..chunk.len()).take(self.slice_len) {
            required_hints(chunk, event, &mut hints)?;
            let first = slice.accesses.len();
            (slice.accesses).extend(hints.as_slice().iter().map(|hint| Access {
                location: hint.location,
                event: event as u32,
                writes: hint.writes,
                previous_writer: AtomicU32::new(NO_WRITER),
            }));
            slice.accesses[first..].sort_unstable_by_key(|access| access.location);
            slice.bounds.push(slice.accesses.len() as u32);
        }
        self.slices[worker].get_or_init(|| slice);
        Ok(())
    }

    fn slice(&self, index: usize) -> &Slice {
        (self.slices[index].get()).expect("all hints are gathered before the barrier")
    }

    #[inline]
    pub(super) fn accesses_of(&self, event: usize) -> &[Access] {
        let (slice, at) = (self.slice(event / self.slice_len), event % self.slice_len);
        &slice.accesses[slice.bounds[at] as usize..slice.bounds[at + 1] as usize]
    }
}

/// One worker's share of the keys. No other worker touches it, so planning takes no lock.
pub(super) struct Partition {
    me: usize,
    workers: usize,
    last_writers: HashTable<(Location, u32)>,
    writes: Vec<(usize, Location)>,
}

impl Partition {
    pub(super) fn new(me: usize, workers: usize) -> Self {
        Self {
            me,
            workers,
            last_writers: HashTable::new(),
            writes: Vec::new(),
        }
    }

    pub(super) fn link(&mut self, plan: &Plan) {
        self.last_writers.clear();
        self.writes.clear();
        for slice in (0..self.workers).map(|index| plan.slice(index)) {
            charge(Cost::HandOver);
            charge_many(Cost::Validation, slice.accesses.len());
            for access in &slice.accesses {
                let fingerprint = access.location.fingerprint();
                if owner(fingerprint, self.workers) == self.me {
                    self.link_one(plan, access, fingerprint);
                }
            }
        }
    }

    #[inline]
    fn link_one(&mut self, plan: &Plan, access: &Access, fingerprint: u64) {
        charge(Cost::Lookup);
        let is_same = |&(location, _): &(Location, u32)| location == access.location;
        if let Some((_, last)) = self.last_writers.find_mut(fingerprint, is_same) {
            access.previous_writer.store(*last, Relaxed);
            plan.shared[*last as usize].store(true, Relaxed);
            if access.writes {
                plan.shared[access.event as usize].store(true, Relaxed);
                *last = access.event;
            }
        } else if access.writes {
            let rehash = |(location, _): &(Location, u32)| location.fingerprint();
            (self.last_writers).insert_unique(fingerprint, (access.location, access.event), rehash);
        }
        if access.writes {
            self.writes.push((access.event as usize, access.location));
        }
    }

    /// The hinted writes of this share, in order of event.
    pub(super) fn writes(&self) -> &[(usize, Location)] {
        &self.writes
    }
}
