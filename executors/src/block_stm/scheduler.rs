//! The collaborative scheduler: two cursors hand out executions and validations, lowest first.
//!
//! Validation stays behind the first wave of executions. A first execution always writes new keys,
//! and so would send a cursor that had run ahead back again: each event would be validated several
//! times even with no conflict. Where aborts are frequent, finding them early is worth more, and the
//! hold is lifted for the rest of the block.
//!
//! All atomics are sequentially consistent, as the paper's proof assumes. The end-of-block check
//! reads four of them and needs every thread to agree on the order of their changes.

use std::sync::atomic::Ordering::SeqCst;

use crossbeam_utils::CachePadded;
use inorder_stm::runtime::{AtomicU64, Lock, Signal};

/// The hold on validation lasts while a block has at most so many aborts, and one more for every
/// so many events.
const TOLERATED_ABORTS: usize = 4;
const EVENTS_AN_ABORT: usize = 8;

/// One execution of one transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Incarnation {
    pub(super) transaction: usize,
    number: u32,
}

#[derive(Debug)]
pub(super) enum Task {
    Execute(Incarnation),
    Validate(Incarnation),
}

/// ```text
/// Ready ──► Executing ──► Executed
///   ▲           │ met an      │ failed validation
///   │           ▼ estimate    │
///   └──────── Aborting ◄──────┘
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Status {
    #[default]
    Ready,
    Executing,
    Executed,
    Aborting,
}

#[derive(Default)]
struct Progress {
    status: Status,
    incarnation: u32,
    executed_once: bool,
    /// Transactions that met this one's estimate, and wait for it to execute.
    dependents: Vec<usize>,
}

#[derive(Default)]
struct Counter(CachePadded<AtomicU64>);

impl Counter {
    fn get(&self) -> usize {
        self.0.load(SeqCst) as usize
    }

    fn add(&self, amount: i64) -> usize {
        self.0.fetch_add(amount as u64, SeqCst) as usize
    }
}

pub(super) struct Scheduler {
    transactions: Vec<CachePadded<Lock<Progress>>>,
    next_execution: Counter,
    next_validation: Counter,
    /// Validation stays below it. Every transaction there has finished an execution, unless the
    /// hold was lifted.
    first_wave: Counter,
    aborts: Counter,
    /// How often a cursor has moved back.
    rewinds: Counter,
    active_tasks: Counter,
    done: Counter,
    work_or_done: Signal,
}

impl Scheduler {
    pub(super) fn new(len: usize) -> Self {
        Self {
            transactions: (0..len).map(|_| CachePadded::default()).collect(),
            next_execution: Counter::default(),
            next_validation: Counter::default(),
            first_wave: Counter::default(),
            aborts: Counter::default(),
            rewinds: Counter::default(),
            active_tasks: Counter::default(),
            done: Counter::default(),
            work_or_done: Signal::default(),
        }
    }

    /// Waits for a task. `None` means that the block is done.
    pub(super) fn next_task(&self) -> Option<Task> {
        while self.done.get() == 0 {
            let (may_validate, may_execute) = self.open_work();
            if !may_validate && !may_execute {
                self.finish_or_wait();
                continue;
            }
            self.active_tasks.add(1);
            let task = match may_validate {
                true => self.take_validation().and_then(|at| self.try_validate(at)),
                false => self.try_execute(self.next_execution.add(1)),
            };
            if let task @ Some(_) = self.keep_active(task) {
                return task;
            }
        }
        None
    }

    /// Whether the cursors allow a validation, and an execution.
    fn open_work(&self) -> (bool, bool) {
        let (validation, execution) = (self.next_validation.get(), self.next_execution.get());
        (
            validation < execution.min(self.first_wave.get()),
            execution < self.transactions.len(),
        )
    }

    /// Many workers may have seen the same opening, and must not push the cursor past the wave.
    fn take_validation(&self) -> Option<usize> {
        let step = |at: u64| (at < self.first_wave.get() as u64).then_some(at + 1);
        let taken = self.next_validation.0.fetch_update(SeqCst, SeqCst, step);
        taken.ok().map(|at| at as usize)
    }

    fn finish_or_wait(&self) {
        let (seen, rewinds) = (self.work_or_done.epoch(), self.rewinds.get());
        if self.open_work() != (false, false) {
            return;
        }
        let cursor = self.next_execution.get().min(self.next_validation.get());
        // A task may rewind a cursor and end between our reads of the cursors and of the count.
        // `rewinds` has then changed.
        let at_end = cursor >= self.transactions.len();
        if at_end && self.active_tasks.get() == 0 && self.rewinds.get() == rewinds {
            self.halt();
        } else if self.done.get() == 0 {
            // Whoever ends the last active task comes here too, and finds the block done.
            self.work_or_done.wait(seen);
        }
    }

