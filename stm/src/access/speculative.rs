//! Runs events into a [`Transaction`], leaving the state as it is.

use super::transaction::{Outcome, Read, Transaction};
use super::write_buffer::Change;
use super::{Backend, Isolation, add_now, add_word_now};
use crate::runtime::{self, Cost};
use crate::state::{Address, Delta, KeyRef, MISSING, Part, Ref, Slot, State, Tokens, Version};
use crate::sync::Ordering;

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
pub(crate) struct Interrupted;

const ACCESSES_BETWEEN_CHECKS: u32 = 1 << 8;
/// A loop is suspect after so many checks, and a recursion once it has used so much stack.
const CHECKS_BETWEEN_QUESTIONS: u32 = 1 << 6;
const SUSPECT_STACK_BYTES: usize = 64 << 10;

/// No write draws this token, so a read that saw it never stands.
const UNKNOWN: u64 = u64::MAX;

pub(crate) struct Speculative<'a, 'o> {
    state: &'a State,
    transaction: &'a mut Transaction,
    overlay: Option<&'a mut (dyn Overlay + 'o)>,
    tokens: &'a mut Tokens,
    /// Where the running event's writes start.
    first_write: usize,
    accesses_left: u32,
    checks: u32,
    stack_start: usize,
    has_adds: bool,
    overflowed: bool,
}

impl<'a, 'o> Speculative<'a, 'o> {
    pub(crate) fn new(
        state: &'a State,
        transaction: &'a mut Transaction,
        overlay: Option<&'a mut (dyn Overlay + 'o)>,
        tokens: &'a mut Tokens,
    ) -> Self {
        Self {
            state,
            first_write: transaction.writes.len(),
            transaction,
            overlay,
            tokens,
            accesses_left: ACCESSES_BETWEEN_CHECKS,
            checks: 0,
            stack_start: stack_position(),
            has_adds: false,
            overflowed: false,
        }
    }

    #[inline(always)]
    pub(crate) fn close_attempt(&mut self, outcome: Outcome, outputs: usize, effort: u64) {
        let has_adds = std::mem::take(&mut self.has_adds);
        (self.transaction).close_attempt(outcome, outputs, effort, has_adds);
        self.first_write = self.transaction.writes.len();
        (self.accesses_left, self.checks) = (ACCESSES_BETWEEN_CHECKS, 0);
    }

    pub(crate) fn note_panic(&mut self, message: String) {
        self.transaction.note_panic(message);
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
    fn reads_state_directly(&self, at: Address) -> bool {
        self.overlay.is_none() && !self.transaction.writes.may_hold(at)
    }

    #[inline(always)]
    fn log_read(&mut self, address: Address, token: u64) {
        self.transaction.reads.push(Read { address, token });
    }

    /// Reads through the buffered writes and the overlay. Unless the event itself put the key, it
    /// logs what the key must hold just before the event.
    #[inline(never)]
    fn resolve(&mut self, key: KeyRef<'_>) -> Version {
        runtime::charge(Cost::Lookup);
        let (mut own_adds, mut earlier_adds) = (None, None);
        let mut buffered = None;
        for (place, change) in self.transaction.writes.changes(key) {
            let own = place >= self.first_write;
            match change {
                Change::Put(version) if own => return version,
                Change::Put(version) => {
                    buffered = Some(version);
                    break;
                }
                Change::Add(delta) => {
                    let sum = if own {
                        &mut own_adds
                    } else {
                        &mut earlier_adds
                    };
                    *sum = Some(delta.amount.wrapping_add(sum.unwrap_or(0)));
                }
            }
        }
        let base = buffered.unwrap_or_else(|| {
            match (self.overlay.as_mut()).map_or(Seen::State, |overlay| overlay.read(key)) {
                Seen::State => self.state.load(key),
                Seen::Version(version) => version,
                Seen::Interrupt => interrupt(),
            }
        });
        let plus = |version: Version, adds: Option<i64>| match adds {
            None => version,
            Some(amount) => {
                let sum = version.bits().wrapping_add_signed(amount);
                // In a map, an add gets its token only when it commits.
                Version::word(if key.address.is_word() { sum } else { UNKNOWN }, sum)
            }
        };
        let before_event = plus(base, earlier_adds);
        self.log_read(key.address, before_event.token);
        plus(before_event, own_adds)
    }

    /// Buffers an add, unless it has to happen now.
    fn defer(&mut self, key: KeyRef<'_>, delta: Delta) -> bool {
        let follows_own_put = matches!(
            self.transaction.writes.changes(key).next(),
            Some((place, Change::Put(_))) if place >= self.first_write
        );
        if follows_own_put || (self.overlay.as_ref()).is_some_and(|overlay| !overlay.defers_adds())
        {
            return false;
        }
        self.tick();
        self.transaction.writes.add(key, delta);
        self.has_adds = true;
        true
    }
}

#[inline(always)]
fn stack_position() -> usize {
    let marker = 0_u8;
    (&raw const marker).addr()
}

#[cold]
fn interrupt() -> ! {
    runtime::charge(Cost::Unwind);
    std::panic::resume_unwind(Box::new(Interrupted))
}

#[inline]
fn word_key(address: Address) -> KeyRef<'static> {
    let exact = None;
    KeyRef { address, exact }
}

impl Backend for Speculative<'_, '_> {
    #[inline(always)]
    fn get_word(&mut self, at: Address) -> u64 {
        self.tick();
        if !self.reads_state_directly(at) {
            return self.resolve(word_key(at)).bits();
        }
        let bits = self.state.words[at.word as usize].load(Ordering::Relaxed);
        self.log_read(at, bits);
        bits
    }

    #[inline(always)]
    fn put_word(&mut self, at: Address, bits: u64) {
        self.tick();
        self.transaction.writes.put_word(at, bits);
    }

    #[inline]
    fn get<P: Part>(&mut self, slot: Slot<'_, P>) -> Option<Ref<P::Value>> {
        self.tick();
        let at = slot.address;
        if !self.reads_state_directly(at) {
            return Some(self.resolve(slot.erased()).typed()?.value);
        }
        P::charge_lookup();
        let part = self.state.tables[at.table as usize].part::<P>(at.hash);
        let found = part.lock().get(at.hash, slot.key).cloned();
        self.log_read(at, found.as_ref().map_or(MISSING, |found| found.token));
        Some(found?.value)
    }

    #[inline]
    fn put<P: Part>(&mut self, slot: Slot<'_, P>, value: Option<P::Value>) {
        self.tick();
        let version = value.map_or(Version::MISSING, |value| {
            Version::new(self.tokens.fresh(), value)
        });
        self.transaction.writes.put(slot.erased(), version);
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }

    #[inline]
    fn add_word(&mut self, at: Address, delta: Delta) {
        if !self.defer(word_key(at), delta) {
            add_word_now(self, at, delta);
        }
    }

    #[inline]
    fn add<P: Part>(&mut self, slot: Slot<'_, P>, delta: Delta) {
        if !self.defer(slot.erased(), delta) {
            add_now(self, slot, delta);
        }
    }
}

impl Isolation for Speculative<'_, '_> {
    fn has_written(&mut self) -> bool {
        self.transaction.writes.len() > self.first_write
    }

    #[inline]
    fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn roll_back(&mut self) {
        self.transaction.writes.truncate(self.first_write);
        self.overflowed = false;
    }

    #[inline(always)]
    fn tick(&mut self) {
        runtime::charge(Cost::LoggedAccess);
        self.accesses_left -= 1;
        if self.accesses_left == 0 {
            self.check_runaway();
        }
    }
}
