//! Thread pools. All of a pool's threads start with the run, since a simulation cannot add any
//! later; the pool's size is how many may be awake.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use inorder_stm::WorkerLimit;
use inorder_stm::runtime::{Lock, Signal};

/// Names a pool of the [`Stages`](super::Stages) that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool(pub(super) usize);

pub(super) struct PoolState {
    pub size: WorkerLimit,
    pub max: usize,
    /// One for each thread, so that an event wakes one thread and not all.
    pub bells: Vec<Signal>,
    roster: Lock<Roster>,
    /// Written under the roster's lock. Relaxed: a stale read only delays a retirement by a batch.
    awake: AtomicUsize,
    pub host: Option<Host>,
}

/// The source that runs a pool with no threads.
pub(super) struct Host {
    pub wake: Box<dyn Fn() + Send + Sync>,
    /// Whether it is sure to look at the queues again. Relaxed: it lowers the flag before it locks a
    /// queue to look, and a sender reads the flag after locking that queue.
    pub alerted: AtomicBool,
}

#[derive(Default)]
struct Roster {
    /// The latest to sleep is woken first: its cache is warm, and spare threads stay asleep.
    asleep: Vec<usize>,
    /// For each observer, the most threads awake at once since it last looked.
    peaks: Vec<usize>,
}

impl PoolState {
    /// Room for `max` threads, of which the runtime starts `threads`.
    pub fn new(size: WorkerLimit, max: usize, threads: usize) -> Self {
        Self {
            size,
            max,
            bells: (0..threads).map(|_| Signal::default()).collect(),
            roster: Lock::default(),
            awake: AtomicUsize::new(0),
            host: None,
        }
    }

    pub fn wake_one(&self) {
        if let Some(host) = &self.host {
            if !host.alerted.swap(true, Ordering::Relaxed) {
                (host.wake)();
            }
            return;
        }
        let mut roster = self.roster.lock();
        let awake = self.awake.load(Ordering::Relaxed) + 1;
        if awake <= self.size.get()
            && let Some(thread) = roster.asleep.pop()
        {
            self.awake.store(awake, Ordering::Relaxed);
            (roster.peaks.iter_mut()).for_each(|peak| *peak = awake.max(*peak));
            drop(roster);
            self.bells[thread].notify();
        }
    }

    /// Lists a thread as asleep. It must then look for work once more, before it waits.
    pub fn turn_in(&self, thread: usize, was_awake: bool) {
        let mut roster = self.roster.lock();
        (self.awake).fetch_sub(usize::from(was_awake), Ordering::Relaxed);
        roster.asleep.push(thread);
    }

    pub fn is_overstaffed(&self) -> bool {
        self.awake.load(Ordering::Relaxed) > self.size.get()
    }

    pub fn resize(&self, threads: usize) {
        let (old, new) = (self.size.get(), threads.clamp(1, self.max));
        self.size.set(new);
        (old..new).for_each(|_| self.wake_one());
    }

    pub fn add_observer(&self) -> usize {
        let mut roster = self.roster.lock();
        roster.peaks.push(0);
        roster.peaks.len() - 1
    }

    pub fn take_peak(&self, observer: usize) -> usize {
        if self.bells.is_empty() {
            // The threads are an executor's, and out of sight.
            return self.size.get();
        }
        let mut roster = self.roster.lock();
        let awake = self.awake.load(Ordering::Relaxed);
        std::mem::replace(&mut roster.peaks[observer], awake)
    }
}
