use inorder_stm::runtime::Lock;
use inorder_stm::{Error, Job, Promise, Report, Setup, State};

use crate::batches::{BATCH, UNORDERED_BATCH_NS, run_unordered};
use crate::toolkit::Protocol;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "global-lock",
    Promise::Serialisable,
    "one lock around all state",
    run,
)
.with_params(&[BATCH.param]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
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
