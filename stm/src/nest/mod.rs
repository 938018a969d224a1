//! Several operators inside one event, each in a transaction of its own.

mod erased;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use crate::access::{Backend, Edit, Isolation, backend_methods, forward};
use crate::operator::{Access, Context, Reject};
use crate::state::{Address, BorrowedKey, Delta, OwnedSlot, Part, Ref, Slot, from_word, to_word};
use crate::stream::Stamp;
use crate::work::{Work, mix};
pub use erased::Revealed;
pub(crate) use erased::{Erased, Kind, Reveal, Visit, erase};

/// Runs operators as *steps* of one event. A rejection or a roll-back undoes its own step, and
/// leaves the others standing. Its type names no context, so the operators may be behind `dyn`.
///
/// ```
/// use inorder_stm::drive::Nest;
/// use inorder_stm::stream::{self, Stamp};
/// use inorder_stm::{Array, Context, Job, Operator, Reject, Schema};
///
/// struct Twice(Array<u64>);
/// impl Operator for Twice {
///     type Event = ();
///     type Output = ();
///     fn process(&self, (): &(), cx: &mut impl Context<()>) -> Result<(), Reject> {
///         Nest::run(cx, |nest| {
///             for (amount, ending) in [(1, Ok(())), (10, Err(Reject))] {
///                 let _ = nest.step::<()>(Stamp::default(), 0, |cx| {
///                     self.0.add(cx, 0, amount);
///                     ending
///                 });
///             }
///         });
///         Ok(())
///     }
/// }
///
/// let mut schema = Schema::new();
/// let twice = Twice(schema.array("total", 1, 0));
/// let mut state = schema.state();
/// Job::new(&twice, stream::slice(&[()]), &mut Vec::new()).run(&mut state)?;
/// assert_eq!(*twice.0.peek(&state, 0), 1);
/// # Ok::<(), inorder_stm::Error>(())
/// ```
pub struct Nest<'c> {
    event: Erased<'c>,
    /// How to take back the current step's writes, once the event is known to need that.
    undo: Option<Vec<Undo>>,
    written: bool,
    overflowed: bool,
}

