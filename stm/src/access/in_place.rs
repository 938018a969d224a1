//! Runs events straight on the state, with an undo log for rejections.

use super::undo::Undo;
use super::{Backend, Edit, Isolation, Worker};
use crate::hints::{Hints, Location};
use crate::nest::{Kind, Revealed, Visit};
use crate::runtime::{self, Cost};
use crate::state::{Address, BorrowedKey, Part, Ref, Slot, Stamped, Table, Tokens};
use crate::sync::{AtomicU64, Ordering};

/// How a thread holds the tables.
pub(crate) trait Hold: Sized {
    fn reveal(backend: &mut InPlace<'_, Self>, visit: &mut Visit<'_>);
    /// Whether other threads go on using the state after an event has panicked.
    const SHARED: bool;
    fn tables(&self) -> &[Table];
    fn with_part<P: Part, R>(&mut self, at: Address, act: impl FnOnce(&mut P) -> R) -> R;
    /// Called before each access.
    fn admit(&self, _at: Address, _hinted_as: impl FnOnce() -> Location, _write: bool) {}
}

/// No other thread is about, so nothing is locked.
pub(crate) struct Exclusive<'a>(pub(crate) &'a mut [Table]);

impl Hold for Exclusive<'_> {
    fn reveal(backend: &mut InPlace<'_, Self>, visit: &mut Visit<'_>) {
        visit(Revealed(Kind::Exclusive(backend)));
    }

    const SHARED: bool = false;

    #[inline]
    fn tables(&self) -> &[Table] {
        self.0
    }

    #[inline(always)]
    fn with_part<P: Part, R>(&mut self, at: Address, act: impl FnOnce(&mut P) -> R) -> R {
        act(self.0[at.table as usize].part_mut(at.hash))
    }
}

pub(crate) struct Shared<'a> {
    pub(crate) tables: &'a [Table],
    /// If given, the only accesses allowed.
    pub(crate) hints: Option<&'a Hints>,
}

/// The payload that unwinds an event which broke its hints.
pub(crate) struct FalseHint(pub(crate) String);

impl Hold for Shared<'_> {
    fn reveal(backend: &mut InPlace<'_, Self>, visit: &mut Visit<'_>) {
        visit(Revealed(Kind::Shared(backend)));
    }

    const SHARED: bool = true;

    #[inline]
    fn tables(&self) -> &[Table] {
        self.tables
    }

    #[inline(always)]
    fn with_part<P: Part, R>(&mut self, at: Address, act: impl FnOnce(&mut P) -> R) -> R {
        P::charge_lookup();
        let _held = runtime::hold_real_lock();
        act(&mut self.tables[at.table as usize].part(at.hash).lock())
    }

    #[inline(always)]
    fn admit(&self, at: Address, hinted_as: impl FnOnce() -> Location, write: bool) {
        if runtime::is_simulated() {
            runtime::charge(Cost::Access);
            runtime::touch_state(at, write);
        }
        if (self.hints).is_some_and(|hints| !hints.allow(hinted_as(), write)) {
            refuse(&self.tables[at.table as usize], at.hash, write);
        }
    }
}

#[cold]
fn refuse(table: &Table, hash: u64, write: bool) -> ! {
    let kind = if write { "a write to" } else { "a read of" };
    let access = format!("{kind} {}", table.describe(hash));
    std::panic::resume_unwind(Box::new(FalseHint(access)))
}

/// Most events write a word or two. Their undo records stay here, where the compiler keeps them in
/// registers, or drops them if the operator never rejects.
const NEAR_UNDOS: usize = 2;

pub(crate) struct InPlace<'a, H: Hold> {
    words: &'a [AtomicU64],
    hold: H,
    worker: &'a mut Worker,
    near: [Option<(u32, u64)>; NEAR_UNDOS],
    /// Whether writes are logged at all.
    undoable: bool,
    /// Whether the worker's log may have records.
    logged: bool,
    written: bool,
    overflowed: bool,
}

impl<'a, H: Hold> InPlace<'a, H> {
    #[inline]
    pub(crate) fn new(words: &'a [AtomicU64], hold: H, worker: &'a mut Worker) -> Self {
        worker.tokens.mark();
        Self {
            words,
            hold,
            worker,
            near: [None; NEAR_UNDOS],
            undoable: true,
            logged: false,
            written: false,
            overflowed: false,
        }
    }

    /// Lets the event's writes stand.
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

