//! The scheduler behind a lock: where workers report, get their next task, and wait if there is
//! none. A worker does all three in one hold of the lock.

use crossbeam_utils::CachePadded;

use super::sample::Sample;
use super::scheduler::{Scheduler, Task};
use super::tuner::Tuner;
use crate::runtime::{self, Lock, LockGuard, Signal};
use crate::sync::{AtomicU64, Ordering};

/// The most chunks that commit in one go after the first. Their room in the horizon is free only
/// once all have.
const MAX_FOLLOWERS: usize = 15;

pub(super) struct Dispatcher<'r, C> {
    /// A copy of the scheduler's turn, which workers poll between events. The store releases and
    /// [`Dispatcher::turn`] acquires, so whoever finds its turn sees every earlier commit's writes.
    ///
    /// **Why one thread commits at a time.** A worker commits a chunk only if it has that chunk and
    /// the turn is its ticket, or was when it began a run of consecutive ones. Tickets are unique,
    /// and only that worker moves the turn on.
    pub(super) turn: CachePadded<AtomicU64>,
    queue: CachePadded<Lock<TaskQueue<'r, C>>>,
    /// One for each worker, so that a task wakes only one.
    wakeups: Vec<CachePadded<Signal>>,
}

pub(super) struct TaskQueue<'r, C> {
    pub(super) scheduler: Scheduler<C>,
    /// Empty chunks, left by workers that finished another's.
    pub(super) spare: Vec<C>,
    tuner: &'r mut Tuner,
    /// The source has ended.
    pub(super) ended: bool,
    stopped: bool,
    /// The last to have gone idle comes first, as it is likeliest still to be spinning.
    idle: Vec<usize>,
    /// Workers that were woken and have not yet come for a task.
    waking: usize,
}

impl<C> TaskQueue<'_, C> {
    fn is_closing(&self) -> bool {
        self.ended || self.tuner.phase_is_over()
    }

    fn horizon(&self) -> usize {
        if self.is_closing() {
            0
        } else {
            self.tuner.horizon()
        }
    }
}

pub(super) type Locked<'d, 'r, C> = LockGuard<'d, TaskQueue<'r, C>>;

/// What a worker takes away with its task, so that it need not come back for it.
pub(super) struct Supplies<C> {
    /// An empty chunk, if there was one to spare. A worker keeps its own, which is in its cache.
    pub(super) spare: Option<C>,
    /// With a commit of a single event, the ready chunks that directly follow it.
    pub(super) followers: Vec<C>,
    pub(super) chunk_size: usize,
    /// The turn as it was. A newer one would cost a cache miss.
    pub(super) turn: u64,
}

impl<'r, C> Dispatcher<'r, C> {
    pub(super) fn new(workers: usize, scheduler: Scheduler<C>, tuner: &'r mut Tuner) -> Self {
        Self {
            turn: CachePadded::new(AtomicU64::new(scheduler.turn())),
            queue: CachePadded::new(Lock::new(TaskQueue {
                scheduler,
                spare: Vec::new(),
                tuner,
                ended: false,
                stopped: false,
                idle: Vec::new(),
                waking: 0,
            })),
            wakeups: (0..workers).map(|_| CachePadded::default()).collect(),
        }
    }

    pub(super) fn close(self) -> TaskQueue<'r, C> {
        self.queue.into_inner().into_inner()
    }

    #[inline]
    pub(super) fn turn(&self) -> u64 {
        runtime::note_line(&*self.turn, false);
        self.turn.load(Ordering::Acquire)
    }

    #[inline]
    #[track_caller]
    pub(super) fn lock(&self) -> Locked<'_, 'r, C> {
        self.queue.lock()
    }

    /// Reports so many commits, and passes the turn on.
    #[inline]
    pub(super) fn pass_turn(&self, commits: usize, sample: Option<Sample>) -> Locked<'_, 'r, C> {
        let mut queue = self.lock();
        (0..commits).for_each(|_| queue.scheduler.committed());
        self.turn.store(queue.scheduler.turn(), Ordering::Release);
        runtime::note_line(&*self.turn, true);
        if let Some(sample) = sample {
            queue.tuner.observe_parallel(sample, runtime::now());
        }
        queue
    }

    /// Unlocks, with the worker's next task, and waits for one if need be. `None` means that the
    /// phase is over. A commit brings its followers if `may_have_followers` says so of its chunk.
    #[inline]
    pub(super) fn next_task<'d>(
        &'d self,
        me: usize,
        mut queue: Locked<'d, 'r, C>,
        supplies: &mut Supplies<C>,
        may_have_followers: impl Fn(&C) -> bool,
    ) -> Option<Task<C>> {
        loop {
            if queue.stopped || (queue.is_closing() && queue.scheduler.is_drained()) {
                self.wake(queue, usize::MAX);
                return None;
            }
            let horizon = queue.horizon();
            if let Some(task) = queue.scheduler.next_task(horizon) {
                match &task {
                    Task::Pull if supplies.spare.is_none() => supplies.spare = queue.spare.pop(),
                    Task::Commit(chunk) if may_have_followers(chunk) => {
                        (supplies.followers)
                            .extend(queue.scheduler.followers().take(MAX_FOLLOWERS));
                    }
                    _ => {}
                }
                supplies.chunk_size = queue.tuner.chunk_size();
                supplies.turn = queue.scheduler.turn();
                self.unlock(queue);
                return Some(task);
            }
            // Read under the lock, so a wake-up that follows is not missed.
            let seen = self.wakeups[me].epoch();
            queue.idle.push(me);
            drop(queue);
            self.wakeups[me].wait(seen);
            queue = self.lock();
            queue.waking -= 1;
        }
    }

    /// Unlocks, and wakes a worker for each task that is left. Every change of the scheduler ends
    /// here, so no task lies unclaimed while a worker sleeps.
    #[inline]
    pub(super) fn unlock(&self, queue: Locked<'_, 'r, C>) {
        if !queue.idle.is_empty() {
            let unclaimed = (queue.scheduler.tasks(queue.horizon())).saturating_sub(queue.waking);
            self.wake(queue, unclaimed);
        }
    }

    fn wake(&self, mut queue: Locked<'_, 'r, C>, workers: usize) {
        let staying = queue.idle.len().saturating_sub(workers);
        let woken: smallvec::SmallVec<[usize; 8]> = queue.idle.drain(staying..).rev().collect();
        queue.waking += woken.len();
        drop(queue);
        (woken.into_iter()).for_each(|worker| self.wakeups[worker].notify());
    }

    /// Ends every worker after its present task.
    pub(super) fn stop(&self) {
        let mut queue = self.lock();
        queue.stopped = true;
        self.wake(queue, usize::MAX);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;
    use crate::engine::Engine;

    #[test]
    fn whoever_finds_its_turn_sees_the_commit_before() {
        loom::model(|| {
            let engine = Engine::new(2);
            let tuner = Box::leak(Box::new(Tuner::new(engine.settings, engine.limit)));
            let dispatcher = Dispatcher::<()>::new(2, Scheduler::new(0), tuner);
            let shared = Arc::new((dispatcher, AtomicU64::new(0)));
            let earlier = Arc::clone(&shared);
            let committer = loom::thread::spawn(move || {
                earlier.1.store(7, Ordering::Relaxed);
                drop(earlier.0.pass_turn(1, None));
            });
            while shared.0.turn() != 1 {
                loom::thread::yield_now();
            }
            assert_eq!(shared.1.load(Ordering::Relaxed), 7);
            committer.join().unwrap();
        });
    }
}
