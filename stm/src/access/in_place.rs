//! Runs events straight on the state, with an undo log for rejections.
//!
//! The caller keeps other writers off an event's keys. Speculating readers may come at any moment,
//! and see a write that is later undone. That is harmless: each write draws a token that no other
//! has had and an undo brings back the old one, so such a read never stands. A word has no token,
//! but is validated by its value, and an equal value gives an equal execution.

use std::fmt::Debug;

use super::backend::{Backend, Confinement, Edit, Isolation, add_word_now, check_promise, sum};
use super::undo::Undo;
use super::worker::Worker;
use crate::error::FalseHint;
use crate::hints::{Hints, Location};
use crate::runtime;
use crate::state::{
    Address, BorrowedKey, Delta, Lease, Part, Ref, Slot, State, Table, Tokens, Versioned, in_lane,
};
use crate::sync::{AtomicU64, Ordering};

enum Tables<'a> {
    /// Nothing is locked.
    Leased(Lease<'a>),
    Shared(&'a [Table]),
}

impl Tables<'_> {
    #[inline(always)]
    fn all(&self) -> &[Table] {
        match self {
            Self::Leased(lease) => lease.tables(),
            Self::Shared(tables) => tables,
        }
    }

    #[inline(always)]
    fn with_part<P: Part, R>(
        &mut self,
        plain: bool,
        (at, write): (Address, bool),
        act: impl FnOnce(&mut P) -> R,
    ) -> R {
        match self {
            Self::Leased(lease) => lease.with_part((at.table, at.hash), act),
            Self::Shared(_) if plain => unreachable!("the plain loop has a lease"),
            Self::Shared(tables) => act(&mut tables[at.table as usize]
                .lock_for_operator(at.hash, write)
                .0),
        }
    }
}

/// The only accesses that are allowed.
pub(crate) struct Watch<'a> {
    tables: &'a [Table],
    hints: &'a Hints,
}

impl<'a> Watch<'a> {
    #[inline]
    pub(crate) fn new(state: &'a State, hints: &'a Hints) -> Self {
        let tables = &*state.tables;
        Self { tables, hints }
    }

    #[inline(always)]
    fn admit(&self, hinted_as: Location, write: bool) -> bool {
        self.hints.allow(in_lane(self.tables, hinted_as), write)
    }

    /// The address comes in parts, which travel in registers.
    #[inline(never)]
    fn admit_word(&self, hash: u64, table: u32, word: u32, write: bool) {
        let at = Address { hash, table, word };
        if !self.admit(at.location(), write) {
            refuse(&self.tables[table as usize], &hash, write);
        }
    }

    #[inline(never)]
    fn admit_slot<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &self,
        slot: Slot<'_, P, Q>,
        write: bool,
    ) {
        if !self.admit(slot.hinted_as, write) {
            refuse(
                &self.tables[slot.address.table as usize],
                &slot.key.to_key(),
                write,
            );
        }
    }
}

#[cold]
fn refuse(table: &Table, key: &dyn Debug, write: bool) -> ! {
    let kind = if write { "a write to" } else { "a read of" };
    let access = format!("{kind} {}", table.name(key));
    std::panic::resume_unwind(Box::new(FalseHint(access)))
}

/// Most events write a word or two. Their undo records stay here, where the compiler keeps them in
/// registers, or drops them if the operator never rejects. A panic loses them, so only the plain loop
/// has any: see [`Worker::undo_unwound`].
const NEAR_UNDOS: usize = 2;

/// `PLAIN` is for the plain loop, which has no lock and nothing to watch. Leaving that to branches
/// would cost a cheap event half as many instructions again. For the same reason it has no `Drop`,
/// which would keep all its fields in memory for the unwinder.
pub struct InPlace<'a, const PLAIN: bool = false> {
    words: &'a [AtomicU64],
    tables: Tables<'a>,
    watch: Option<&'a Watch<'a>>,
    pub(super) worker: &'a mut Worker,
    pub(crate) confinement: Confinement,
    /// The event's first writes of words. Any others are in the worker's log, and so are newer.
    near: [Option<(u32, u64)>; NEAR_UNDOS],
    /// Whether writes are logged at all.
    pub(super) undoable: bool,
    /// Whether the worker's log may have records.
    logged: bool,
    written: bool,
    overflowed: bool,
    /// Whether it has been lent, after which `near` might no longer hold the oldest records.
    lent: bool,
}

impl<'a> InPlace<'a, true> {
    #[inline]
    pub(crate) fn leased(lease: Lease<'a>, worker: &'a mut Worker) -> Self {
        worker.tokens.mark();
        Self::new(lease.words(), Tables::Leased(lease), None, worker)
    }

