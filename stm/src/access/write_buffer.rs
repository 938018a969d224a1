//! A transaction's writes, in order and indexed by key.

use std::ops::Range;

use crate::state::{Address, AnyKey, Delta, KeyRef, State, Version};
use crate::sync::Ordering;

#[derive(Default)]
pub(super) struct WriteBuffer {
    writes: Vec<Write>,
    /// A chained hash index: for each bucket, one more than the place of its newest write.
    buckets: Vec<u32>,
    /// Those past `extras_in_use` are kept for their keys' allocations.
    extras: Vec<Extra>,
    extras_in_use: usize,
}

/// Flat and free of pointers, so that writing a word is a few stores and clearing is free.
#[derive(Clone, Copy)]
struct Write {
    address: Address,
    /// A word's new bits, or an add's amount.
    number: u64,
    /// The bucket's entry before this write.
    older: u32,
    /// How many extras were in use before it. Unless it writes a word, the next is its own.
    extra: u32,
    kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Put,
    AddUnsigned,
    AddSigned,
}

struct Extra {
    key: Option<Box<dyn AnyKey>>,
    version: Version,
}

pub(super) enum Change {
    Put(Version),
    Add(Delta),
}

impl WriteBuffer {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.writes.len()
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
    pub(super) fn key(&self, place: usize) -> KeyRef<'_> {
        let Write { address, extra, .. } = self.writes[place];
        let exact = match address.is_word() {
            true => None,
            false => self.extras[extra as usize].key.as_deref(),
        };
        KeyRef { address, exact }
    }

    #[inline]
    pub(super) fn change(&self, place: usize) -> Change {
        let write = &self.writes[place];
        match write.kind {
            Kind::Put if write.address.is_word() => {
                Change::Put(Version::word(write.number, write.number))
            }
            Kind::Put => Change::Put(self.extras[write.extra as usize].version.clone()),
            kind => Change::Add(Delta {
                amount: write.number.cast_signed(),
                signed: kind == Kind::AddSigned,
            }),
        }
    }

    /// The changes of `key` with their places, the newest first.
    pub(super) fn changes(&self, key: KeyRef<'_>) -> impl Iterator<Item = (usize, Change)> {
        self.places(key).map(|at| (at, self.change(at)))
    }

    pub(super) fn places(&self, key: KeyRef<'_>) -> impl Iterator<Item = usize> {
        let place = |entry: u32| (entry as usize).checked_sub(1);
        let newest = self.buckets.get(self.bucket(key.address)).copied();
        std::iter::successors(newest.and_then(place), move |&at| {
            place(self.writes[at].older)
        })
        .filter(move |&at| self.key(at) == key)
    }

    #[inline(always)]
    pub(super) fn put_word(&mut self, address: Address, bits: u64) {
        self.push(address, Kind::Put, bits);
    }

    #[inline]
    pub(super) fn put(&mut self, key: KeyRef<'_>, version: Version) {
        self.push(key.address, Kind::Put, 0);
        self.push_extra(key).version = version;
    }

    pub(super) fn add(&mut self, key: KeyRef<'_>, delta: Delta) {
        let kind = if delta.signed {
            Kind::AddSigned
        } else {
            Kind::AddUnsigned
        };
        self.push(key.address, kind, delta.amount.cast_unsigned());
        if !key.address.is_word() {
            self.push_extra(key);
        }
    }

    #[inline(always)]
    fn push(&mut self, address: Address, kind: Kind, number: u64) {
        // A sparse index keeps `may_hold` predictable.
        if self.writes.len() * 16 >= self.buckets.len() {
            self.grow_index();
        }
        let bucket = self.bucket(address);
        let older = std::mem::replace(&mut self.buckets[bucket], self.writes.len() as u32 + 1);
        let extra = self.extras_in_use as u32;
        // Reserving first lets the record be built in place, not copied from the stack.
        self.writes.reserve(1);
        self.writes.push(Write {
            address,
            number,
            older,
            extra,
            kind,
        });
    }

    fn push_extra(&mut self, key: KeyRef<'_>) -> &mut Extra {
        if self.extras_in_use == self.extras.len() {
            let (key, version) = (None, Version::MISSING);
            self.extras.push(Extra { key, version });
        }
        let extra = &mut self.extras[self.extras_in_use];
        self.extras_in_use += 1;
        let reused = (extra.key.as_mut().zip(key.exact)).is_some_and(|(old, new)| old.assign(new));
        if !reused {
            extra.key = key.exact.map(AnyKey::boxed);
        }
        extra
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
                state.words[address.word as usize].store(write.number, Ordering::Relaxed);
            } else {
                let Extra { key, version } = &self.extras[write.extra as usize];
                let exact = key.as_deref();
                state.install(KeyRef { address, exact }, version);
            }
        }
    }

    pub(super) fn truncate(&mut self, len: usize) {
        for at in (len..self.writes.len()).rev() {
            let Write {
                address,
                older,
                extra,
                ..
            } = self.writes[at];
            let bucket = self.bucket(address);
            self.buckets[bucket] = older;
            self.extras_in_use = extra as usize;
        }
        self.writes.truncate(len);
    }

    pub(super) fn clear(&mut self) {
        self.truncate(0);
    }
}
