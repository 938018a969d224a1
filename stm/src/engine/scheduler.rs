//! Hands out a parallel phase's tasks: commit the oldest chunk, deliver, redo, or pull another.
//!
//! It holds chunks of any type `C` and never looks inside. It does no I/O and takes no lock.
//!
//! **Why it never stalls.** A chunk waits only for an earlier one, which releases it when it
//! finishes an attempt or commits. So the chunk whose turn it is never waits: a worker has it, or
//! it is ready or stale, and each of those is a task.

use std::collections::{BTreeSet, VecDeque};

use super::version_table::Blocker;

/// After this many attempts an event waits for its turn, so that re-runs stay bounded.
const MAX_ATTEMPTS: u8 = 8;

pub(super) enum Task<C> {
    Pull,
    /// Make another attempt.
    Redo(C),
    /// It is this chunk's turn.
    Commit(C),
    Deliver(C),
}

/// ```text
///            ┌─► Waiting ─► Stale ─► Away      only while forwarding or throttling
/// pull ─► Away ─► Ready ──────┘
///            │      └─► Away
///            └───────────┴─► commit ─► Away ─► Encoded ─► Away ─► deliver
/// ```
/// A sink without an encoder is served within the commit.
#[derive(Default)]
enum Status<C> {
    /// A worker has it.
    #[default]
    Away,
    Ready(C),
    /// For an earlier event to finish an attempt.
    Waiting(C),
    Stale(C),
    Encoded(C),
}

struct Slot<C> {
    status: Status<C>,
    attempts: u8,
    /// Its writes are published, and no other attempt is due that would retract them.
    published: bool,
    /// The attempt that a worker is making has read something stale.
    doomed: bool,
    waiters: Vec<u64>,
}

pub(super) struct Scheduler<C> {
    /// The ticket whose turn it is to commit.
    turn: u64,
    /// The oldest undelivered ticket, which is the first of `slots`.
    first: u64,
    /// Undelivered chunks and pulls under way.
    in_flight: usize,
    slots: VecDeque<Slot<C>>,
    stale: BTreeSet<u64>,
}

impl<C> Scheduler<C> {
    pub(super) fn new(first: u64) -> Self {
        Self {
            turn: first,
            first,
            in_flight: 0,
            slots: VecDeque::new(),
            stale: BTreeSet::new(),
        }
    }

    pub(super) fn turn(&self) -> u64 {
        self.turn
    }

    pub(super) fn is_drained(&self) -> bool {
        self.in_flight == 0
    }

    /// Slots are made on first mention: a chunk that its puller commits never needs one.
    fn slot(&mut self, ticket: u64) -> &mut Slot<C> {
        let place = (ticket - self.first) as usize;
        if place >= self.slots.len() {
            self.slots.resize_with(place + 1, || Slot {
                status: Status::Away,
                attempts: 0,
                published: false,
                doomed: false,
                waiters: Vec::new(),
            });
        }
        &mut self.slots[place]
    }

    fn status(&self, ticket: u64) -> Option<&Status<C>> {
        Some(&self.slots.get((ticket - self.first) as usize)?.status)
    }

    fn leave(&mut self, ticket: u64, status: Status<C>) {
        let before = std::mem::replace(&mut self.slot(ticket).status, status);
        assert!(matches!(before, Status::Away), "two chunks have one ticket");
    }

    fn take(&mut self, ticket: u64) -> C {
        match std::mem::take(&mut self.slot(ticket).status) {
            Status::Away => unreachable!("a worker has this chunk already"),
            Status::Ready(chunk)
            | Status::Waiting(chunk)
            | Status::Stale(chunk)
            | Status::Encoded(chunk) => chunk,
        }
    }

    fn is_ready(&self, ticket: u64) -> bool {
        matches!(self.status(ticket), Some(Status::Ready(_)))
    }

    fn can_deliver(&self) -> bool {
        matches!(self.status(self.first), Some(Status::Encoded(_)))
    }

