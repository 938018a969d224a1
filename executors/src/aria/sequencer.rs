//! Makes up the batches, and delivers the outputs in input order. One worker runs it at a time.

use std::sync::Arc;

use inorder_stm::drive::Worker;
use inorder_stm::{Error, Job, State};

use super::events::{Fresh, Loser};
use super::fallback::Fallback;
use super::speculation::Speculation;
use crate::toolkit::{ReorderBuffer, Results};

/// What all workers do next.
pub(super) enum Step<'j> {
    Speculate(Speculation<'j>),
    FallBack(Fallback<'j>),
}

impl Step<'_> {
    pub(super) fn stop(&self) {
        if let Self::FallBack(fallback) = self {
            fallback.stop();
        }
    }
}

pub(super) struct Sequencer<'j, 'a> {
    job: &'j Job<'a>,
    buffer: ReorderBuffer<'j, 'a>,
    batch_size: usize,
    /// The share of a batch that may lose without the fallback.
    tolerated_losses: f64,
    workers: usize,
    /// How many events the open batch has so far.
    filled: usize,
    losers: Vec<Loser<'j>>,
    /// Events that were pulled, and did not fit into their batch.
    surplus: Option<Fresh<'j>>,
    /// Whether the source gave all that was last asked of it.
    has_backlog: bool,
    ended: bool,
    pub(super) fallback_events: u64,
}

impl<'j, 'a> Sequencer<'j, 'a> {
    pub(super) fn new(
        job: &'j Job<'a>,
        batch_size: usize,
        tolerated_losses: f64,
        workers: usize,
    ) -> Self {
        Self {
            job,
            buffer: ReorderBuffer::new(job),
            batch_size,
            tolerated_losses,
            workers,
            filled: 0,
            losers: Vec::new(),
            surplus: None,
            has_backlog: true,
            ended: false,
            fallback_events: 0,
        }
    }

    pub(super) fn hand_in(&mut self, results: Results, losers: Vec<Loser<'j>>) {
        self.buffer.settle(results);
        self.losers.extend(losers);
    }

    /// No other worker may be running.
    pub(super) fn next_step(
        &mut self,
        finished: Option<Step<'j>>,
        state: &State,
        worker: &mut Worker,
    ) -> Result<Option<Step<'j>>, Error> {
        let mut carried = Vec::new();
        match &finished {
            Some(Step::FallBack(_)) => self.run_strays(state, worker),
            Some(Step::Speculate(step)) if step.closes_batch => carried = self.take_losers(),
            _ => {}
        }
        let closed = match finished {
            Some(Step::Speculate(step)) if step.closes_batch => std::mem::take(&mut self.filled),
            _ => 0,
        };
        self.buffer.deliver()?;
        if carried.len() as f64 > self.tolerated_losses * closed as f64 {
            self.fallback_events += carried.len() as u64;
            return Ok(Some(Step::FallBack(Fallback::plan(carried))));
        }
        // Losers don't wait for a slow source. Where a step ends changes no verdict.
        let room = self.batch_size - self.filled - carried.len();
        let fresh = (carried.is_empty() || self.has_backlog).then(|| self.admit(room));
        let fresh = fresh.flatten();
        if self.ended && self.filled == 0 && carried.is_empty() {
            return Ok(None);
        }
        let first_number = self.filled;
        self.filled += carried.len() + fresh.as_ref().map_or(0, |fresh| fresh.indices.len());
        let closes_batch = self.filled == self.batch_size || self.ended;
        let step = Speculation::new(carried, fresh, first_number, closes_batch, self.workers);
        Ok(Some(Step::Speculate(step)))
    }

    fn take_losers(&mut self) -> Vec<Loser<'j>> {
        self.losers.sort_unstable_by_key(|loser| loser.position);
        std::mem::take(&mut self.losers)
    }

    /// Up to `room` new events. There is always room for one, as a batch's first event wins.
    fn admit(&mut self, room: usize) -> Option<Fresh<'j>> {
        let fresh = self.surplus.take().or_else(|| {
            let (chunk, first_position) = self.buffer.pull(room)?;
            Some(Fresh {
                indices: 0..chunk.len(),
                chunk,
                first_position,
            })
        });
        self.ended = fresh.is_none();
        let mut fresh = fresh?;
        self.has_backlog = fresh.indices.len() >= room;
        if fresh.indices.len() > room {
            let cut = fresh.indices.start + room;
            self.surplus = Some(Fresh {
                chunk: Arc::clone(&fresh.chunk),
                indices: cut..std::mem::replace(&mut fresh.indices.end, cut),
                first_position: fresh.first_position,
            });
        }
        Some(fresh)
    }

    /// Runs, one at a time, the events that strayed from their locks in the fallback. Sent to the
    /// next batch instead, a chain of them would advance by only one a batch.
    fn run_strays(&mut self, state: &State, worker: &mut Worker) {
        let (mut results, mut outputs) = (Results::new(self.job), self.job.outputs());
        for stray in self.take_losers() {
            let range = stray.index..stray.index + 1;
            match (stray.chunk).run_shared(range, state, None, worker, &mut outputs) {
                Ok(()) => results.keep(stray.position, outputs.count(), &mut outputs),
                Err(error) => {
                    results.fail(stray.position, error);
                    break;
                }
            }
        }
        self.buffer.settle(results);
    }
}
