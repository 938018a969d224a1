//! A chunk with all that has been done for it, and how that takes effect.

use std::ops::Range;

use super::abort_keys::AbortKeys;
use super::previews::Preview;
use super::version_table::Footprint;
use crate::access::{Outcome, Transaction, Worker};
use crate::error::Error;
use crate::hints::Location;
use crate::job::{Chunk, Job, Outputs};
use crate::report::AbortCause;
use crate::runtime::Activity;
use crate::state::State;

pub(super) struct InFlight<'j> {
    pub(super) chunk: Chunk<'j>,
    /// Attempts of the chunk's first events.
    pub(super) transaction: Transaction,
    /// Their outputs.
    pub(super) tentative: Outputs,
    /// Or, in place of those, attempts made before the events were released.
    pub(super) previews: Vec<(usize, Preview)>,
    pub(super) committed: Outputs,
    /// How committing ended, kept until the chunk is delivered.
    pub(super) failure: Option<Error>,
    /// How many chunks before it had yet to commit when it began to speculate.
    pub(super) lead: u64,
    /// Its marks in the version table, while forwarding.
    pub(super) footprint: Footprint,
}

/// One thread's memory and counts.
#[derive(Default)]
pub(super) struct Local {
    pub(super) worker: Worker,
    pub(super) abort_keys: AbortKeys,
    /// How often an event was made to wait for an earlier one's write.
    pub(super) held_back: u64,
    /// How many it has committed.
    pub(super) events: u64,
    /// The key at fault in the latest abort.
    pub(super) culprit: Option<Location>,
}

impl Local {
    /// Counts an attempt as thrown away.
    pub(super) fn abort(
        &mut self,
        transaction: &Transaction,
        attempt: usize,
        culprit: Option<Location>,
    ) {
        let cause = match transaction.outcome(attempt) {
            Outcome::Interrupted => AbortCause::Interrupted,
            Outcome::Finished | Outcome::Panicked => AbortCause::StaleRead,
        };
        (self.worker.report).count_abort(cause, transaction.effort(attempt));
        self.culprit = culprit;
        if let Some(location) = culprit {
            self.abort_keys.add(location, 1);
        }
    }
}

impl<'j> InFlight<'j> {
    pub(super) fn new(job: &'j Job<'_>) -> Box<Self> {
        Box::new(Self {
            chunk: job.chunk(),
            transaction: Transaction::default(),
            tentative: job.outputs(),
            previews: Vec::new(),
            committed: job.outputs(),
            failure: None,
            lead: 0,
            footprint: Footprint::default(),
        })
    }

    pub(super) fn forget_attempts(&mut self) {
        if self.transaction.attempts() > 0 {
            self.transaction.clear();
            self.tentative.clear();
        }
    }

    /// Makes the events take effect in order: each by its attempt if that stands, and otherwise by
    /// running in place. Returns how many attempts did not stand.
    ///
    /// It must be this chunk's turn, so that no other thread writes the state.
    ///
    /// **Why the result is the sequential one.** By induction the state is that after all earlier
    /// events. An attempt stands only if each key that it read still holds what it saw. An operator
    /// is deterministic, so the attempt then did just what running its event now would do. That is
    /// true wherever a value came from: the state, an earlier attempt, or the version table.
    pub(super) fn commit(&mut self, state: &State, local: &mut Local) -> usize {
        let aborts_before = local.worker.report.aborts;
        let result = match self.previews.is_empty() {
            true => self.commit_attempts(state, local),
            false => self.commit_previews(state, local),
        };
        self.failure = result
            .and_then(|done| self.run(done..self.chunk.len(), state, local))
            .err();
        (local.worker.report.aborts - aborts_before) as usize
    }

    /// Like [`InFlight::commit`] for a single event whose attempt stands. Anything else it leaves as
    /// it is, and returns `false`.
    pub(super) fn commit_if_it_stands(&mut self, state: &State, local: &mut Local) -> bool {
        if self.chunk.len() != 1 || self.transaction.attempts() != 1 {
            return false;
        }
        let _span = self.chunk.span(Activity::Commit, &(0..1));
        let stands = (self.transaction.commit_once(0, state, &mut local.worker)).is_ok();
        if stands {
            (self.tentative).move_front(self.transaction.outputs(0), &mut self.committed);
        }
        stands
    }

    /// Returns how many of the first events are done.
    fn commit_attempts(&mut self, state: &State, local: &mut Local) -> Result<usize, Error> {
        let attempts = self.transaction.attempts();
        if attempts == 0 {
            return Ok(0);
        }
        let _span = self.chunk.span(Activity::Commit, &(0..attempts));
        // Outputs move in runs, not event by event.
        let mut standing = 0;
        for index in 0..attempts {
            let outputs = self.transaction.outputs(index);
            let Err(culprit) = self
                .transaction
                .commit_once(index, state, &mut local.worker)
            else {
                standing += outputs;
                continue;
            };
            (self.tentative).move_front(std::mem::take(&mut standing), &mut self.committed);
            self.tentative.drop_front(outputs);
            local.abort(&self.transaction, index, culprit);
            self.rerun(index, state, local)?;
        }
        self.tentative.move_front(standing, &mut self.committed);
        Ok(attempts)
    }

    fn commit_previews(&mut self, state: &State, local: &mut Local) -> Result<usize, Error> {
        let mut done = 0;
        for (index, mut preview) in std::mem::take(&mut self.previews) {
            self.run(done..index, state, local)?;
            done = index + 1;
            let _span = self.chunk.span(Activity::Commit, &(index..done));
            match preview.transaction.commit_once(0, state, &mut local.worker) {
                Ok(()) => {
                    (preview.outputs).move_front(preview.outputs.count(), &mut self.committed)
                }
                Err(culprit) => {
                    local.abort(&preview.transaction, 0, culprit);
                    self.rerun(index, state, local)?;
                }
            }
        }
        Ok(done)
    }

    fn rerun(&mut self, index: usize, state: &State, local: &mut Local) -> Result<(), Error> {
        let _span = self.chunk.span(Activity::Abort, &(index..index + 1));
        self.run(index..index + 1, state, local)
    }

    fn run(&mut self, range: Range<usize>, state: &State, local: &mut Local) -> Result<(), Error> {
        if range.is_empty() {
            return Ok(());
        }
        (self.chunk).run_shared(range, state, None, &mut local.worker, &mut self.committed)
    }

    pub(super) fn deliver(&mut self, job: &Job<'_>) -> Result<(), Error> {
        let ran = self.failure.take().map_or(Ok(()), Err);
        job.deliver(&self.chunk, &mut self.committed, ran)
    }
}
