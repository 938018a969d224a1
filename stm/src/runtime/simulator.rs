//! Virtual workers in virtual time.
//!
//! Each worker is a coroutine with its own clock, and the one whose clock is furthest behind runs.
//! A worker gives way after synthetic work and before it takes a lock, which is where other
//! workers' actions can come between its own.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::{AtomicU16, Ordering};

use super::SPIN_NS;
use super::caches::Caches;
use super::costs::{Cost, Costs};
use crate::hash::mix;

/// Clocks count picoseconds, since a charge can be a fraction of a nanosecond.
const PS_PER_NS: u64 = 1000;
const THREAD_START_NS: u64 = 30_000;
/// Work varies by this share either way, so that workers don't march in step.
const JITTER: f64 = 0.01;

struct World {
    costs: Costs,
    caches: Caches,
    random: u64,
    current: usize,
    /// The running worker's clock.
    now: u64,
    /// Counts each worker's waits, so that the time-out of a finished one is known as stale.
    waits: Vec<u64>,
    runnable: BinaryHeap<Reverse<Wakeup>>,
    /// By the address of a lock or signal.
    blocked: foldhash::HashMap<usize, VecDeque<Waiter>>,
    /// Tells the worker being resumed that nothing else could ever wake it.
    deadlocked: bool,
    /// Who started each worker. Only that one can resume it.
    parents: Vec<usize>,
    /// Each worker's place in its team. The first has its parent's, as a real one keeps its thread.
    places: Vec<usize>,
    /// Numbers of workers that have ended.
    free: Vec<usize>,
    /// A worker that is to run next, while control passes to its parent.
    chosen: Option<usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Wakeup {
    at: u64,
    worker: usize,
    wait: u64,
}

struct Waiter {
    worker: usize,
    since: u64,
}

thread_local! {
    static SIMULATING: Cell<bool> = const { Cell::new(false) };
    static HOLDS_REAL_LOCK: Cell<bool> = const { Cell::new(false) };
    static WORLD: RefCell<Option<World>> = const { RefCell::new(None) };
}

fn with_world<R>(act: impl FnOnce(&mut World) -> R) -> R {
    WORLD.with_borrow_mut(|world| act(world.as_mut().expect("no simulation is running")))
}

fn picoseconds(nanoseconds: f64) -> u64 {
    (nanoseconds * PS_PER_NS as f64) as u64
}

/// Runs `body` in virtual time, on this thread alone. The same costs and seed give the same run.
///
/// Synthetic work is charged and not done, so it returns other values than in a real run. Workers
/// must wait only through this module: any other blocking call stalls them all.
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
    struct Running;
    impl Drop for Running {
        fn drop(&mut self) {
            SIMULATING.set(false);
            WORLD.set(None);
        }
    }
    assert!(!SIMULATING.replace(true), "simulations do not nest");
    let _running = Running;
    WORLD.set(Some(World {
        costs,
        caches: Caches::new(),
        random: seed,
        current: 0,
        now: 0,
        waits: vec![0],
        runnable: BinaryHeap::new(),
        blocked: foldhash::HashMap::default(),
        deadlocked: false,
        parents: vec![0],
        places: vec![0],
        free: Vec::new(),
        chosen: None,
    }));
    body()
}

/// Whether this thread is inside [`simulate`].
#[inline(always)]
pub fn is_simulated() -> bool {
    SIMULATING.get()
}

/// Advances a simulated worker's clock by one step of this kind. It does nothing in a real run.
#[inline(always)]
pub fn charge(cost: Cost) {
    charge_many(cost, 1);
}

/// Like [`charge`], `count` times.
#[inline(always)]
pub fn charge_many(cost: Cost, count: usize) {
    #[cold]
    fn advance(cost: Cost, count: usize) {
        with_world(|world| world.now += picoseconds(world.costs.of(cost) * count as f64));
    }
    if is_simulated() {
        advance(cost, count);
    }
}

