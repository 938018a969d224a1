//! The record of executions that have not taken effect.

use std::ops::Range;

use smallvec::SmallVec;

use super::Worker;
use crate::hints::Location;
use crate::runtime::{self, Cost};
use crate::state::{Address, AnyKey, Delta, Key, KeyRef, State, Version};

/// The reads and buffered writes of consecutive events, each of which saw the writes of those
/// before it. [`Chunk::speculate`](crate::drive::Chunk::speculate) adds one *attempt* an event.
#[derive(Default)]
pub struct Transaction {
    pub(super) reads: Vec<Read>,
    pub(super) writes: Vec<Write>,
    attempts: Vec<Attempt>,
    /// A chained hash index: for each bucket, one more than the place of its newest write.
    buckets: Vec<u32>,
    /// Keys of dropped writes, whose allocations serve again.
    spare_keys: Vec<Box<dyn AnyKey>>,
    /// Why the last attempt panicked. Speculation stops at a panic.
    panic_message: String,
}

pub(super) struct Read {
    pub(super) address: Address,
    /// What the key must hold just before the event, for the read to stand.
    pub(super) token: u64,
}

pub(super) struct Write {
    pub(super) key: Key,
    pub(super) change: Change,
    /// The bucket's entry before this write.
    older: u32,
}

pub(super) enum Change {
    Put(Version),
    Add(Delta),
}

/// Where an attempt's reads and writes end, and what else it did.
struct Attempt {
    reads_end: u32,
    writes_end: u32,
    outputs: u32,
    outcome: Outcome,
    has_adds: bool,
    effort: u64,
}

/// How an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The operator returned. If it rejected the event, there are reads only.
    Finished,
    /// The operator panicked.
    Panicked,
    /// The overlay stopped it, or it made so many accesses that it may never end.
    Interrupted,
}

impl Transaction {
    /// The number of attempts.
    pub fn attempts(&self) -> usize {
        self.attempts.len()
    }

    /// Forgets all attempts.
    pub fn clear(&mut self) {
        self.truncate_writes(0);
        self.reads.clear();
        self.attempts.clear();
    }

    /// How an attempt ended.
    pub fn outcome(&self, attempt: usize) -> Outcome {
        self.attempts[attempt].outcome
    }

    /// The message of the last attempt's panic.
    pub fn panic_message(&self) -> &str {
        &self.panic_message
    }

    /// How many outputs an attempt left.
    #[inline]
    pub fn outputs(&self, attempt: usize) -> usize {
        self.attempts[attempt].outputs as usize
    }

    /// An attempt's share of [`Report::effort`](crate::Report::effort).
    pub fn effort(&self, attempt: usize) -> u64 {
        self.attempts[attempt].effort
    }

    /// An attempt's puts and removes, in order. A later one of the same key wins.
    pub fn writes(&self, attempt: usize) -> impl Iterator<Item = (KeyRef<'_>, &Version)> {
        let writes = self.writes[self.spans(attempt).1].iter();
        writes.filter_map(|write| match &write.change {
            Change::Put(version) => Some((write.key.as_ref(), version)),
            Change::Add(_) => None,
        })
    }

    pub(crate) fn read_locations(&self, attempt: usize) -> impl Iterator<Item = Location> {
        (self.reads[self.spans(attempt).0].iter()).map(|read| read.address.location())
    }

    /// Those added to as well.
    pub(crate) fn written_locations(&self, attempt: usize) -> impl Iterator<Item = Location> {
        (self.writes[self.spans(attempt).1].iter()).map(|write| write.key.address.location())
    }

    /// Makes an attempt take effect, if running its event now would do exactly the same.
    /// Otherwise it changes nothing, and names the key at fault if there is one.
    ///
    /// No other thread may write the attempt's keys meanwhile.
    #[inline]
    pub fn commit(
        &self,
        attempt: usize,
        state: &State,
        worker: &mut Worker,
    ) -> Result<(), Option<Location>> {
        let record = &self.attempts[attempt];
        if record.outcome != Outcome::Finished {
            return Err(None);
        }
        let (reads, writes) = self.spans(attempt);
        runtime::charge_many(Cost::Validation, reads.len() + writes.len());
        for read in &self.reads[reads] {
            if !state.holds(read.address, read.token) {
                return Err(Some(read.address.location()));
            }
        }
        let writes = &self.writes[writes];
        // An add after a put of the same key was folded into the put, so adds can go first.
        if record.has_adds {
            apply_adds(writes, state, worker).map_err(Some)?;
        }
        for write in writes {
            if let Change::Put(version) = &write.change {
                state.install(write.key.as_ref(), version);
            }
        }
        Ok(())
    }

