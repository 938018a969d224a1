//! Adds that a worker keeps to itself, to be folded into the state later.
//!
//! An add is only logged at first, so that an event or a whole chunk can be taken back. It counts
//! once its chunk has had its turn.

use std::any::Any;
use std::collections::VecDeque;

use hashbrown::HashTable;

use super::backend::Backend;
use super::in_place::InPlace;
use crate::hash::mix;
use crate::state::{Address, BorrowedKey, Delta, Part, Slot, State, Tagged, to_word};
use crate::sync::Ordering;

/// What some events have asked of a state that nobody writes meanwhile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claim {
    /// The tables that they read, and that they added to. Tables 64 apart share a bit.
    read: u64,
    added: u64,
    /// The total of the amounts above zero, and of those below.
    amounts: [u64; 2],
    /// The least that any of the keys can rise, and can fall.
    room: [u64; 2],
}

impl Default for Claim {
    fn default() -> Self {
        Self {
            read: 0,
            added: 0,
            amounts: [0; 2],
            // So that a sum fits an amount.
            room: [i64::MAX.cast_unsigned(); 2],
        }
    }
}

impl Claim {
    /// Adds the claim of the next events, and returns whether all did just as they would in order.
    ///
    /// They did if none read a table that any added to, and no add overflowed. None can have, in any
    /// order, if even the key with the least room could take all the amounts.
    pub(crate) fn admit(&mut self, next: Self) -> bool {
        self.read |= next.read;
        self.added |= next.added;
        for way in 0..2 {
            self.amounts[way] = self.amounts[way].saturating_add(next.amounts[way]);
            self.room[way] = self.room[way].min(next.room[way]);
        }
        self.read & self.added == 0 && (0..2).all(|way| self.amounts[way] <= self.room[way])
    }
}

pub(crate) fn table_bit(table: u32) -> u64 {
    1 << (table % 64)
}

#[derive(Default)]
pub(crate) struct PrivateSums {
    /// The keys that have been added to, each with its place among `sums`: words, and by table.
    words: HashTable<(Address, bool, u32)>,
    tables: Vec<Option<Tagged<dyn AnyKeys>>>,
    /// `None` while no add counts, since even one of 0 makes a missing key.
    sums: Vec<Option<i64>>,
    /// Of the keys of the sums.
    hashes: Vec<u64>,
    /// The adds of the running chunk, each as its key's place and its amount.
    pub(super) log: Log,
    /// Those of earlier chunks that don't count yet, by ticket.
    waiting: VecDeque<(u64, Log)>,
    spare: Vec<Log>,
    /// Of all its keys, but for the amounts and the reads.
    claim: Claim,
}

type Log = Vec<(u32, i64)>;

struct Keys<P: Part> {
    index: HashTable<Indexed>,
    /// Each with its place among the sums.
    keys: Vec<(P::Key, u32)>,
    signed: bool,
}

/// A short text is told from all others here, which saves two misses of the cache for each word.
struct Indexed {
    ends: [u64; 2],
    /// [`LONG`] if it is no short text, and then the first of the `ends` says where among the keys it is.
    len: u32,
    place: u32,
}

const LONG: u32 = u32::MAX;

impl<P: Part> Keys<P> {
    #[inline(always)]
    fn is<Q: BorrowedKey<P::Key> + ?Sized>(&self, known: &Indexed, key: &Q) -> bool {
        match key.as_short_text() {
            Some((ends, len)) => {
                (ends[0] == known.ends[0]) & (ends[1] == known.ends[1]) & (len == known.len)
            }
            None => known.len == LONG && key.is(&self.keys[known.ends[0] as usize].0),
        }
    }
}

trait AnyKeys: Any + Send {
    fn fold(&self, table: u32, sums: &PrivateSums, state: &mut InPlace<'_, true>);
}

impl<P: Part> AnyKeys for Keys<P> {
    fn fold(&self, table: u32, sums: &PrivateSums, state: &mut InPlace<'_, true>) {
        for &(ref key, place) in &self.keys {
            let (word, signed) = (Address::NO_WORD, self.signed);
            if let Some(amount) = sums.sums[place as usize] {
                let hash = sums.hashes[place as usize];
                let address = Address { hash, table, word };
                state.add(Slot::<P, _>::at(address, key), Delta { amount, signed });
            }
        }
    }
}

impl PrivateSums {
    /// How many keys it has met.
    pub(crate) fn keys(&self) -> usize {
        self.sums.len()
    }

