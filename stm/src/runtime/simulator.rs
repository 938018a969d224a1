//! Virtual workers in virtual time.
//!
//! Each worker is a coroutine with its own clock, and the one whose clock is furthest behind runs.
//! It gives way wherever other workers' actions can come between its own: at synthetic work, locks,
//! atomics and waits.
//!
//! A *timed* simulation works by direct execution. The real code between two such places is
//! [timed](super::stopwatch) and charged to its worker, and only what one core cannot show is modelled:
//! synthetic work, [lines that move](super::caches), and wake-ups. On the *fixed* clock, that code
//! costs only what it [charges](charge).

use std::cell::{Cell, RefCell};
use std::panic::Location;
use std::time::Instant;

use super::activity::skip_next;
use super::caches::{self, Caches};
use super::costs::{Cost, Costs};
use super::stopwatch::{self, Site, Stopwatch, pause};
use super::timings::{Tariff, Timings};
use super::turns::{PS_PER_NS, Turns, picoseconds};
use super::watchdog::Pulse;
use crate::hash::mix;

/// Work varies by this share either way, so that workers don't march in step.
const JITTER: f64 = 0.01;

struct World {
    costs: Costs,
    random: u64,
    turns: Turns,
    /// None on the fixed clock.
    tariff: Option<Tariff>,
    /// None there too, and where stored timings are repeated.
    meters: Option<(Stopwatch, Caches)>,
    /// While there are several workers.
    pulse: Option<Pulse>,
}

thread_local! {
    static SIMULATING: Cell<bool> = const { Cell::new(false) };
    static INTERLEAVING: Cell<bool> = const { Cell::new(false) };
    static HOLDS_REAL_LOCK: Cell<bool> = const { Cell::new(false) };
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

fn with_world<R>(act: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("no simulation is running")))
}

impl World {
    fn new(costs: Costs, seed: u64) -> Self {
        Self {
            costs,
            random: seed,
            turns: Turns::new(),
            tariff: None,
            meters: None,
            pulse: None,
        }
    }

    fn advance(&mut self, nanoseconds: f64) {
        self.turns.now += picoseconds(nanoseconds);
    }

    /// A timed worker that is alone has nobody to give way to, and so runs as a real one does.
    fn follow_team(&mut self) {
        let is_team = !self.turns.is_alone();
        INTERLEAVING.set(is_team || self.tariff.is_none());
        caches::watch_memory(is_team && self.meters.is_some());
        self.pulse = is_team.then(|| self.pulse.take().unwrap_or_else(Pulse::new));
        skip_next(0);
    }

    fn run<R>(mut self, body: impl FnOnce() -> R) -> (R, Self) {
        struct Running;
        impl Drop for Running {
            fn drop(&mut self) {
                stopwatch::drop_slice();
                caches::watch_memory(false);
                SIMULATING.set(false);
                INTERLEAVING.set(false);
                WORLD.set(None);
            }
        }
        assert!(!SIMULATING.replace(true), "simulations do not nest");
        let _running = Running;
        self.follow_team();
        WORLD.set(Some(self));
        let result = on_the_clock(body);
        (result, WORLD.take().expect("it was just set"))
    }
}

/// Runs a worker's whole life.
fn on_the_clock<R>(body: impl FnOnce() -> R) -> R {
    if is_timed() {
        stopwatch::start_slice(Site::TEAM);
    }
    let result = body();
    std::mem::forget(pause(Site::TEAM));
    result
}

/// Runs `body` in virtual time on the fixed clock, on this thread alone. The same costs and seed give
/// the same run, so it suits tests and models of queues. For speeds, use [`simulate_timed`].
///
/// Synthetic work is charged and not done, so it returns other values than in a real run. Workers
/// must wait only through this module. One that keeps the others from running for 10 s ends the
/// process, with a message.
///
/// ```
/// use inorder_stm::Work;
/// use inorder_stm::runtime::{Costs, now, run_workers, simulate};
///
/// let elapsed_ns = simulate(Costs::default(), 1, || {
///     let hour = Work::from_steps(3_600_000_000_000);
///     run_workers(64, || (), |_| Ok(hour.run(0))).map(|_| now())
/// })?;
/// assert!((elapsed_ns as f64 / 3.6e12 - 1.0).abs() < 0.02);
/// # Ok::<(), inorder_stm::Error>(())
/// ```
///
/// # Panics
/// If simulations are nested. A deadlock is an error of [`run_workers`].
///
/// [`run_workers`]: super::run_workers
pub fn simulate<R>(costs: Costs, seed: u64, body: impl FnOnce() -> R) -> R {
    World::new(costs, seed).run(body).0
}

/// What a timed simulation leaves besides its result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recording {
    /// A repeat that ran the same code gives those that it was given.
    pub timings: Timings,
    /// The share of the real time in which the host ran something else. None of it was charged.
    pub lost_share: f64,
}

