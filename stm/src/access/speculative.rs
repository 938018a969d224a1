//! Runs events into a [`Transaction`], leaving the state as it is.
//!
//! For each key that an event reads before it has put it, the log says what the key must hold just
//! before the event. That is so wherever the value came from: the state, an overlay, or an earlier
//! event of the transaction. So validation needs nothing but the state, and each event of a
//! transaction stands or falls alone. A roll-back drops writes and keeps reads, which decided it.

use std::any::Any;

use super::backend::{Backend, Confinement, Edit, Isolation, add_word_now, check_promise, sum};
use super::sums::PrivateSums;
use super::transaction::{Outcome, Read, Transaction};
use crate::error::describe_panic;
use crate::runtime;
use crate::state::{
    Address, BorrowedKey, Delta, KeyRef, MISSING, NO_PLACE, Part, Ref, Slot, State, Tokens,
    Version, Versioned, from_word, to_word,
};
use crate::sync::{MutexGuard, Ordering};

/// Versions that lie between a transaction's own writes and the state, such as those of earlier
/// events that have finished but not committed.
pub trait Overlay {
    /// Answers a read that the transaction's own writes don't.
    fn read(&mut self, key: KeyRef<'_>) -> Seen;

    /// Asked every 16,384 accesses of one event, and every 256 deep in the stack. It may be
    /// looping or recursing on a state that never exists sequentially. `false` interrupts it.
    fn may_continue(&mut self) -> bool;

    /// Whether adds may wait for [`Transaction::commit`]. If not, each is a read and a put, and so
    /// shows in [`Transaction::writes`].
    fn defers_adds(&self) -> bool {
        false
    }
}

/// An [`Overlay`]'s answer to a read.
#[derive(Debug)]
#[non_exhaustive]
pub enum Seen {
    /// Read the state.
    State,
    /// Read this.
    Version(Version),
    /// End the attempt as [`Outcome::Interrupted`].
    Interrupt,
}

/// The payload that unwinds an interrupted attempt.
struct Interrupted;

const ACCESSES_BETWEEN_CHECKS: u32 = 1 << 8;
/// A loop is suspect after so many checks, and a recursion once it has used so much stack.
const CHECKS_BETWEEN_QUESTIONS: u32 = 1 << 6;
const SUSPECT_STACK_BYTES: usize = 64 << 10;

/// No write draws this token, so a read that saw it never stands.
const UNKNOWN: u64 = u64::MAX;

/// What a transaction's own writes say of one key.
#[derive(Default)]
struct Buffered {
    /// The place of the newest put.
    put: Option<usize>,
    /// The sums of the adds after it: by earlier events, and by the running one.
    earlier_adds: Option<i64>,
    own_adds: Option<i64>,
}

/// Where a read finds a key that is not a word.
enum Origin<V> {
    /// The read is yet to be logged.
    State,
    /// The put at this place.
    Buffer(usize),
    Elsewhere(Option<Ref<V>>),
}

/// What an edit works on.
struct Draft<V> {
    /// The place of the event's own put, which nobody else has seen, and so needs no copy.
    own_put: Option<usize>,
    copy: Option<Ref<V>>,
}

/// An access of a map takes a lock and writes a log, beside which a call is nothing. So only the
/// operator's closure is compiled into the operator, and the rest once for each type of table.
pub struct Speculative<'a> {
    state: &'a State,
    transaction: &'a mut Transaction,
    overlay: Option<&'a mut dyn Overlay>,
    tokens: &'a mut Tokens,
    /// If given, adds go here and not into the transaction.
    sums: Option<&'a mut PrivateSums>,
    pub(crate) confinement: Confinement,
    /// Where the running event's writes start, and its private adds.
    first_write: usize,
    first_add: usize,
    accesses_left: u32,
    checks: u32,
    stack_start: usize,
    undoable: bool,
    has_adds: bool,
    overflowed: bool,
}

