//! Property checks for your own code, each a line in a test.
//!
//! [`check`] holds an executor to its [`Promise`](inorder_stm::Promise) on random operators, and
//! shrinks a failure to a few events. It also sees that panics and failures are reported, and that
//! the executor stops when told to. A deadlock on real threads hangs it, so simulated cases, which
//! report one, run first. A worker that waits outside the runtime ends the process there, with a message.
//!
//! [`check_operator`] tests what every executor assumes of an operator.
//!
//! ```
//! use inorder_executors::{built_in, conformance};
//!
//! conformance::check(&*built_in("global-lock").unwrap())?;
//! # Ok::<(), conformance::Failure>(())
//! ```

mod case;
mod counterexample;
mod endings;
mod failure;
mod operator;
mod promises;
mod scenario;
mod script;
mod shrink;

use std::ops::RangeInclusive;

use inorder_stm::Report;
use inorder_stm::params::Params;
use inorder_stm::runtime::{Costs, simulate};

use crate::Executor;
pub use case::Case;
pub use failure::Failure;
use failure::require;
pub use operator::{Coverage, check_scenario};
use promises::{Stream, Subject};
pub use scenario::{check_operator, check_operator_with};

/// The random cases of [`check`].
pub const SEEDS: RangeInclusive<u64> = 0..=39;

/// Runs the whole suite with the executor's default parameters, and adds up its reports.
///
/// The audit reads a note beside each key that an event writes, so a counterexample may show a blind
/// write where the executor saw a read too.
pub fn check(executor: &dyn Executor) -> Result<Report, Failure> {
    check_with(executor, &Params::new(executor.params()))
}

/// Like [`check`], with these parameters.
pub fn check_with(executor: &dyn Executor, params: &Params) -> Result<Report, Failure> {
    check_seeds(executor, params, SEEDS)
}

/// Like [`check_with`], with a random case for each of these seeds. A simulated case does the same
/// every time; one on real threads has the same events, and the system's schedule.
pub fn check_seeds(
    executor: &dyn Executor,
    params: &Params,
    seeds: RangeInclusive<u64>,
) -> Result<Report, Failure> {
    let subject = Subject { executor, params };
    let mut total = Report::default();
    let modes = [true, false].into_iter();
    for simulated in modes.filter(|&simulated| !simulated || executor.can_simulate()) {
        for case in (seeds.clone()).map(|seed| case_of(seed).simulated(simulated)) {
            let report = (run_case(subject, case))
                .map_err(|failure| counterexample::shrink(subject, case, failure))?;
            total.merge(report.unwrap_or_default());
        }
    }
    for threads in [1, 4] {
        subject.check_endings(threads).map_err(|failure| {
            let name = executor.name();
            Failure::new(format!("`{name}`: {failure} (on {threads} threads)"))
        })?;
    }
    Ok(total)
}

fn case_of(seed: u64) -> Case {
    let events = match seed % 40 {
        // Longer than most executors' batches.
        39 => 1100,
        // A few events, on more threads than events, catch an end declared too soon.
        even if even % 2 == 0 => even as usize / 2 % 6,
        _ => 200,
    };
    Case::new(seed, events, [2, 3, 1, 8, 4, 2, 5][(seed % 7) as usize])
}

/// Runs one random case, and doesn't shrink it. `None` means that the executor refused its
/// operator.
pub fn check_case(
    executor: &dyn Executor,
    params: &Params,
    case: Case,
) -> Result<Option<Report>, Failure> {
    run_case(Subject { executor, params }, case)
        .map_err(|failure| Failure::new(format!("`{}`: {failure} ({case:?})", executor.name())))
}

fn run_case(subject: Subject<'_>, case: Case) -> Result<Option<Report>, Failure> {
    let program = case.build();
    let stream = Stream {
        program: &program,
        numbers: &program.numbers(),
        seed: case.seed,
    };
    in_mode(case.simulated, case.seed, || {
        subject.check_stream(stream, case.threads)
    })
}

fn in_mode<R>(simulated: bool, seed: u64, body: impl FnOnce() -> R) -> R {
    match simulated {
        true => simulate(Costs::default(), seed, body),
        false => body(),
    }
}