    /// Whether another worker is busy beside the caller. It only feeds a count.
    pub(super) fn has_other_tasks(&self) -> bool {
        self.active_tasks.get() > 1
    }

    pub(super) fn halt(&self) {
        self.done.add(1);
        self.work_or_done.notify();
    }

    /// The caller's task is over, unless it goes on with another.
    fn keep_active(&self, task: Option<Task>) -> Option<Task> {
        if task.is_none() {
            self.active_tasks.add(-1);
        }
        task
    }

    fn try_execute(&self, transaction: usize) -> Option<Task> {
        let mut progress = self.transactions.get(transaction)?.lock();
        (progress.status == Status::Ready).then(|| {
            progress.status = Status::Executing;
            let number = progress.incarnation;
            Task::Execute(Incarnation {
                transaction,
                number,
            })
        })
    }

    fn try_validate(&self, transaction: usize) -> Option<Task> {
        let progress = self.transactions.get(transaction)?.lock();
        let number = progress.incarnation;
        (progress.status == Status::Executed).then_some(Task::Validate(Incarnation {
            transaction,
            number,
        }))
    }

    fn rewind(&self, cursor: &Counter, to: usize) {
        cursor.0.fetch_min(to as u64, SeqCst);
        self.rewinds.add(1);
        self.work_or_done.notify();
    }

    fn set_ready(&self, transaction: usize) {
        let mut progress = self.transactions[transaction].lock();
        assert_eq!(progress.status, Status::Aborting);
        progress.status = Status::Ready;
        progress.incarnation += 1;
    }

    /// Ends the task, to run it again once `blocker` has executed. `false` if it already has.
    pub(super) fn suspend(&self, transaction: usize, blocker: usize) -> bool {
        // The blocker is the lower of the two, so locks are always taken in rising order.
        let mut blocker = self.transactions[blocker].lock();
        if blocker.status == Status::Executed {
            return false;
        }
        self.transactions[transaction].lock().status = Status::Aborting;
        blocker.dependents.push(transaction);
        drop(blocker);
        self.keep_active(None);
        true
    }

    pub(super) fn finish_execution(&self, done: Incarnation, wrote_new_key: bool) -> Option<Task> {
        let dependents = {
            let mut progress = self.transactions[done.transaction].lock();
            assert_eq!(progress.status, Status::Executing);
            progress.status = Status::Executed;
            progress.executed_once = true;
            std::mem::take(&mut progress.dependents)
        };
        // Read after the status is set. If the cursor is still held behind this execution, it will
        // come to it, and every validation from here on will see its writes.
        let wave = self.first_wave.get();
        let is_ahead_of_cursor = wave <= done.transaction;
        if wave == done.transaction {
            self.advance_first_wave(done.transaction + 1);
        }
        (dependents.iter()).for_each(|&dependent| self.set_ready(dependent));
        if let Some(&lowest) = dependents.iter().min() {
            self.rewind(&self.next_execution, lowest);
        }
        if !is_ahead_of_cursor && self.next_validation.get() > done.transaction {
            if !wrote_new_key {
                return Some(Task::Validate(done));
            }
            self.rewind(&self.next_validation, done.transaction);
        }
        self.keep_active(None)
    }

    /// The mark moves before the next flag is read, and a finisher sets its flag before it reads the
    /// mark. So one of the two carries on from there.
    fn advance_first_wave(&self, mut mark: usize) {
        loop {
            self.first_wave.0.fetch_max(mark as u64, SeqCst);
            match self.transactions.get(mark) {
                Some(next) if next.lock().executed_once => mark += 1,
                _ => break,
            }
        }
        // Nobody waits while there are executions to hand out.
        if self.next_execution.get() >= self.transactions.len() {
            self.work_or_done.notify();
        }
    }

    fn lift_hold_if_contended(&self) {
        let (wave, len) = (self.first_wave.get(), self.transactions.len());
        if wave < len && self.aborts.add(1) > TOLERATED_ABORTS + wave / EVENTS_AN_ABORT {
            self.first_wave.0.fetch_max(len as u64, SeqCst);
        }
    }

    /// Of several failed validations of one incarnation, only the first aborts it.
    pub(super) fn try_abort(&self, stale: Incarnation) -> bool {
        let mut progress = self.transactions[stale.transaction].lock();
        let first = progress.status == Status::Executed && progress.incarnation == stale.number;
        if first {
            progress.status = Status::Aborting;
        }
        first
    }

    pub(super) fn finish_validation(&self, transaction: usize, aborted: bool) -> Option<Task> {
        let mut again = None;
        if aborted {
            self.set_ready(transaction);
            self.lift_hold_if_contended();
            self.rewind(&self.next_validation, transaction + 1);
            if self.next_execution.get() > transaction {
                again = self.try_execute(transaction);
            }
        }
        self.keep_active(again)
    }
}