impl<'a> Speculative<'a> {
    pub(crate) fn new(
        state: &'a State,
        transaction: &'a mut Transaction,
        overlay: Option<&'a mut dyn Overlay>,
        tokens: &'a mut Tokens,
    ) -> Self {
        Self {
            state,
            first_write: transaction.writes.len(),
            transaction,
            overlay,
            tokens,
            sums: None,
            confinement: Confinement::default(),
            first_add: 0,
            accesses_left: ACCESSES_BETWEEN_CHECKS,
            checks: 0,
            stack_start: stack_position(),
            undoable: true,
            has_adds: false,
            overflowed: false,
        }
    }

    /// No event sees these adds, not even its own. So one that reads their table must not stand.
    /// A read of its own put would go unlogged, so after a put its adds are buffered as ever.
    pub(crate) fn adding_to(self, sums: &'a mut PrivateSums) -> Self {
        Self {
            first_add: sums.log.len(),
            sums: Some(sums),
            ..self
        }
    }

    #[inline(always)]
    fn private_adds(&self) -> usize {
        self.sums.as_ref().map_or(0, |sums| sums.log.len())
    }

    #[inline(always)]
    pub(crate) fn close_attempt(&mut self, outcome: Outcome, outputs: usize, effort: u64) {
        let has_adds = std::mem::take(&mut self.has_adds);
        (self.transaction).close_attempt(outcome, outputs, effort, has_adds);
        (self.first_write, self.first_add) = (self.transaction.writes.len(), self.private_adds());
        (self.accesses_left, self.checks) = (ACCESSES_BETWEEN_CHECKS, 0);
    }

    /// Learns that no event will be rolled back once it has written.
    #[inline(always)]
    pub(crate) fn forgo_undo(&mut self) {
        self.undoable = false;
    }

    /// Ends an attempt that unwound, which keeps its reads and nothing else.
    #[cold]
    pub(crate) fn abandon_attempt(&mut self, payload: Box<dyn Any + Send>, effort: u64) {
        self.transaction.writes.truncate(self.first_write);
        if payload.is::<Interrupted>() {
            return self.close_attempt(Outcome::Interrupted, 0, effort);
        }
        self.transaction.panic_message = describe_panic(&*payload);
        self.close_attempt(Outcome::Panicked, 0, effort);
    }

    #[cold]
    fn check_runaway(&mut self) {
        self.checks = (self.checks + 1) % CHECKS_BETWEEN_QUESTIONS;
        let suspect =
            self.checks == 0 || self.stack_start.abs_diff(stack_position()) > SUSPECT_STACK_BYTES;
        if suspect && !(self.overlay.as_mut()).is_some_and(|overlay| overlay.may_continue()) {
            interrupt();
        }
        self.accesses_left = ACCESSES_BETWEEN_CHECKS;
    }

    #[inline(always)]
    fn admit_word(&mut self, at: Address) {
        self.confinement.check_word(at, || &self.state.tables);
        self.tick();
    }

    #[inline(always)]
    fn admit<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(&mut self, slot: Slot<'_, P, Q>) {
        self.confinement.check(slot, || &self.state.tables);
        self.tick();
    }

    #[inline(always)]
    fn reads_state_directly(&self, at: Address) -> bool {
        self.overlay.is_none() && !self.transaction.writes.may_hold(at)
    }

    #[inline(always)]
    fn log_read(&mut self, address: Address, token: u64) {
        self.log_read_at(address, NO_PLACE, token);
    }

    #[inline(always)]
    fn log_read_at(&mut self, address: Address, place: u32, token: u64) {
        self.transaction.reads.push(Read {
            address,
            token,
            place,
        });
    }

