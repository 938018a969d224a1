//! A transaction's writes, in order and indexed by key.

use std::any::Any;
use std::ops::Range;

use crate::state::{
    Address, AnyKey, BorrowedKey, Delta, KeyRef, Part, Ref, Slot, State, Table, Tagged, Version,
    Versioned,
};
use crate::sync::Ordering;

#[derive(Default)]
pub(super) struct WriteBuffer {
    writes: Vec<Write>,
    /// A chained hash index: for each bucket, one more than the place of its newest write.
    buckets: Vec<u32>,
    /// By table, the keys and values that are not words. Each is made at the table's first write,
    /// when its types are known.
    tables: Vec<Option<Tagged<dyn AnyEntries>>>,
}

/// Flat and free of pointers, so that writing a word is a few stores and clearing is free.
#[derive(Clone, Copy)]
struct Write {
    address: Address,
    /// A word's new bits, an add's amount, or the place in its shard where a put's key was found.
    number: u64,
    /// The bucket's entry before this write.
    older: u32,
    /// Unless it writes a word, its place among its table's entries.
    entry: u32,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Put,
    AddUnsigned,
    AddSigned,
}

impl Kind {
    fn of(delta: Delta) -> Self {
        match delta.signed {
            true => Self::AddSigned,
            false => Self::AddUnsigned,
        }
    }
}

/// `None` for a removal or an add.
pub(super) type Written<P> = Option<Versioned<<P as Part>::Value>>;

struct Entries<P: Part> {
    /// Those past the last value are kept for their allocations.
    keys: Vec<P::Key>,
    values: Vec<Written<P>>,
    /// Values that commits replaced. Copying into them saves freeing, on this thread, what another
    /// allocated, for which the two would take turns at the allocator's lock.
    spares: Vec<Ref<P::Value>>,
    /// How many copies were made that no spare has made up for.
    spares_wanted: usize,
}

trait AnyEntries: Any + Send + Sync {
    fn key(&self, entry: usize) -> Option<&dyn AnyKey>;
    fn version(&self, entry: usize) -> Version;
    fn install(&self, entry: usize, at: (u64, usize), table: &Table);
    fn move_in(&mut self, entry: usize, at: (u64, usize), table: &Table, unshared: bool);
    fn truncate(&mut self, len: usize);
}

impl<P: Part> AnyEntries for Entries<P> {
    fn key(&self, entry: usize) -> Option<&dyn AnyKey> {
        (!P::DENSE).then_some(&self.keys[entry])
    }

    fn version(&self, entry: usize) -> Version {
        (self.values[entry].clone()).map_or(Version::MISSING, Version::from)
    }

    fn install(&self, entry: usize, (hash, place): (u64, usize), table: &Table) {
        let new = self.values[entry].clone();
        // Named, so that it is dropped after the lock is released.
        let _old =
            (table.typed::<P>().lock(hash, true)).replace_at((hash, place), &self.keys[entry], new);
    }

    fn move_in(
        &mut self,
        entry: usize,
        (hash, place): (u64, usize),
        table: &Table,
        unshared: bool,
    ) {
        let new = self.values[entry]
            .take()
            .map(|Versioned { token, value }| Versioned {
                token,
                value: match unshared && Ref::is_reusable(&value) {
                    true => Ref::owned(Ref::into_owned(value)),
                    false => value,
                },
            });
        let old =
            (table.typed::<P>().lock(hash, true)).replace_at((hash, place), &self.keys[entry], new);
        if let Some(old) = old.filter(|old| self.spares_wanted > 0 && Ref::is_reusable(&old.value))
        {
            self.spares_wanted -= 1;
            self.spares.push(old.value);
        }
    }

    fn truncate(&mut self, len: usize) {
        self.values.truncate(len);
    }
}

const ONE_STATE: &str = "a transaction serves one state until it is cleared";

