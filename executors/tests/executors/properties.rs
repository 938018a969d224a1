use inorder_executors::built_ins;
use inorder_executors::conformance::{Case, check, check_case, check_with};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::support::{SPECULATING, configure};

#[test]
fn every_built_in_executor_conforms() {
    for executor in built_ins() {
        check(&*executor).unwrap_or_else(|failure| panic!("{}: {failure}", executor.name()));
    }
}

#[test]
fn forced_speculation_conforms_and_does_overlap_and_abort() {
    for line in SPECULATING {
        let (executor, params) = configure(line);
        let report =
            check_with(&*executor, &params).unwrap_or_else(|failure| panic!("{line}: {failure}"));
        assert!(
            report.speculated > 1000 && report.aborts > 100,
            "{line}: {report:?}"
        );
    }
}

#[test]
fn real_threads_overlap_and_abort_too() {
    for line in SPECULATING {
        let (executor, params) = configure(line);
        let aborted = (0..2000).any(|seed| {
            let report = check_case(&*executor, &params, Case::new(seed, 300, 4))
                .unwrap()
                .unwrap();
            report.speculated > 0 && report.aborts > 0
        });
        assert!(aborted, "{line}");
    }
}

fn case() -> impl Strategy<Value = Case> {
    (any::<u64>(), 0..400usize, 1..=9usize, any::<bool>()).prop_map(
        |(seed, events, threads, simulated)| Case::new(seed, events, threads).simulated(simulated),
    )
}

fn conforms(line: &str, case: Case) -> Result<(), TestCaseError> {
    let (executor, params) = configure(line);
    check_case(&*executor, &params, case)?;
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(2010),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn speculation_equals_sequential(line in prop::sample::select(&SPECULATING[..]), case in case()) {
        conforms(line, case)?;
    }

    #[test]
    fn the_other_ordered_executors_equal_sequential(
        line in prop::sample::select(&["speculative", "ordered-locks", "ordered-locks batch=7", "partitioned", "bohm batch=11", "doradd batch=5 in_flight=20"][..]),
        case in case(),
    ) {
        conforms(line, case)?;
    }

    #[test]
    fn unordered_executors_equal_some_serial_order(
        name in prop::sample::select(&["global-lock", "fine-locks", "unordered-stm"][..]),
        batch in 0..5,
        case in case(),
    ) {
        conforms(&format!("{name} batch={batch}"), case)?;
    }
}
