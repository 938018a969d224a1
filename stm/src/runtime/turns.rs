//! Whose turn it is: each virtual worker's clock, and who waits for what.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use super::{Costs, POLITE_NS, SPIN_NS};

/// Clocks count picoseconds, since a charge can be a fraction of a nanosecond.
pub(super) const PS_PER_NS: u64 = 1000;
const THREAD_START_NS: u64 = 30_000;
/// Of the time that waking a parked thread takes: what the system call costs the waker, and how much
/// later a spinner sees a change once it offers its core between looks. Chosen on `transfers`.
const WAKER_SHARE: f64 = 0.25;
const YIELD_SHARE: f64 = 0.03;

pub(super) fn picoseconds(nanoseconds: f64) -> u64 {
    (nanoseconds * PS_PER_NS as f64) as u64
}

#[derive(Default)]
pub(super) struct Turns {
    pub(super) current: usize,
    /// The running worker's clock.
    pub(super) now: u64,
    /// Set whenever a worker is resumed.
    pub(super) has_switched: bool,
    workers: Vec<Worker>,
    runnable: BinaryHeap<Reverse<Wakeup>>,
    /// By the address of a lock or signal.
    blocked: foldhash::HashMap<usize, VecDeque<Waiter>>,
    /// Tells the worker being resumed that nothing else could ever wake it.
    deadlocked: bool,
    /// Whether a worker has each core, but for the first, which always is taken.
    taken_cores: Vec<bool>,
    /// Numbers of workers that have ended.
    free: Vec<usize>,
    /// A worker that is to run next, while control passes to its parent.
    chosen: Option<usize>,
}

#[derive(Default)]
struct Worker {
    /// Counts its waits, so that the time-out of a finished one is known as stale.
    waits: u64,
    /// Who started it. Only that one can resume it.
    parent: usize,
    /// Its place in its team. The first has its parent's, as a real one keeps its thread.
    place: usize,
    /// That one has its parent's core too. Each other gets the first that is free.
    core: usize,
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
    /// Its clock.
    at: u64,
}

impl Waiter {
    fn has_waited(&self, now: u64, nanoseconds: u64) -> bool {
        now.saturating_sub(self.since) > nanoseconds * PS_PER_NS
    }
}

impl Turns {
    pub(super) fn new() -> Self {
        Self {
            workers: vec![Worker::default()],
            ..Self::default()
        }
    }

    pub(super) fn place(&self) -> usize {
        self.workers[self.current].place
    }

    pub(super) fn core(&self) -> usize {
        self.workers[self.current].core
    }

    pub(super) fn is_alone(&self) -> bool {
        self.workers.len() == 1 + self.free.len()
    }

    /// If another worker's clock is behind the running one's, that gets in line, and must suspend.
    pub(super) fn gives_way(&mut self) -> bool {
        let behind = (self.runnable.peek()).is_some_and(|Reverse(next)| next.at < self.now);
        if behind {
            self.schedule(self.current, self.now);
        }
        behind
    }

    /// The running worker waits for a [`Turns::wake`] of `address`, or until the deadline. It has been
    /// trying `since` then.
    pub(super) fn block(&mut self, address: usize, since: u64, deadline: Option<u64>) {
        let (worker, at) = (self.current, self.now);
        let waiters = self.blocked.entry(address).or_default();
        waiters.push_back(Waiter { worker, since, at });
        if let Some(deadline) = deadline {
            self.schedule(worker, at.max(deadline));
        }
    }

    /// Ends the running worker's wait, and says whether nothing else could have.
    pub(super) fn unblock(&mut self, address: usize, had_deadline: bool) -> bool {
        if had_deadline && let Some(waiters) = self.blocked.get_mut(&address) {
            waiters.retain(|waiter| waiter.worker != self.current);
        }
        std::mem::take(&mut self.deadlocked)
    }

