//! An ordinary software transactional memory, the `fast-stm` crate, with one transaction an event.
//! Whichever transaction finishes first commits first.

use fast_stm::{TVar, commit_transaction, init_transaction};
use hashbrown::HashTable;
use inorder_stm::drive::{Key, KeyRef, Outcome, Overlay, Seen, Transaction, Version};
use inorder_stm::runtime::{Activity, Lock};
use inorder_stm::{AbortCause, Error, Job, Promise, Report, Setup, State};

use crate::batches::{BATCH, UNORDERED_BATCH_NS, run_unordered};
use crate::toolkit::Protocol;

pub(crate) const PROTOCOL: Protocol = Protocol::new(
    "unordered-stm",
    Promise::Serialisable,
    "an ordinary STM (fast-stm): serialisable, but out of order",
    run,
)
.with_params(&[BATCH.param]);

fn run(job: &Job<'_>, state: &mut State, setup: &Setup) -> Result<Report, Error> {
    let variables = Variables((0..SHARDS).map(|_| Lock::default()).collect());
    let variables_in_use = &variables;
    let initial = &*state;
    let report = run_unordered(job, setup, UNORDERED_BATCH_NS, || {
        let (mut log, mut tentative) = (Transaction::default(), job.outputs());
        move |chunk, size, worker, outputs| {
            let mut run = |index| {
                let range = index..index + 1;
                let mut patience = 0_u64;
                loop {
                    log.clear();
                    tentative.clear();
                    let mut view = View {
                        variables: variables_in_use,
                        transaction: init_transaction(),
                        patience,
                    };
                    let into = (&mut log, &mut tentative);
                    chunk.speculate(range.clone(), initial, Some(&mut view), worker, into);
                    let committing = chunk.span(Activity::Commit, &range);
                    if view.commit(&log) {
                        break;
                    }
                    drop(committing);
                    let mut cause = AbortCause::StaleRead;
                    if log.outcome(0) == Outcome::Interrupted {
                        patience = patience.saturating_mul(2) | 1;
                        cause = AbortCause::Interrupted;
                    }
                    drop(chunk.span(Activity::Abort, &range));
                    worker.report.count_abort(cause, log.effort(0));
                }
                // Its reads were consistent, so the panic is real.
                if log.outcome(0) == Outcome::Panicked {
                    let (event, message) = (chunk.event(index), log.panic_message().to_owned());
                    return Err(Error::Panic { event, message });
                }
                tentative.move_front(log.outputs(0), outputs);
                Ok(())
            };
            size.timing(chunk.len(), || (0..chunk.len()).try_for_each(&mut run))
        }
    })?;
    for (key, variable) in variables.0.into_iter().flat_map(Lock::into_inner) {
        if let Some(version) = variable.read_atomic() {
            state.install(key.as_ref(), &version);
        }
    }
    job.finish(state)?;
    Ok(report)
}

const SHARDS: usize = 1024;

/// `None` until the key is first written.
type Variable = TVar<Option<Version>>;

/// A transactional variable for every key touched so far.
struct Variables(Vec<Lock<HashTable<(Key, Variable)>>>);

impl Variables {
    fn of(&self, key: KeyRef<'_>) -> Variable {
        let hash = key.location().fingerprint();
        let mut shard = self.0[(hash >> 32) as usize % SHARDS].lock();
        let entry = shard.entry(
            hash,
            |(known, _)| known.as_ref() == key,
            |(known, _)| known.as_ref().location().fingerprint(),
        );
        let entry = entry.or_insert_with(|| (key.to_key(), TVar::new(None)));
        entry.get().1.clone()
    }
}

struct View<'a> {
    variables: &'a Variables,
    transaction: fast_stm::Transaction,
    /// The library checks reads only at commit, so a long execution may be looping on inconsistent
    /// ones. It is restarted, and allowed longer each time.
    patience: u64,
}

impl View<'_> {
    fn commit(mut self, log: &Transaction) -> bool {
        log.outcome(0) != Outcome::Interrupted
            && log.writes(0).all(|(key, version)| {
                let variable = self.variables.of(key);
                (self.transaction.write(&variable, Some(version))).is_ok()
            })
            && commit_transaction(&mut self.transaction)
    }
}

impl Overlay for View<'_> {
    fn read(&mut self, key: KeyRef<'_>) -> Seen {
        match self.transaction.read(&self.variables.of(key)) {
            Ok(version) => version.map_or(Seen::State, Seen::Version),
            Err(_) => Seen::Interrupt,
        }
    }

    fn may_continue(&mut self) -> bool {
        let patient = self.patience > 0;
        self.patience = self.patience.saturating_sub(1);
        patient
    }
}