/// Charges for a cache line of the state. Only a simulation may call it.
#[cold]
pub(crate) fn touch_state(line: u64, write: bool) {
    with_world(|world| {
        let wait = (world.caches).access(line, world.places[world.current], write);
        world.now += picoseconds(wait.map_or(0.0, |cost| world.costs.of(cost)));
    });
}

/// Keeps a simulated worker from giving way after synthetic work, until it is dropped.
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
        with_world(|world| {
            world.random = mix(world.random);
            let jitter = JITTER * (world.random as f64 / u64::MAX as f64 * 2.0 - 1.0);
            world.now += picoseconds(steps as f64 * world.costs.step_ns * (1.0 + jitter));
        });
        if !HOLDS_REAL_LOCK.get() {
            let_earlier_workers_run();
        }
    }
    let simulated = is_simulated();
    if simulated {
        advance(steps);
    }
    simulated
}

pub(super) fn now() -> u64 {
    with_world(|world| world.now / PS_PER_NS)
}

pub(super) fn current_worker() -> usize {
    with_world(|world| world.current)
}

pub(super) fn current_place() -> usize {
    with_world(|world| world.places[world.current])
}

/// Notes that this worker now has a cache line, and says whether another had it last.
pub(super) fn take_line(last_holder: &AtomicU16) -> bool {
    let worker = current_worker() as u16;
    last_holder.swap(worker, Ordering::Relaxed) != worker
}

/// Charges for taking a lock, and for fetching it and its data if another worker had it last.
/// Others may find the lock taken meanwhile.
pub(super) fn touch_line(moved: bool) {
    with_world(|world| {
        let fetch_ns = if moved { world.costs.hand_over_ns } else { 0.0 };
        world.now += picoseconds(world.costs.lock_ns + fetch_ns);
    });
    let_earlier_workers_run();
}

pub(super) fn sleep_until(deadline_ns: u64) {
    with_world(|world| world.now = world.now.max(deadline_ns.saturating_mul(PS_PER_NS)));
    let_earlier_workers_run();
}

pub(super) fn let_earlier_workers_run() {
    let behind = with_world(|world| {
        let behind = (world.runnable.peek()).is_some_and(|Reverse(next)| next.at < world.now);
        if behind {
            world.schedule(world.current, world.now);
        }
        behind
    });
    if behind {
        super::coroutine::suspend();
    }
}

/// Waits for a [`release`] or [`notify`] of `address`, or until the deadline.
pub(super) fn block(address: usize, deadline_ns: u64) {
    let timed = deadline_ns != u64::MAX;
    if with_world(|world| world.waits.len() == 1 + world.free.len()) {
        assert!(
            timed,
            "deadlock: the only simulated worker waits for another"
        );
        return sleep_until(deadline_ns);
    }
    with_world(|world| {
        let (worker, since) = (world.current, world.now);
        let waiters = world.blocked.entry(address).or_default();
        waiters.push_back(Waiter { worker, since });
        if timed {
            world.schedule(worker, since.max(deadline_ns.saturating_mul(PS_PER_NS)));
        }
    });
    super::coroutine::suspend();
    if with_world(|world| std::mem::take(&mut world.deadlocked)) {
        let cause = "deadlock: all simulated workers wait for each other";
        std::panic::resume_unwind(Box::new(cause));
    }
    if timed {
        with_world(|world| {
            if let Some(waiters) = world.blocked.get_mut(&address) {
                waiters.retain(|waiter| waiter.worker != world.current);
            }
        });
    }
}

/// Frees the lock at `address`, for up to `count` of its waiters.
pub(super) fn release(address: usize, count: usize) {
    with_world(|world| world.wake(address, count, false));
}

/// Wakes all who wait for the signal at `address`. That takes one atomic update, where a lock has two.
#[cold]
pub(super) fn notify(address: usize, last_notifier: &AtomicU16) {
    let moved = take_line(last_notifier);
    with_world(|world| {
        world.now += picoseconds(world.costs.lock_ns / 2.0);
        world.wake(address, usize::MAX, moved);
    });
}

impl Waiter {
    fn is_parked(&self, now: u64) -> bool {
        now.saturating_sub(self.since) > SPIN_NS * PS_PER_NS
    }
}

