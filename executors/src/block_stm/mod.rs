//! Block-STM, after Gelashvili and others, "Block-STM: Scaling Blockchain Execution by Turning
//! Ordering Curse to a Performance Blessing", PPoPP 2023.
//!
//! The stream is cut into blocks. The workers execute and validate one block together, then write
//! it to the state together, and the last to finish delivers it and reads the next.

mod block;
mod memory;
mod scheduler;

use inorder_stm::drive::Transaction;
use inorder_stm::measure::{Better, Measure, Unit};
use inorder_stm::params::Typed;
use inorder_stm::{Error, Job, Promise, Report, Setup, State};

use crate::toolkit::{Protocol, Rounds, run_team};
use block::{Block, Runner};
use memory::Memory;

const BLOCK: Typed<u64> = Typed::integer(
    "block",
    "1000",
    1..=1 << 20,
    "the most events in a block; a block never waits to fill",
);

const EXECUTIONS: Measure = Measure::new(
    "executions",
    Unit::Plain,
    Better::Lower,
    "how often events were run, kept or not",
);
const VALIDATIONS: Measure = Measure::new(
    "validations",
    Unit::Plain,
    Better::Lower,
    "how often an execution's reads were checked",
);

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "block-stm",
    Promise::InputOrder,
    "Block-STM: multi-version speculation, one block of events at a time",
    run,
)
.with_params(&[BLOCK.param])
.with_measures(&[EXECUTIONS, VALIDATIONS]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let size = BLOCK.get(&setup.params) as usize;
    let memory = Memory::new();
    let rounds = Rounds::new(setup.threads);
    let stop = || rounds.stop(|block: &Block<'_>| block.scheduler.halt());
    let report = run_team(job, setup, stop, |me, worker| {
        let mut runner = Runner {
            memory: &memory,
            state,
            worker,
            log: Transaction::default(),
            outputs: job.outputs(),
            executions: 0,
            validations: 0,
        };
        while let Some(block) = rounds.next(|mut finished| {
            if let Some(block) = &mut finished {
                block.deliver(job, &mut runner)?;
            }
            Ok(Block::read(job, size, finished))
        })? {
            block.work(&mut runner);
            memory.flush(state, me, setup.threads);
        }
        let counters = &mut runner.worker.report.counters;
        counters.insert(EXECUTIONS.name, runner.executions);
        counters.insert(VALIDATIONS.name, runner.validations);
        Ok(())
    })?;
    job.finish(state)?;
    Ok(report)
}
