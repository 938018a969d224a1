//! Records what each event really saw and wrote, under any executor.
//!
//! [`Audited`] wraps an operator. Beside each key it keeps, in the state itself, the number of the
//! event that last wrote it, and reads that along with the key. An executor isolates these notes
//! exactly as well as it isolates the values, so it cannot misreport them, and no shared counter
//! changes its timing. [`serial_order`] then finds an order of the events that explains the notes.

mod selection;
mod serial;

use smallvec::SmallVec;

use crate::access::{Backend, Isolation};
use crate::hints::{Hints, Location};
use crate::nest::{self, Erased, Reveal, Revealed, Visit, erase};
use crate::operator::{Access, Context, Operator, Reject};
use crate::state::{
    Address, BorrowedKey, Delta, Map, Part, Ref, Schema, Slot, from_word, hash_key, to_word,
};
use crate::work::Work;
pub use selection::Selection;
pub use serial::{Anomaly, serial_order};

/// An operator that runs `O` and emits one [`Record`] for every event, rejected ones too.
///
/// Its table of writers changes the state's digest, and its adds don't commute.
///
/// ```
/// use inorder_stm::audit::Audited;
/// use inorder_stm::{Array, Context, Job, Operator, Reject, Schema, stream};
///
/// struct Count(Array<u64>);
/// impl Operator for Count {
///     type Event = usize;
///     type Output = ();
///     fn process(&self, &cell: &usize, cx: &mut impl Context<()>) -> Result<(), Reject> {
///         self.0.add(cx, cell, 1);
///         Ok(())
///     }
/// }
///
/// let mut schema = Schema::new();
/// let count = Count(schema.array("counts", 2, 0));
/// let audited = Audited::new(&count, &mut schema);
/// let mut records = Vec::new();
/// Job::new(&audited, stream::slice(&[0, 1, 0]), &mut records).run(&mut schema.state())?;
/// assert_eq!(records[2].value.touches[0].previous_writer, Some(0));
/// # Ok::<(), inorder_stm::Error>(())
/// ```
pub struct Audited<'a, O> {
    operator: &'a O,
    writers: Writers,
}

/// Keyed by table, the key's hash, and the hash under which it is hinted.
type Writers = Map<(u32, u64, u64), u64>;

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
    stored_hash: u64,
}

impl<'a, O: Operator> Audited<'a, O> {
    /// Wraps `operator`, and adds a table to its schema.
    pub fn new(operator: &'a O, schema: &mut Schema) -> Self {
        // Notes name keys as they lie in memory, so a restored state must have the same ones.
        schema.store_tables_as_they_are();
        // A key's note is hinted as the key is, so the operator's hints cover both.
        let writers = schema.located_map(
            "writers",
            Some(|_, &(table, _, hash)| Location { table, hash }),
        );
        Self { operator, writers }
    }

    fn record<C: Context<Record<O::Output>>>(
        &self,
        cx: &mut C,
        body: impl FnOnce(&mut Auditing<'_, C, O::Output>) -> Result<(), Reject>,
    ) -> Result<(), Reject> {
        let mut auditing = Auditing {
            cx,
            writers: &self.writers,
            overflowed: false,
            places: foldhash::HashMap::default(),
            record: Record {
                outputs: Vec::new(),
                touches: Vec::new(),
                work_steps: 0,
                rejected: false,
            },
        };
        if body(&mut auditing).is_err() || auditing.overflowed {
            auditing.roll_back();
            auditing.record.rejected = true;
        }
        auditing.cx.emit(auditing.record);
        Ok(())
    }
}

impl<O: Operator> Operator for Audited<'_, O> {
    type Event = O::Event;
    type Output = Record<O::Output>;

    fn process(&self, event: &O::Event, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        self.record(cx, |cx| self.operator.process(event, cx))
    }

    fn hints(&self, event: &O::Event, hints: &mut Hints) -> bool {
        self.operator.hints(event, hints)
    }

    fn finish(&self, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        self.record(cx, |cx| self.operator.finish(cx))
    }
}

pub(crate) struct Auditing<'a, C, T> {
    cx: &'a mut C,
    writers: &'a Writers,
    overflowed: bool,
    /// Where each key is in the record's touches.
    places: foldhash::HashMap<Location, usize>,
    record: Record<T>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Read,
    Put,
    Add,
}

