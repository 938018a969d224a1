//! Runs events straight on the state, with an undo log for rejections.

use super::{Backend, Isolation, Worker};
use crate::hints::{Hints, Location};
use crate::nest::{Kind, Revealed, Visit};
use crate::runtime::{self, Cost};
use crate::state::{Address, Part, Ref, Slot, Stamped, Table};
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
        act(&mut self.tables[at.table as usize].part(at.hash).lock())
    }

    #[inline(always)]
    fn admit(&self, at: Address, hinted_as: impl FnOnce() -> Location, write: bool) {
        runtime::charge(Cost::Access);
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
    /// Whether the worker's log has records.
    logged: bool,
    overflowed: bool,
}

impl<'a, H: Hold> InPlace<'a, H> {
    #[inline]
    pub(crate) fn new(words: &'a [AtomicU64], hold: H, worker: &'a mut Worker) -> Self {
        Self {
            words,
            hold,
            worker,
            near: [None; NEAR_UNDOS],
            logged: false,
            overflowed: false,
        }
    }

    /// Lets the event's writes stand.
    #[inline(always)]
    pub(crate) fn settle(&mut self) {
        self.near = [None; NEAR_UNDOS];
        self.overflowed = false;
        if std::mem::take(&mut self.logged) {
            self.worker.undo.forget();
        }
    }
}

/// An event that unwinds must not leave half of its writes for others to trip over.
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
        match &mut self.near {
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
    fn get<P: Part>(&mut self, slot: Slot<'_, P>) -> Option<Ref<P::Value>> {
        let at = slot.address;
        self.hold.admit(at, || slot.hinted_as(), false);
        self.hold.with_part(at, |part: &mut P| {
            Some(part.get(at.hash, slot.key)?.value.clone())
        })
    }

    #[inline(always)]
    fn put<P: Part>(&mut self, slot: Slot<'_, P>, value: Option<P::Value>) {
        let at = slot.address;
        self.hold.admit(at, || slot.hinted_as(), true);
        self.logged = true;
        let (token, undos) = (
            self.worker.tokens.fresh(),
            self.worker.undo.next::<P>(at.table),
        );
        self.hold.with_part(
            at,
            #[inline(always)]
            |part: &mut P| {
                let new = value.map(|value| Stamped {
                    token,
                    value: Ref::new(value),
                });
                part.swap_noting(at.hash, slot.key, new, |undo| undos.push((at.hash, undo)));
            },
        );
    }

    #[inline]
    fn overflow(&mut self) {
        self.overflowed = true;
    }
}

impl<H: Hold> Isolation for InPlace<'_, H> {
    fn has_written(&mut self) -> bool {
        self.logged || self.near[0].is_some()
    }

    #[inline(always)]
    fn overflowed(&self) -> bool {
        self.overflowed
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
