//! One copy of an operator's state. Final input runs on the engine; input that may yet be
//! withdrawn runs in open transactions.
//!
//! An open transaction has taken effect, so that the next one sees its writes, but it keeps what it
//! overwrote. Rolled back, it goes on a shelf, and is used again if what it read still holds.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use inorder_stm::drive::{
    Chunk, ChunkSizer, Key, KeyRef, Outcome, Outputs, Overlay, Seen, Transaction, Version, Worker,
};
use inorder_stm::params::Params;
use inorder_stm::runtime::{self, Lock};
use inorder_stm::{Error, Job, Report, State};

use super::faults::EVENT_RUNS;
use crate::{Executor, Setup};

/// About the work in one batch: enough to hide the protocols' cost for it.
const BATCH_NS: u64 = 200_000;
/// One run of the engine takes up to so many batches' work, which hides starting its threads.
const BATCHES_A_RUN: u64 = 48;

/// The engine that all copies of an operator use, and the batch size that suits their work.
pub(super) struct Engine {
    executor: Box<dyn Executor>,
    setup: Setup,
    sizer: Lock<ChunkSizer>,
}

impl Engine {
    pub fn new(name: &str, threads: usize) -> Result<Self, Error> {
        if !(1..=runtime::MAX_THREADS).contains(&threads) {
            return Err(Error::Unsupported(format!(
                "a run takes 1 to {} threads, not {threads}",
                runtime::MAX_THREADS
            )));
        }
        let executor = crate::built_in(name).expect("the parameter lists built-ins");
        let setup = Setup::new(threads, Params::new(executor.params()));
        Ok(Self {
            executor,
            setup,
            sizer: Lock::new(ChunkSizer::new(BATCH_NS)),
        })
    }

    pub fn batch_size(&self) -> usize {
        self.sizer.lock().size()
    }

    fn threads(&self) -> usize {
        self.setup.threads.min(runtime::cores())
    }

    /// How many events to take on before looking at messages again.
    pub fn budget(&self, open: bool) -> u64 {
        self.batch_size() as u64
            * if open {
                self.threads() as u64
            } else {
                BATCHES_A_RUN.max(4 * self.threads() as u64)
            }
    }
}

/// Equal only for the same events with the same stamps.
pub(super) type Identity = (u64, u64, u64);

pub(super) struct Unit<'j> {
    pub identity: Identity,
    pub chunk: Arc<Chunk<'j>>,
}

/// Turns the outputs of the unit at an index, and how it ended, into a result.
pub(super) type Wrap<'w, R> =
    &'w mut dyn FnMut(usize, Outputs, Result<(), Error>) -> Result<R, Error>;

struct Attempt<R> {
    identity: Identity,
    transaction: Transaction,
    result: R,
}

type Undo = Vec<(Key, Version)>;

pub(super) struct Workbench<'j, R> {
    pub state: State,
    pub worker: Worker,
    job: &'j Job<'j>,
    engine: Arc<Engine>,
    /// How many units have taken effect, the open ones included.
    position: u64,
    open: VecDeque<(Attempt<R>, Undo)>,
    shelf: BTreeMap<Identity, Attempt<R>>,
    /// The operator failed, so the state is unspecified and nothing more runs.
    pub failed: bool,
}

impl<'j, R: Clone> Workbench<'j, R> {
    pub fn new(job: &'j Job<'j>, engine: Arc<Engine>, state: State, position: u64) -> Self {
        let (worker, open, shelf) = Default::default();
        Self {
            state,
            worker,
            job,
            engine,
            position,
            open,
            shelf,
            failed: false,
        }
    }

    /// The open transactions, the oldest first.
    pub fn open(&self) -> impl ExactSizeIterator<Item = (Identity, &R)> {
        self.open
            .iter()
            .map(|(attempt, _)| (attempt.identity, &attempt.result))
    }

    /// Closes the transactions before these positions for good, and rolls back those after.
    pub fn keep_open(&mut self, positions: Range<u64>) {
        while self.position > positions.end {
            let (attempt, undo) = self
                .open
                .pop_back()
                .expect("only open transactions roll back");
            self.undo(undo);
            self.shelf.insert(attempt.identity, attempt);
            self.position -= 1;
            self.count("rollbacks", 1);
        }
        self.open.drain(
            ..self
                .open
                .len()
                .saturating_sub((self.position - positions.start) as usize),
        );
    }

    /// Throws away the shelved transactions that will not be asked for again.
    pub fn discard(&mut self, unwanted: impl Fn(Identity) -> bool) {
        for (_, attempt) in self.shelf.extract_if(.., |&identity, _| unwanted(identity)) {
            abort(&attempt.transaction, &mut self.worker);
        }
    }

    pub fn count(&mut self, counter: &'static str, more: u64) {
        *self.worker.report.counters.entry(counter).or_default() += more;
    }

