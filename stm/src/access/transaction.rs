//! The record of executions that have not taken effect.

use std::ops::Range;

use smallvec::SmallVec;

use super::sums::table_bit;
use super::worker::Worker;
use super::write_buffer::WriteBuffer;
use crate::hints::Location;
use crate::runtime::{self, Activity};
use crate::state::{Address, KeyRef, State, Version};

/// The reads and buffered writes of consecutive events, each of which saw the writes of those
/// before it. [`Chunk::speculate`](crate::drive::Chunk::speculate) adds one *attempt* an event.
#[derive(Default)]
pub struct Transaction {
    pub(super) reads: Vec<Read>,
    pub(super) writes: WriteBuffer,
    attempts: Vec<Attempt>,
    /// Why the last attempt panicked. Speculation stops at a panic.
    pub(super) panic_message: String,
}

pub(super) struct Read {
    pub(super) address: Address,
    /// What the key must hold just before the event, for the read to stand.
    pub(super) token: u64,
    /// Where in its shard the key was found, so that validating takes no second look-up.
    pub(super) place: u32,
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
        self.writes.clear();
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

    /// An attempt's last put or remove of each key. Earlier ones must never be seen by others.
    pub fn writes(&self, attempt: usize) -> impl Iterator<Item = (KeyRef<'_>, Version)> {
        let places = self.spans(attempt).1;
        places.clone().filter_map(move |place| {
            let key = self.writes.key(place);
            let last = (self.writes.places_at(key.address)).find(|&other| {
                other == place || (other < places.end && self.writes.key(other) == key)
            });
            (last == Some(place) && self.writes.delta(place).is_none())
                .then(|| (key, self.writes.version(place)))
        })
    }

    pub(crate) fn read_locations(&self, attempt: usize) -> impl Iterator<Item = Location> {
        (self.reads[self.spans(attempt).0].iter()).map(|read| read.address.location())
    }

    /// Those added to as well.
    pub(crate) fn written_locations(&self, attempt: usize) -> impl Iterator<Item = Location> {
        (self.spans(attempt).1).map(|place| self.writes.address(place).location())
    }

    /// The [bits](table_bit) of the tables that were read, if all attempts finished and none wrote.
    pub(crate) fn tables_read(&self) -> Option<u64> {
        let finished = (self.attempts.last()).is_none_or(|last| last.outcome == Outcome::Finished);
        let tables = self.reads.iter().map(|read| table_bit(read.address.table));
        (finished && self.writes.len() == 0).then(|| tables.fold(0, |all, bit| all | bit))
    }

    /// Whether all that the attempt wrote was adds.
    pub(crate) fn only_adds(&self, attempt: usize) -> bool {
        (self.spans(attempt).1).all(|place| self.writes.delta(place).is_some())
    }

    /// Each look-up that committing the attempt makes. An add makes two.
    pub(crate) fn accesses(&self, attempt: usize) -> impl Iterator<Item = Address> {
        let (reads, writes) = self.spans(attempt);
        let adds = (writes.clone()).filter(|&place| self.writes.delta(place).is_some());
        (self.reads[reads].iter().map(|read| read.address))
            .chain(writes.chain(adds).map(|place| self.writes.address(place)))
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
        let _span = runtime::span(Activity::Commit, || None);
        let writes = self.prepare(attempt, state, worker)?;
        self.writes.install_puts(writes, state);
        Ok(())
    }

    /// [`Transaction::commit`] for a caller that opens one span for many attempts, and has no
    /// further use for an attempt's writes once it has committed.
    #[inline(always)]
    pub(crate) fn commit_once(
        &mut self,
        attempt: usize,
        state: &State,
        worker: &mut Worker,
    ) -> Result<(), Option<Location>> {
        let writes = self.prepare(attempt, state, worker)?;
        self.writes
            .move_in_puts(writes, state, worker.runs_in_place);
        Ok(())
    }

    /// Validates an attempt and applies its adds. Returns the places of its writes.
    #[inline(always)]
    fn prepare(
        &self,
        attempt: usize,
        state: &State,
        worker: &mut Worker,
    ) -> Result<Range<usize>, Option<Location>> {
        let record = &self.attempts[attempt];
        if record.outcome != Outcome::Finished {
            return Err(None);
        }
        let (reads, writes) = self.spans(attempt);
        if runtime::watches_memory() {
            self.note(attempt..attempt + 1, false);
        }
        for read in &self.reads[reads] {
            if !state.holds(read.address, read.place, read.token) {
                return Err(Some(read.address.location()));
            }
        }
        // An add after a put of the same key was folded into the put, so adds can go first.
        if record.has_adds {
            apply_adds(&self.writes, writes.clone(), state, worker).map_err(Some)?;
        }
        Ok(writes)
    }

    /// Tells a simulation of a pass over the record of these attempts.
    #[cold]
    pub(crate) fn note(&self, attempts: Range<usize>, write: bool) {
        if !attempts.is_empty() {
            let (first, last) = (self.spans(attempts.start), self.spans(attempts.end - 1));
            runtime::note_buffer(&self.attempts[attempts], write);
            runtime::note_buffer(&self.reads[first.0.start..last.0.end], write);
            self.writes.note(first.1.start..last.1.end, write);
        }
    }

    #[inline(always)]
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
}

/// Applies all the adds at `places`, or none if one overflows.
fn apply_adds(
    writes: &WriteBuffer,
    places: Range<usize>,
    state: &State,
    worker: &mut Worker,
) -> Result<(), Location> {
    let mut applied = SmallVec::<[(KeyRef<'_>, Version); 8]>::new();
    for place in places {
        let Some(delta) = writes.delta(place) else {
            continue;
        };
        let key = writes.key(place);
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
