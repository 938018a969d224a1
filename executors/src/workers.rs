//! What the executors' worker loops have in common.

use inorder_stm::drive::{Chunk, ChunkSizer, Outputs, Worker};
use inorder_stm::params::Param;
use inorder_stm::runtime::{now, run_workers};
use inorder_stm::{Error, Hints, Job, Report};

use crate::Setup;

pub(crate) const BATCH: Param = Param::integer(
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
            fixed: setup.params.integer(BATCH.name) as usize,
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

/// Runs `body` on the setup's threads and adds up their reports. A failure cancels the job and
/// calls `stop`.
pub(crate) fn run_team(
    job: &Job<'_>,
    setup: &Setup,
    stop: impl Fn() + Sync,
    body: impl Fn(usize, &mut Worker) -> Result<(), Error> + Sync,
) -> Result<Report, Error> {
    let stop = || {
        job.cancel();
        stop();
    };
    let reports = run_workers(setup.threads, stop, |index| {
        let mut worker = Worker::default();
        body(index, &mut worker).map(|()| worker.report)
    })?;
    let mut total = Report::default();
    reports.into_iter().for_each(|report| total.merge(report));
    Ok(total)
}

/// Each worker takes a batch, runs it and delivers it, with no regard for the others' order.
/// `runner` makes one worker's way of running a batch, which tells the size how long its work took.
pub(crate) fn run_unordered<F>(
    job: &Job<'_>,
    setup: &Setup,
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
            let mut size = BatchSize::new(setup, 10_000);
            while chunk.fill(size.get()) {
                let ran = run(&chunk, &mut size, worker, &mut outputs);
                job.deliver(&chunk, &mut outputs, ran)?;
            }
            Ok(())
        },
    )
}

/// An event's hints, for an executor that cannot do without.
pub(crate) fn required_hints(
    chunk: &Chunk<'_>,
    index: usize,
    hints: &mut Hints,
) -> Result<(), Error> {
    if chunk.hints(index, hints) {
        return Ok(());
    }
    let event = chunk.event(index);
    Err(Error::Unsupported(format!(
        "this executor needs access hints, and the operator gives none for event {event}"
    )))
}

/// Keys share this many locks, so that memory does not grow with the keys seen.
pub(crate) const STRIPES: usize = 1 << 14;

/// A stripe, and whether an event writes there. Of two uses of one stripe, a write sorts first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StripeUse(u32);

impl StripeUse {
    pub(crate) fn stripe(self) -> usize {
        self.0 as usize / 2
    }

    pub(crate) fn writes(self) -> bool {
        self.0.is_multiple_of(2)
    }
}

/// Lists the stripes that `hints` name, in rising order and each once. Locking in that order
/// rules out deadlock.
#[inline]
pub(crate) fn list_stripes(hints: &Hints, uses: &mut Vec<StripeUse>) {
    uses.clear();
    uses.extend(hints.as_slice().iter().map(|hint| {
        let stripe = hint.location.fingerprint() as usize % STRIPES;
        StripeUse(2 * stripe as u32 + u32::from(!hint.writes))
    }));
    match &mut uses[..] {
        // The commonest case, without a branch that is a toss of a coin.
        [first, second] => (first.0, second.0) = (first.0.min(second.0), first.0.max(second.0)),
        all => all.sort_unstable(),
    }
    uses.dedup_by_key(|used| used.stripe());
}