/// Like [`simulate`], but all real code takes as long as it does on this machine: so run nothing
/// beside it. Given the timings of an earlier run, it measures nothing and repeats that run exactly.
///
/// ```
/// use inorder_stm::runtime::{Costs, now, run_workers, simulate_timed};
///
/// let add_up = |_| Ok((0..100_000_u64).map(std::hint::black_box).sum::<u64>());
/// let body = || run_workers(8, || (), add_up).map(|_| now()).unwrap();
/// let (elapsed_ns, first) = simulate_timed(Costs::default(), 1, None, body);
/// assert_eq!(simulate_timed(Costs::default(), 1, Some(first.timings), body).0, elapsed_ns);
/// ```
pub fn simulate_timed<R>(
    costs: Costs,
    seed: u64,
    earlier: Option<Timings>,
    body: impl FnOnce() -> R,
) -> (R, Recording) {
    let world = World {
        meters: (earlier.is_none()).then(|| (Stopwatch::new(), Caches::new())),
        tariff: Some(earlier.map_or_else(Tariff::default, Tariff::repeating)),
        ..World::new(costs, seed)
    };
    let (result, world) = world.run(body);
    let recording = Recording {
        timings: world.tariff.unwrap_or_default().timings,
        lost_share: (world.meters).map_or(0.0, |(stopwatch, _)| stopwatch.lost_share()),
    };
    (result, recording)
}

pub(super) fn end_slice(kind: u64, start: Instant, end: Instant) {
    with_world(|world| {
        let World { costs, turns, .. } = world;
        let measured_ps = world.meters.as_mut().map(|(stopwatch, caches)| {
            let start_ns = turns.now as f64 / PS_PER_NS as f64;
            let own_ns = stopwatch.own_ns(start, end, std::mem::take(&mut turns.has_switched));
            let waited_ns = caches.price_notes(turns.core(), (start_ns, own_ns), costs);
            ((own_ns + waited_ns) * PS_PER_NS as f64) as i64
        });
        if let Some(tariff) = &mut world.tariff {
            turns.now = turns.now.saturating_add(tariff.charge(kind, measured_ps));
        }
    });
}

/// Whether this thread is inside a simulation.
#[inline(always)]
pub fn is_simulated() -> bool {
    SIMULATING.get()
}

/// Whether locks, atomics and signals go through the simulator.
#[inline(always)]
pub(crate) fn interleaves() -> bool {
    INTERLEAVING.get()
}

pub(super) fn is_timed() -> bool {
    is_simulated() && with_world(|world| world.tariff.is_some())
}

/// Advances a simulated worker's clock by one step of this kind, unless that is timed anyway. No
/// executor needs it for true figures, and it does nothing in a real run.
#[inline(always)]
pub fn charge(cost: Cost) {
    charge_many(cost, 1);
}

/// Like [`charge`], `count` times.
#[inline(always)]
pub fn charge_many(cost: Cost, count: usize) {
    #[cold]
    fn advance(cost: Cost, count: usize) {
        with_world(|world| match cost {
            Cost::HandOver => world.advance(world.costs.hand_over_ns * count as f64),
            _ if world.tariff.is_none() => world.advance(cost.fixed_ns() * count as f64),
            _ => {}
        });
    }
    if interleaves() {
        advance(cost, count);
    }
}

/// Keeps a simulated worker from giving way, until it is dropped.
pub(crate) struct RealLockHeld;

impl Drop for RealLockHeld {
    fn drop(&mut self) {
        HOLDS_REAL_LOCK.set(false);
    }
}

/// For a user's code that runs under a lock which the simulator cannot see. Another worker that
/// wanted that lock would block the thread that all of them share.
#[inline(always)]
pub(crate) fn hold_real_lock() -> Option<RealLockHeld> {
    is_simulated().then(|| {
        HOLDS_REAL_LOCK.set(true);
        RealLockHeld
    })
}

/// Charges synthetic work if this is a simulation, and returns whether it is.
#[inline(always)]
pub(crate) fn simulate_work(steps: u64) -> bool {
    #[cold]
    fn advance(steps: u64) {
        let _paused = pause(Site::WORK);
        with_world(|world| {
            world.random = mix(world.random);
            let jitter = JITTER * (world.random as f64 / u64::MAX as f64 * 2.0 - 1.0);
            world.advance(steps as f64 * world.costs.step_ns * (1.0 + jitter));
        });
        let_earlier_workers_run();
    }
    let simulated = is_simulated();
    if simulated {
        advance(steps);
    }
    simulated
}

pub(super) fn now() -> u64 {
    let _paused = pause(Site::CLOCK);
    with_world(|world| world.turns.now / PS_PER_NS)
}

pub(super) fn current_worker() -> usize {
    with_world(|world| world.turns.current)
}

pub(crate) fn current_core() -> usize {
    with_world(|world| world.turns.core())
}

