use std::ops::Range;

use inorder_stm::runtime::KeyLock;
use inorder_stm::{Error, Job, Promise, Report, Setup, State};

use crate::batches::{BATCH, run_unordered};
use crate::stripes::{LockSets, STRIPES, StripeUse};
use crate::toolkit::Protocol;

/// Taking and delivering a batch moves several cache lines, which this spreads over enough events.
const BATCH_NS: u64 = 25_000;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "fine-locks",
    Promise::Serialisable,
    "a reader-writer lock for each hinted key: serialisable, but out of order",
    run,
)
.with_hints()
.with_params(&[BATCH.param]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let locks: Vec<_> = (0..STRIPES).map(|_| KeyLock::default()).collect();
    let (locks, shared) = (&locks, &*state);
    let report = run_unordered(job, setup, BATCH_NS, || {
        let mut sets = LockSets::default();
        let mut held = Vec::new();
        move |chunk, size, worker, outputs| {
            let prepared = sets.prepare(chunk);
            let lock = |used: &StripeUse| locks[used.stripe()].lock(used.writes());
            let run = |(index, hints, span): (usize, _, Range<usize>)| {
                let mut guards = sets.uses[span.clone()].iter().map(lock);
                // Most events have a key or two, whose guards then need not be copied to the heap.
                let _first_two = (guards.next(), guards.next());
                held.extend(guards);
                // The next event's locks travel here while this one runs.
                let upcoming = sets.uses[span.end..].iter().take(span.len());
                upcoming.for_each(|used| locks[used.stripe()].prefetch());
                let ran = chunk.run_shared(index..index + 1, shared, Some(hints), worker, outputs);
                held.clear();
                ran
            };
            size.timing(chunk.len(), || sets.events().try_for_each(run))
                .and(prepared)
        }
    })?;
    job.finish(state)?;
    Ok(report)
}