    /// Lends the running event in the other type, so that an access behind `dyn` is compiled for one.
    #[inline]
    pub(super) fn lend<R>(&mut self, access: impl FnOnce(&mut InPlace<'_>) -> R) -> R {
        let tables = match &mut self.tables {
            Tables::Leased(lease) => Tables::Leased(lease.reborrow()),
            Tables::Shared(tables) => Tables::Shared(tables),
        };
        let mut lent = InPlace::new(self.words, tables, None, self.worker);
        (lent.undoable, lent.confinement) = (self.undoable, self.confinement);
        let result = access(&mut lent);
        self.lent = true;
        self.logged |= lent.logged;
        self.written |= lent.written;
        result
    }
}

impl<'a> InPlace<'a> {
    #[inline]
    pub(crate) fn shared(
        state: &'a State,
        watch: Option<&'a Watch<'a>>,
        worker: &'a mut Worker,
    ) -> Self {
        worker.tokens.mark();
        Self::new(&state.words, Tables::Shared(&state.tables), watch, worker)
    }
}

impl<'a, const PLAIN: bool> InPlace<'a, PLAIN> {
    #[inline]
    fn new(
        words: &'a [AtomicU64],
        tables: Tables<'a>,
        watch: Option<&'a Watch<'a>>,
        worker: &'a mut Worker,
    ) -> Self {
        Self {
            words,
            tables,
            watch,
            worker,
            confinement: Confinement::default(),
            near: [None; NEAR_UNDOS],
            undoable: true,
            logged: false,
            written: false,
            overflowed: false,
            lent: false,
        }
    }

    /// Once before a loop, so that no access in it has to ask.
    #[inline(always)]
    pub(crate) fn check_kind(&self) {
        assert!(!PLAIN || (matches!(self.tables, Tables::Leased(_)) && !self.logged));
    }

    /// Learns that no event will be rolled back once it has written.
    #[inline(always)]
    pub(crate) fn forgo_undo(&mut self) {
        self.undoable = false;
    }

    /// Lets the event's writes stand. The mark moves with the log, so that a token drawn since the
    /// mark is always that of a write which the log can undo.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        self.near = [None; NEAR_UNDOS];
        self.written = false;
        self.overflowed = false;
        if std::mem::take(&mut self.logged) {
            self.worker.undo.forget();
            self.worker.tokens.mark();
        }
    }

    #[inline(always)]
    fn admit_word(&self, at: Address, write: bool) {
        self.confinement.check_word(at, || self.tables.all());
        if !PLAIN {
            runtime::note_line(&self.words[at.word as usize], write);
        }
        if !PLAIN && let Some(watch) = self.watch {
            watch.admit_word(at.hash, at.table, at.word, write);
        }
    }

    #[inline(always)]
    fn admit<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(&self, slot: Slot<'_, P, Q>, write: bool) {
        self.confinement.check(slot, || self.tables.all());
        if !PLAIN && let Some(watch) = self.watch {
            watch.admit_slot(slot, write);
        }
    }

    /// Runs a write on its part, with a fresh token and the log that its undo record goes to.
    #[inline(always)]
    fn write<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        act: impl FnOnce(&mut P, u64, Log<'_, P>) -> R,
    ) -> R {
        let at = slot.address;
        self.admit(slot, true);
        self.logged |= self.undoable;
        let Worker { tokens, undo, .. } = &mut *self.worker;
        let token = tokens.fresh();
        let log = Log {
            records: self.undoable.then(|| undo.next::<P>(at.table)),
            hash: at.hash,
            tokens,
            written: &mut self.written,
        };
        self.tables.with_part(
            PLAIN,
            (at, true),
            #[inline(always)]
            |part| act(part, token, log),
        )
    }
}

/// Takes the undo records of one access.
struct Log<'a, P: Part> {
    records: Option<&'a mut Vec<(u64, Undo<P>)>>,
    hash: u64,
    tokens: &'a Tokens,
    written: &'a mut bool,
}

impl<P: Part> Log<'_, P> {
    #[inline(always)]
    fn note(&mut self, undo: impl FnOnce(&Tokens) -> Undo<P>) {
        *self.written = true;
        if let Some(records) = &mut self.records {
            records.push((self.hash, undo(self.tokens)));
        }
    }
}