    /// Runs some of the first units, which are final, with no transaction open.
    pub fn run(&mut self, units: &[Unit<'j>], wrap: Wrap<'_, R>) -> Result<Vec<R>, Error> {
        assert!(
            self.open.is_empty(),
            "final work would overtake an open transaction"
        );
        if let Some((attempt, _)) = self.reuse(units[0].identity) {
            self.position += 1;
            return Ok(vec![attempt.result]);
        }
        let fresh = units
            .iter()
            .take_while(|unit| !self.shelf.contains_key(&unit.identity));
        let chunks: Vec<_> = fresh.map(|unit| &*unit.chunk).collect();
        let (
            Engine {
                executor,
                setup,
                sizer,
            },
            start,
        ) = (&*self.engine, runtime::now());
        let (outputs, ran) = self
            .job
            .run_chunks(&chunks, |part| executor.run(part, &mut self.state, setup));
        let events = chunks.iter().map(|chunk| chunk.len()).sum();
        sizer.lock().observe(events, runtime::now() - start);
        self.count(EVENT_RUNS, events as u64);
        let mut ran = ran.map(|report| self.worker.report.merge(report));
        self.failed = ran.is_err();
        self.position += outputs.len() as u64;
        let last = outputs.len() - 1;
        let results = outputs.into_iter().enumerate().map(|(index, outputs)| {
            wrap(
                index,
                outputs,
                if index == last {
                    std::mem::replace(&mut ran, Ok(()))
                } else {
                    Ok(())
                },
            )
        });
        results.collect()
    }

    /// Runs the units in open transactions. It stops at one that panics or may never end, since
    /// only a final run can tell whether that is real.
    pub fn speculate(&mut self, units: &[Unit<'j>], wrap: Wrap<'_, R>) -> Result<Vec<R>, Error> {
        let (mut results, mut ahead) = (Vec::new(), self.attempt_in_parallel(units)?);
        for (index, unit) in units.iter().enumerate() {
            let opened = match self.reuse(unit.identity) {
                Some(opened) => opened,
                None => {
                    let early = ahead
                        .remove(&index)
                        .and_then(|made| Some((self.apply(&made.0)?, made)));
                    let applied = early.or_else(|| {
                        let made =
                            attempt(self.job, &self.engine, unit, &self.state, &mut self.worker);
                        Some((self.apply(&made.0)?, made))
                    });
                    let Some((undo, (transaction, outputs))) = applied else {
                        break;
                    };
                    self.worker.report.speculated += unit.chunk.len() as u64;
                    self.count(EVENT_RUNS, unit.chunk.len() as u64);
                    let result = wrap(index, outputs, Ok(()))?;
                    (
                        Attempt {
                            identity: unit.identity,
                            transaction,
                            result,
                        },
                        undo,
                    )
                }
            };
            results.push(opened.0.result.clone());
            self.open.push_back(opened);
            self.position += 1;
        }
        Ok(results)
    }

    /// First attempts of the new units, if their work is worth some threads.
    fn attempt_in_parallel(
        &mut self,
        units: &[Unit<'j>],
    ) -> Result<BTreeMap<usize, (Transaction, Outputs)>, Error> {
        let fresh: Vec<_> = (0..units.len())
            .filter(|&at| !self.shelf.contains_key(&units[at].identity))
            .collect();
        let events: usize = fresh.iter().map(|&at| units[at].chunk.len()).sum();
        let workers = self
            .engine
            .threads()
            .min(fresh.len())
            .min(events / self.engine.batch_size());
        let mut attempts = BTreeMap::new();
        if workers > 1 {
            let (job, engine, state) = (self.job, &*self.engine, &self.state);
            let share = |me: usize| {
                let (mut worker, mine) =
                    (Worker::default(), fresh.iter().skip(me).step_by(workers));
                let made: Vec<_> = mine
                    .map(|&at| (at, attempt(job, engine, &units[at], state, &mut worker)))
                    .collect();
                Ok((made, worker.report))
            };
            for (made, report) in runtime::run_workers(workers, || (), share)? {
                attempts.extend(made);
                self.worker.report.merge(report);
            }
        }
        Ok(attempts)
    }

    fn reuse(&mut self, identity: Identity) -> Option<(Attempt<R>, Undo)> {
        let attempt = self.shelf.remove(&identity)?;
        let undo = self.apply(&attempt.transaction)?;
        self.count("reused", 1);
        Some((attempt, undo))
    }

    /// Makes all of a transaction take effect, or none of it.
    fn apply(&mut self, transaction: &Transaction) -> Option<Undo> {
        let mut undo = Undo::new();
        for attempt in 0..transaction.attempts() {
            undo.extend(
                transaction
                    .writes(attempt)
                    .map(|(key, _)| (key.to_key(), self.state.load(key))),
            );
            let finished = transaction.outcome(attempt) == Outcome::Finished;
            if !finished
                || transaction
                    .commit(attempt, &self.state, &mut self.worker)
                    .is_err()
            {
                self.undo(undo);
                abort(transaction, &mut self.worker);
                return None;
            }
        }
        Some(undo)
    }

    fn undo(&self, undo: Undo) {
        for (key, old) in undo.iter().rev() {
            self.state.install(key.as_ref(), old);
        }
    }

    /// Moves what it has counted so far into `total`.
    pub fn report_to(&mut self, total: &mut Report) {
        total.merge(std::mem::take(&mut self.worker.report));
    }
}

fn attempt(
    job: &Job<'_>,
    engine: &Engine,
    unit: &Unit<'_>,
    state: &State,
    worker: &mut Worker,
) -> (Transaction, Outputs) {
    let (mut transaction, mut outputs, start) =
        (Transaction::default(), job.outputs(), runtime::now());
    let events = unit.chunk.len();
    if events > 0 {
        unit.chunk.speculate(
            0..events,
            state,
            Some(&mut AddsAsWrites),
            worker,
            (&mut transaction, &mut outputs),
        );
    }
    engine.sizer.lock().observe(events, runtime::now() - start);
    (transaction, outputs)
}

fn abort(transaction: &Transaction, worker: &mut Worker) {
    (0..transaction.attempts()).for_each(|attempt| worker.count_abort(transaction.effort(attempt)));
}

/// Under an overlay an add shows among the writes, where undoing needs it.
struct AddsAsWrites;

impl Overlay for AddsAsWrites {
    fn read(&mut self, _: KeyRef<'_>) -> Seen {
        Seen::State
    }

    fn may_continue(&mut self) -> bool {
        false
    }
}
