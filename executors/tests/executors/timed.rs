//! A timed simulation charges for code that declares nothing.

use std::time::{Duration, Instant};

use inorder_executors::toolkit::Protocol;
use inorder_executors::{Executor, Promise, Setup};
use inorder_stm::drive::Worker;
use inorder_stm::params::Params;
use inorder_stm::runtime::{Costs, Lock, now, run_workers, simulate_timed};
use inorder_stm::{Context, Error, Job, Operator, Reject, Report, State, stream};

const EVENTS: usize = 40_000;

/// It takes 2 µs by the real clock, and so as long on any machine.
struct Burn;

impl Operator for Burn {
    type Event = ();
    type Output = ();

    fn process(&self, (): &(), _: &mut impl Context<()>) -> Result<(), Reject> {
        let start = Instant::now();
        while start.elapsed() < Duration::from_micros(2) {}
        Ok(())
    }
}

fn run<const UNDER_THE_LOCK: bool>(
    job: &Job<'_>,
    state: &mut State,
    setup: &Setup,
) -> Result<Report, Error> {
    let (lock, shared) = (Lock::new(()), &*state);
    run_workers(
        setup.threads,
        || job.cancel(),
        |_| {
            let (mut chunk, mut outputs, mut worker) =
                (job.chunk(), job.outputs(), Worker::default());
            while chunk.fill(50) {
                let held = Some(lock.lock()).filter(|_| UNDER_THE_LOCK);
                let ran = chunk.run_shared(0..chunk.len(), shared, None, &mut worker, &mut outputs);
                drop(held);
                job.deliver(&chunk, &mut outputs, ran)?;
            }
            Ok(())
        },
    )?;
    job.finish(state).map(|_| Report::default())
}

/// The best of a few, as an interruption of the host only ever adds time.
fn events_a_second(executor: &Protocol, threads: usize) -> f64 {
    let once = |seed| {
        let job = Job::new(&Burn, stream::slice(&[(); EVENTS]), Vec::new());
        let setup = Setup::new(threads, Params::new(&[]));
        let body = || {
            executor
                .run(&job, &mut State::default(), &setup)
                .map(|_| now())
        };
        EVENTS as f64 * 1e9
            / simulate_timed(Costs::default(), seed, None, body)
                .0
                .unwrap() as f64
    };
    (0..3).map(once).fold(0.0, f64::max)
}

#[test]
fn real_work_under_one_lock_levels_off_and_outside_it_scales() {
    let inside = Protocol::new("inside", Promise::Serialisable, "", run::<true>);
    let outside = Protocol::new("outside", Promise::Serialisable, "", run::<false>);
    for threads in [1, 8, 32] {
        let found = events_a_second(&inside, threads);
        assert!(
            (330_000.0..530_000.0).contains(&found),
            "{found} on {threads}"
        );
    }
    let found = events_a_second(&outside, 32);
    assert!(found > 16.0 * 330_000.0, "{found}");
}
