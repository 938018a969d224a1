//! Bohm, after Faleiro and Abadi, "Rethinking serializable multiversion concurrency control",
//! VLDB 2015.
//!
//! The hints of a batch say in advance which events may write each key. So each read can be told
//! whose write it needs before anything runs: nothing is validated or re-run, and only a read after
//! a write ever waits. A batch takes four steps, with a barrier after each:
//!
//! 1. Each worker gathers the hints of a slice of the events.
//! 2. Each scans all hints and, for its share of the keys, links each to the writer before it.
//! 3. Events are dealt out and run. Their writes become versions, and the state stays as it was.
//! 4. The workers write the versions to the state.

mod execution;
mod plan;

use inorder_stm::drive::ChunkSizer;
use inorder_stm::params::Typed;
use inorder_stm::runtime::Lock;
use inorder_stm::{Error, Job, Promise, Report, Setup, State};

use crate::toolkit::{Protocol, ReorderBuffer, Rounds, run_team};
use execution::Batch;
use plan::Partition;

const BATCH: Typed<u64> = Typed::integer(
    "batch",
    "1000",
    1..=1 << 20,
    "the most events that are planned together; a batch never waits to fill",
);

/// A worker runs the events dealt to it in order, so one that waits holds up the rest.
const DEAL_NS: u64 = 6_000;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "bohm",
    Promise::InputOrder,
    "Bohm: plans a version for each hinted write, so that only reads of them wait",
    run,
)
.with_hints()
.with_params(&[BATCH.param]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let size = BATCH.get(&setup.params) as usize;
    let rounds = Rounds::new(setup.threads);
    let buffer = Lock::new(ReorderBuffer::new(job));
    let next_batch = |finished| {
        drop(finished);
        let mut buffer = buffer.lock();
        buffer.deliver()?;
        Ok((buffer.pull(size)).map(|(chunk, first)| Batch::new(chunk, first, setup.threads)))
    };
    let stop = || rounds.stop(Batch::stop);
    let report = run_team(job, setup, stop, |me, worker| {
        let mut partition = Partition::new(me, setup.threads);
        let mut deal_size = ChunkSizer::new(DEAL_NS);
        let mut unshared = Vec::new();
        while let Some(batch) = rounds.next(next_batch)? {
            batch.plan.gather(me, &batch.chunk)?;
            rounds.barrier()?;
            partition.link(&batch.plan);
            rounds.barrier()?;
            let results = batch.execute(job, state, worker, &mut deal_size, &mut unshared)?;
            buffer.lock().settle(results);
            rounds.barrier()?;
            batch.install(&mut unshared, partition.writes(), state)?;
        }
        Ok(())
    })?;
    job.finish(state)?;
    Ok(report)
}