impl WriteBuffer {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.writes.len()
    }

    /// Tells a simulation of a pass over these writes.
    pub(super) fn note(&self, places: Range<usize>, write: bool) {
        crate::runtime::note_buffer(&self.writes[places], write);
    }

    #[inline(always)]
    fn bucket(&self, address: Address) -> usize {
        let key = address.hash ^ u64::from(address.table) << 20;
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize
            & self.buckets.len().wrapping_sub(1)
    }

    /// Whether any write might be of this address. Nearly always, none is.
    #[inline(always)]
    pub(super) fn may_hold(&self, address: Address) -> bool {
        (self.buckets.get(self.bucket(address))).is_some_and(|&newest| newest != 0)
    }

    #[inline]
    fn entries(&self, address: Address) -> &Tagged<dyn AnyEntries> {
        (self.tables[address.table as usize].as_ref()).expect(ONE_STATE)
    }

    #[inline]
    pub(super) fn address(&self, place: usize) -> Address {
        self.writes[place].address
    }

    #[inline]
    pub(super) fn key(&self, place: usize) -> KeyRef<'_> {
        let Write { address, entry, .. } = self.writes[place];
        let exact = match address.is_word() {
            true => None,
            false => self.entries(address).key(entry as usize),
        };
        KeyRef { address, exact }
    }

    /// What the write at `place` adds, unless it is a put.
    #[inline]
    pub(super) fn delta(&self, place: usize) -> Option<Delta> {
        let Write { number, kind, .. } = self.writes[place];
        (kind != Kind::Put).then_some(Delta {
            amount: number.cast_signed(),
            signed: kind == Kind::AddSigned,
        })
    }

    /// What the put of a word at `place` wrote.
    #[inline]
    pub(super) fn bits(&self, place: usize) -> u64 {
        self.writes[place].number
    }

    /// What the put at `place` wrote.
    pub(super) fn version(&self, place: usize) -> Version {
        let write = self.writes[place];
        match write.address.is_word() {
            true => Version::word(write.number, write.number),
            false => self.entries(write.address).version(write.entry as usize),
        }
    }

    /// What the put at `place` wrote, with its type.
    #[inline(never)]
    pub(super) fn written<P: Part>(&mut self, place: usize) -> &mut Written<P> {
        let Write { address, entry, .. } = self.writes[place];
        &mut self.entries_mut::<P>(address.table).values[entry as usize]
    }

    /// A value to copy one of this table into, if there is one to spare.
    #[inline]
    pub(super) fn spare<P: Part>(&mut self, table: u32) -> Option<Ref<P::Value>> {
        if !std::mem::needs_drop::<P::Value>() {
            return None;
        }
        let entries = self.entries_mut::<P>(table);
        entries.spares_wanted = (entries.spares_wanted + 1).min(entries.keys.len());
        entries.spares.pop()
    }

    /// The places of the writes to `address`, the newest first. Keys of a map may share one.
    #[inline]
    pub(super) fn places_at(&self, address: Address) -> impl Iterator<Item = usize> {
        let place = |entry: u32| (entry as usize).checked_sub(1);
        let newest = self.buckets.get(self.bucket(address)).copied();
        std::iter::successors(newest.and_then(place), move |&at| {
            place(self.writes[at].older)
        })
        .filter(move |&at| self.writes[at].address == address)
    }

    /// The places of the writes to a key, the newest first.
    #[inline]
    pub(super) fn places<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &self,
        slot: Slot<'_, P, Q>,
    ) -> impl Iterator<Item = usize> {
        self.places_at(slot.address).filter(move |&at| {
            let entries = self.entries(slot.address);
            let entries: &Entries<P> = entries.downcast_ref().expect(ONE_STATE);
            slot.key.is(&entries.keys[self.writes[at].entry as usize])
        })
    }

    #[inline(always)]
    pub(super) fn put_word(&mut self, address: Address, bits: u64) {
        self.push(address, Kind::Put, bits, 0);
    }

    pub(super) fn add_word(&mut self, address: Address, delta: Delta) {
        self.push(address, Kind::of(delta), delta.amount.cast_unsigned(), 0);
    }

    #[inline]
    pub(super) fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        found_at: u32,
        written: Written<P>,
    ) {
        let entry = self.push_entry(slot, written);
        self.push(slot.address, Kind::Put, found_at.into(), entry);
    }

    pub(super) fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        let entry = self.push_entry(slot, None);
        let amount = delta.amount.cast_unsigned();
        self.push(slot.address, Kind::of(delta), amount, entry);
    }

    #[inline(always)]
    fn push(&mut self, address: Address, kind: Kind, number: u64, entry: u32) {
        // A sparse index keeps `may_hold` predictable.
        if self.writes.len() * 16 >= self.buckets.len() {
            self.grow_index();
        }
        let bucket = self.bucket(address);
        let older = std::mem::replace(&mut self.buckets[bucket], self.writes.len() as u32 + 1);
        // Reserving first lets the record be built in place, not copied from the stack.
        self.writes.reserve(1);
        self.writes.push(Write {
            address,
            number,
            older,
            entry,
            kind,
        });
    }

    #[inline]
    fn push_entry<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        written: Written<P>,
    ) -> u32 {
        let Entries { keys, values, .. } = self.entries_mut::<P>(slot.address.table);
        let entry = values.len();
        match keys.get_mut(entry) {
            Some(key) => slot.key.assign_to(key),
            None => keys.push(slot.key.to_key().into_owned()),
        }
        values.push(written);
        entry as u32
    }

    #[inline]
    fn entries_mut<P: Part>(&mut self, table: u32) -> &mut Entries<P> {
        if (self.tables.get(table as usize).and_then(Option::as_ref))
            .is_none_or(|entries| entries.downcast_ref::<Entries<P>>().is_none())
        {
            self.make_entries(table as usize, || {
                Box::new(Entries::<P> {
                    keys: Vec::new(),
                    values: Vec::new(),
                    spares: Vec::new(),
                    spares_wanted: 0,
                })
            });
        }
        (self.tables[table as usize].as_mut())
            .and_then(Tagged::downcast_mut)
            .expect(ONE_STATE)
    }

    #[cold]
    fn make_entries(&mut self, table: usize, make: fn() -> Box<dyn AnyEntries>) {
        if table >= self.tables.len() {
            self.tables.resize_with(table + 1, || None);
        }
        self.tables[table] = Some(Tagged::new(make()));
    }

    #[cold]
    fn grow_index(&mut self) {
        self.buckets = vec![0; (self.buckets.len() * 2).max(64)];
        for at in 0..self.writes.len() {
            let bucket = self.bucket(self.writes[at].address);
            self.writes[at].older = std::mem::replace(&mut self.buckets[bucket], at as u32 + 1);
        }
    }

    #[inline(always)]
    pub(super) fn install_puts(&self, places: Range<usize>, state: &State) {
        for write in self.writes[places]
            .iter()
            .filter(|write| write.kind == Kind::Put)
        {
            let address = write.address;
            if address.is_word() {
                state
                    .word(address, true)
                    .store(write.number, Ordering::Relaxed);
            } else {
                let table = &state.tables[address.table as usize];
                (self.entries(address)).install(
                    write.entry as usize,
                    (address.hash, write.number as usize),
                    table,
                );
            }
        }
    }

    /// Like [`WriteBuffer::install_puts`], but the values leave the buffer, so that the state alone
    /// holds them and can change them without a copy. If `unshared`, they also leave their reference
    /// counts behind, which each later change in place would have to check.
    #[inline(always)]
    pub(super) fn move_in_puts(&mut self, places: Range<usize>, state: &State, unshared: bool) {
        for write in self.writes[places]
            .iter()
            .filter(|write| write.kind == Kind::Put)
        {
            let Address { hash, table, .. } = write.address;
            if write.address.is_word() {
                state
                    .word(write.address, true)
                    .store(write.number, Ordering::Relaxed);
            } else {
                let entries = self.tables[table as usize].as_mut().expect(ONE_STATE);
                entries.move_in(
                    write.entry as usize,
                    (hash, write.number as usize),
                    &state.tables[table as usize],
                    unshared,
                );
            }
        }
    }

    pub(super) fn truncate(&mut self, len: usize) {
        for at in (len..self.writes.len()).rev() {
            let write = self.writes[at];
            let bucket = self.bucket(write.address);
            self.buckets[bucket] = write.older;
            if !write.address.is_word()
                && let Some(entries) = &mut self.tables[write.address.table as usize]
            {
                entries.truncate(write.entry as usize);
            }
        }
        self.writes.truncate(len);
    }

    pub(super) fn clear(&mut self) {
        for at in 0..self.writes.len() {
            let bucket = self.bucket(self.writes[at].address);
            self.buckets[bucket] = 0;
        }
        self.writes.clear();
        (self.tables.iter_mut().flatten()).for_each(|entries| entries.truncate(0));
    }
}
