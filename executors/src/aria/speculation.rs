//! One step of a batch: its events run on the snapshot, reserve their keys, and win or lose.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use inorder_stm::drive::{
    Chunk, Key, KeyRef, Outcome, Outputs, Overlay, Seen, Transaction, Version, Worker,
};
use inorder_stm::runtime::{Activity, Cost, charge, span};
use inorder_stm::{AbortCause, Error, Job, Location, State};

use super::events::{Fresh, Loser};
use super::reservations::{Access, Reservations, has_stale_read, loses};
use crate::toolkit::{Dealer, Results, owner};

/// A step's events are known by their *place* in it: the carried losers first, and then the fresh.
pub(super) struct Speculation<'j> {
    carried: Vec<Loser<'j>>,
    fresh: Option<Fresh<'j>>,
    /// The number, in the batch, of the event at place 0.
    first_number: usize,
    pub(super) closes_batch: bool,
    dealer: Dealer,
    /// What each worker's events touched.
    accesses: Vec<OnceLock<Vec<Access>>>,
    /// By place. Relaxed: a barrier lies between those who set them and the one who reads.
    conflicts: Vec<AtomicU8>,
}

impl<'j> Speculation<'j> {
    pub(super) fn new(
        carried: Vec<Loser<'j>>,
        fresh: Option<Fresh<'j>>,
        first_number: usize,
        closes_batch: bool,
        workers: usize,
    ) -> Self {
        let len = carried.len() + fresh.as_ref().map_or(0, |fresh| fresh.indices.len());
        Self {
            carried,
            fresh,
            first_number,
            closes_batch,
            dealer: Dealer::new(len),
            accesses: (0..workers).map(|_| OnceLock::new()).collect(),
            conflicts: (0..len).map(|_| AtomicU8::new(0)).collect(),
        }
    }

    /// An event's chunk, its index there, and its position in the stream.
    #[inline]
    fn event_at(&self, place: usize) -> (&Arc<Chunk<'j>>, usize, u64) {
        if let Some(loser) = self.carried.get(place) {
            return (&loser.chunk, loser.index, loser.position);
        }
        let fresh = self.fresh.as_ref().expect("the place is within the step");
        let index = fresh.indices.start + place - self.carried.len();
        (&fresh.chunk, index, fresh.first_position + index as u64)
    }
}

/// One worker's memory. An execution's writes and outputs stay with the worker that ran it.
pub(super) struct Speculator<'j, 'a> {
    job: &'j Job<'a>,
    me: usize,
    workers: usize,
    reordering: bool,
    log: Transaction,
    executions: Vec<Execution>,
    /// Of all the step's executions, end to end, as are `outputs` and `footprints`.
    writes: Vec<(Key, Version)>,
    outputs: Outputs,
    footprints: Vec<(Location, bool)>,
    reservations: Reservations,
    owned: Vec<Access>,
    /// The winners' writes, held back until the batch closes.
    pending: Vec<(Key, Version)>,
}

struct Execution {
    place: usize,
    writes: usize,
    outputs: usize,
    footprint: Range<usize>,
    effort: u64,
    panic: Option<String>,
}

impl<'j, 'a> Speculator<'j, 'a> {
    pub(super) fn new(job: &'j Job<'a>, me: usize, workers: usize, reordering: bool) -> Self {
        Self {
            job,
            me,
            workers,
            reordering,
            log: Transaction::default(),
            executions: Vec::new(),
            writes: Vec::new(),
            outputs: job.outputs(),
            footprints: Vec::new(),
            reservations: Reservations::default(),
            owned: Vec::new(),
            pending: Vec::new(),
        }
    }

    pub(super) fn execute(&mut self, step: &Speculation<'_>, state: &State, worker: &mut Worker) {
        let mut accesses = Vec::with_capacity(self.footprints.len());
        self.footprints.clear();
        // Deals shrink towards the end, so that all workers reach the barrier together.
        let mut left = step.conflicts.len();
        while let Some(places) = step.dealer.deal(left / (4 * self.workers)) {
            left = step.conflicts.len() - places.end;
            for place in places {
                self.execute_one(step, place, state, worker, &mut accesses);
            }
        }
        step.accesses[self.me].get_or_init(|| accesses);
    }

