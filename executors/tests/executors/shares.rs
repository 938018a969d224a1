//! A profile of workers whose use of time is known.

use inorder_stm::runtime::{Activity, Lock, now, profile, run_workers, sleep_until, span};
use inorder_stm::{AbortCause, Report, Work};

use crate::support::simulated;

#[test]
fn nested_spans_waits_and_idle_workers_each_count_once() {
    let spend = |ms: u64| Work::from_steps(ms * 1_000_000).run(0);
    let lock = Lock::new(());
    let worker = |worker| {
        let _held = lock.lock();
        if worker == 0 {
            let _committing = span(Activity::Commit, || None);
            spend(1);
            let _rerunning = span(Activity::Run, || None);
            spend(4);
            sleep_until(now() + 2_000_000);
        } else {
            spend(3);
        }
        Ok(())
    };
    let (_, profile) = simulated(1, || profile(|| run_workers(2, || (), worker)));
    // Two workers for 10 ms.
    let mut report = Report::default();
    report.effort = 4;
    report.count_abort(AbortCause::StaleRead, 1);
    let shares = profile.shares(2, &report);
    let found = [
        shares.useful,
        shares.wasted,
        shares.validation,
        shares.wait,
        shares.other,
    ];
    for (found, expected) in found.into_iter().zip([0.15, 0.05, 0.05, 0.6, 0.15]) {
        assert!((found - expected).abs() < 0.005, "{shares:?}");
    }
}
