//! Hands a crew its tasks: commit the oldest chunk, deliver, redo, or pull another.
//!
//! It holds parcels of any type `P` and never looks inside. It does no I/O and takes no lock.

use std::collections::{BTreeSet, VecDeque};

use super::board::{Blocker, Board};

/// After this many attempts an event waits for its turn, so that re-runs stay bounded.
const MAX_ATTEMPTS: u8 = 8;

pub(super) enum Task<P> {
    Pull,
    /// Make another attempt.
    Redo(P),
    /// It is this parcel's turn.
    Commit(P),
    Deliver(P),
}

/// ```text
///            ┌─► Waiting ─► Stale ─► Away      only while forwarding
/// pull ─► Away ─► Ready ──────┘
///            │      └─► Away
///            └───────────┴─► commit ─► Away ─► Encoded ─► Away ─► deliver
/// ```
/// A sink without an encoder is served within the commit.
#[derive(Default)]
enum Place<P> {
    /// A worker has it.
    #[default]
    Away,
    Ready(P),
    /// For an earlier event to settle.
    Waiting(P),
    Stale(P),
    Encoded(P),
}

struct Slot<P> {
    place: Place<P>,
    attempts: u8,
    waiters: Vec<u64>,
}

pub(super) struct Scheduler<'p, P> {
    /// The ticket whose turn it is to commit.
    turn: u64,
    /// The oldest undelivered ticket, which is the first of `slots`.
    first: u64,
    /// Undelivered chunks and pulls under way.
    in_flight: usize,
    slots: VecDeque<Slot<P>>,
    stale: BTreeSet<u64>,
    pub(super) board: Option<Box<Board<'p>>>,
}

impl<'p, P> Scheduler<'p, P> {
    pub(super) fn new(first: u64, board: Option<Board<'p>>) -> Self {
        Self {
            turn: first,
            first,
            in_flight: 0,
            slots: VecDeque::new(),
            stale: BTreeSet::new(),
            board: board.map(Box::new),
        }
    }

    pub(super) fn turn(&self) -> u64 {
        self.turn
    }

    pub(super) fn is_drained(&self) -> bool {
        self.in_flight == 0
    }

    /// Slots are made on first mention: a chunk that its puller commits never needs one.
    fn slot(&mut self, ticket: u64) -> &mut Slot<P> {
        let place = (ticket - self.first) as usize;
        if place >= self.slots.len() {
            self.slots.resize_with(place + 1, || Slot {
                place: Place::Away,
                attempts: 0,
                waiters: Vec::new(),
            });
        }
        &mut self.slots[place]
    }

    fn place(&self, ticket: u64) -> Option<&Place<P>> {
        Some(&self.slots.get((ticket - self.first) as usize)?.place)
    }

    fn leave(&mut self, ticket: u64, place: Place<P>) {
        let before = std::mem::replace(&mut self.slot(ticket).place, place);
        assert!(matches!(before, Place::Away), "two parcels have one ticket");
    }

    fn take(&mut self, ticket: u64) -> P {
        match std::mem::take(&mut self.slot(ticket).place) {
            Place::Away => unreachable!("a worker has this parcel already"),
            Place::Ready(parcel)
            | Place::Waiting(parcel)
            | Place::Stale(parcel)
            | Place::Encoded(parcel) => parcel,
        }
    }

    fn can_commit(&self) -> bool {
        matches!(self.place(self.turn), Some(Place::Ready(_)))
    }

    fn can_deliver(&self) -> bool {
        matches!(self.place(self.first), Some(Place::Encoded(_)))
    }

    /// At most how many tasks there are, with room for `horizon` chunks.
    pub(super) fn tasks(&self, horizon: usize) -> usize {
        usize::from(self.can_commit())
            + usize::from(self.can_deliver())
            + self.stale.len()
            + horizon.saturating_sub(self.in_flight)
    }

    /// The most urgent task. A pull comes last, since it may block.
    pub(super) fn next_task(&mut self, horizon: usize) -> Option<Task<P>> {
        if self.can_commit() {
            return Some(Task::Commit(self.take(self.turn)));
        }
        if self.can_deliver() {
            return Some(Task::Deliver(self.take(self.first)));
        }
        while let Some(ticket) = self.stale.pop_first() {
            let parcel = self.take(ticket);
            match self
                .board
                .as_mut()
                .map_or(Ok(()), |board| board.begin(ticket))
            {
                Ok(()) => return Some(Task::Redo(parcel)),
                Err(blocker) => self.blocked(ticket, parcel, blocker),
            }
        }
        (self.in_flight < horizon).then(|| {
            self.in_flight += 1;
            Task::Pull
        })
    }

    /// A pull brought no chunk to commit.
    pub(super) fn pulled_nothing(&mut self) {
        self.in_flight -= 1;
    }

    /// The parcel has nothing more to do before its turn.
    pub(super) fn ready(&mut self, ticket: u64, parcel: P) {
        self.leave(ticket, Place::Ready(parcel));
    }

    pub(super) fn blocked(&mut self, ticket: u64, parcel: P, Blocker(blocker): Blocker) {
        if (self.board.as_ref()).is_some_and(|board| !board.is_settled(blocker)) {
            self.slot(blocker).waiters.push(ticket);
            self.leave(ticket, Place::Waiting(parcel));
        } else {
            self.redo(ticket, parcel);
        }
    }

    /// An attempt was posted on the board.
    pub(super) fn published(&mut self, ticket: u64, parcel: P, settled: bool) {
        self.slot(ticket).attempts += 1;
        self.ready(ticket, parcel);
        self.redo_spoiled();
        match settled {
            true => self.release_waiters(ticket),
            false => self.spoil(ticket),
        }
    }

    fn redo(&mut self, ticket: u64, parcel: P) {
        self.leave(ticket, Place::Stale(parcel));
        self.stale.insert(ticket);
    }

    /// One that is running learns of it when it publishes. One out of attempts stays ready, fails
    /// validation in its turn, and runs in place.
    fn spoil(&mut self, ticket: u64) {
        let slot = self.slot(ticket);
        if matches!(slot.place, Place::Ready(_)) && slot.attempts < MAX_ATTEMPTS {
            let parcel = self.take(ticket);
            self.redo(ticket, parcel);
        }
    }

    fn redo_spoiled(&mut self) {
        while let Some(ticket) = self.board.as_mut().and_then(|board| board.spoiled.pop()) {
            self.spoil(ticket);
        }
    }

    fn release_waiters(&mut self, blocker: u64) {
        for ticket in std::mem::take(&mut self.slot(blocker).waiters) {
            let parcel = self.take(ticket);
            self.redo(ticket, parcel);
        }
    }

    /// The chunk whose turn it was has taken effect, `repaired` or as attempted.
    pub(super) fn committed(&mut self, repaired: bool) {
        if let Some(board) = &mut self.board {
            board.retire(repaired);
            self.redo_spoiled();
            self.release_waiters(self.turn);
        }
        self.turn += 1;
    }

    pub(super) fn encoded(&mut self, ticket: u64, parcel: P) {
        self.leave(ticket, Place::Encoded(parcel));
    }

    pub(super) fn delivered(&mut self) {
        self.slots.pop_front();
        self.first += 1;
        self.in_flight -= 1;
    }
}