    #[inline]
    fn execute_one(
        &mut self,
        step: &Speculation<'_>,
        place: usize,
        state: &State,
        worker: &mut Worker,
        accesses: &mut Vec<Access>,
    ) {
        let (chunk, index, _) = step.event_at(place);
        let number = step.first_number + place;
        let (first_write, first_footprint) = (self.writes.len(), self.footprints.len());
        let first_access = accesses.len();
        let mut snapshot = Snapshot {
            state,
            number: number as u32,
            first_access,
            accesses,
            footprints: &mut self.footprints,
        };
        self.log.clear();
        let into = (&mut self.log, &mut self.outputs);
        chunk.speculate(index..index + 1, state, Some(&mut snapshot), worker, into);
        for (key, version) in self.log.writes(0) {
            snapshot.note(key, true);
            self.writes.push((key.to_key(), version));
        }
        worker.report.speculated += u64::from(number > 0 && place >= step.carried.len());
        let panicked = self.log.outcome(0) == Outcome::Panicked;
        // An event that only reads, or rejects, goes before all the batch's writers. So it cannot
        // lose, and must not make a writer lose.
        if self.writes.len() == first_write && !panicked {
            accesses.truncate(first_access);
        }
        self.executions.push(Execution {
            place,
            writes: self.writes.len() - first_write,
            outputs: self.log.outputs(0),
            footprint: first_footprint..self.footprints.len(),
            effort: self.log.effort(0),
            panic: panicked.then(|| self.log.panic_message().to_owned()),
        });
    }

    /// Reserves this worker's share of the keys for all events, and marks their conflicts there.
    pub(super) fn reserve(&mut self, step: &Speculation<'_>) {
        let _span = span(Activity::Commit, || None);
        self.owned.clear();
        for accesses in step.accesses.iter().filter_map(OnceLock::get) {
            // Another worker wrote them.
            charge(Cost::HandOver);
            let is_mine = |access: &&Access| owner(access.fingerprint, self.workers) == self.me;
            self.owned.extend(accesses.iter().filter(is_mine));
        }
        (self.owned.iter()).for_each(|&access| self.reservations.reserve(access));
        for &access in &self.owned {
            let conflicts = self.reservations.conflicts(access);
            if conflicts != 0 {
                charge(Cost::HandOver);
                let place = access.number as usize - step.first_number;
                step.conflicts[place].fetch_or(conflicts, Relaxed);
            }
        }
    }

    /// Judges the events that this worker ran. No two winners write one key, so each worker can
    /// write its own to the state.
    pub(super) fn commit(
        &mut self,
        step: &Speculation<'j>,
        state: &State,
        worker: &mut Worker,
    ) -> (Results, Vec<Loser<'j>>) {
        let _span = span(Activity::Commit, || None);
        let (mut results, mut losers) = (Results::new(self.job), Vec::new());
        let mut writes = self.writes.drain(..);
        for execution in self.executions.drain(..) {
            let (chunk, index, position) = step.event_at(execution.place);
            let conflicts = step.conflicts[execution.place].load(Relaxed);
            let own_writes = writes.by_ref().take(execution.writes);
            let loss = match execution.panic {
                // It gets the chance to see what a lower event wrote, before it ends the run.
                Some(_) => has_stale_read(conflicts).then_some(AbortCause::StaleRead),
                None => loses(conflicts, self.reordering),
            };
            if let Some(cause) = loss {
                drop(chunk.span(Activity::Abort, &(index..index + 1)));
                worker.report.count_abort(cause, execution.effort);
                own_writes.for_each(drop);
                self.outputs.drop_front(execution.outputs);
                let mut footprint = self.footprints[execution.footprint].to_vec();
                footprint.sort_unstable_by_key(|&(location, writes)| (location, !writes));
                footprint.dedup_by_key(|&mut (location, _)| location);
                losers.push(Loser {
                    chunk: Arc::clone(chunk),
                    index,
                    position,
                    footprint,
                });
            } else if let Some(message) = execution.panic {
                let event = chunk.event(index);
                results.fail(position, Error::Panic { event, message });
            } else {
                self.pending.extend(own_writes);
                results.keep(position, execution.outputs, &mut self.outputs);
            }
        }
        if step.closes_batch {
            self.reservations.clear();
            for (key, version) in self.pending.drain(..) {
                state.install(key.as_ref(), &version);
            }
        }
        (results, losers)
    }
}

/// Lets every read through to the state, and notes it.
struct Snapshot<'a> {
    state: &'a State,
    number: u32,
    first_access: usize,
    accesses: &'a mut Vec<Access>,
    footprints: &'a mut Vec<(Location, bool)>,
}

impl Snapshot<'_> {
    #[inline]
    fn note(&mut self, key: KeyRef<'_>, writes: bool) {
        /// A write mostly follows a recent read. A key that is noted twice only takes longer.
        const RECENT: usize = 16;
        self.footprints.push((self.state.hinted_as(key), writes));
        let fingerprint = key.location().fingerprint();
        let recent = self.accesses[self.first_access..].iter_mut().rev();
        match (recent.take(RECENT)).find(|access| access.fingerprint == fingerprint) {
            Some(access) if writes => access.writes = true,
            Some(access) => access.reads = true,
            None => self.accesses.push(Access {
                fingerprint,
                number: self.number,
                reads: !writes,
                writes,
            }),
        }
    }
}

impl Overlay for Snapshot<'_> {
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        self.note(key, false);
        Seen::State
    }

    /// The snapshot is the state after some serial order, so a long execution is no runaway.
    fn may_continue(&mut self) -> bool {
        true
    }
}
