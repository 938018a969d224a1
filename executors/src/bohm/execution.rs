//! Running a planned batch, and writing its versions to the state.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use inorder_stm::drive::{
    Chunk, Key, KeyRef, Outcome, Outputs, Overlay, Seen, Transaction, Version, Worker,
};
use inorder_stm::runtime::{Activity, AtomicU64, Lock, span};
use inorder_stm::{Error, Job, Location, State};
use smallvec::SmallVec;

use super::plan::{Access, Accesses, Plan, covering};
use crate::toolkit::{Placeholders, Results};

pub(super) struct Batch<'j> {
    chunk: Arc<Chunk<'j>>,
    /// That of the chunk's first event.
    first_position: u64,
    /// Its part of the chunk. The batch numbers these from 0.
    events: Range<usize>,
    pub(super) plan: Plan,
    /// Which shared events a worker has begun.
    claimed: Vec<Lock<bool>>,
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

/// What one worker brings to every batch.
pub(super) struct Runner<'r, 'a> {
    job: &'r Job<'a>,
    state: &'r State,
    worker: &'r mut Worker,
    log: Transaction,
    outputs: Outputs,
    /// The versions that no other event needs, which stay with this worker.
    unshared: Vec<(Location, Key, Version)>,
}

impl<'r, 'a> Runner<'r, 'a> {
    pub(super) fn new(job: &'r Job<'a>, state: &'r State, worker: &'r mut Worker) -> Self {
        Self {
            job,
            state,
            worker,
            log: Transaction::default(),
            outputs: job.outputs(),
            unshared: Vec::new(),
        }
    }
}

impl<'j> Batch<'j> {
    pub(super) fn new(
        chunk: Arc<Chunk<'j>>,
        first_position: u64,
        from: usize,
        size: usize,
        workers: usize,
    ) -> Self {
        let len = size.min(chunk.len() - from);
        Self {
            chunk,
            first_position,
            events: from..from + len,
            plan: Plan::new(len, workers),
            claimed: (0..len).map(|_| Lock::new(false)).collect(),
            versions: Placeholders::new(len),
            first_failure: AtomicU64::new(u64::MAX),
        }
    }

    /// The chunk, its position and where the next batch starts, if it holds another.
    pub(super) fn rest(&self) -> Option<(Arc<Chunk<'j>>, u64, usize)> {
        (self.events.end < self.chunk.len()).then(|| {
            (
                Arc::clone(&self.chunk),
                self.first_position,
                self.events.end,
            )
        })
    }

    pub(super) fn gather(&self, me: usize) -> Result<(), Error> {
        self.plan.gather(me, &self.chunk, &self.events)
    }

    pub(super) fn stop(&self) {
        self.first_failure.store(0, Relaxed);
        self.plan.stop();
        self.versions.stop();
    }

    fn follows_failure(&self, event: usize) -> bool {
        self.first_failure.load(Relaxed) < event as u64
    }

    /// Runs this worker's events, each after any of its producers that nobody has begun. So a read
    /// waits only for an earlier event that is running, and the earliest of those can always go on.
    pub(super) fn execute(
        &self,
        me: usize,
        workers: usize,
        runner: &mut Runner<'_, '_>,
    ) -> Result<Vec<Results>, Error> {
        let accesses = self.plan.accesses()?;
        let mut all = vec![Results::new(runner.job)];
        let mut needed = Vec::new();
        for own in (me..self.events.len()).step_by(workers) {
            needed.push(own);
            while let Some(&event) = needed.last() {
                let mut producers = accesses
                    .of(event)
                    .iter()
                    .filter_map(Access::previous_writer);
                if let Some(producer) = producers.find(|&other| !*self.claimed[other].lock()) {
                    needed.push(producer);
                    continue;
                }
                needed.pop();
                let claim = || !std::mem::replace(&mut *self.claimed[event].lock(), true);
                if self.plan.is_shared(event) && !claim() {
                    continue;
                }
                // Results must be in order of position, which another worker's event is not.
                all.extend((event != own).then(|| Results::new(runner.job)));
                let place = if event == own { 0 } else { all.len() - 1 };
                self.settle(event, &accesses, runner, &mut all[place]);
            }
        }
        Ok(all)
    }

    #[inline]
    fn settle(
        &self,
        event: usize,
        accesses: &Accesses<'_>,
        runner: &mut Runner<'_, '_>,
        results: &mut Results,
    ) {
        let position = self.first_position + (self.events.start + event) as u64;
        let first_version = runner.unshared.len();
        match self.run(event, accesses, runner) {
            Ok(()) => results.keep(position, runner.outputs.count(), &mut runner.outputs),
            Err(error) => {
                self.first_failure.fetch_min(event as u64, Relaxed);
                results.fail(position, error);
                runner.unshared.truncate(first_version);
                runner.outputs.clear();
            }
        }
        if self.plan.is_shared(event) {
            let mut versions: Versions = runner.unshared.drain(first_version..).collect();
            versions.sort_unstable_by_key(|&(hinted, ..)| hinted);
            self.versions.fill(event, versions);
        }
    }

    #[inline]
    fn run(
        &self,
        event: usize,
        all: &Accesses<'_>,
        runner: &mut Runner<'_, '_>,
    ) -> Result<(), Error> {
        let (index, state, log) = (self.events.start + event, runner.state, &mut runner.log);
        if self.follows_failure(event) {
            return Err(Error::Cancelled);
        }
        let mut view = View {
            batch: self,
            state,
            event,
            all,
            accesses: all.of(event),
            unhinted: None,
        };
        log.clear();
        let into = (&mut *log, &mut runner.outputs);
        (self.chunk).speculate(
            index..index + 1,
            state,
            Some(&mut view),
            runner.worker,
            into,
        );
        let false_hint = |kind: &str, location| Error::FalseHint {
            event: self.chunk.event(index),
            access: format!("{kind} {}", state.describe(location)),
        };
        match (log.outcome(0), view.unhinted) {
            (Outcome::Finished, _) => {}
            (_, Some(location)) => return Err(false_hint("a read of", location)),
            (Outcome::Panicked, None) => {
                let (event, message) = (self.chunk.event(index), log.panic_message().to_owned());
                return Err(Error::Panic { event, message });
            }
            _ => return Err(Error::Cancelled),
        }
        for (key, version) in log.writes(0) {
            let hinted = state.hinted_as(key);
            if !covering(view.accesses, hinted).is_some_and(|access| access.writes) {
                return Err(false_hint("a write to", key.location()));
            }
            runner.unshared.push((hinted, key.to_key(), version));
        }
        Ok(())
    }

    /// Applies this worker's `unshared` versions, and the shared ones among `writes`. Those go in
    /// their order, which leaves each key's last.
    pub(super) fn install(
        &self,
        Runner {
            state, unshared, ..
        }: &mut Runner<'_, '_>,
        writes: &[(usize, Location)],
    ) -> Result<(), Error> {
        let _span = span(Activity::Commit, || None);
        for (_, key, version) in unshared.drain(..) {
            state.install(key.as_ref(), &version);
        }
        for &(event, location) in writes
            .iter()
            .filter(|(event, _)| self.plan.is_shared(*event))
        {
            for (key, version) in under(self.versions.wait(event)?, location) {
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
    all: &'a Accesses<'a>,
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
            access =
                covering(self.all.of(writer), location).expect("a writer is linked by its hint");
        }
        Seen::State
    }

    /// Until an event fails, every read is the sequential run's.
    fn may_continue(&mut self) -> bool {
        !self.batch.follows_failure(self.event)
    }
}
