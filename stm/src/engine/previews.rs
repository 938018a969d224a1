//! Executions of events that arrived ahead of their turn.
//!
//! An attempt stands wherever its reads still hold, so it needs no place in the order. It is kept
//! under its event's number until the source releases that event.

use std::collections::BTreeMap;

use crate::access::{Transaction, Worker};
use crate::job::{Chunk, Job, Outputs};
use crate::report::{AbortCause, Report};
use crate::runtime::Lock;
use crate::state::State;
use crate::stream::Request;
use crate::sync::{AtomicU64, Ordering};

const MAX_KEPT: usize = 4096;

pub(super) struct Preview {
    pub(super) transaction: Transaction,
    pub(super) outputs: Outputs,
}

pub(super) struct Previews {
    wanted: bool,
    kept: Lock<BTreeMap<u64, Preview>>,
    /// The size of `kept`, so that ordered streams never take its lock. Relaxed: a stale count only
    /// wastes a preview.
    count: AtomicU64,
}

impl Previews {
    pub(super) fn new(wanted: bool) -> Self {
        Self {
            wanted,
            kept: Lock::default(),
            count: AtomicU64::new(0),
        }
    }

    pub(super) fn request(&self, max: usize) -> Request {
        Request::up_to(max).with_previews(self.wanted)
    }

    /// Runs the early arrivals in `chunk`.
    pub(super) fn run(
        &self,
        job: &Job<'_>,
        chunk: &mut Chunk<'_>,
        state: &State,
        worker: &mut Worker,
    ) {
        chunk.decode();
        for index in 0..chunk.len() {
            let (mut transaction, mut outputs) = (Transaction::default(), job.outputs());
            let into = (&mut transaction, &mut outputs);
            chunk.speculate(index..index + 1, state, None, worker, into);
            worker.report.speculated += 1;
            let mut kept = self.kept.lock();
            kept.insert(
                chunk.event(index),
                Preview {
                    transaction,
                    outputs,
                },
            );
            // The lowest is most likely one whose event was released while it ran.
            if kept.len() > MAX_KEPT
                && let Some((_, lowest)) = kept.pop_first()
            {
                (worker.report).count_abort(AbortCause::Interrupted, lowest.transaction.effort(0));
            }
            self.count.store(kept.len() as u64, Ordering::Relaxed);
        }
    }

    /// Moves the previews of a released chunk's events to `found`, each with its index.
    #[inline]
    pub(super) fn claim(&self, chunk: &Chunk<'_>, found: &mut Vec<(usize, Preview)>) {
        if self.count.load(Ordering::Relaxed) > 0 {
            let mut kept = self.kept.lock();
            let indices = 0..chunk.len();
            found.extend(indices.filter_map(|at| Some((at, kept.remove(&chunk.event(at))?))));
            self.count.store(kept.len() as u64, Ordering::Relaxed);
        }
    }

    /// Counts the previews that were never claimed as aborts.
    pub(super) fn abandon(self, report: &mut Report) {
        for preview in self.kept.into_inner().into_values() {
            report.count_abort(AbortCause::Interrupted, preview.transaction.effort(0));
        }
    }
}