    /// At most how many tasks there are, with room for `horizon` chunks.
    pub(super) fn tasks(&self, horizon: usize) -> usize {
        usize::from(self.is_ready(self.turn))
            + usize::from(self.can_deliver())
            + self.stale.len()
            + horizon.saturating_sub(self.in_flight)
    }

    /// The most urgent task. A pull comes last, since it may block.
    pub(super) fn next_task(&mut self, horizon: usize) -> Option<Task<C>> {
        if self.is_ready(self.turn) {
            return Some(Task::Commit(self.take(self.turn)));
        }
        if self.can_deliver() {
            return Some(Task::Deliver(self.take(self.first)));
        }
        if let Some(ticket) = self.stale.pop_first() {
            self.slot(ticket).doomed = false;
            return Some(Task::Redo(self.take(ticket)));
        }
        (self.in_flight < horizon).then(|| {
            self.in_flight += 1;
            Task::Pull
        })
    }

    /// The ready chunks that directly follow the turn, for its holder to commit in the same go.
    pub(super) fn followers(&mut self) -> impl Iterator<Item = C> {
        (self.turn + 1..).map_while(|ticket| self.is_ready(ticket).then(|| self.take(ticket)))
    }

    /// One of the [followers](Self::followers) was not committed after all.
    pub(super) fn give_back(&mut self, ticket: u64, chunk: C) {
        self.ready(ticket, chunk);
        if self.slot(ticket).doomed {
            self.invalidate(ticket);
        }
    }

    /// A pull brought no chunk to commit.
    pub(super) fn pulled_nothing(&mut self) {
        self.in_flight -= 1;
    }

    /// The chunk has nothing more to do before its turn.
    pub(super) fn ready(&mut self, ticket: u64, chunk: C) {
        self.leave(ticket, Status::Ready(chunk));
    }

    /// The blocker may have published since the chunk met its mark. Then there is no wait.
    pub(super) fn blocked(&mut self, ticket: u64, chunk: C, Blocker(blocker): Blocker) {
        if blocker < self.turn || self.slot(blocker).published {
            return self.redo(ticket, chunk);
        }
        self.slot(blocker).waiters.push(ticket);
        self.leave(ticket, Status::Waiting(chunk));
    }

    /// The chunk has finished an attempt, and published its writes.
    pub(super) fn attempted(&mut self, ticket: u64, chunk: C) {
        let slot = self.slot(ticket);
        slot.attempts += 1;
        if slot.doomed && slot.attempts < MAX_ATTEMPTS {
            return self.redo(ticket, chunk);
        }
        slot.published = true;
        self.ready(ticket, chunk);
        self.release_waiters(ticket);
    }

    fn redo(&mut self, ticket: u64, chunk: C) {
        self.slot(ticket).published = false;
        self.leave(ticket, Status::Stale(chunk));
        self.stale.insert(ticket);
    }

    /// The event has read something stale. One that is out of attempts stays ready, fails
    /// validation in its turn, and runs in place. So does one of which the news comes too late.
    pub(super) fn invalidate(&mut self, ticket: u64) {
        if ticket < self.turn {
            return;
        }
        let slot = self.slot(ticket);
        slot.doomed = true;
        if matches!(slot.status, Status::Ready(_)) && slot.attempts < MAX_ATTEMPTS {
            let chunk = self.take(ticket);
            self.redo(ticket, chunk);
        }
    }

    fn release_waiters(&mut self, blocker: u64) {
        let slot = self.slots.get_mut((blocker - self.first) as usize);
        for ticket in slot.map_or(Vec::new(), |slot| std::mem::take(&mut slot.waiters)) {
            let chunk = self.take(ticket);
            self.redo(ticket, chunk);
        }
    }

    /// The chunk whose turn it was has taken effect.
    pub(super) fn committed(&mut self) {
        self.release_waiters(self.turn);
        self.turn += 1;
    }

    pub(super) fn encoded(&mut self, ticket: u64, chunk: C) {
        self.leave(ticket, Status::Encoded(chunk));
    }

    pub(super) fn delivered(&mut self) {
        self.slots.pop_front();
        self.first += 1;
        self.in_flight -= 1;
    }
}