    #[inline(never)]
    pub(super) fn add_word(&mut self, state: &State, at: Address, delta: Delta) {
        let hash = |at: Address| mix(at.word.into());
        let place = match self.words.find(hash(at), |known| known.0 == at) {
            Some(known) => known.2,
            None => {
                let bits = state.words[at.word as usize].load(Ordering::Relaxed);
                let new = (at, delta.signed, self.meet(at, bits, delta.signed));
                self.words
                    .insert_unique(hash(at), new, |known| hash(known.0));
                new.2
            }
        };
        self.log.push((place, delta.amount));
    }

    #[inline(always)]
    pub(super) fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        state: &State,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        let Address { hash, table, .. } = slot.address;
        let keys = (self.tables.get(table as usize))
            .and_then(|keys| keys.as_ref()?.downcast_ref::<Keys<P>>());
        let place = match keys.and_then(|keys| Some((keys, keys.index.find(hash, |_| true)?))) {
            Some((keys, known)) if keys.is(known, slot.key) => known.place,
            _ => self.search(state, slot, delta.signed),
        };
        self.log.push((place, delta.amount));
    }

    /// The place of a key that was not the first to fit its hash, or is new. One that is named in
    /// two forms may get two places, and both are folded in.
    #[inline(never)]
    fn search<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        state: &State,
        slot: Slot<'_, P, Q>,
        signed: bool,
    ) -> u32 {
        let (at, table) = (slot.address, slot.address.table as usize);
        self.tables
            .resize_with(self.tables.len().max(table + 1), || None);
        let (index, keys) = Default::default();
        let empty = || {
            Tagged::<dyn AnyKeys>::new(Box::new(Keys::<P> {
                index,
                keys,
                signed,
            }))
        };
        let keys = self.tables[table]
            .get_or_insert_with(empty)
            .downcast_mut::<Keys<P>>();
        let keys = keys.expect("sums serve one state");
        if let Some(known) = keys.index.find(at.hash, |known| keys.is(known, slot.key)) {
            return known.place;
        }
        let Keys { index, keys, .. } = keys;
        let (ends, len) = (slot.key.as_short_text()).unwrap_or(([keys.len() as u64, 0], LONG));
        let place = self.sums.len() as u32;
        keys.push((slot.key.to_key().into_owned(), place));
        index.insert_unique(at.hash, Indexed { ends, len, place }, |known| {
            self.hashes[known.place as usize]
        });
        let mut part = state.tables[table].typed::<P>().lock(at.hash, true);
        let bits = (part.get(at.hash, slot.key)).map_or(0, |held| to_word(&*held.value));
        self.meet(at, bits, signed)
    }

    /// Makes a place for a key that holds `bits`.
    fn meet(&mut self, at: Address, bits: u64, signed: bool) -> u32 {
        let above_least = bits ^ u64::from(signed) << 63;
        self.claim.admit(Claim {
            added: table_bit(at.table),
            room: [!above_least, above_least],
            ..Claim::default()
        });
        self.hashes.push(at.hash);
        self.sums.push(None);
        self.sums.len() as u32 - 1
    }

    /// Sets a chunk's adds aside until its turn, and returns its claim. Its events read these tables.
    pub(crate) fn close_chunk(&mut self, ticket: u64, read: u64) -> Claim {
        let (mut rises, mut falls) = (0_u64, 0_u64);
        for &(_, amount) in &self.log {
            rises = rises.saturating_add(amount.max(0).unsigned_abs());
            falls = falls.saturating_add(amount.min(0).unsigned_abs());
        }
        let log = std::mem::replace(&mut self.log, self.spare.pop().unwrap_or_default());
        self.waiting.push_back((ticket, log));
        Claim {
            read,
            amounts: [rises, falls],
            ..self.claim
        }
    }

    /// Makes the adds of the chunks before this one count. Their claims must have been admitted.
    pub(crate) fn settle(&mut self, turn: u64) {
        while let Some((_, mut log)) = self.waiting.pop_front_if(|(ticket, _)| *ticket < turn) {
            for (place, amount) in log.drain(..) {
                *self.sums[place as usize].get_or_insert(0) += amount;
            }
            self.spare.push(log);
        }
    }

    /// Adds what counts to the state.
    pub(crate) fn fold(self, state: &mut InPlace<'_, true>) {
        for &(at, signed, place) in &self.words {
            if let Some(amount) = self.sums[place as usize] {
                state.add_word(at, Delta { amount, signed });
            }
        }
        for (table, keys) in (0..).zip(&self.tables) {
            (keys.iter()).for_each(|keys| keys.fold(table, &self, state));
        }
    }
}
