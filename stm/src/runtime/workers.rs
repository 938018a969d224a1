use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use super::{is_simulated, profile, simulator, timeline};
use crate::error::{Error, describe_panic};
use crate::sync::{MODEL_CHECKED, thread};

/// The most workers that one run may have.
pub const MAX_THREADS: usize = 1024;

thread_local! {
    static PINNING: Cell<bool> = const { Cell::new(false) };
}

/// How many workers can run at the same time. In a simulation, all can.
pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    if is_simulated() || MODEL_CHECKED {
        return MAX_THREADS;
    }
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

fn pin(worker: usize) {
    static ALLOWED: OnceLock<Vec<core_affinity::CoreId>> = OnceLock::new();
    let allowed = ALLOWED.get_or_init(|| core_affinity::get_core_ids().unwrap_or_default());
    if !allowed.is_empty() {
        core_affinity::set_for_current(allowed[worker % allowed.len()]);
    }
}

/// Runs `body` on a new thread pinned to the first allowed core. Each worker that it starts is
/// pinned to the next. Where the system has no pinning, nothing is pinned.
pub fn with_pinning<R: Send>(body: impl FnOnce() -> R + Send) -> R {
    // Counted now, as a pinned thread would find one core.
    cores();
    std::thread::scope(|scope| {
        let pinned = scope.spawn(|| {
            pin(0);
            PINNING.set(true);
            body()
        });
        (pinned.join()).unwrap_or_else(|payload| std::panic::resume_unwind(payload))
    })
}

/// Runs `body` on `count` workers, numbered from 0, and returns their values. The calling thread
/// is worker 0.
///
/// When one fails or panics, it calls `stop`, which must make the others return. The result is
/// then the first error, preferring any other to [`Error::Cancelled`].
pub fn run_workers<T: Send>(
    count: usize,
    stop: impl Fn() + Sync,
    body: impl Fn(usize) -> Result<T, Error> + Sync,
) -> Result<Vec<T>, Error> {
    check_thread_count(count)?;
    // Nobody waits for these locks, so no simulation or model checker needs to see them.
    let values = Vec::from_iter((0..count).map(|_| parking_lot::Mutex::new(None)));
    run_team(count, &stop, &|worker| {
        body(worker).map(|value| *values[worker].lock() = Some(value))
    })?;
    let values = values.into_iter().map(parking_lot::Mutex::into_inner);
    Ok(values.flatten().collect())
}

type Body<'b> = dyn Fn(usize) -> Result<(), Error> + Sync + 'b;

/// Behind `dyn`, so that starting threads and coroutines is compiled once.
fn run_team(count: usize, stop: &(dyn Fn() + Sync), body: &Body<'_>) -> Result<(), Error> {
    let guarded = |worker| {
        catch_unwind(AssertUnwindSafe(|| body(worker)))
            .unwrap_or_else(|payload| Err(Error::Worker(describe_panic(&*payload))))
            .inspect_err(|_| stop())
    };
    let mut results = match is_simulated() {
        true if count == 1 => vec![guarded(0)],
        true => profile::standing_aside(|| {
            simulator::run_workers(count, &|worker| profile::present(|| guarded(worker)))
        }),
        false => run_threads(count, &guarded, stop),
    };
    let cause = |result: &_| !matches!(result, Ok(_) | Err(Error::Cancelled));
    if let Some(first) = results.iter().position(cause) {
        results.swap(0, first);
    }
    results.into_iter().collect()
}

pub(crate) fn check_thread_count(count: usize) -> Result<(), Error> {
    if (1..=MAX_THREADS).contains(&count) {
        return Ok(());
    }
    let reason = format!("a run takes 1 to {MAX_THREADS} threads, not {count}");
    Err(Error::Unsupported(reason))
}

fn run_threads(count: usize, body: &Body<'_>, stop: &dyn Fn()) -> Vec<Result<(), Error>> {
    let pinning = PINNING.get();
    let (recorder, profiler) = (timeline::recorder(), profile::profiler());
    thread::scope(|scope| {
        let start = |worker| {
            let (recorder, profiler) = (recorder.clone(), profiler.clone());
            let run = move || {
                if pinning {
                    pin(worker);
                }
                timeline::join(recorder, worker);
                profile::within(profiler, || body(worker))
            };
            #[cfg(shuttle)]
            return Ok::<_, std::io::Error>(scope.spawn(run));
            #[cfg(not(shuttle))]
            (thread::Builder::new().name(format!("worker-{worker}"))).spawn_scoped(scope, run)
        };
        match (1..count).map(start).collect::<Result<Vec<_>, _>>() {
            Ok(others) => std::iter::once(body(0))
                .chain(others.into_iter().map(|other| {
                    profile::blocked(|| other.join())
                        .unwrap_or_else(|panic| Err(Error::Worker(describe_panic(&*panic))))
                }))
                .collect(),
            Err(error) => {
                stop();
                vec![Err(Error::Worker(format!(
                    "a thread could not start: {error}"
                )))]
            }
        }
    })
}
