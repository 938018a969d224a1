//! Where a crew's workers report, get their next task, and wait if there is none.

use crossbeam_utils::CachePadded;

use super::scheduler::{Scheduler, Task};
use super::tuner::{Tally, Tuner};
use crate::runtime::{self, Cost, Lock, LockGuard, Signal};
use crate::sync::{AtomicU64, Ordering};

pub(super) struct Desk<'r, P> {
    /// A copy of the scheduler's turn, which workers poll between events. The store releases and
    /// [`Desk::is_turn`] acquires, so whoever finds its turn sees every earlier commit's writes.
    pub(super) turn: CachePadded<AtomicU64>,
    books: CachePadded<Lock<Books<'r, P>>>,
    /// One for each worker, so that a task wakes only one.
    bells: Vec<CachePadded<Signal>>,
}

pub(super) struct Books<'r, P> {
    pub(super) scheduler: Scheduler<'r, P>,
    /// Empty parcels, left by workers that finished another's.
    pub(super) spare: Vec<P>,
    tuner: &'r mut Tuner,
    /// The source has ended.
    pub(super) ended: bool,
    stopped: bool,
    /// The last to have gone idle comes first, as it is likeliest still to be spinning.
    idle: Vec<usize>,
    /// Workers that were rung and have not yet come for a task.
    waking: usize,
}

impl<P> Books<'_, P> {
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

pub(super) type Visit<'d, 'r, P> = LockGuard<'d, Books<'r, P>>;

impl<'r, P> Desk<'r, P> {
    pub(super) fn new(workers: usize, scheduler: Scheduler<'r, P>, tuner: &'r mut Tuner) -> Self {
        Self {
            turn: CachePadded::new(AtomicU64::new(scheduler.turn())),
            books: CachePadded::new(Lock::new(Books {
                scheduler,
                spare: Vec::new(),
                tuner,
                ended: false,
                stopped: false,
                idle: Vec::new(),
                waking: 0,
            })),
            bells: (0..workers).map(|_| CachePadded::default()).collect(),
        }
    }

    pub(super) fn close(self) -> Books<'r, P> {
        self.books.into_inner().into_inner()
    }

    #[inline]
    pub(super) fn is_turn(&self, ticket: u64) -> bool {
        self.turn.load(Ordering::Acquire) == ticket
    }

    #[inline]
    pub(super) fn visit(&self) -> Visit<'_, 'r, P> {
        self.books.lock()
    }

    /// Reports a commit, and passes the turn on.
    #[inline]
    pub(super) fn pass_turn(&self, tally: Option<Tally>, repaired: bool) -> Visit<'_, 'r, P> {
        let mut books = self.visit();
        books.scheduler.committed(repaired);
        self.turn.store(books.scheduler.turn(), Ordering::Release);
        runtime::charge(Cost::HandOver);
        if let Some(tally) = tally {
            books.tuner.observe_crew(tally, runtime::now());
        }
        books
    }

    /// Ends a visit with the worker's next task and the chunk size, waiting if need be. `None`
    /// means that the phase is over.
    #[inline]
    pub(super) fn next_task<'d>(
        &'d self,
        me: usize,
        mut books: Visit<'d, 'r, P>,
    ) -> Option<(Task<P>, usize)> {
        loop {
            if books.stopped || (books.is_closing() && books.scheduler.is_drained()) {
                self.ring(books, usize::MAX);
                return None;
            }
            let horizon = books.horizon();
            if let Some(task) = books.scheduler.next_task(horizon) {
                let size = books.tuner.chunk_size();
                self.leave(books);
                return Some((task, size));
            }
            // Read under the lock, so a ring that follows is not missed.
            let seen = self.bells[me].epoch();
            books.idle.push(me);
            drop(books);
            self.bells[me].wait(seen);
            books = self.visit();
            books.waking -= 1;
        }
    }

    /// Ends a visit, and wakes a worker for each task that is left.
    #[inline]
    pub(super) fn leave(&self, books: Visit<'_, 'r, P>) {
        if !books.idle.is_empty() {
            let unclaimed = books
                .scheduler
                .tasks(books.horizon())
                .saturating_sub(books.waking);
            self.ring(books, unclaimed);
        }
    }

    fn ring(&self, mut books: Visit<'_, 'r, P>, workers: usize) {
        let staying = books.idle.len().saturating_sub(workers);
        let woken: smallvec::SmallVec<[usize; 8]> = books.idle.drain(staying..).rev().collect();
        books.waking += woken.len();
        drop(books);
        woken
            .into_iter()
            .for_each(|worker| self.bells[worker].notify());
    }

    /// Sends every worker home after its present task.
    pub(super) fn stop(&self) {
        let mut books = self.visit();
        books.stopped = true;
        self.ring(books, usize::MAX);
    }
}

#[cfg(all(test, loom))]
mod models {
    use loom::sync::Arc;

    use super::*;
    use crate::Engine;

    #[test]
    fn whoever_finds_its_turn_sees_the_commit_before() {
        loom::model(|| {
            let engine = Engine::new(2);
            let tuner = Box::leak(Box::new(Tuner::new(engine.settings, engine.limit)));
            let desk = Desk::<()>::new(2, Scheduler::new(0, None), tuner);
            let shared = Arc::new((desk, AtomicU64::new(0)));
            let earlier = Arc::clone(&shared);
            let committer = loom::thread::spawn(move || {
                earlier.1.store(7, Ordering::Relaxed);
                drop(earlier.0.pass_turn(None, false));
            });
            while !shared.0.is_turn(1) {
                loom::thread::yield_now();
            }
            assert_eq!(shared.1.load(Ordering::Relaxed), 7);
            committer.join().unwrap();
        });
    }
}
