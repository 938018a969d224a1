//! Who among the events in flight has read or written what, while forwarding or throttling.
//!
//! An event reads the latest write of an earlier one. If that write is only expected, the event
//! waits for its writer. A new write makes the later events that missed it *stale*, and they are
//! redone.
//!
//! All of this only saves time. Whatever the table says, an attempt commits only if the state
//! holds what it read. That is why it needs no lock across keys, and why an event's marks may
//! outlive its commit: a race costs a wait or a re-run, and never a result.

use std::collections::hash_map::Entry;

use crossbeam_utils::CachePadded;
use smallvec::SmallVec;

use super::predictor::Predictor;
use crate::access::Transaction;
use crate::hints::{Hint, Location};
use crate::runtime::{Lock, LockGuard};
use crate::state::{Key, KeyRef, Version};

/// Enough that a worker seldom finds that another has used a shard since it did.
const SHARDS_A_WORKER: usize = if crate::sync::MODEL_CHECKED { 1 } else { 32 };
const MAX_SHARDS: usize = 4096;

pub(super) struct VersionTable<'p> {
    /// A power of two of them, made for the first forwarding phase.
    shards: Vec<CachePadded<Lock<Shard>>>,
    /// For shards that have none of their own. It is locked under a shard's lock, never before.
    predictor: Lock<&'p mut dyn Predictor>,
}

struct Shard {
    marks: foldhash::HashMap<Location, Marks>,
    predictor: Option<Box<dyn Predictor>>,
}

/// In order of ticket.
type Marks = SmallVec<[Mark; 1]>;

/// What one event did at one location.
struct Mark {
    ticket: u64,
    /// Its latest attempt read here, and is not yet known to be stale.
    read: bool,
    /// Its next attempt probably will.
    will_read: bool,
    write: Write,
}

enum Write {
    None,
    Expected,
    Made(Key, Version),
}

/// Where one event has marks. It travels with the event, so only one worker uses it at a time.
#[derive(Default)]
pub(super) struct Footprint {
    pub(super) ticket: u64,
    locations: SmallVec<[Location; 4]>,
}

/// An earlier event that must finish an attempt first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Blocker(pub(super) u64);

/// Events that have just become stale, each with the location at fault.
pub(super) type StaleReads = Vec<(u64, Location)>;

/// The marks at one location, under their shard's lock, with the place of one event's own.
struct Marked<'a, 'p> {
    marks: &'a mut Marks,
    own: usize,
    location: Location,
    predictor: ShardPredictor<'a, 'p>,
}

struct ShardPredictor<'a, 'p> {
    own: &'a mut Option<Box<dyn Predictor>>,
    shared: &'a Lock<&'p mut dyn Predictor>,
}

impl ShardPredictor<'_, '_> {
    fn ask<R>(&mut self, question: impl FnOnce(&mut dyn Predictor) -> R) -> R {
        match self.own {
            Some(own) => question(&mut **own),
            None => question(&mut **self.shared.lock()),
        }
    }
}

impl Marked<'_, '_> {
    fn own(&mut self) -> &mut Mark {
        &mut self.marks[self.own]
    }

    fn expect(&mut self, writes: bool) {
        let mark = self.own();
        mark.will_read = true;
        if writes && matches!(mark.write, Write::None) {
            mark.write = Write::Expected;
        }
    }

    /// Of an earlier event. Those before `turn` have committed, so the state has their writes.
    fn latest_write(&self, turn: u64) -> Result<Option<(&Key, &Version)>, Blocker> {
        let earlier = self.marks[..self.own].iter().rev();
        for mark in earlier.take_while(|mark| mark.ticket >= turn) {
            match &mark.write {
                Write::None => {}
                Write::Expected => return Err(Blocker(mark.ticket)),
                Write::Made(key, version) => return Ok(Some((key, version))),
            }
        }
        Ok(None)
    }

