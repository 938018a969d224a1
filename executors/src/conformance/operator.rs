//! The properties that executors assume of an operator.

use std::cell::Cell;

use inorder_stm::audit::{Effects, Scenario, Text};
use inorder_stm::drive::{Chunk, Outputs, Worker};
use inorder_stm::params::Params;
use inorder_stm::{Error, Hints, Job, Promise, Report, State};

use super::failure::{Failure, list_events};
use super::in_mode;
use super::shrink::thin_out;
use crate::{Executor, Setup, built_ins};

/// The state is looked at after every event, unless that would go through more bytes than this.
const INSPECTED_BYTES: usize = 4 << 20;
/// Shrinking stops after so many tries.
const SHRINKING_TRIES: usize = 300;
const THREADS: usize = 3;
const SEQUENTIAL: &str = "the sequential run's";

/// What the checks of an operator had to go on.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Coverage {
    /// The events that gave hints.
    pub hinted_events: u64,
    /// The state was checkpointed, and the invariant tested, after every so many events.
    pub inspected_every: usize,
    /// The executors that ran the operator. The others that keep order refused it.
    pub executors: Vec<&'static str>,
}

struct Checker<'a>(&'a dyn Scenario);

/// Like [`check_operator_with`](super::check_operator_with), with the types erased.
pub fn check_scenario(scenario: &dyn Scenario) -> Result<Coverage, Failure> {
    let checker = Checker(scenario);
    let all = Vec::from_iter(0..scenario.events() as u64);
    checker.hold("the operator fails on its own", &all, |events| {
        checker.sequential(events).map(drop).map_err(failed)
    })?;
    checker.hold("the operator is not deterministic", &all, |events| {
        checker.like_sequential(events, "that of the same run before", |job, state| {
            job.run(state)
        })
    })?;

    let hinted_events = Cell::new(0);
    checker.hold("the operator's hints are false", &all, |events| {
        checker.like_sequential(events, SEQUENTIAL, |job, state| {
            run_within_hints(job, state, &hinted_events)
        })
    })?;

    let state_bytes = checker.checkpoint_bytes(&all)?;
    let stride = |events: &[u64]| {
        (state_bytes.saturating_mul(events.len()) / INSPECTED_BYTES)
            .clamp(1, events.len().div_ceil(2).max(1))
    };
    checker.hold("the state does not survive a checkpoint", &all, |events| {
        checker.like_sequential(events, "that of a run with no checkpoint", |job, state| {
            run_inspected(job, state, stride(events), |state| {
                *state = state.schema().restore(&state.checkpoint()?)?;
                Ok(())
            })
        })
    })?;
    checker.hold("the invariant does not hold", &all, |events| {
        checker.keeps_invariant(events, stride(events))
    })?;

    Ok(Coverage {
        hinted_events: hinted_events.get(),
        inspected_every: stride(&all),
        executors: checker.try_executors(&all)?,
    })
}

fn failed(error: Error) -> Failure {
    Failure::new(error.to_string())
}

