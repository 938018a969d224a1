//! Concurrency control: for each hinted access of a batch, the event that may write there last
//! before it.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use hashbrown::HashTable;
use inorder_stm::drive::Chunk;
use inorder_stm::{Error, Hints, Location};

use crate::toolkit::{Placeholders, owner, required_hints};

const NO_WRITER: u32 = u32::MAX;

pub(super) struct Plan {
    /// One from each worker, of `slice_len` consecutive events.
    slices: Placeholders<Slice>,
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
            slices: Placeholders::new(workers),
            slice_len: events.div_ceil(workers).max(1),
            shared: (0..events).map(|_| AtomicBool::new(false)).collect(),
        }
    }

    /// Whether another event's access follows one of this event's writes, or another's write comes
    /// before one. If not, nobody else needs its versions, and they can be installed in any order.
    #[inline]
    pub(super) fn is_shared(&self, event: usize) -> bool {
        self.shared[event].load(Relaxed)
    }

    /// The batch is these `events` of the chunk, and numbers them from 0.
    pub(super) fn gather(
        &self,
        worker: usize,
        chunk: &Chunk<'_>,
        events: &Range<usize>,
    ) -> Result<(), Error> {
        let (mut slice, mut hints) = (Slice::default(), Hints::default());
        slice.bounds.push(0);
        for event in (worker * self.slice_len..events.len()).take(self.slice_len) {
            required_hints(chunk, events.start + event, &mut hints)?;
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
        self.slices.fill(worker, slice);
        Ok(())
    }

    pub(super) fn stop(&self) {
        self.slices.stop();
    }

    /// Waits until all hints are gathered.
    pub(super) fn accesses(&self) -> Result<Accesses<'_>, Error> {
        let count = self.shared.len().div_ceil(self.slice_len);
        Ok(Accesses {
            slices: (0..count)
                .map(|index| self.slices.wait(index))
                .collect::<Result<_, _>>()?,
            slice_len: self.slice_len,
        })
    }
}

pub(super) struct Accesses<'p> {
    slices: Vec<&'p Slice>,
    slice_len: usize,
}

impl<'p> Accesses<'p> {
    #[inline]
    pub(super) fn of(&self, event: usize) -> &'p [Access] {
        let (slice, at) = (self.slices[event / self.slice_len], event % self.slice_len);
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

    pub(super) fn link(&mut self, plan: &Plan) -> Result<(), Error> {
        self.last_writers.clear();
        self.writes.clear();
        for slice in plan.accesses()?.slices {
            for access in &slice.accesses {
                let fingerprint = access.location.fingerprint();
                if owner(fingerprint, self.workers) == self.me {
                    self.link_one(plan, access, fingerprint);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn link_one(&mut self, plan: &Plan, access: &Access, fingerprint: u64) {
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