    /// Replaces the event's write. If either is a value, those who read past it are stale.
    fn set_write(&mut self, write: Write, stale: &mut StaleReads) {
        let before = std::mem::replace(&mut self.own().write, write);
        if !matches!(before, Write::Made(..)) && !matches!(self.own().write, Write::Made(..)) {
            return;
        }
        let known = stale.len();
        for mark in &mut self.marks[self.own + 1..] {
            if std::mem::take(&mut mark.read) {
                stale.push((mark.ticket, self.location));
            }
            if let Write::Made(..) = mark.write {
                break;
            }
        }
        if stale.len() > known {
            (self.predictor).ask(|predictor| predictor.saw_conflict(self.location));
        }
    }
}

impl<'p> VersionTable<'p> {
    pub(super) fn new(predictor: &'p mut dyn Predictor) -> Self {
        Self {
            shards: Vec::new(),
            predictor: Lock::new(predictor),
        }
    }

    /// Readies it for a forwarding phase, and returns whether the predictor wants hints.
    pub(super) fn begin_phase(&mut self, most_workers: usize) -> bool {
        let predictor = self.predictor.get_mut();
        let shards = (most_workers * SHARDS_A_WORKER).next_power_of_two();
        self.shards.resize_with(shards.min(MAX_SHARDS), || {
            CachePadded::new(Lock::new(Shard {
                marks: foldhash::HashMap::default(),
                predictor: predictor.for_shard(),
            }))
        });
        (self.shards.iter_mut()).for_each(|shard| shard.get_mut().marks.clear());
        predictor.uses_hints()
    }

