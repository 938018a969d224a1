//! Block-STM, after Gelashvili and others, "Block-STM: Scaling Blockchain Execution by Turning
//! Ordering Curse to a Performance Blessing", PPoPP 2023.
//!
//! The stream is cut into blocks. The workers execute and validate one block together, then write
//! it to the state together, and the last to finish delivers it and reads the next.

mod block;
mod memory;
mod scheduler;

use std::sync::Arc;

use inorder_stm::drive::Transaction;
use inorder_stm::params::Param;
use inorder_stm::runtime::{Lock, Signal};
use inorder_stm::{Error, Job, Report, State};

use crate::workers::run_team;
use crate::{Executor, Setup};
use block::{Block, Tools};
use memory::Memory;

const BLOCK: Param = Param::integer(
    "block",
    "1000",
    1..=1 << 20,
    "the most events in a block; a block never waits to fill",
);

pub(crate) struct BlockStm;

impl Executor for BlockStm {
    fn name(&self) -> &'static str {
        "block-stm"
    }

    fn help(&self) -> &'static str {
        "Block-STM: multi-version speculation, one block of events at a time"
    }

    fn preserves_order(&self) -> bool {
        true
    }

    fn params(&self) -> &'static [Param] {
        &[BLOCK]
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let size = setup.params.integer(BLOCK.name) as usize;
        let (memory, meeting) = (Memory::new(), Meeting::default());
        let report = run_team(
            job,
            setup,
            || meeting.stop(),
            |me, worker| {
                let mut tools = Tools {
                    memory: &memory,
                    state,
                    worker,
                    log: Transaction::default(),
                    outputs: job.outputs(),
                };
                while let Some(block) = meeting.next_block(setup.threads, |mut finished| {
                    if let Some(block) = &mut finished {
                        block.deliver(job, &mut tools)?;
                    }
                    Ok(Block::read(job, size, finished))
                })? {
                    block.work(&mut tools);
                    memory.flush(state, me, setup.threads);
                }
                Ok(())
            },
        )?;
        job.finish(state)?;
        Ok(report)
    }
}

/// The barrier between blocks.
#[derive(Default)]
struct Meeting<'j> {
    room: Lock<Room<'j>>,
    opened: Signal,
}

#[derive(Default)]
struct Room<'j> {
    block: Option<Arc<Block<'j>>>,
    round: u64,
    arrived: usize,
    stopped: bool,
}

impl<'j> Meeting<'j> {
    /// Waits for all workers. The last to arrive exchanges the finished block for the next.
    fn next_block(
        &self,
        workers: usize,
        exchange: impl FnOnce(Option<Block<'j>>) -> Result<Option<Block<'j>>, Error>,
    ) -> Result<Option<Arc<Block<'j>>>, Error> {
        let mut room = self.room.lock();
        let round = room.round;
        room.arrived += 1;
        let last = (room.arrived == workers).then(|| room.block.take());
        drop(room);
        if let Some(finished) = last {
            // Every worker dropped its handle before it arrived.
            let next = exchange(finished.and_then(Arc::into_inner))?;
            let mut room = self.room.lock();
            (room.block, room.round, room.arrived) = (next.map(Arc::new), round + 1, 0);
            drop(room);
            self.opened.notify();
        }
        self.opened.wait_for(|| match &*self.room.lock() {
            Room { stopped: true, .. } => Some(Err(Error::Cancelled)),
            room => (room.round > round).then(|| Ok(room.block.clone())),
        })
    }

    fn stop(&self) {
        let mut room = self.room.lock();
        room.stopped = true;
        if let Some(block) = &room.block {
            block.scheduler.halt();
        }
        drop(room);
        self.opened.notify();
    }
}
