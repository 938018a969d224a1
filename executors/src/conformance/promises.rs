//! Runs one stream under an executor, and holds it to its [`Promise`].

use inorder_stm::audit::{Audited, Record, serial_order};
use inorder_stm::params::Params;
use inorder_stm::stream::{Emitted, Source};
use inorder_stm::{Error, Job, Operator, Promise, Report, Schema, State};

use super::case::Fitful;
use super::failure::{Failure, require};
use super::results::Results;
use super::script::{Interpreter, Step};
use crate::sequential::Sequential;
use crate::{Executor, Setup};

/// Every order of so few events can be tried.
const FEW_EVENTS: usize = 5;
const NO_ORDER: &str = "no serial order explains the run";

#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub(super) executor: &'a dyn Executor,
    pub(super) params: &'a Params,
}

/// Some of `scripts`, each under its index as its number.
#[derive(Clone, Copy)]
pub(super) struct Stream<'a> {
    pub(super) schema: &'a Schema,
    pub(super) operator: &'a Interpreter,
    pub(super) scripts: &'a [Vec<Step>],
    pub(super) numbers: &'a [u64],
    /// Decides how the source cuts them into batches.
    pub(super) seed: u64,
}

impl Stream<'_> {
    fn source(&self, order: &[u64]) -> Fitful<'_, Vec<Step>> {
        Fitful::new(self.scripts, self.seed).in_order(order)
    }
}

pub(super) struct Ran<T> {
    pub(super) result: Result<Report, Error>,
    pub(super) outputs: Vec<Emitted<T>>,
    state: State,
}

impl<T> Ran<T> {
    /// `None` means that the executor refused the operator.
    fn report(&self) -> Result<Option<Report>, Failure> {
        match &self.result {
            Ok(report) => Ok(Some(report.clone())),
            Err(Error::Unsupported(_)) => Ok(None),
            Err(error) => Err(Failure::new(format!("the run failed: {error}"))),
        }
    }

    fn results(self) -> Results<T> {
        Results {
            outputs: self.outputs,
            state_digest: self.state.digest(),
        }
    }
}

fn by_event<T>(mut results: Results<T>) -> Results<T> {
    results.outputs.sort_by_key(|output| output.event);
    results
}

fn without_notes(ran: Ran<Record<u64>>) -> Results<Vec<u64>> {
    let Results {
        outputs,
        state_digest,
    } = by_event(ran.results());
    let plain = |record: Emitted<Record<u64>>| Emitted::new(record.event, record.value.outputs);
    Results {
        outputs: outputs.into_iter().map(plain).collect(),
        state_digest,
    }
}

impl Subject<'_> {
    pub(super) fn drive(
        &self,
        job: &Job<'_>,
        state: &mut State,
        threads: usize,
    ) -> Result<Report, Error> {
        (self.executor).run(job, state, &Setup::new(threads, self.params.clone()))
    }

    pub(super) fn run<O: Operator>(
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
        Ran {
            result,
            outputs,
            state,
        }
    }

    fn reference(&self) -> Self {
        Self {
            executor: &Sequential,
            ..*self
        }
    }

    fn run_plain(&self, stream: Stream<'_>, order: &[u64], threads: usize) -> Ran<u64> {
        self.run(
            stream.schema,
            stream.operator,
            stream.source(order),
            threads,
        )
    }

    /// `None` means that the executor refused the operator.
    pub(super) fn check_stream(
        &self,
        stream: Stream<'_>,
        threads: usize,
    ) -> Result<Option<Report>, Failure> {
        let ran = self.run_plain(stream, stream.numbers, threads);
        let Some(report) = ran.report()? else {
            return Ok(None);
        };
        let results = ran.results();
        let promise = self.executor.promise();
        if promise == Promise::InputOrder {
            let expected = self.reference().run_plain(stream, stream.numbers, 1);
            results.require_same(&expected.results(), "the sequential run's")?;
            return Ok(Some(report));
        }
        self.check_audited(stream, threads)?;
        if promise == Promise::Deterministic {
            let seed = !stream.seed;
            let again = self.run_plain(Stream { seed, ..stream }, stream.numbers, threads);
            again.report()?;
            results.require_same(&again.results(), "that of another run")?;
        }
        // The audit's notes make every write and add a read too, which can hide a fault.
        if stream.numbers.len() <= FEW_EVENTS {
            let found = self.some_order_gives(&by_event(results), stream, &[], stream.numbers);
            require(found, || {
                format!("{NO_ORDER}: each order of the events gives other outputs or another state")
            })?;
        }
        Ok(Some(report))
    }

    fn check_audited(&self, stream: Stream<'_>, threads: usize) -> Result<(), Failure> {
        let mut schema = stream.schema.clone();
        let audited = Audited::new(stream.operator, &mut schema);
        let ran = self.run(&schema, &audited, stream.source(stream.numbers), threads);
        if ran.report()?.is_none() {
            return Ok(());
        }
        let unexplained = |cause: String| Failure::new(format!("{NO_ORDER}: {cause}"));
        let order = serial_order(stream.numbers.iter().copied(), &ran.outputs, &ran.state)
            .map_err(|anomaly| unexplained(anomaly.to_string()))?;
        let expected = (self.reference()).run(&schema, &audited, stream.source(&order), 1);
        let whose = "that of the order in which the events saw each other";
        (without_notes(ran).require_same(&without_notes(expected), whose))
            .map_err(|failure| unexplained(failure.message))
    }

    /// Tries each order that starts with `first` and goes on with all of `rest`.
    fn some_order_gives(
        &self,
        wanted: &Results<u64>,
        stream: Stream<'_>,
        first: &[u64],
        rest: &[u64],
    ) -> bool {
        if rest.is_empty() {
            return by_event(self.reference().run_plain(stream, first, 1).results()) == *wanted;
        }
        (0..rest.len()).any(|next| {
            let first = [first, &rest[next..=next]].concat();
            let rest = [&rest[..next], &rest[next + 1..]].concat();
            self.some_order_gives(wanted, stream, &first, &rest)
        })
    }
}