impl<C: Access, T> Auditing<'_, C, T> {
    #[inline(never)]
    fn touch(&mut self, at: Address, stored_hash: u64, hinted_as: Location, kind: Kind) {
        let note = (at.table, at.hash, hinted_as.hash);
        let touches = &mut self.record.touches;
        let place = *self.places.entry(at.location()).or_insert_with(|| {
            touches.push(Touch {
                location: at.location(),
                previous_writer: self.writers.get(self.cx, &note).map(|writer| *writer),
                read: false,
                put: false,
                added: false,
                stored_hash,
            });
            touches.len() - 1
        });
        let touch = &mut touches[place];
        if kind != Kind::Read && !touch.put && !touch.added {
            self.writers.put(self.cx, &note, self.cx.event());
        }
        match kind {
            Kind::Read => touch.read |= !touch.put,
            Kind::Put => touch.put = true,
            Kind::Add => touch.added = true,
        }
    }

    fn touch_slot<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        kind: Kind,
    ) {
        self.touch(identify(slot), slot.address.hash, slot.hinted_as(), kind);
    }

    fn sum(&mut self, bits: u64, delta: Delta) -> u64 {
        let (sum, overflowed) = delta.apply(bits);
        self.overflowed |= overflowed;
        sum
    }
}

/// A key's own `Hash` may skip part of it, and would then make up conflicts.
fn identify<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(slot: Slot<'_, P, Q>) -> Address {
    let serialised = || postcard::to_extend(&*slot.key.to_key(), SmallVec::<[u8; 64]>::new()).ok();
    match (!P::DENSE).then(serialised).flatten() {
        Some(bytes) => Address {
            hash: hash_key(&bytes),
            ..slot.address
        },
        None => slot.address,
    }
}

impl<C: Access, T> Backend for Auditing<'_, C, T> {
    fn get_word(&mut self, at: Address) -> u64 {
        self.touch(at, at.hash, at.location(), Kind::Read);
        self.cx.get_word(at)
    }

    fn put_word(&mut self, at: Address, bits: u64) {
        self.touch(at, at.hash, at.location(), Kind::Put);
        self.cx.put_word(at, bits);
    }

    fn add_word(&mut self, at: Address, delta: Delta) {
        self.touch(at, at.hash, at.location(), Kind::Add);
        let old = self.cx.get_word(at);
        let sum = self.sum(old, delta);
        self.cx.put_word(at, sum);
    }

    fn get<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>> {
        self.touch_slot(slot, Kind::Read);
        self.cx.get(slot)
    }

    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    ) {
        self.touch_slot(slot, Kind::Put);
        self.cx.put(slot, value);
    }

    fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        self.touch_slot(slot, Kind::Add);
        let old = self.cx.get(slot).map_or(0, |old| to_word(&*old));
        let sum = self.sum(old, delta);
        self.cx.put(slot, Some(from_word(sum)));
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }
}

impl<C: Access, T> Access for Auditing<'_, C, T> {
    fn event(&self) -> u64 {
        self.cx.event()
    }

    fn clock_ns(&self) -> u64 {
        self.cx.clock_ns()
    }

    fn random(&mut self) -> u64 {
        self.cx.random()
    }

    fn work(&mut self, work: Work, input: u64) -> u64 {
        self.record.work_steps += work.steps();
        self.cx.work(work, input)
    }
}

impl<C: Context<Record<T>>, T> Context<T> for Auditing<'_, C, T> {
    fn emit(&mut self, output: T) {
        // An endless loop of outputs, on a state that never exists, must be cut off here too.
        erase(self.cx, |mut cx| cx.tick());
        self.record.outputs.push(output);
    }

    fn roll_back(&mut self) {
        self.cx.roll_back();
        self.record.outputs.clear();
        self.forget_writes();
    }

    /// Lends its notes to an auditor whose type is fixed.
    fn reveal(&mut self, visit: &mut Visit<'_>) {
        erase(self.cx, |mut cx| {
            let mut lent = Auditing {
                cx: &mut cx,
                writers: self.writers,
                overflowed: self.overflowed,
                places: std::mem::take(&mut self.places),
                record: Record {
                    outputs: Vec::new(),
                    touches: std::mem::take(&mut self.record.touches),
                    work_steps: 0,
                    rejected: false,
                },
            };
            lent.reveal(visit);
            self.overflowed = lent.overflowed;
            self.places = lent.places;
            self.record.touches = lent.record.touches;
        });
    }
}

impl Reveal for Auditing<'_, Erased<'_>, ()> {
    fn reveal(&mut self, visit: &mut Visit<'_>) {
        visit(Revealed(nest::Kind::Audited(self)));
    }
}

impl Isolation for Auditing<'_, Erased<'_>, ()> {
    fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn has_written(&mut self) -> bool {
        self.cx.has_written()
    }

    fn roll_back(&mut self) {
        self.cx.roll_back();
        self.forget_writes();
    }

    fn tick(&mut self) {
        self.cx.tick();
    }
}

impl<C, T> Auditing<'_, C, T> {
    fn forget_writes(&mut self) {
        // Whether an add overflows depends on what was there, which makes it a read.
        let overflowed = std::mem::take(&mut self.overflowed);
        for touch in &mut self.record.touches {
            touch.read |= touch.added && overflowed;
            (touch.put, touch.added) = (false, false);
        }
        self.record.touches.retain(|touch| touch.read);
        let touches = self.record.touches.iter().map(|touch| touch.location);
        self.places = touches.zip(0..).collect();
    }
}