    /// Wakes up to `count` of the workers blocked on `address`, the longest waiting first. The waker
    /// must first fetch that line, if a waiter spins on it. On the fixed clock, system calls are free.
    pub(super) fn wake(
        &mut self,
        address: usize,
        count: usize,
        costs: &Costs,
        pays_for_calls: bool,
    ) {
        let core = self.core();
        let hand_over = |to: &Worker| picoseconds(costs.hand_over_between(core, to.core));
        let latest = self.blocked.get(&address).and_then(VecDeque::back);
        if let Some(spinner) = latest.filter(|waiter| !waiter.has_waited(self.now, SPIN_NS)) {
            self.now += hand_over(&self.workers[spinner.worker]);
        }
        let mut has_called = false;
        for _ in 0..count {
            let Some(waiter) = (self.blocked.get_mut(&address)).and_then(VecDeque::pop_front)
            else {
                break;
            };
            let spinning = hand_over(&self.workers[waiter.worker]);
            let delay = if waiter.has_waited(self.now, SPIN_NS) {
                has_called = true;
                picoseconds(costs.wake_ns)
            } else if pays_for_calls && waiter.has_waited(self.now, POLITE_NS) {
                spinning + picoseconds(YIELD_SHARE * costs.wake_ns)
            } else {
                spinning
            };
            self.schedule(waiter.worker, self.now.max(waiter.at) + delay);
        }
        if has_called && pays_for_calls {
            self.now += picoseconds(WAKER_SHARE * costs.wake_ns);
        }
    }

    /// Starts a child of the running worker.
    pub(super) fn start_worker(&mut self, place: usize) -> usize {
        let number = self.free.pop().unwrap_or_else(|| {
            self.workers.push(Worker::default());
            self.workers.len() - 1
        });
        let (place, core, delay_ns) = match place {
            0 => (self.place(), self.core(), 0),
            _ => (place, self.take_core(), THREAD_START_NS),
        };
        let worker = &mut self.workers[number];
        (worker.parent, worker.place, worker.core) = (self.current, place, core);
        self.schedule(number, self.now + delay_ns * PS_PER_NS);
        number
    }

    fn take_core(&mut self) -> usize {
        self.taken_cores.resize(self.workers.len(), false);
        let free = self.taken_cores.iter().position(|taken| !taken);
        let free = free.expect("there are fewer threads than workers");
        self.taken_cores[free] = true;
        free + 1
    }

    /// Goes on with `parent`, whose children have all ended by `end`.
    pub(super) fn end_team(&mut self, parent: usize, children: &[usize], end: u64) {
        (self.current, self.now) = (parent, end);
        for &child in &children[1..] {
            self.taken_cores[self.workers[child].core - 1] = false;
        }
        self.free.extend(children.iter().rev());
        // Time-outs of waits that ended otherwise.
        (self.runnable).retain(|Reverse(wakeup)| wakeup.wait == self.workers[wakeup.worker].waits);
    }

    /// Chooses who runs next. It gives the child of `parent` to resume for that, or `Some(None)` if
    /// that worker is of another family.
    pub(super) fn next_for(&mut self, parent: usize) -> Option<Option<usize>> {
        let worker = self.chosen.take().or_else(|| self.switch_to_earliest())?;
        let mut child = worker;
        while child != 0 && self.workers[child].parent != parent {
            child = self.workers[child].parent;
        }
        let child = (child != 0).then_some(child);
        self.has_switched = true;
        self.chosen = (child != Some(worker)).then_some(worker);
        Some(child)
    }

    fn schedule(&mut self, worker: usize, at: u64) {
        let wait = self.workers[worker].waits;
        self.runnable.push(Reverse(Wakeup { at, worker, wait }));
    }

    fn switch_to_earliest(&mut self) -> Option<usize> {
        loop {
            let Some(Reverse(next)) = self.runnable.pop() else {
                let stuck = self.blocked.values_mut().find_map(VecDeque::pop_front)?;
                (self.current, self.deadlocked) = (stuck.worker, true);
                return Some(stuck.worker);
            };
            if next.wait == self.workers[next.worker].waits {
                self.workers[next.worker].waits += 1;
                (self.current, self.now) = (next.worker, next.at);
                return Some(next.worker);
            }
        }
    }
}