pub(super) fn current_place() -> usize {
    with_world(|world| world.turns.place())
}

pub(super) fn sleep_until(deadline_ns: u64) {
    let _paused = pause(Site::WAIT);
    let deadline = deadline_ns.saturating_mul(PS_PER_NS);
    with_world(|world| {
        world.turns.now = world.turns.now.max(deadline);
        (world.tariff.iter_mut()).for_each(|tariff| tariff.keeps_tails = true);
    });
    let_earlier_workers_run();
}

fn let_earlier_workers_run() {
    let gives_way = |world: &mut World| {
        world.pulse.iter().for_each(Pulse::beat);
        !HOLDS_REAL_LOCK.get() && world.turns.gives_way()
    };
    if with_world(gives_way) {
        super::coroutine::suspend();
    }
}

/// Code runs in no virtual time, and is charged afterwards. So before others can see what it did,
/// those whose clocks are behind must have their turn.
pub(super) fn catch_up() {
    // Workers share the thread's note that a panic is unwinding.
    if is_timed() && !std::thread::panicking() {
        let_earlier_workers_run();
    }
}

/// Comes before an atomic update of `place`.
#[cold]
pub(super) fn before_update<T>(place: &T, caller: &Location<'_>) {
    let _paused = pause(Site::of(caller));
    if !std::thread::panicking() {
        let_earlier_workers_run();
    }
    update(place);
}

/// Pays for an atomic update, which is half of what a lock takes.
pub(super) fn update<T>(place: &T) {
    if !is_timed() {
        with_world(|world| world.advance(world.costs.lock_ns / 2.0));
    }
    caches::note_guarded(place, 0, 0, true);
}

/// Waits until `try_lock` gets the lock at `address`.
pub(super) fn acquire(address: usize, try_lock: &mut dyn FnMut() -> bool) {
    let_earlier_workers_run();
    // A real waiter that loses the lock to another goes on towards parking.
    let since = with_world(|world| world.tariff.is_some().then_some(world.turns.now));
    while !try_lock() {
        let _span = super::span(super::Activity::Wait, || None);
        block(address, since, u64::MAX);
    }
    // The other half is timed, as the lock is released.
    let share = if is_timed() { 0.5 } else { 1.0 };
    with_world(|world| world.advance(share * world.costs.lock_ns));
    if !is_timed() {
        let_earlier_workers_run();
    }
}

/// Waits for a [`wake`] of `address`, or until the deadline.
pub(super) fn block(address: usize, since: Option<u64>, deadline_ns: u64) {
    let _paused = pause(Site::WAIT);
    let timed = deadline_ns != u64::MAX;
    if with_world(|world| world.turns.is_alone()) {
        assert!(
            timed,
            "deadlock: the only simulated worker waits for another"
        );
        return sleep_until(deadline_ns);
    }
    let deadline = timed.then(|| deadline_ns.saturating_mul(PS_PER_NS));
    with_world(|world| {
        world
            .turns
            .block(address, since.unwrap_or(world.turns.now), deadline)
    });
    super::coroutine::suspend();
    if with_world(|world| world.turns.unblock(address, timed)) {
        let cause = "deadlock: all simulated workers wait for each other";
        std::panic::resume_unwind(Box::new(cause));
    }
}

/// Wakes up to `count` of those who wait for the lock or signal at `address`. They run only once this
/// worker next gives way.
pub(super) fn wake(address: usize, count: usize) {
    with_world(|world| {
        world
            .turns
            .wake(address, count, &world.costs, world.tariff.is_some())
    });
}

/// A worker may start workers of its own. Their coroutines then run inside its coroutine.
pub(super) fn run_workers<T>(count: usize, body: &impl Fn(usize) -> T) -> Vec<T> {
    let _paused = pause(Site::TEAM);
    let parent = current_worker();
    let children = with_world(|world| {
        let children = Vec::from_iter((0..count).map(|place| world.turns.start_worker(place)));
        world.follow_team();
        children
    });
    let results: Vec<_> = (0..count).map(|_| Cell::new(None)).collect();
    let (end, running) = (Cell::new(0), Cell::new(count));
    let next = || {
        while running.get() > 0 {
            let child = with_world(|world| {
                world.pulse.iter().for_each(Pulse::beat);
                world.turns.next_for(parent)
            });
            match child? {
                Some(child) => return children.iter().position(|&own| own == child),
                None => super::coroutine::suspend(),
            }
        }
        None
    };
    let work = |index: usize| {
        results[index].set(Some(on_the_clock(|| body(index))));
        end.set(end.get().max(with_world(|world| world.turns.now)));
        running.set(running.get() - 1);
    };
    super::coroutine::run(count, &work, next);
    with_world(|world| {
        world.turns.end_team(parent, &children, end.get());
        world.follow_team();
    });
    (results.into_iter().map(Cell::into_inner))
        .collect::<Option<_>>()
        .expect("every worker ran to its end")
}