    #[inline]
    fn spans(&self, attempt: usize) -> (Range<usize>, Range<usize>) {
        let ends = |attempt: &Attempt| (attempt.reads_end as usize, attempt.writes_end as usize);
        let start = (attempt.checked_sub(1)).map_or((0, 0), |before| ends(&self.attempts[before]));
        let end = ends(&self.attempts[attempt]);
        (start.0..end.0, start.1..end.1)
    }

    #[inline]
    pub(super) fn close_attempt(
        &mut self,
        outcome: Outcome,
        outputs: usize,
        effort: u64,
        has_adds: bool,
    ) {
        self.attempts.push(Attempt {
            reads_end: self.reads.len() as u32,
            writes_end: self.writes.len() as u32,
            outputs: outputs as u32,
            outcome,
            has_adds,
            effort,
        });
    }

    pub(super) fn note_panic(&mut self, message: String) {
        self.panic_message = message;
    }

    #[inline]
    fn bucket(&self, address: Address) -> usize {
        let spread =
            (address.hash ^ u64::from(address.table) << 20).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (spread >> 40) as usize & self.buckets.len().wrapping_sub(1)
    }

    /// Whether any buffered write might be of this address. Nearly always, none is.
    #[inline]
    pub(super) fn may_have_written(&self, address: Address) -> bool {
        (self.buckets.get(self.bucket(address))).is_some_and(|&newest| newest != 0)
    }

    /// The buffered changes of `key` with their places, the newest first.
    pub(super) fn changes(&self, key: KeyRef<'_>) -> impl Iterator<Item = (usize, &Change)> {
        let place = |entry: u32| (entry as usize).checked_sub(1);
        let newest = self.buckets.get(self.bucket(key.address)).copied();
        std::iter::successors(newest.and_then(place), move |&at| {
            place(self.writes[at].older)
        })
        .filter(move |&at| self.writes[at].key.as_ref() == key)
        .map(|at| (at, &self.writes[at].change))
    }

    #[inline]
    pub(super) fn push_write(&mut self, key: KeyRef<'_>, change: Change) {
        if self.writes.len() * 8 >= self.buckets.len() {
            self.grow_index();
        }
        let key = Key {
            address: key.address,
            exact: key.exact.map(|exact| self.copy_key(exact)),
        };
        let bucket = self.bucket(key.address);
        let older = std::mem::replace(&mut self.buckets[bucket], self.writes.len() as u32 + 1);
        self.writes.push(Write { key, change, older });
    }

    fn copy_key(&mut self, key: &dyn AnyKey) -> Box<dyn AnyKey> {
        let spare = self.spare_keys.pop();
        (spare.and_then(|mut spare| spare.assign(key).then_some(spare)))
            .unwrap_or_else(|| key.boxed())
    }

    #[cold]
    fn grow_index(&mut self) {
        self.buckets = vec![0; (self.buckets.len() * 2).max(64)];
        for at in 0..self.writes.len() {
            let bucket = self.bucket(self.writes[at].key.address);
            self.writes[at].older = std::mem::replace(&mut self.buckets[bucket], at as u32 + 1);
        }
    }

    pub(super) fn truncate_writes(&mut self, len: usize) {
        for at in (len..self.writes.len()).rev() {
            let bucket = self.bucket(self.writes[at].key.address);
            self.buckets[bucket] = self.writes[at].older;
            if let Some(key) = self.writes[at].key.exact.take() {
                self.spare_keys.push(key);
            }
        }
        self.writes.truncate(len);
    }
}

/// Applies all the adds among `writes`, or none if one overflows.
fn apply_adds(writes: &[Write], state: &State, worker: &mut Worker) -> Result<(), Location> {
    let mut applied = SmallVec::<[(KeyRef<'_>, Version); 8]>::new();
    for write in writes {
        let Change::Add(delta) = write.change else {
            continue;
        };
        let key = write.key.as_ref();
        let old = state.load(key);
        let (sum, overflowed) = delta.apply(old.bits());
        if overflowed {
            for (key, old) in applied.iter().rev() {
                state.install(*key, old);
            }
            return Err(key.location());
        }
        let token = match key.address.is_word() {
            true => sum,
            false => worker.tokens.fresh(),
        };
        state.install(key, &Version::word(token, sum));
        applied.push((key, old));
    }
    Ok(())
}