impl Checker<'_> {
    /// Tests a property on `all` events, and shrinks a failure.
    fn hold(
        &self,
        headline: &str,
        all: &[u64],
        property: impl Fn(&[u64]) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let Err(mut failure) = property(all) else {
            return Ok(());
        };
        let mut tries = 0..SHRINKING_TRIES;
        let events = thin_out(all.to_vec(), |events| {
            let smaller = tries.next().and_then(|_| property(events).err());
            smaller.map(|smaller| failure = smaller).is_some()
        });
        let lines = events.iter().map(|&number| match self.0.describe(number) {
            Some(text) => format!("event {number}: {text}"),
            None => format!("event {number}"),
        });
        let (needed, lines) = (events.len(), list_events(lines));
        Err(Failure {
            events: Some(needed),
            ..Failure::new(format!(
                "{headline}: {failure}\nIt takes {needed} of the {} events:{lines}",
                all.len()
            ))
        })
    }

    fn sequential(&self, events: &[u64]) -> Result<Effects<Text>, Error> {
        self.0.effects(events, &mut |job, state| job.run(state))
    }

    /// Shrinking may leave events that the operator cannot take at all. Those show nothing.
    fn like_sequential(
        &self,
        events: &[u64],
        whose: &str,
        mut execute: impl FnMut(&Job<'_>, &mut State) -> Result<Report, Error>,
    ) -> Result<(), Failure> {
        let Ok(expected) = self.sequential(events) else {
            return Ok(());
        };
        match self.0.effects(events, &mut execute) {
            Ok(results) => results.require_same(&expected, whose).map_err(Failure::new),
            Err(Error::Unsupported(_)) => Ok(()),
            Err(error) => Err(failed(error)),
        }
    }

    fn checkpoint_bytes(&self, events: &[u64]) -> Result<usize, Failure> {
        let mut state = self.0.state();
        (self
            .0
            .run(events, &mut state, &mut |job, state| job.run(state)))
        .map_err(failed)?;
        Ok(state.checkpoint().map_err(failed)?.len())
    }

    fn keeps_invariant(&self, events: &[u64], stride: usize) -> Result<(), Failure> {
        let mut verdict = Ok(());
        let mut inspect = |state: &mut State| {
            verdict = self.0.invariant(state);
            verdict.as_ref().map_err(|_| Error::Cancelled).copied()
        };
        // Another error means events that the operator cannot take, as above.
        drop(self.0.effects(events, &mut |job, state| {
            run_inspected(job, state, stride, &mut inspect)
        }));
        verdict.map_err(Failure::new)
    }

    fn try_executors(&self, all: &[u64]) -> Result<Vec<&'static str>, Failure> {
        let mut able = Vec::new();
        let executors = built_ins().into_iter();
        for executor in executors.filter(|executor| executor.promise() == Promise::InputOrder) {
            let (name, setup) = (executor.name(), eager_setup(&*executor));
            let headline = format!("`{name}` gives another result than `sequential`");
            let refused = Cell::new(false);
            let execute = |job: &Job<'_>, state: &mut State| {
                let result = executor.run(job, state, &setup);
                refused.set(matches!(result, Err(Error::Unsupported(_))));
                result
            };
            for simulated in [true, false] {
                self.hold(&headline, all, |events| {
                    in_mode(simulated && executor.can_simulate(), 1, || {
                        self.like_sequential(events, SEQUENTIAL, execute)
                    })
                })?;
            }
            able.extend((!refused.get()).then_some(name));
        }
        Ok(able)
    }
}

/// Left to itself, `speculative` would run a cheap operator as a plain loop.
fn eager_setup(executor: &dyn Executor) -> Setup {
    let mut params = Params::new(executor.params());
    if executor.name() == "speculative" {
        (params.set("speculation", "always")).expect("it has this parameter");
    }
    Setup::new(THREADS, params)
}

/// Runs the job on this thread, in chunks of up to `size`, each as `run_chunk` says.
fn run_by_chunk(
    job: &Job<'_>,
    state: &mut State,
    size: usize,
    mut run_chunk: impl FnMut(&Chunk<'_>, &mut State, &mut Outputs) -> Result<(), Error>,
) -> Result<Report, Error> {
    let (mut chunk, mut outputs) = (job.chunk(), job.outputs());
    while chunk.fill(size) {
        let ran = run_chunk(&chunk, state, &mut outputs);
        job.deliver(&chunk, &mut outputs, ran)?;
    }
    job.finish(state)?;
    Ok(Report::default())
}

fn run_within_hints(job: &Job<'_>, state: &mut State, hinted: &Cell<u64>) -> Result<Report, Error> {
    let (mut worker, mut hints) = (Worker::default(), Hints::default());
    run_by_chunk(job, state, 1, |chunk, state, outputs| {
        (0..chunk.len()).try_for_each(|index| {
            let hints = chunk.hints(index, &mut hints).then_some(&hints);
            hinted.set(hinted.get() + u64::from(hints.is_some()));
            chunk.run_shared(index..index + 1, state, hints, &mut worker, outputs)
        })
    })
}

/// Calls `inspect` at the start, after every `stride` events, and at the end.
fn run_inspected(
    job: &Job<'_>,
    state: &mut State,
    stride: usize,
    mut inspect: impl FnMut(&mut State) -> Result<(), Error>,
) -> Result<Report, Error> {
    inspect(state)?;
    let mut uninspected = 0;
    let report = run_by_chunk(job, state, stride, |chunk, state, outputs| {
        // A worker serves one state, and `inspect` may replace it.
        chunk.run(0..chunk.len(), state, &mut Worker::default(), outputs)?;
        uninspected += chunk.len();
        if uninspected < stride {
            return Ok(());
        }
        uninspected = 0;
        inspect(state)
    })?;
    inspect(state)?;
    Ok(report)
}