    /// `places` are those of the key's writes, the newest first.
    #[inline]
    fn buffered(&self, places: impl Iterator<Item = usize>) -> Buffered {
        let mut buffered = Buffered::default();
        for place in places {
            let Some(delta) = self.transaction.writes.delta(place) else {
                buffered.put = Some(place);
                break;
            };
            let sum = match place >= self.first_write {
                true => &mut buffered.own_adds,
                false => &mut buffered.earlier_adds,
            };
            *sum = Some(delta.amount.wrapping_add(sum.unwrap_or(0)));
        }
        buffered
    }

    /// Whether the running event made the put at `place`, so that it reads nothing of others.
    #[inline]
    fn is_own_put(&self, place: usize) -> bool {
        place >= self.first_write && self.transaction.writes.delta(place).is_none()
    }

    fn ask_overlay(&mut self, key: KeyRef<'_>) -> Option<Version> {
        match self.overlay.as_mut()?.read(key) {
            Seen::State => None,
            Seen::Version(version) => Some(version),
            Seen::Interrupt => interrupt(),
        }
    }

    /// Reads a word through the buffered writes and the overlay. Unless the event itself put the
    /// word, it logs what the word must hold just before the event.
    #[inline(never)]
    fn resolve_word(&mut self, at: Address) -> u64 {
        let buffered = self.buffered(self.transaction.writes.places_at(at));
        let base = match buffered.put {
            Some(place) if self.is_own_put(place) => return self.transaction.writes.bits(place),
            Some(place) => self.transaction.writes.bits(place),
            None => {
                let key = KeyRef {
                    address: at,
                    exact: None,
                };
                (self
                    .ask_overlay(key)
                    .unwrap_or_else(|| self.state.load(key)))
                .bits()
            }
        };
        let before_event = base.wrapping_add_signed(buffered.earlier_adds.unwrap_or(0));
        self.log_read(at, before_event);
        before_event.wrapping_add_signed(buffered.own_adds.unwrap_or(0))
    }

    /// Like [`Self::resolve_word`], for any other key.
    #[inline(never)]
    fn resolve<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Origin<P::Value> {
        let buffered = self.buffered(self.transaction.writes.places(slot));
        let has_adds = buffered.earlier_adds.or(buffered.own_adds).is_some();
        let base = match buffered.put {
            Some(place) if self.is_own_put(place) => return Origin::Buffer(place),
            Some(place) if !has_adds => {
                let token = token_of(self.transaction.writes.written::<P>(place).as_ref());
                self.log_read(slot.address, token);
                return Origin::Buffer(place);
            }
            Some(place) => self.transaction.writes.written::<P>(place).clone(),
            None if self.overlay.is_none() && !has_adds => return Origin::State,
            None => match slot.erased(|key| self.ask_overlay(key)) {
                Some(version) => version.typed(),
                None if has_adds => slot.erased(|key| self.state.load(key)).typed(),
                None => return Origin::State,
            },
        };
        // In a map, an add gets its token only when it commits.
        let token = buffered
            .earlier_adds
            .map_or(token_of(base.as_ref()), |_| UNKNOWN);
        self.log_read(slot.address, token);
        let base = base.map(|base| base.value);
        if !has_adds {
            return Origin::Elsewhere(base);
        }
        let sum = (base.as_deref().map_or(0, to_word))
            .wrapping_add_signed(buffered.earlier_adds.unwrap_or(0))
            .wrapping_add_signed(buffered.own_adds.unwrap_or(0));
        Origin::Elsewhere(Some(Ref::new(from_word(sum))))
    }

