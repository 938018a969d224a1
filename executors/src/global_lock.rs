use inorder_stm::params::Param;
use inorder_stm::runtime::Lock;
use inorder_stm::{Error, Job, Report, State};

use crate::batches::{BATCH, UNORDERED_BATCH_NS, run_unordered};
use crate::{Executor, Setup};

pub(crate) struct GlobalLock;

impl Executor for GlobalLock {
    fn name(&self) -> &'static str {
        "global-lock"
    }

    fn help(&self) -> &'static str {
        "one lock around all state"
    }

    fn preserves_order(&self) -> bool {
        false
    }

    fn params(&self) -> &'static [Param] {
        &[BATCH.param]
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        // A failure takes the state away, as it may be half written.
        let locked = &Lock::new(Some(&mut *state));
        let report = run_unordered(job, setup, UNORDERED_BATCH_NS, || {
            move |chunk, size, worker, outputs| {
                let mut held = locked.lock();
                let Some(state) = held.as_mut() else {
                    return Ok(());
                };
                let events = chunk.len();
                (size.timing(events, || chunk.run(0..events, state, worker, outputs)))
                    .inspect_err(|_| *held = None)
            }
        })?;
        job.finish(state)?;
        Ok(report)
    }
}
