//! Each key has one owner, which runs all of that key's events in order and without locks.
//!
//! Workers go through the same blocks of events at their own pace. Whoever first needs a block
//! reads and routes it, and whoever finishes it last merges its outputs.

use std::collections::VecDeque;
use std::sync::Arc;

use inorder_stm::drive::{Chunk, ChunkSizer, Outputs, Worker};
use inorder_stm::runtime::{Lock, Signal, now};
use inorder_stm::{Error, Hints, Job, Report, State};

use crate::toolkit::{required_hints, run_team};
use crate::{Executor, Setup};

/// How many blocks the fastest worker may be ahead of the slowest.
const MAX_BLOCKS: usize = 16;
/// Long enough that the owners' shares of a block are about even.
const BLOCK_NS: u64 = 200_000;

pub(crate) struct Partitioned;

impl Executor for Partitioned {
    fn name(&self) -> &'static str {
        "partitioned"
    }

    fn help(&self) -> &'static str {
        "shards events by key, for operators whose events touch one key each"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn needs_hints(&self) -> bool {
        true
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let queue = BlockQueue {
            job,
            workers: setup.threads,
            blocks: Lock::default(),
            changed: Signal::default(),
        };
        let stop = || queue.update(|blocks| blocks.stopped = true);
        let report = run_team(job, setup, stop, |me, worker| {
            let mut sizer = ChunkSizer::new(BLOCK_NS);
            let mut number = 0;
            while let Some(block) = queue.block(number, sizer.size())? {
                let start = now();
                let share = block.run_share(me, state, worker, job.outputs());
                sizer.observe(block.chunk.len(), now() - start);
                if block.hand_in(me, share, job)? {
                    queue.update(|blocks| blocks.retire_oldest());
                }
                number += 1;
            }
            Ok(())
        })?;
        job.finish(state)?;
        Ok(report)
    }
}

struct BlockQueue<'j, 'a> {
    job: &'j Job<'a>,
    workers: usize,
    blocks: Lock<Blocks<'j>>,
    changed: Signal,
}

#[derive(Default)]
struct Blocks<'j> {
    open: VecDeque<Arc<Block<'j>>>,
    retired: usize,
    reading: bool,
    ended: bool,
    stopped: bool,
}

impl Blocks<'_> {
    fn retire_oldest(&mut self) {
        self.open.pop_front();
        self.retired += 1;
    }
}

impl<'j> BlockQueue<'j, '_> {
    fn update(&self, change: impl FnOnce(&mut Blocks<'j>)) {
        change(&mut self.blocks.lock());
        self.changed.notify();
    }

    /// The block of this number, read now with up to `size` events if nobody has yet.
    fn block(&self, number: usize, size: usize) -> Result<Option<Arc<Block<'j>>>, Error> {
        loop {
            let seen = self.changed.epoch();
            let mut blocks = self.blocks.lock();
            if blocks.stopped {
                return Err(Error::Cancelled);
            }
            let block = blocks.open.get(number - blocks.retired);
            if block.is_some() || blocks.ended {
                return Ok(block.cloned());
            }
            let may_read = !blocks.reading && blocks.open.len() < MAX_BLOCKS;
            blocks.reading |= may_read;
            drop(blocks);
            if !may_read {
                self.changed.wait(seen);
                continue;
            }
            let mut chunk = self.job.chunk();
            let block = (chunk.fill(size)).then(|| Arc::new(Block::route(chunk, self.workers)));
            self.update(|blocks| {
                (blocks.reading, blocks.ended) = (false, block.is_none());
                blocks.open.extend(block);
            });
        }
    }
}

struct Block<'j> {
    chunk: Chunk<'j>,
    /// By event, up to the first that cannot be routed.
    owners: Vec<usize>,
    progress: Lock<Progress>,
}

struct Progress {
    shares: Vec<Option<Share>>,
    missing: usize,
    routed: Result<(), Error>,
}

/// What one worker made of its events of a block.
struct Share {
    outputs: Outputs,
    /// For each of its events in turn, the number of outputs or the failure.
    results: VecDeque<Result<usize, Error>>,
}

impl<'j> Block<'j> {
    fn route(chunk: Chunk<'j>, workers: usize) -> Self {
        let (mut hints, mut owners) = (Hints::default(), Vec::with_capacity(chunk.len()));
        let routed = (0..chunk.len()).try_for_each(|index| {
            required_hints(&chunk, index, &mut hints)?;
            let mut keys = hints.as_slice().iter().map(|hint| hint.location.key_hash());
            let key = keys.next().unwrap_or_else(|| chunk.event(index));
            if keys.any(|other| other != key) {
                let event = chunk.event(index);
                return Err(Error::Unsupported(format!(
                    "partitioning needs events that touch one key each, and event {event} may touch several"
                )));
            }
            // Indices may come in strides, so they are mixed.
            owners.push((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % workers);
            Ok(())
        });
        let progress = Lock::new(Progress {
            shares: (0..workers).map(|_| None).collect(),
            missing: workers,
            routed,
        });
        Self {
            chunk,
            owners,
            progress,
        }
    }

    fn run_share(
        &self,
        me: usize,
        state: &State,
        worker: &mut Worker,
        mut outputs: Outputs,
    ) -> Share {
        let (mut hints, mut results) = (Hints::default(), VecDeque::new());
        for index in (0..self.owners.len()).filter(|&index| self.owners[index] == me) {
            self.chunk.hints(index, &mut hints);
            let (before, range) = (outputs.count(), index..index + 1);
            let ran = (self.chunk).run_shared(range, state, Some(&hints), worker, &mut outputs);
            results.push_back(ran.map(|()| outputs.count() - before));
        }
        Share { outputs, results }
    }

    /// Returns whether this was the last share, in which case the block is now delivered. Blocks
    /// are delivered in order, since the worker that delivers one still owes its share of the next.
    fn hand_in(&self, me: usize, share: Share, job: &Job<'_>) -> Result<bool, Error> {
        let mut progress = self.progress.lock();
        progress.shares[me] = Some(share);
        progress.missing -= 1;
        if progress.missing > 0 {
            return Ok(false);
        }
        let mut merged = job.outputs();
        let ran = self.owners.iter().try_for_each(|&owner| {
            let share = progress.shares[owner]
                .as_mut()
                .expect("no share is missing");
            let count = share
                .results
                .pop_front()
                .expect("a result for each event")?;
            share.outputs.move_front(count, &mut merged);
            Ok(())
        });
        let routed = std::mem::replace(&mut progress.routed, Ok(()));
        job.deliver(&self.chunk, &mut merged, ran.and(routed))?;
        Ok(true)
    }
}