    /// Reads a key that is not a word. Its value then lies in `origin`, or behind `lock`, under
    /// which its token was logged too, so that the two belong together.
    #[inline(always)]
    fn find_inline<'v, P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &'v mut self,
        slot: Slot<'_, P, Q>,
        origin: &'v mut Origin<P::Value>,
        lock: &'v mut Option<MutexGuard<'a, P>>,
    ) -> Option<&'v mut Ref<P::Value>> {
        self.admit(slot);
        let at = slot.address;
        if !self.reads_state_directly(at) {
            *origin = self.resolve(slot);
        }
        match origin {
            Origin::State => {
                let store = self.state.tables[at.table as usize].typed::<P>();
                let part = lock.insert(store.lock(at.hash, false));
                let place = part.find(at.hash, slot.key);
                let found = place.map(|place| part.at(place));
                let place = place.map_or(NO_PLACE, |place| place as u32);
                self.log_read_at(at, place, token_of(found.as_deref()));
                Some(&mut found?.value)
            }
            Origin::Buffer(place) => {
                Some(&mut self.transaction.writes.written::<P>(*place).as_mut()?.value)
            }
            Origin::Elsewhere(value) => value.as_mut(),
        }
    }

    #[inline(never)]
    fn find<'v, P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &'v mut self,
        slot: Slot<'_, P, Q>,
        origin: &'v mut Origin<P::Value>,
        lock: &'v mut Option<MutexGuard<'a, P>>,
    ) -> Option<&'v mut Ref<P::Value>> {
        self.find_inline(slot, origin, lock)
    }

    #[inline(never)]
    fn buffer_put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<Ref<P::Value>>,
    ) {
        self.admit(slot);
        let token = self.tokens.fresh();
        let written = value.map(|value| Versioned { token, value });
        // An edit follows a read of its key, and so do most puts, soon.
        let mut latest = self.transaction.reads.iter().rev().take(4);
        let read = latest.find(|read| read.address == slot.address);
        let place = read.map_or(NO_PLACE, |read| read.place);
        self.transaction.writes.put(slot, place, written);
    }

    /// Only the event's first change of a value copies it, and only that one draws a token.
    #[inline(never)]
    fn begin_edit<'v, P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &'v mut self,
        slot: Slot<'_, P, Q>,
        draft: &'v mut Draft<P::Value>,
    ) -> Option<&'v mut P::Value> {
        let newest = (self.has_written()).then(|| self.transaction.writes.places(slot).next());
        draft.own_put = newest.flatten().filter(|&place| self.is_own_put(place));
        let value = match draft.own_put {
            Some(place) => {
                self.tick();
                &mut self.transaction.writes.written::<P>(place).as_mut()?.value
            }
            None => {
                let spare = self.transaction.writes.spare::<P>(slot.address.table);
                let (mut origin, mut lock) = (Origin::State, None);
                let value = self.find_inline(slot, &mut origin, &mut lock)?;
                let _held = runtime::hold_real_lock();
                draft.copy.insert(Ref::copy_of(&**value, spare))
            }
        };
        Some(Ref::make_mut(value))
    }

    #[inline]
    fn end_edit<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        draft: Draft<P::Value>,
        outcome: Edit<P::Value>,
    ) {
        let new = match (outcome, draft.own_put) {
            (Edit::Keep, _) if draft.copy.is_none() => return,
            (Edit::Keep, _) => draft.copy,
            (Edit::Insert(value), _) => Some(Ref::new(value)),
            (Edit::Remove, None) => None,
            (Edit::Remove, Some(place)) => {
                return *self.transaction.writes.written::<P>(place) = None;
            }
        };
        self.buffer_put(slot, new);
    }

    /// Leaves an add for the commit if it may, and says whether it did.
    #[inline]
    pub(super) fn defer_word(&mut self, at: Address, delta: Delta) -> bool {
        self.admit_word(at);
        if let Some(sums) = &mut self.sums
            && self.transaction.writes.len() == self.first_write
        {
            sums.add_word(self.state, at, delta);
            return true;
        }
        let newest = self.transaction.writes.places_at(at).next();
        (self
            .may_defer(newest)
            .then(|| self.transaction.writes.add_word(at, delta)))
        .is_some()
    }

    /// Like [`Self::defer_word`], for any other key.
    #[inline(always)]
    pub(super) fn defer<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) -> bool {
        self.admit(slot);
        let has_put = self.transaction.writes.len() > self.first_write;
        let Some(sums) = self.sums.as_mut().filter(|_| !has_put) else {
            return self.buffer_add(slot, delta);
        };
        sums.add(self.state, slot, delta);
        true
    }

    #[inline(never)]
    fn buffer_add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) -> bool {
        let newest = self.transaction.writes.places(slot).next();
        (self
            .may_defer(newest)
            .then(|| self.transaction.writes.add(slot, delta)))
        .is_some()
    }

    /// Whether an add may wait for the commit, given the place of the key's newest write. After the
    /// event's own put it may not: the commit applies an attempt's adds before its puts.
    fn may_defer(&mut self, newest: Option<usize>) -> bool {
        let deferred = !newest.is_some_and(|place| self.is_own_put(place))
            && (self.overlay.as_ref()).is_none_or(|overlay| overlay.defers_adds());
        self.has_adds |= deferred;
        deferred
    }
}