type Undo = Box<dyn FnOnce(&mut Erased<'_>)>;

/// Unwinds a run that has to take back writes of which it kept no record.
struct Restart;

impl Nest<'_> {
    /// Calls `steps`, which must emit nothing on `cx` and may be called a second time.
    ///
    /// Few steps reject after they have written, so the first call keeps no undo log. If one does,
    /// the whole event is rolled back, and the second call reads each old value before it writes.
    pub fn run<T, R>(cx: &mut impl Context<T>, mut steps: impl FnMut(&mut Nest<'_>) -> R) -> R {
        erase(cx, |event| {
            let mut nest = Nest {
                event,
                undo: None,
                written: false,
                overflowed: false,
            };
            // Writes from before the nest would not survive rolling the event back.
            if nest.event.can_undo() && !nest.event.has_written() {
                match catch_unwind(AssertUnwindSafe(|| steps(&mut nest))) {
                    Ok(result) => return result,
                    Err(payload) if payload.is::<Restart>() => nest.event.roll_back(),
                    Err(payload) => resume_unwind(payload),
                }
            }
            nest.undo = Some(Vec::new());
            steps(&mut nest)
        })
    }
}

impl<'c> Nest<'c> {
    /// Runs one step, and returns its outputs. It sees `stamp`, and draws numbers from `seed`.
    pub fn step<T>(
        &mut self,
        stamp: Stamp,
        seed: u64,
        body: impl FnOnce(&mut Step<'_, 'c, T>) -> Result<(), Reject>,
    ) -> std::vec::IntoIter<T> {
        self.written = false;
        self.overflowed = false;
        self.undo.iter_mut().for_each(Vec::clear);
        let mut step = Step {
            cx: self,
            stamp,
            random: seed,
            outputs: Vec::new(),
        };
        if body(&mut step).is_err() || step.cx.overflowed {
            step.roll_back();
        }
        step.outputs.into_iter()
    }

    fn before_word_write(&mut self, at: Address) {
        self.written = true;
        if let Some(undo) = &mut self.undo {
            let old = self.event.get_word(at);
            undo.push(Box::new(move |event| event.put_word(at, old)));
        }
    }

    fn before_write<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(&mut self, slot: Slot<'_, P, Q>) {
        self.written = true;
        if let Some(undo) = &mut self.undo {
            let old = self.event.get(slot).map(|old| P::Value::clone(&old));
            let slot = OwnedSlot::new(slot);
            undo.push(Box::new(move |event| event.put(slot.slot(), old)));
        }
    }
}

impl Backend for Nest<'_> {
    fn get_word(&mut self, at: Address) -> u64 {
        self.event.get_word(at)
    }

    fn put_word(&mut self, at: Address, bits: u64) {
        self.before_word_write(at);
        self.event.put_word(at, bits);
    }

    fn get<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
    ) -> Option<Ref<P::Value>> {
        self.event.get(slot)
    }

    fn put<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        value: Option<P::Value>,
    ) {
        self.before_write(slot);
        self.event.put(slot, value);
    }

    fn read<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        look: impl FnOnce(&P::Value) -> R,
    ) -> Option<R> {
        self.event.read(slot, look)
    }

    fn edit<P: Part, Q: BorrowedKey<P::Key> + ?Sized, R>(
        &mut self,
        slot: Slot<'_, P, Q>,
        edit: impl FnOnce(Option<&mut P::Value>) -> (Edit<P::Value>, R),
    ) -> R {
        self.before_write(slot);
        self.event.edit(slot, edit)
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }

    /// An add stays commutative in the first call. If it is deferred and overflows at the commit,
    /// the executor runs the event again in place, where the overflow shows here.
    fn add_word(&mut self, at: Address, delta: Delta) {
        if self.undo.is_some() {
            let (sum, overflowed) = delta.apply(self.get_word(at));
            self.overflowed |= overflowed;
            return self.put_word(at, sum);
        }
        self.written = true;
        self.event.add_word(at, delta);
        self.overflowed |= self.event.overflowed();
    }

    fn add<P: Part, Q: BorrowedKey<P::Key> + ?Sized>(
        &mut self,
        slot: Slot<'_, P, Q>,
        delta: Delta,
    ) {
        if self.undo.is_some() {
            let (sum, overflowed) = delta.apply(self.get(slot).map_or(0, |old| to_word(&*old)));
            self.overflowed |= overflowed;
            return self.put(slot, Some(from_word(sum)));
        }
        self.written = true;
        self.event.add(slot, delta);
        self.overflowed |= self.event.overflowed();
    }
}

/// On the current step.
impl Isolation for Nest<'_> {
    fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn has_written(&mut self) -> bool {
        self.written
    }

    fn roll_back(&mut self) {
        match &mut self.undo {
            Some(undo) => (undo.drain(..).rev()).for_each(|undo| undo(&mut self.event)),
            None if self.written => resume_unwind(Box::new(Restart)),
            None => {}
        }
        self.written = false;
        self.overflowed = false;
    }

    fn tick(&mut self) {
        self.event.tick();
    }
}

impl Reveal for Nest<'_> {
    fn reveal(&mut self, visit: &mut Visit<'_>) {
        visit(Revealed(Kind::Nested(self)));
    }
}

/// The [`Context`] of one step of a [`Nest`].
pub struct Step<'n, 'c, T> {
    cx: &'n mut Nest<'c>,
    stamp: Stamp,
    random: u64,
    outputs: Vec<T>,
}

impl<T> Backend for Step<'_, '_, T> {
    backend_methods!(forward, cx);
}

impl<T> Access for Step<'_, '_, T> {
    fn event(&self) -> u64 {
        self.stamp.event
    }

    fn clock_ns(&self) -> u64 {
        self.stamp.clock_ns
    }

    fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(mix(self.random))
    }

    fn work(&mut self, work: Work, input: u64) -> u64 {
        self.cx.event.work(work, input)
    }
}

impl<T> Context<T> for Step<'_, '_, T> {
    fn emit(&mut self, output: T) {
        self.cx.tick();
        self.outputs.push(output);
    }

    fn roll_back(&mut self) {
        self.cx.roll_back();
        self.outputs.clear();
    }

    fn reveal(&mut self, visit: &mut Visit<'_>) {
        self.cx.reveal(visit);
    }
}
