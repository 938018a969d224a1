//! A chunk with all that has been done for it, and how that takes effect.

use std::ops::Range;

use super::blame::Blame;
use super::previews::Preview;
use crate::access::{Transaction, Worker};
use crate::error::Error;
use crate::hints::Location;
use crate::job::{Chunk, Job, Outputs};
use crate::runtime::Activity;
use crate::state::State;

pub(super) struct Parcel<'j> {
    pub(super) chunk: Chunk<'j>,
    /// Attempts of the chunk's first events.
    pub(super) transaction: Transaction,
    /// Their outputs.
    pub(super) tentative: Outputs,
    /// Or, in place of those, attempts made before the events were released.
    pub(super) previews: Vec<(usize, Preview)>,
    pub(super) committed: Outputs,
    /// How committing ended, kept until the parcel is delivered.
    pub(super) failure: Option<Error>,
}

/// One thread's memory and counts.
#[derive(Default)]
pub(super) struct Hand {
    pub(super) worker: Worker,
    pub(super) blame: Blame,
}

impl Hand {
    fn abort(&mut self, effort: u64, culprit: Option<Location>) {
        self.worker.count_abort(effort);
        if let Some(location) = culprit {
            self.blame.add(location, 1);
        }
    }
}

impl<'j> Parcel<'j> {
    pub(super) fn new(job: &'j Job<'_>) -> Box<Self> {
        Box::new(Self {
            chunk: job.chunk(),
            transaction: Transaction::default(),
            tentative: job.outputs(),
            previews: Vec::new(),
            committed: job.outputs(),
            failure: None,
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
    pub(super) fn commit(&mut self, state: &State, hand: &mut Hand) -> usize {
        let aborts_before = hand.worker.report.aborts;
        let result = match self.previews.is_empty() {
            true => self.commit_attempts(state, hand),
            false => self.commit_previews(state, hand),
        };
        self.failure = result
            .and_then(|done| self.run(done..self.chunk.len(), state, hand))
            .err();
        (hand.worker.report.aborts - aborts_before) as usize
    }

    /// Returns how many of the first events are done.
    fn commit_attempts(&mut self, state: &State, hand: &mut Hand) -> Result<usize, Error> {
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
                .commit_in_span(index, state, &mut hand.worker)
            else {
                standing += outputs;
                continue;
            };
            (self.tentative).move_front(std::mem::take(&mut standing), &mut self.committed);
            self.tentative.drop_front(outputs);
            hand.abort(self.transaction.effort(index), culprit);
            self.rerun(index, state, hand)?;
        }
        self.tentative.move_front(standing, &mut self.committed);
        Ok(attempts)
    }

    fn commit_previews(&mut self, state: &State, hand: &mut Hand) -> Result<usize, Error> {
        let mut done = 0;
        for (index, mut preview) in std::mem::take(&mut self.previews) {
            self.run(done..index, state, hand)?;
            done = index + 1;
            let _span = self.chunk.span(Activity::Commit, &(index..done));
            match preview
                .transaction
                .commit_in_span(0, state, &mut hand.worker)
            {
                Ok(()) => {
                    (preview.outputs).move_front(preview.outputs.count(), &mut self.committed)
                }
                Err(culprit) => {
                    hand.abort(preview.transaction.effort(0), culprit);
                    self.rerun(index, state, hand)?;
                }
            }
        }
        Ok(done)
    }

    fn rerun(&mut self, index: usize, state: &State, hand: &mut Hand) -> Result<(), Error> {
        let _span = self.chunk.span(Activity::Abort, &(index..index + 1));
        self.run(index..index + 1, state, hand)
    }

    fn run(&mut self, range: Range<usize>, state: &State, hand: &mut Hand) -> Result<(), Error> {
        if range.is_empty() {
            return Ok(());
        }
        (self.chunk).run_shared(range, state, None, &mut hand.worker, &mut self.committed)
    }

    pub(super) fn deliver(&mut self, job: &Job<'_>) -> Result<(), Error> {
        let ran = self.failure.take().map_or(Ok(()), Err);
        job.deliver(&self.chunk, &mut self.committed, ran)
    }
}