#[inline(always)]
fn token_of<V>(versioned: Option<&Versioned<V>>) -> u64 {
    versioned.map_or(MISSING, |versioned| versioned.token)
}

#[inline(always)]
fn stack_position() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

#[cold]
fn interrupt() -> ! {
    runtime::note_interruption();
    std::panic::resume_unwind(Box::new(Interrupted))
}

impl Backend for Speculative<'_> {
    #[inline(always)]
    fn get_word(&mut self, at: Address) -> u64 {
        self.admit_word(at);
        if !self.reads_state_directly(at) {
            return self.resolve_word(at);
        }
        let bits = self.state.word(at, false).load(Ordering::Relaxed);
        self.log_read(at, bits);
        bits
    }

    #[inline(always)]
    fn put_word(&mut self, at: Address, bits: u64) {
        self.admit_word(at);
        self.transaction.writes.put_word(at, bits);
    }

    #[inline]
    fn add_word(&mut self, at: Address, delta: Delta) {
        if !self.defer_word(at, delta) {
            self.overflowed |= add_word_now(self, at, delta);
        }
    }

    #[inline]
    fn read<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        look: impl FnOnce(&mut Ref<P::Value>) -> R,
    ) -> Option<R> {
        let (mut origin, mut lock) = (Origin::State, None);
        let value = self.find(slot, &mut origin, &mut lock)?;
        let _held = runtime::hold_real_lock();
        Some(look(value))
    }

    #[inline]
    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    ) {
        self.buffer_put(slot, value.map(Ref::new));
    }

    #[inline]
    fn edit<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        edit: impl FnOnce(Option<&mut P::Value>) -> (Edit<P::Value>, R),
    ) -> R {
        let mut draft = Draft {
            own_put: None,
            copy: None,
        };
        let (outcome, result) = edit(self.begin_edit(slot, &mut draft));
        self.end_edit(slot, draft, outcome);
        result
    }

    #[inline]
    fn take<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>> {
        let value = self.read(slot, Ref::share)?;
        self.put(slot, None);
        Some(value)
    }

    #[inline(always)]
    fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        if !self.defer(slot, delta) {
            self.overflowed |= self.edit(slot, |value| sum(value, delta));
        }
    }
}

impl Isolation for Speculative<'_> {
    fn confinement(&mut self) -> &mut Option<u64> {
        &mut self.confinement.0
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }

    #[inline]
    fn overflowed(&self) -> bool {
        self.overflowed
    }

    #[inline]
    fn has_written(&self) -> bool {
        self.transaction.writes.len() > self.first_write || self.private_adds() > self.first_add
    }

    fn can_undo(&self) -> bool {
        self.undoable
    }

    fn roll_back(&mut self) {
        check_promise(self);
        self.transaction.writes.truncate(self.first_write);
        if let Some(sums) = &mut self.sums {
            sums.log.truncate(self.first_add);
        }
        self.overflowed = false;
    }

    #[inline(always)]
    fn tick(&mut self) {
        self.accesses_left -= 1;
        if self.accesses_left == 0 {
            self.check_runaway();
        }
    }
}
