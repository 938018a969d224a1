//! The real executors under shuttle, which picks each switch between threads. See
//! `scripts/model-check.sh`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use inorder_executors::conformance::{Case, check_case};
use inorder_stm::Report;
use shuttle::rand::RngCore;
use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, MaxSteps, Runner};

use crate::support::{SPECULATING, configure};

/// Returns the aborts of all schedules.
fn explore(line: &'static str, most_events: u64, schedules: usize) -> u64 {
    explore_counting(line, most_events, schedules, |report| Some(report.aborts))
}

fn explore_counting(
    line: &'static str,
    most_events: u64,
    schedules: usize,
    count: fn(&Report) -> Option<u64>,
) -> u64 {
    let total = Arc::new(AtomicU64::new(0));
    let seen = Arc::clone(&total);
    let one_schedule = move || {
        let seed = shuttle::rand::thread_rng().next_u64();
        let case = Case::new(
            seed,
            2 + (seed % most_events) as usize,
            2 + (seed >> 32) as usize % 3,
        );
        let (executor, params) = configure(line);
        let report = check_case(&*executor, &params, case)
            .unwrap_or_else(|failure| panic!("{line}: {failure}"));
        seen.fetch_add(report.as_ref().and_then(count).unwrap_or(0), Relaxed);
    };
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    config.max_steps = MaxSteps::FailAfter(10_000_000);
    Runner::new(
        RandomScheduler::new_from_seed(2010, schedules),
        config.clone(),
    )
    .run(one_schedule.clone());
    Runner::new(PctScheduler::new_from_seed(2010, 4, schedules), config).run(one_schedule);
    total.load(Relaxed)
}

#[test]
fn speculation_equals_sequential() {
    for line in SPECULATING {
        let aborts = explore(line, 16, 1000) + explore(line, 150, 100);
        assert!(aborts > 100, "{line} hardly ever aborted");
    }
}

#[test]
fn the_engine_changes_phases_safely() {
    assert!(
        explore("speculative", 300, 100) > 100,
        "it hardly ever left the plain loop"
    );
}

#[test]
fn the_other_ordered_executors_equal_sequential() {
    for line in [
        "ordered-locks batch=2",
        "bohm batch=2",
        "doradd batch=2 in_flight=4",
    ] {
        assert_eq!(explore(line, 12, 100), 0);
    }
}

#[test]
fn owners_and_private_sums_equal_sequential() {
    for line in [
        "partitioned",
        "speculative owners=on",
        "speculative owners=on chunk=3",
    ] {
        assert!(
            explore_counting(line, 40, 300, |report| report
                .counters
                .get("owned_events")
                .copied())
                > 1000
        );
    }
    let summed = |report: &Report| report.counters.get("summed_events").copied();
    assert!(explore_counting("speculative sums=on chunk=2", 20, 300, summed) > 300);
}

#[test]
fn aria_keeps_its_promise() {
    for line in ["aria batch=5 fallback=false", "aria batch=5 fallback=true"] {
        assert!(explore(line, 12, 50) > 10, "{line} hardly ever aborted");
    }
}