impl<const PLAIN: bool> Backend for InPlace<'_, PLAIN> {
    #[inline(always)]
    fn get_word(&mut self, at: Address) -> u64 {
        self.admit_word(at, false);
        self.words[at.word as usize].load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn put_word(&mut self, at: Address, bits: u64) {
        self.admit_word(at, true);
        let word = &self.words[at.word as usize];
        let old = (at.word, word.load(Ordering::Relaxed));
        self.written = true;
        match &mut self.near {
            _ if !self.undoable => {}
            [first @ None, _] if PLAIN && !self.lent => *first = Some(old),
            [_, second @ None] if PLAIN && !self.lent => *second = Some(old),
            _ => {
                self.worker.undo.words.push(old);
                self.logged = true;
            }
        }
        word.store(bits, Ordering::Relaxed);
    }

    #[inline(always)]
    fn add_word(&mut self, at: Address, delta: Delta) {
        self.overflowed |= add_word_now(self, at, delta);
    }

    #[inline(always)]
    fn read<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        look: impl FnOnce(&mut Ref<P::Value>) -> R,
    ) -> Option<R> {
        let at = slot.address;
        self.admit(slot, false);
        self.tables.with_part(
            PLAIN,
            (at, false),
            #[inline(always)]
            |part: &mut P| Some(look(&mut part.get(at.hash, slot.key)?.value)),
        )
    }

    #[inline(always)]
    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    ) {
        let hash = slot.address.hash;
        let value = value.map(Ref::owned);
        self.written = true;
        self.write(
            slot,
            #[inline(always)]
            |part, token, mut log| match (part.find(hash, slot.key), value) {
                (Some(place), Some(value)) => {
                    let old = std::mem::replace(part.at(place), Versioned { token, value });
                    log.note(|_| Undo::Replaced { token, old });
                }
                (Some(place), None) => {
                    let (key, old) = part.remove(place);
                    log.note(|_| Undo::Removed(key, old));
                }
                (None, Some(value)) => {
                    let key = slot.key.to_key().into_owned();
                    part.insert(hash, key, Versioned { token, value });
                    log.note(|_| Undo::Inserted { token });
                }
                (None, None) => {}
            },
        );
    }

    /// The value and its token change under one lock, so a speculating reader gets a pair that
    /// belongs together. Every change draws a new token, also the second of one event, so a read
    /// of what lay between them never stands.
    #[inline(always)]
    fn edit<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        edit: impl FnOnce(Option<&mut P::Value>) -> (Edit<P::Value>, R),
    ) -> R {
        let hash = slot.address.hash;
        self.write(
            slot,
            #[inline(always)]
            |part, token, mut log| {
                let place = part.find(hash, slot.key);
                let value = place.map(
                    #[inline(always)]
                    |place| {
                        let versioned = part.at(place);
                        // Logged first, in case the closure panics. Only the event's first change
                        // copies the value, as the undo of that one brings it back.
                        log.note(
                            #[inline(always)]
                            |tokens| match versioned.token {
                                old_token if tokens.drew_since_mark(old_token) => {
                                    Undo::Rewritten { token, old_token }
                                }
                                _ => Undo::Replaced {
                                    token,
                                    old: versioned.clone(),
                                },
                            },
                        );
                        versioned.token = token;
                        Ref::make_mut(&mut versioned.value)
                    },
                );
                let (outcome, result) = edit(value);
                match (outcome, place) {
                    (Edit::Insert(value), None) => {
                        let key = slot.key.to_key().into_owned();
                        let value = Ref::owned(value);
                        part.insert(hash, key, Versioned { token, value });
                        log.note(|_| Undo::Inserted { token });
                    }
                    (Edit::Remove, Some(place)) => {
                        let (key, old) = part.remove(place);
                        log.note(|_| Undo::Removed(key, old));
                    }
                    (outcome, _) => debug_assert!(matches!(outcome, Edit::Keep)),
                }
                result
            },
        )
    }

    #[inline]
    fn take<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>> {
        self.write(slot, |part, _, mut log| {
            let (key, old) = part.remove(part.find(slot.address.hash, slot.key)?);
            let value = match log.records {
                Some(_) => Ref::into_shared(old.value),
                None => old.value,
            };
            log.note(|_| {
                let (token, value) = (old.token, value.clone());
                Undo::Removed(key, Versioned { token, value })
            });
            Some(value)
        })
    }

    #[inline(always)]
    fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        self.overflowed |= self.edit(
            slot,
            #[inline(always)]
            |value| sum(value, delta),
        );
    }
}

impl<const PLAIN: bool> Isolation for InPlace<'_, PLAIN> {
    fn confinement(&mut self) -> &mut Option<u64> {
        &mut self.confinement.0
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }

    #[inline(always)]
    fn overflowed(&self) -> bool {
        self.overflowed
    }

    #[inline(always)]
    fn has_written(&self) -> bool {
        self.written
    }

    #[inline(always)]
    fn can_undo(&self) -> bool {
        self.undoable
    }

    /// Newest first, so that a word which was written twice ends with its oldest value.
    #[inline(always)]
    fn roll_back(&mut self) {
        check_promise(self);
        if self.logged {
            self.worker.undo.undo(self.words, self.tables.all());
        }
        let [first, second] = self.near;
        for (word, old) in [second, first].into_iter().flatten() {
            self.words[word as usize].store(old, Ordering::Relaxed);
        }
        self.settle();
    }
}