    fn shard(&self, location: Location) -> LockGuard<'_, Shard> {
        let index = (location.fingerprint() >> 32) as usize & (self.shards.len() - 1);
        self.shards[index].lock()
    }

    fn ask<R>(&self, shard: &mut Shard, question: impl FnOnce(&mut dyn Predictor) -> R) -> R {
        let mut predictor = ShardPredictor {
            own: &mut shard.predictor,
            shared: &self.predictor,
        };
        predictor.ask(question)
    }

    /// Lends the marks at `location`. The event gets one there if it has none.
    fn mark<R>(
        &self,
        shard: &mut Shard,
        footprint: &mut Footprint,
        location: Location,
        act: impl FnOnce(&mut Marked<'_, 'p>) -> R,
    ) -> R {
        let ticket = footprint.ticket;
        let marks = shard.marks.entry(location).or_default();
        let own = marks.partition_point(|mark| mark.ticket < ticket);
        if marks.get(own).is_none_or(|mark| mark.ticket != ticket) {
            let mark = Mark {
                ticket,
                read: false,
                will_read: false,
                write: Write::None,
            };
            marks.insert(own, mark);
            footprint.locations.push(location);
        }
        act(&mut Marked {
            marks,
            own,
            location,
            predictor: ShardPredictor {
                own: &mut shard.predictor,
                shared: &self.predictor,
            },
        })
    }

    fn for_each_mark(&self, footprint: &mut Footprint, mut act: impl FnMut(&mut Marked<'_, 'p>)) {
        for index in 0..footprint.locations.len() {
            let location = footprint.locations[index];
            self.mark(&mut self.shard(location), footprint, location, &mut act);
        }
    }

    /// Removes the marks of a committed event. The committer leaves this to whoever pulls into its
    /// chunk next, so that it is done in parallel.
    pub(super) fn forget(&self, footprint: &mut Footprint) {
        let committed = footprint.ticket;
        for location in footprint.locations.drain(..) {
            if let Entry::Occupied(mut marks) = self.shard(location).marks.entry(location) {
                marks.get_mut().retain(|mark| mark.ticket != committed);
                if marks.get().is_empty() {
                    marks.remove();
                }
            }
        }
    }

    /// Notes the hinted accesses that the predictor trusts, and says whether they must wait.
    pub(super) fn announce(
        &self,
        footprint: &mut Footprint,
        hints: &[Hint],
        turn: u64,
    ) -> Option<Blocker> {
        let announce = |&hint: &Hint| {
            let mut shard = self.shard(hint.location);
            (self.ask(&mut shard, |predictor| predictor.trusts(hint))).then_some(())?;
            self.mark(&mut shard, footprint, hint.location, |marked| {
                marked.expect(hint.writes);
                marked.latest_write(turn).err()
            })
        };
        hints.iter().filter_map(announce).max()
    }

    /// Before another attempt: the last one's writes become merely expected. Returns the latest
    /// event that the attempt would probably have to wait for.
    pub(super) fn retract(
        &self,
        footprint: &mut Footprint,
        turn: u64,
        stale: &mut StaleReads,
    ) -> Option<Blocker> {
        let mut blocker = None;
        self.for_each_mark(footprint, |marked| {
            marked.own().read = false;
            if let Write::Made(..) = marked.own().write {
                marked.set_write(Write::Expected, stale);
            }
            if marked.own().will_read {
                blocker = blocker.max(marked.latest_write(turn).err());
            }
        });
        blocker
    }

    /// The version to read, or `None` for the state's.
    pub(super) fn read(
        &self,
        footprint: &mut Footprint,
        key: KeyRef<'_>,
        turn: u64,
    ) -> Result<Option<Version>, Blocker> {
        let location = key.location();
        self.mark(&mut self.shard(location), footprint, location, |marked| {
            // Even if it must wait, so that later readers queue behind it.
            let writes = (marked.predictor).ask(|predictor| predictor.will_write(location));
            marked.expect(writes);
            let version = (marked.latest_write(turn)?)
                .and_then(|(written, version)| (written.as_ref() == key).then(|| version.clone()));
            marked.own().read = true;
            Ok(version)
        })
    }

    /// Posts a finished attempt's writes. Afterwards no write of the event is merely expected, so
    /// whoever is woken by it does not wait for it again.
    pub(super) fn publish(
        &self,
        footprint: &mut Footprint,
        transaction: &Transaction,
        stale: &mut StaleReads,
    ) {
        let mut settle = |marked: &mut Marked<'_, 'p>, write: Write| {
            let wrote = matches!(write, Write::Made(..));
            marked.set_write(write, stale);
            let location = marked.location;
            if marked.own().will_read {
                (marked.predictor).ask(|predictor| predictor.saw_read(location, wrote));
            }
        };
        let mut written = SmallVec::<[Location; 4]>::new();
        for (key, version) in transaction.writes(0) {
            let location = key.location();
            let made = Write::Made(key.to_key(), version);
            self.mark(&mut self.shard(location), footprint, location, |marked| {
                settle(marked, made)
            });
            written.push(location);
        }
        written.sort_unstable();
        for index in 0..footprint.locations.len() {
            let location = footprint.locations[index];
            if written.binary_search(&location).is_err() {
                self.mark(&mut self.shard(location), footprint, location, |marked| {
                    settle(marked, Write::None);
                });
            }
        }
    }

    /// Tells the predictor what an attempt did, where writes are not published.
    pub(super) fn note_attempt(&self, footprint: &Footprint, transaction: &Transaction) {
        let mut written: SmallVec<[_; 4]> = transaction.written_locations(0).collect();
        written.sort_unstable();
        for &location in &footprint.locations {
            let wrote = written.binary_search(&location).is_ok();
            self.ask(&mut self.shard(location), |predictor| {
                predictor.saw_read(location, wrote);
            });
        }
    }

    /// Tells it of a stale read that only validation has found.
    pub(super) fn note_conflict(&self, location: Location) {
        self.ask(&mut self.shard(location), |predictor| {
            predictor.saw_conflict(location);
        });
    }

    /// Takes back the writes of an event whose attempt did not stand in its turn.
    pub(super) fn withdraw(&self, footprint: &mut Footprint, stale: &mut StaleReads) {
        self.for_each_mark(footprint, |marked| marked.set_write(Write::None, stale));
    }
}
