//! Each key has one owner, which runs all of that key's events in order. No event waits for another
//! worker's. Owners share the state's tables, though, so an access to a map still takes a shard's lock.
//!
//! Workers go through the same blocks of events at their own pace. Whoever first needs a block
//! reads and routes it, and whoever finishes it last merges its outputs.

use std::collections::VecDeque;
use std::sync::Arc;

use inorder_stm::drive::{Chunk, ChunkSizer, Worker};
use inorder_stm::runtime::{Lock, Signal, now};
use inorder_stm::{Error, Hints, Job, Promise, Report, Setup, State};

use crate::toolkit::{Protocol, ReorderBuffer, Results, required_hints, run_team};

/// How many blocks the fastest worker may be ahead of the slowest.
const MAX_BLOCKS: usize = 16;
/// Long enough that the owners' shares of a block are about even.
const BLOCK_NS: u64 = 200_000;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "partitioned",
    Promise::InputOrder,
    "shards events by key, for operators whose events touch one key each",
    run,
)
.with_hints();

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let queue = BlockQueue {
        job,
        workers: setup.threads,
        blocks: Lock::default(),
        changed: Signal::default(),
        buffer: Lock::new(ReorderBuffer::new(job)),
    };
    let stop = || queue.update(|blocks| blocks.stopped = true);
    let report = run_team(job, setup, stop, |me, worker| {
        let mut sizer = ChunkSizer::new(BLOCK_NS);
        let mut number = 0;
        while let Some(block) = queue.block(number, sizer.size())? {
            let start = now();
            let mut share = Results::new(job);
            block.run_share(me, state, worker, &mut share);
            sizer.observe(block.chunk.len(), now() - start);
            queue.hand_in(&block, share)?;
            number += 1;
        }
        Ok(())
    })?;
    job.finish(state)?;
    Ok(report)
}

struct BlockQueue<'j, 'a> {
    job: &'j Job<'a>,
    workers: usize,
    blocks: Lock<Blocks<'j>>,
    changed: Signal,
    buffer: Lock<ReorderBuffer<'j, 'a>>,
}

#[derive(Default)]
struct Blocks<'j> {
    open: VecDeque<Arc<Block<'j>>>,
    retired: usize,
    events_read: u64,
    reading: bool,
    ended: bool,
    stopped: bool,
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
            let first = blocks.events_read;
            drop(blocks);
            if !may_read {
                self.changed.wait(seen);
                continue;
            }
            let mut chunk = self.job.chunk();
            let block = (chunk.fill(size)).then(|| Arc::new(Block::route(chunk, first, self)));
            self.update(|blocks| {
                (blocks.reading, blocks.ended) = (false, block.is_none());
                blocks.events_read += block.as_ref().map_or(0, |block| block.chunk.len() as u64);
                blocks.open.extend(block);
            });
        }
    }

    /// Whoever hands in the last share delivers the block. It still owes its share of the next, so
    /// blocks reach the buffer in order, and nobody waits for that.
    fn hand_in(&self, block: &Block<'j>, share: Results) -> Result<(), Error> {
        let mut results = block.results.lock();
        results.push(share);
        if results.len() <= self.workers {
            return Ok(());
        }
        let mut buffer = self.buffer.lock();
        let (_, merged) = buffer.spare();
        buffer.push(Arc::clone(&block.chunk), merged);
        results.drain(..).for_each(|results| buffer.settle(results));
        buffer.deliver()?;
        self.update(|blocks| {
            blocks.open.pop_front();
            blocks.retired += 1;
        });
        Ok(())
    }
}

struct Block<'j> {
    chunk: Arc<Chunk<'j>>,
    /// The position of its first event.
    first: u64,
    /// By event, up to the first that cannot be routed.
    owners: Vec<usize>,
    /// What came of routing it, and then of each worker's share so far.
    results: Lock<Vec<Results>>,
}

impl<'j> Block<'j> {
    fn route(chunk: Chunk<'j>, first: u64, queue: &BlockQueue<'j, '_>) -> Self {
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
            owners.push((key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % queue.workers);
            Ok(())
        });
        let mut routing = Results::new(queue.job);
        if let Err(error) = routed {
            routing.fail(first + owners.len() as u64, error);
        }
        Self {
            chunk: Arc::new(chunk),
            first,
            owners,
            results: Lock::new(vec![routing]),
        }
    }

    fn run_share(&self, me: usize, state: &State, worker: &mut Worker, share: &mut Results) {
        let mut hints = Hints::default();
        for index in (0..self.owners.len()).filter(|&index| self.owners[index] == me) {
            self.chunk.hints(index, &mut hints);
            share.run(self.first + index as u64, |outputs| {
                (self.chunk).run_shared(index..index + 1, state, Some(&hints), worker, outputs)
            });
        }
    }
}
