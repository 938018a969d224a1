//! Running a planned batch, and writing its versions to the state.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use inorder_stm::drive::{
    Chunk, ChunkSizer, Key, KeyRef, Outcome, Outputs, Overlay, Seen, Transaction, Version, Worker,
};
use inorder_stm::runtime::{Activity, AtomicU64, Cost, charge, now, span};
use inorder_stm::{Error, Job, Location, State};
use smallvec::SmallVec;

use super::plan::{Access, Plan, covering};
use crate::toolkit::{Dealer, Placeholders, Results};

pub(super) struct Batch<'j> {
    pub(super) chunk: Arc<Chunk<'j>>,
    first_position: u64,
    pub(super) plan: Plan,
    dealer: Dealer,
    versions: Placeholders<Versions>,
    /// The earliest event that failed. Relaxed: it only lets later events give up early.
    first_failure: AtomicU64,
}

/// One event's writes, in order of the location under which each key is hinted. A hint can cover
/// a group of keys, so a location can have many, or none.
type Versions = SmallVec<[(Location, Key, Version); 2]>;

fn under(versions: &Versions, location: Location) -> impl Iterator<Item = (&Key, &Version)> {
    let first = versions.partition_point(|&(hinted, ..)| hinted < location);
    (versions[first..].iter())
        .take_while(move |&&(hinted, ..)| hinted == location)
        .map(|(_, key, version)| (key, version))
}

impl<'j> Batch<'j> {
    pub(super) fn new(chunk: Arc<Chunk<'j>>, first_position: u64, workers: usize) -> Self {
        Self {
            first_position,
            plan: Plan::new(chunk.len(), workers),
            dealer: Dealer::new(chunk.len()),
            versions: Placeholders::new(chunk.len()),
            first_failure: AtomicU64::new(u64::MAX),
            chunk,
        }
    }

    pub(super) fn stop(&self) {
        self.first_failure.store(0, Relaxed);
        self.versions.stop();
    }

    fn follows_failure(&self, event: usize) -> bool {
        self.first_failure.load(Relaxed) < event as u64
    }

    /// Runs events until none is left. They are dealt in order and wait only for earlier ones, so
    /// the earliest that is unfinished can always go on. Versions that no other event needs stay
    /// with this worker, in `unshared`.
    pub(super) fn execute(
        &self,
        job: &Job<'_>,
        state: &State,
        worker: &mut Worker,
        deal_size: &mut ChunkSizer,
        unshared: &mut Vec<(Location, Key, Version)>,
    ) -> Result<Results, Error> {
        let (mut log, mut outputs) = (Transaction::default(), job.outputs());
        let mut results = Results::new(job);
        while let Some(events) = self.dealer.deal(deal_size.size()) {
            let start_ns = now();
            for event in events.clone() {
                let position = self.first_position + event as u64;
                let first_version = unshared.len();
                match self.run(event, state, worker, (&mut log, &mut outputs), unshared) {
                    Ok(()) => results.keep(position, outputs.count(), &mut outputs),
                    Err(error) => {
                        self.first_failure.fetch_min(event as u64, Relaxed);
                        results.fail(position, error);
                        unshared.truncate(first_version);
                    }
                }
                if self.plan.is_shared(event) {
                    let mut versions: Versions = unshared.drain(first_version..).collect();
                    versions.sort_unstable_by_key(|&(hinted, ..)| hinted);
                    self.versions.fill(event, versions);
                }
            }
            deal_size.observe(events.len(), now() - start_ns);
        }
        Ok(results)
    }

    #[inline]
    fn run(
        &self,
        event: usize,
        state: &State,
        worker: &mut Worker,
        (log, outputs): (&mut Transaction, &mut Outputs),
        versions: &mut Vec<(Location, Key, Version)>,
    ) -> Result<(), Error> {
        if self.follows_failure(event) {
            return Err(Error::Cancelled);
        }
        let mut view = View {
            batch: self,
            state,
            event,
            accesses: self.plan.accesses_of(event),
            unhinted: None,
        };
        log.clear();
        let into = (&mut *log, outputs);
        (self.chunk).speculate(event..event + 1, state, Some(&mut view), worker, into);
        let false_hint = |kind: &str, location| Error::FalseHint {
            event: self.chunk.event(event),
            access: format!("{kind} {}", state.describe(location)),
        };
        match (log.outcome(0), view.unhinted) {
            (Outcome::Finished, _) => {}
            (_, Some(location)) => return Err(false_hint("a read of", location)),
            (Outcome::Panicked, None) => {
                let (event, message) = (self.chunk.event(event), log.panic_message().to_owned());
                return Err(Error::Panic { event, message });
            }
            _ => return Err(Error::Cancelled),
        }
        for (key, version) in log.writes(0) {
            let hinted = state.hinted_as(key);
            if !covering(view.accesses, hinted).is_some_and(|access| access.writes) {
                return Err(false_hint("a write to", key.location()));
            }
            versions.push((hinted, key.to_key(), version));
        }
        Ok(())
    }

    /// Applies this worker's `unshared` versions, and the shared ones among `writes`. Those go in
    /// their order, which leaves each key's last.
    pub(super) fn install(
        &self,
        unshared: &mut Vec<(Location, Key, Version)>,
        writes: &[(usize, Location)],
        state: &State,
    ) -> Result<(), Error> {
        let _span = span(Activity::Commit, || None);
        for (_, key, version) in unshared.drain(..) {
            charge(Cost::Validation);
            state.install(key.as_ref(), &version);
        }
        for &(event, location) in writes
            .iter()
            .filter(|(event, _)| self.plan.is_shared(*event))
        {
            for (key, version) in under(self.versions.wait(event)?, location) {
                charge(Cost::Validation);
                state.install(key.as_ref(), version);
            }
        }
        Ok(())
    }
}

struct View<'a, 'j> {
    batch: &'a Batch<'j>,
    state: &'a State,
    event: usize,
    accesses: &'a [Access],
    unhinted: Option<Location>,
}

impl Overlay for View<'_, '_> {
    /// An event that rejects, or skips a write that it hinted, passes the reader on to the writer
    /// before it.
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        let location = self.state.hinted_as(key);
        let Some(mut access) = covering(self.accesses, location) else {
            self.unhinted = Some(key.location());
            return Seen::Interrupt;
        };
        while let Some(writer) = access.previous_writer() {
            let Ok(versions) = self.batch.versions.wait(writer) else {
                return Seen::Interrupt;
            };
            let mut written = under(versions, location);
            if let Some((_, version)) = written.find(|(other, _)| other.as_ref() == key) {
                return Seen::Version(version.clone());
            }
            access = covering(self.batch.plan.accesses_of(writer), location)
                .expect("a writer is linked by its hint");
        }
        Seen::State
    }

    /// Until an event fails, every read is the sequential run's.
    fn may_continue(&mut self) -> bool {
        !self.batch.follows_failure(self.event)
    }
}