    /// Runs a write on its part, with a fresh token and the log that its undo record goes to.
    #[inline(always)]
    fn write<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        act: impl FnOnce(&mut P, u64, Log<'_, P>) -> R,
    ) -> R {
        let at = slot.address;
        self.hold.admit(at, || slot.hinted_as(), true);
        self.logged |= self.undoable;
        let Worker { tokens, undo, .. } = &mut *self.worker;
        let token = tokens.fresh();
        let log = Log {
            records: self.undoable.then(|| undo.next::<P>(at.table)),
            hash: at.hash,
            tokens,
            written: &mut self.written,
        };
        self.hold.with_part(
            at,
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

/// An event that unwinds should not leave half of its writes for others to trip over. One without
/// an undo log does, but its panic ends the run, and is reported before those of later events.
impl<H: Hold> Drop for InPlace<'_, H> {
    #[inline(always)]
    fn drop(&mut self) {
        if H::SHARED {
            self.roll_back();
        }
    }
}

impl<H: Hold> Backend for InPlace<'_, H> {
    #[inline(always)]
    fn get_word(&mut self, at: Address) -> u64 {
        self.hold.admit(at, || at.location(), false);
        self.words[at.word as usize].load(Ordering::Relaxed)
    }

    #[inline(always)]
    fn put_word(&mut self, at: Address, bits: u64) {
        self.hold.admit(at, || at.location(), true);
        let word = &self.words[at.word as usize];
        let old = (at.word, word.load(Ordering::Relaxed));
        self.written = true;
        match &mut self.near {
            _ if !self.undoable => {}
            [first @ None, _] => *first = Some(old),
            [_, second @ None] => *second = Some(old),
            _ => {
                self.worker.undo.words.push(old);
                self.logged = true;
            }
        }
        word.store(bits, Ordering::Relaxed);
    }

    #[inline(always)]
    fn get<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>> {
        let at = slot.address;
        self.hold.admit(at, || slot.hinted_as(), false);
        self.hold.with_part(
            at,
            #[inline(always)]
            |part: &mut P| Some(Ref::share(&mut part.get(at.hash, slot.key)?.value)),
        )
    }

    #[inline(always)]
    fn read<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        look: impl FnOnce(&P::Value) -> R,
    ) -> Option<R> {
        let at = slot.address;
        self.hold.admit(at, || slot.hinted_as(), false);
        self.hold.with_part(
            at,
            #[inline(always)]
            |part: &mut P| Some(look(&part.get(at.hash, slot.key)?.value)),
        )
    }

    #[inline(always)]
    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    ) {
        let hash = slot.address.hash;
        let value = value.map(Ref::new);
        self.written = true;
        self.write(
            slot,
            #[inline(always)]
            |part, token, mut log| match (part.find(hash, slot.key), value) {
                (Some(place), Some(value)) => {
                    let old = std::mem::replace(part.at(place), Stamped { token, value });
                    log.note(|_| Undo::Replaced { token, old });
                }
                (Some(place), None) => {
                    let (key, old) = part.remove(place);
                    log.note(|_| Undo::Removed(key, old));
                }
                (None, Some(value)) => {
                    let key = slot.key.to_key().into_owned();
                    part.insert(hash, key, Stamped { token, value });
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
                let value = place.map(|place| {
                    let stamped = part.at(place);
                    // Logged first, in case the closure panics.
                    log.note(|tokens| match stamped.token {
                        old_token if tokens.drew_since_mark(old_token) => {
                            Undo::Restamped { token, old_token }
                        }
                        _ => Undo::Replaced {
                            token,
                            old: stamped.clone(),
                        },
                    });
                    stamped.token = token;
                    Ref::make_mut(&mut stamped.value)
                });
                let (outcome, result) = edit(value);
                match (outcome, place) {
                    (Edit::Insert(value), None) => {
                        let key = slot.key.to_key().into_owned();
                        let value = Ref::owned(value);
                        part.insert(hash, key, Stamped { token, value });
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
                Undo::Removed(key, Stamped { token, value })
            });
            Some(value)
        })
    }

    #[inline]
    fn overflow(&mut self) {
        self.overflowed = true;
    }
}

impl<H: Hold> Isolation for InPlace<'_, H> {
    #[inline(always)]
    fn overflowed(&self) -> bool {
        self.overflowed
    }

    #[inline(always)]
    fn has_written(&mut self) -> bool {
        self.written
    }

    fn can_undo(&mut self) -> bool {
        self.undoable
    }

    #[inline(always)]
    fn forgo_undo(&mut self) {
        self.undoable = false;
    }

    #[inline(always)]
    fn roll_back(&mut self) {
        if self.logged {
            self.worker.undo.undo(self.words, self.hold.tables());
        }
        let [first, second] = self.near;
        for (word, old) in [second, first].into_iter().flatten() {
            self.words[word as usize].store(old, Ordering::Relaxed);
        }
        self.settle();
    }
}
