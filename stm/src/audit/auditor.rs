//! The layer that notes each access of an audited event.

use crate::access::{AnySlot, Backend, Isolation, Layer, Mode, Perform};
use crate::hints::Location;
use crate::tables::Map;

/// Keyed by table, the key's hash, and the hash under which it is hinted.
pub(super) type Writers = Map<(u32, u64, u64), u64>;

/// What one event did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record<T> {
    /// Its outputs.
    pub outputs: Vec<T>,
    /// The keys that it touched, each once. A rejected event has only reads.
    pub touches: Vec<Touch>,
    /// Its steps of synthetic work.
    pub work_steps: u64,
    /// Whether it was rejected.
    pub rejected: bool,
}

/// What one event did to one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Touch {
    /// The key: an array's index, or a 64-bit hash of a map's whole key.
    pub location: Location,
    /// The event whose write it saw or replaced; `None` for the initial value.
    pub previous_writer: Option<u64>,
    /// Whether it read what was there before it.
    pub read: bool,
    /// Whether it put or removed the key.
    pub put: bool,
    /// Whether it added to the key.
    pub added: bool,
    /// The hash under which the state knows the key, and so can name it.
    pub(super) stored_hash: u64,
}

pub(super) struct Auditor<'a> {
    inner: &'a mut dyn Layer,
    writers: &'a Writers,
    event: u64,
    overflowed: bool,
    pub(super) touches: Vec<Touch>,
    /// Where each key is among them.
    places: foldhash::HashMap<Location, usize>,
}

impl<'a> Auditor<'a> {
    pub(super) fn new(inner: &'a mut dyn Layer, writers: &'a Writers, event: u64) -> Self {
        Self {
            inner,
            writers,
            event,
            overflowed: false,
            touches: Vec::new(),
            places: foldhash::HashMap::default(),
        }
    }

    /// A key's first touch reads its note, and its first write replaces that.
    fn touch(&mut self, slot: &dyn AnySlot, writes: bool) -> &mut Touch {
        let (stored, hash) = (slot.location(), slot.identity());
        let location = Location { hash, ..stored };
        let note = (location.table, hash, slot.hinted_as().hash);
        let note = self.writers.slot(&note);
        let place = *self.places.entry(location).or_insert_with(|| {
            self.touches.push(Touch {
                location,
                previous_writer: self.inner.read(note, |writer| **writer),
                read: false,
                put: false,
                added: false,
                stored_hash: stored.hash,
            });
            self.touches.len() - 1
        });
        let touch = &mut self.touches[place];
        if writes && !touch.put && !touch.added {
            self.inner.put(note, Some(self.event));
        }
        touch
    }
}

impl Layer for Auditor<'_> {
    fn access(&mut self, slot: &dyn AnySlot, mode: Mode, perform: &mut Perform<'_>) -> bool {
        match mode {
            Mode::DeferredAdd => return false,
            Mode::Add => self.touch(slot, true).added = true,
            Mode::Put => self.touch(slot, true).put = true,
            Mode::Read | Mode::Edit => {
                let touch = self.touch(slot, false);
                touch.read |= !touch.put;
            }
        }
        let wrote = self.inner.access(slot, mode, perform);
        if wrote && mode == Mode::Edit {
            self.touch(slot, true).put = true;
        }
        wrote
    }
}

impl Isolation for Auditor<'_> {
    fn confinement(&mut self) -> &mut Option<u64> {
        self.inner.confinement()
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }

    fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn has_written(&self) -> bool {
        self.inner.has_written()
    }

    fn can_undo(&self) -> bool {
        self.inner.can_undo()
    }

    fn roll_back(&mut self) {
        self.inner.roll_back();
        // Whether an add overflows depends on what was there, which makes it a read.
        let overflowed = std::mem::take(&mut self.overflowed);
        for touch in &mut self.touches {
            touch.read |= touch.added && overflowed;
            (touch.put, touch.added) = (false, false);
        }
        self.touches.retain(|touch| touch.read);
        let locations = self.touches.iter().map(|touch| touch.location);
        self.places = locations.zip(0..).collect();
    }

    fn tick(&mut self) {
        self.inner.tick();
    }
}
