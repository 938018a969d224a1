use crate::error::Error;
use crate::job::Job;
use crate::measure::Measure;
use crate::params::{Param, Params};
use crate::report::Report;
use crate::state::State;

/// A way to run any operator. Test yours with `inorder_executors::conformance`.
///
/// ```
/// use inorder_stm::{Error, Executor, Job, Report, Setup, State};
/// use inorder_stm::drive::Worker;
///
/// struct OneByOne;
///
/// impl Executor for OneByOne {
///     fn name(&self) -> &'static str { "one-by-one" }
///     fn help(&self) -> &'static str { "delivers after every event" }
///     fn preserves_order(&self) -> bool { true }
///
///     fn run(&self, job: &Job<'_>, state: &mut State, _: &Setup) -> Result<Report, Error> {
///         let (mut chunk, mut outputs, mut worker) = (job.chunk(), job.outputs(), Worker::default());
///         while chunk.fill(1) {
///             let ran = chunk.run(0..chunk.len(), state, &mut worker, &mut outputs);
///             job.deliver(&chunk, &mut outputs, ran)?;
///         }
///         job.finish(state)?;
///         Ok(worker.report)
///     }
/// }
/// ```
pub trait Executor: Send + Sync {
    /// Its name on the command line and in results.
    fn name(&self) -> &'static str;

    /// What it does, in one line.
    fn help(&self) -> &'static str;

    /// Whether it promises the sequential run's outputs, in their order, and final state. If not,
    /// it promises those of some serial order of the events.
    fn preserves_order(&self) -> bool;

    /// What every run of it is checked against. Say it only to promise more than
    /// [`Executor::preserves_order`] does.
    fn promise(&self) -> Promise {
        match self.preserves_order() {
            true => Promise::InputOrder,
            false => Promise::Serialisable,
        }
    }

    /// Whether it refuses an operator that gives no [hints](crate::Operator::hints).
    fn needs_hints(&self) -> bool {
        false
    }

    /// Its parameters.
    fn params(&self) -> &'static [Param] {
        &[]
    }

    /// What it puts in [`Report::counters`], each with its unit and its better direction.
    fn measures(&self) -> &'static [Measure] {
        &[]
    }

    /// Whether it takes its threads, time and every wait from [`crate::runtime`], and so can
    /// run in a simulation.
    fn can_simulate(&self) -> bool {
        false
    }

    /// Runs the job to its end, [`Job::finish`] included. An operator that it cannot run is an
    /// [`Error::Unsupported`]. After any error the state is unspecified.
    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error>;
}

/// What an executor guarantees of its results. Each includes those below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Promise {
    /// The sequential run's outputs, in their order, and its final state.
    InputOrder,
    /// The same outputs, in the same order, and the same final state on every run with the same
    /// setup, however the threads are scheduled and the source cuts its batches.
    Deterministic,
    /// Each event's outputs, and the final state, as in some serial order of the events.
    Serialisable,
}

/// How to run an executor.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setup {
    /// How many threads may do per-event work, feeding and draining included.
    pub threads: usize,
    /// Values for at least the executor's [`Executor::params`].
    pub params: Params,
}

impl Setup {
    /// A setup of these parts.
    pub fn new(threads: usize, params: Params) -> Self {
        Self { threads, params }
    }
}
