//! The command line, end to end.
//!
//! Runs happen in a child process of the program under test, so a test of an outside trial or
//! executor needs a whole program. This binary doubles as that one.

mod bad_input;
mod bench;
mod figures;
mod golden;
mod graphs;
mod guards;
mod nats;
mod outsider;
mod own_recovery;
mod protocols;
mod rates;
mod recovery;
mod redo;
mod replay;
mod report;
mod sandbox;
mod serve;
mod simulation;
mod sweeps;
mod traps;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};

/// Lists test functions under their module's name.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[(&str, fn())] = &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}
use tests;

fn main() -> ExitCode {
    if std::env::var_os(sandbox::AS_OUTSIDER).is_some() {
        return protocols::extend(own_recovery::extend(outsider::registry())).main();
    }
    let served = std::env::var_os(nats::PROGRAM).map_or_else(Vec::new, |_| nats::all());
    let tests = [
        recovery::TESTS,
        &served,
        own_recovery::TESTS,
        bad_input::TESTS,
        bench::TESTS,
        golden::TESTS,
        graphs::TESTS,
        graphs::on_nats(),
        guards::TESTS,
        protocols::TESTS,
        rates::TESTS,
        replay::TESTS,
        report::TESTS,
        serve::TESTS,
        simulation::TESTS,
        sweeps::TESTS,
        redo::TESTS,
        traps::TESTS,
        figures::TESTS,
    ]
    .concat();
    let trial = |(name, test): (&str, fn())| {
        Trial::test(name, move || {
            test();
            Ok(())
        })
    };
    let trials = tests.into_iter().map(trial).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
