//! The tests that every executor must pass.
//!
//! An order-preserving executor must equal the sequential run. Any other must equal a sequential
//! run of some order of the events. All must report panics and failures, and stop when told to.
//! [`Executor`] has an example. A deadlock on real threads hangs the suite, so simulated cases,
//! which report one, run first.

mod case;
mod endings;
mod script;
mod serial_order;

use inorder_stm::audit::{Audited, Record};
use inorder_stm::params::Params;
use inorder_stm::runtime::{Costs, simulate};
use inorder_stm::stream::{Emitted, Source};
use inorder_stm::{Error, Job, Operator, Report, Schema, State};

use crate::sequential::Sequential;
use crate::{Executor, Setup};
pub use case::Case;
use case::Fitful;
use script::{Interpreter, Step};

/// How an executor broke its promises, and in which case.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(String);

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Failure> {
    if holds {
        Ok(())
    } else {
        Err(Failure(otherwise()))
    }
}

/// Runs the whole suite with the executor's default parameters, and adds up its reports.
pub fn check(executor: &dyn Executor) -> Result<Report, Failure> {
    check_with(executor, &Params::new(executor.params()))
}

/// Like [`check`], with these parameters.
pub fn check_with(executor: &dyn Executor, params: &Params) -> Result<Report, Failure> {
    let (mut total, mut accepted) = (Report::default(), false);
    let modes = [true, false]
        .into_iter()
        .filter(|&simulated| !simulated || executor.can_simulate());
    for (simulated, seed) in modes.flat_map(|simulated| (0..40).map(move |seed| (simulated, seed)))
    {
        // Streams of a few events, on more threads than events, catch an end declared too soon.
        let events = if seed % 2 == 0 {
            seed as usize / 2 % 5
        } else {
            200
        };
        let case = Case::new(seed, events, [2, 3, 1, 8, 4, 2, 5][seed as usize % 7]);
        if let Some(report) = check_case(executor, params, case.simulated(simulated))? {
            accepted |= events > 100;
            total.merge(report);
        }
    }
    require(accepted, || "it refused every operator".to_owned())?;
    for threads in [1, 4] {
        (Subject { executor, params }.check_endings(threads))
            .map_err(|failure| Failure(format!("{failure} (on {threads} threads)")))?;
    }
    Ok(total)
}

/// Runs one random case. `None` means that the executor refused its operator.
pub fn check_case(
    executor: &dyn Executor,
    params: &Params,
    case: Case,
) -> Result<Option<Report>, Failure> {
    let (schema, operator, events) = case.build();
    let subject = Subject { executor, params };
    let check = || subject.check_stream(schema, &operator, &events, case.seed, case.threads);
    let result = match case.simulated {
        true => simulate(Costs::default(), case.seed, check),
        false => check(),
    };
    result.map_err(|failure| Failure(format!("`{}`: {failure} ({case:?})", executor.name())))
}

struct Subject<'a> {
    executor: &'a dyn Executor,
    params: &'a Params,
}

struct Ran<T> {
    result: Result<Report, Error>,
    outputs: Vec<Emitted<T>>,
    digest: u64,
}

impl<T> Ran<T> {
    fn report(&self) -> Result<Option<Report>, Failure> {
        match &self.result {
            Ok(report) => Ok(Some(report.clone())),
            Err(Error::Unsupported(_)) => Ok(None),
            Err(error) => Err(Failure(format!("the run failed: {error}"))),
        }
    }
}

impl Subject<'_> {
    fn drive(&self, job: &Job<'_>, state: &mut State, threads: usize) -> Result<Report, Error> {
        (self.executor).run(job, state, &Setup::new(threads, self.params.clone()))
    }

    fn run<O: Operator>(
        &self,
        schema: &Schema,
        operator: &O,
        source: impl Source<O::Event>,
        threads: usize,
    ) -> Ran<O::Output> {
        let (mut state, mut outputs) = (schema.state(), Vec::new());
        let job = Job::new(operator, source, &mut outputs).with_seed(1, 0);
        let result = self.drive(&job, &mut state, threads);
        drop(job);
        let digest = state.digest();
        Ran {
            result,
            outputs,
            digest,
        }
    }

    fn reference(&self) -> Self {
        Self {
            executor: &Sequential,
            ..*self
        }
    }

    fn check_stream(
        &self,
        mut schema: Schema,
        operator: &Interpreter,
        events: &[Vec<Step>],
        seed: u64,
        threads: usize,
    ) -> Result<Option<Report>, Failure> {
        let source = || Fitful::new(events, seed);
        if self.executor.preserves_order() {
            let ran = self.run(&schema, operator, source(), threads);
            let Some(report) = ran.report()? else {
                return Ok(None);
            };
            let expected = self.reference().run(&schema, operator, source(), 1);
            require_same(&ran, &expected, |output| output.value)?;
            return Ok(Some(report));
        }
        let audited = Audited::new(operator, &mut schema);
        let mut ran = self.run(&schema, &audited, source(), threads);
        let Some(report) = ran.report()? else {
            return Ok(None);
        };
        ran.outputs.sort_by_key(|record| record.event);
        let numbers = ran.outputs.iter().map(|record| record.event);
        require(
            numbers.eq((0..events.len() as u64).chain([u64::MAX])),
            || "an event or the end-of-stream call was lost or repeated".to_owned(),
        )?;
        let order = serial_order::serial_order(&ran.outputs[..events.len()])
            .ok_or_else(|| Failure("no serial order explains what the events saw".to_owned()))?;
        let mut expected = self
            .reference()
            .run(&schema, &audited, source().in_order(order), 1);
        expected.outputs.sort_by_key(|record| record.event);
        require_same(&ran, &expected, |record: &Emitted<Record<u64>>| {
            record.value.outputs.clone()
        })?;
        Ok(Some(report))
    }
}

fn require_same<T, V: PartialEq>(
    ran: &Ran<T>,
    expected: &Ran<T>,
    value: impl Fn(&Emitted<T>) -> V,
) -> Result<(), Failure> {
    let at = |ran: &Ran<T>, index: usize| {
        ran.outputs
            .get(index)
            .map(|output| (output.event, value(output)))
    };
    let count = ran.outputs.len().max(expected.outputs.len());
    if let Some(index) = (0..count).find(|&index| at(ran, index) != at(expected, index)) {
        return Err(Failure(format!(
            "output {index} differs from the sequential run's"
        )));
    }
    require(ran.digest == expected.digest, || {
        "the final state differs from the sequential run's".to_owned()
    })
}
