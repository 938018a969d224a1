//! How many events a worker of the simpler executors takes at a time, and their common loop.

use inorder_stm::drive::{Chunk, ChunkSizer, Outputs, Worker};
use inorder_stm::params::Typed;
use inorder_stm::runtime::now;
use inorder_stm::{Error, Job, Report, Setup};

use crate::toolkit::run_team;

pub(crate) const BATCH: Typed<u64> = Typed::integer(
    "batch",
    "0",
    0..=1 << 20,
    "events that a worker takes at a time; 0 sizes it by time",
);

/// The `batch` parameter at work.
pub(crate) struct BatchSize {
    fixed: usize,
    sizer: ChunkSizer,
}

impl BatchSize {
    pub(crate) fn new(setup: &Setup, target_ns: u64) -> Self {
        Self {
            fixed: BATCH.get(&setup.params) as usize,
            sizer: ChunkSizer::new(target_ns),
        }
    }

    pub(crate) fn get(&self) -> usize {
        match self.fixed {
            0 => self.sizer.size(),
            fixed => fixed,
        }
    }

    /// Runs a batch of `events`, and learns from how long it took.
    pub(crate) fn timing<R>(&mut self, events: usize, run: impl FnOnce() -> R) -> R {
        let start = now();
        let result = run();
        self.sizer.observe(events, now() - start);
        result
    }
}

/// Long enough to hide the cost of taking a batch. A longer one would reorder more.
pub(crate) const UNORDERED_BATCH_NS: u64 = 10_000;

/// Each worker takes a batch, runs it and delivers it, with no regard for the others' order.
/// `runner` makes one worker's way of running a batch, which tells the size how long its work took.
pub(crate) fn run_unordered<F>(
    job: &Job<'_>,
    setup: &Setup,
    batch_ns: u64,
    runner: impl Fn() -> F + Sync,
) -> Result<Report, Error>
where
    F: FnMut(&Chunk<'_>, &mut BatchSize, &mut Worker, &mut Outputs) -> Result<(), Error>,
{
    run_team(
        job,
        setup,
        || (),
        |_, worker| {
            let (mut chunk, mut outputs, mut run) = (job.chunk(), job.outputs(), runner());
            let mut size = BatchSize::new(setup, batch_ns);
            while chunk.fill(size.get()) {
                let ran = run(&chunk, &mut size, worker, &mut outputs);
                job.deliver(&chunk, &mut outputs, ran)?;
            }
            Ok(())
        },
    )
}