impl World {
    /// Wakes up to `count` of the workers blocked on `address`, the longest waiting first. The waker
    /// must first fetch that line, if it has `moved` or a waiter spins on it.
    fn wake(&mut self, address: usize, count: usize, moved: bool) {
        let latest = self.blocked.get(&address).and_then(VecDeque::back);
        if moved || latest.is_some_and(|waiter| !waiter.is_parked(self.now)) {
            self.now += picoseconds(self.costs.hand_over_ns);
        }
        for _ in 0..count {
            let Some(waiter) = (self.blocked.get_mut(&address)).and_then(VecDeque::pop_front)
            else {
                break;
            };
            let delay_ns = match waiter.is_parked(self.now) {
                true => self.costs.wake_ns,
                false => self.costs.hand_over_ns,
            };
            self.schedule(
                waiter.worker,
                self.now.max(waiter.since) + picoseconds(delay_ns),
            );
        }
    }

    fn start_worker(&mut self, parent: usize, place: usize) -> usize {
        let worker = self.free.pop().unwrap_or_else(|| {
            self.waits.push(0);
            self.parents.push(0);
            self.places.push(0);
            self.waits.len() - 1
        });
        let (place, delay_ns) = match place {
            0 => (self.places[parent], 0),
            _ => (place, THREAD_START_NS),
        };
        (self.parents[worker], self.places[worker]) = (parent, place);
        self.schedule(worker, self.now + delay_ns * PS_PER_NS);
        worker
    }

    /// The child of `parent` that is `worker`, or that it descends from.
    fn child_towards(&self, parent: usize, mut worker: usize) -> Option<usize> {
        while worker != 0 && self.parents[worker] != parent {
            worker = self.parents[worker];
        }
        (worker != 0).then_some(worker)
    }

    fn schedule(&mut self, worker: usize, at: u64) {
        let wait = self.waits[worker];
        self.runnable.push(Reverse(Wakeup { at, worker, wait }));
    }

    fn switch_to_earliest(&mut self) -> Option<usize> {
        loop {
            let Some(Reverse(next)) = self.runnable.pop() else {
                let stuck = self.blocked.values_mut().find_map(VecDeque::pop_front)?;
                (self.current, self.deadlocked) = (stuck.worker, true);
                return Some(stuck.worker);
            };
            if next.wait == self.waits[next.worker] {
                self.waits[next.worker] += 1;
                (self.current, self.now) = (next.worker, next.at);
                return Some(next.worker);
            }
        }
    }
}

/// A worker may start workers of its own. Their coroutines then run inside its coroutine.
pub(super) fn run_workers<T>(count: usize, body: &impl Fn(usize) -> T) -> Vec<T> {
    let parent = current_worker();
    let children: Vec<_> = with_world(|world| {
        (0..count)
            .map(|place| world.start_worker(parent, place))
            .collect()
    });
    let results: Vec<_> = (0..count).map(|_| Cell::new(None)).collect();
    let (end, running) = (Cell::new(0), Cell::new(count));
    let next = || {
        while running.get() > 0 {
            let child = with_world(|world| {
                let worker = world.chosen.take().or_else(|| world.switch_to_earliest())?;
                let child = world.child_towards(parent, worker);
                world.chosen = (child != Some(worker)).then_some(worker);
                Some(child)
            })?;
            match child {
                Some(child) => return children.iter().position(|&own| own == child),
                None => super::coroutine::suspend(),
            }
        }
        None
    };
    let work = |index: usize| {
        results[index].set(Some(body(index)));
        end.set(end.get().max(with_world(|world| world.now)));
        running.set(running.get() - 1);
    };
    super::coroutine::run(count, &work, next);
    with_world(|world| {
        (world.current, world.now) = (parent, end.get());
        world.free.extend(children.iter().rev());
        // Time-outs of waits that ended otherwise.
        (world.runnable).retain(|Reverse(wakeup)| wakeup.wait == world.waits[wakeup.worker]);
    });
    (results.into_iter().map(Cell::into_inner))
        .collect::<Option<_>>()
        .expect("every worker ran to its end")
}
