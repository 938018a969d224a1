use inorder_stm::params::Param;
use inorder_stm::runtime::KeyLock;
use inorder_stm::{Error, Hints, Job, Report, State};

use crate::workers::{BATCH, STRIPES, list_stripes, required_hints, run_unordered};
use crate::{Executor, Setup};

pub(crate) struct FineLocks;

impl Executor for FineLocks {
    fn name(&self) -> &'static str {
        "fine-locks"
    }

    fn help(&self) -> &'static str {
        "a reader-writer lock for each hinted key: serialisable, but out of order"
    }

    fn preserves_order(&self) -> bool {
        false
    }

    fn params(&self) -> &'static [Param] {
        &[BATCH]
    }

    fn can_simulate(&self) -> bool {
        true
    }

    fn run(&self, job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
        let locks: Vec<_> = (0..STRIPES).map(|_| KeyLock::default()).collect();
        let (locks, shared) = (&locks, &*state);
        let report = run_unordered(job, setup, || {
            let (mut hints, mut stripes, mut held) = (Hints::default(), Vec::new(), Vec::new());
            move |chunk, size, worker, outputs| {
                let run = |index| {
                    required_hints(chunk, index, &mut hints)?;
                    list_stripes(&hints, &mut stripes);
                    let mut guards = stripes
                        .iter()
                        .map(|used| locks[used.stripe()].lock(used.writes()));
                    // Most events have a key or two, whose guards then need not be copied to the heap.
                    let _first_two = (guards.next(), guards.next());
                    held.extend(guards);
                    let ran =
                        chunk.run_shared(index..index + 1, shared, Some(&hints), worker, outputs);
                    held.clear();
                    ran
                };
                size.timing(chunk.len(), || (0..chunk.len()).try_for_each(run))
            }
        })?;
        job.finish(state)?;
        Ok(report)
    }
}
