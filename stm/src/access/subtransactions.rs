//! Several operators inside one event, each in a transaction of its own.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::backend::{Isolation, check_promise};
use super::context::{Access, Draws, DynContext, Reject};
use super::layer::{AnySlot, Layer, Mode, Perform, Restore};
use crate::hash::{GAMMA, mix};
use crate::owner::Owner;
use crate::stream::Stamp;

/// Closed nesting: runs parts of one event, each of which a rejection or a roll-back undoes while
/// the others stand. Its type names no backend, so the parts may be operators behind `dyn`.
///
/// ```
/// use inorder_stm::drive::Subtransactions;
/// use inorder_stm::stream::{self, Stamp};
/// use inorder_stm::{Array, Context, Job, Operator, Reject, Schema};
///
/// struct Twice(Array<u64>);
/// impl Operator for Twice {
///     type Event = ();
///     type Output = ();
///     fn process(&self, (): &(), cx: &mut impl Context<()>) -> Result<(), Reject> {
///         Subtransactions::scope(cx, |scope| {
///             for (amount, ending) in [(1, Ok(())), (10, Err(Reject))] {
///                 scope.run::<()>(Stamp::default(), 0, |cx| {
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
pub struct Subtransactions<'e> {
    child: Child<'e>,
    steps: &'e mut u64,
}

/// The layer of the running subtransaction.
struct Child<'e> {
    parent: &'e mut dyn Layer,
    /// How to take back its writes, once the event is known to need that.
    undo: Option<Vec<Restore>>,
    /// Whether all parts reject before writing, and whether the running one does.
    is_promised: bool,
    part_promises: bool,
    written: bool,
    overflowed: bool,
}

/// Unwinds a scope that has to take back writes of which it kept no record.
struct Restart;

impl Subtransactions<'_> {
    /// Calls `body`, which may be called a second time.
    ///
    /// Few subtransactions reject after they have written, so the first call keeps no undo log. If
    /// one does, the whole event is rolled back, and the second call saves each old value.
    pub fn scope<R>(cx: &mut impl Access, body: impl FnMut(&mut Subtransactions<'_>) -> R) -> R {
        Self::promising(false, cx, body)
    }

    /// Like [`Subtransactions::scope`]. If each part
    /// [rejects before writing](crate::Operator::rejects_before_writing), there is never an undo log.
    pub fn promising<R>(
        rejects_before_writing: bool,
        cx: &mut impl Access,
        mut body: impl FnMut(&mut Subtransactions<'_>) -> R,
    ) -> R {
        let mut result = None;
        scope(cx.as_dyn(), rejects_before_writing, &mut |scope| {
            result = Some(body(scope))
        });
        result.expect("the body has returned")
    }

    /// Holds `body` to this owner's key, in place of the event's own. With none, an event that has an
    /// owner must still keep to its [shard](Owner::shard), and to words that no other shard writes.
    #[inline]
    pub fn confined<R>(&mut self, to: Option<Owner<'_>>, body: impl FnOnce(&mut Self) -> R) -> R {
        let outer = std::mem::replace(self.child.parent.confinement(), to.map(|owner| owner.key));
        let result = body(self);
        *self.child.parent.confinement() = outer;
        result
    }

    /// Holds the subtransactions from now on to rejecting before they write, or frees them of that.
    pub fn promise(&mut self, rejects_before_writing: bool) {
        self.child.part_promises = rejects_before_writing;
    }

    /// Runs a subtransaction, and returns its outputs. It sees `stamp`, and draws numbers from `seed`.
    pub fn run<T>(
        &mut self,
        stamp: Stamp,
        seed: u64,
        body: impl FnOnce(&mut DynContext<'_, T>) -> Result<(), Reject>,
    ) -> Vec<T> {
        let child = &mut self.child;
        (child.written, child.overflowed) = (false, false);
        child.undo.iter_mut().for_each(Vec::clear);
        let mut draws = Draws {
            seed,
            count: 0,
            formula: |seed, count| mix(mix(seed.wrapping_add(count.wrapping_mul(GAMMA)))),
        };
        (DynContext::new(child, stamp, &mut draws, self.steps).run(body)).unwrap_or_default()
    }
}

fn scope(
    cx: DynContext<'_, ()>,
    is_promised: bool,
    body: &mut dyn FnMut(&mut Subtransactions<'_>),
) {
    // A restart rolls the parent back, so that must be allowed, and must lose no earlier write.
    let may_restart = cx.layer.can_undo() && !cx.layer.has_written();
    let confinement = *cx.layer.confinement();
    let child = Child {
        parent: cx.layer,
        undo: None,
        is_promised,
        part_promises: false,
        written: false,
        overflowed: false,
    };
    let steps = cx.steps;
    let mut scope = Subtransactions { child, steps };
    if is_promised {
        return body(&mut scope);
    } else if may_restart {
        match catch_unwind(AssertUnwindSafe(|| body(&mut scope))) {
            Ok(()) => return,
            Err(payload) if payload.is::<Restart>() => scope.child.parent.roll_back(),
            Err(payload) => resume_unwind(payload),
        }
    }
    *scope.child.confinement() = confinement;
    scope.child.undo = Some(Vec::new());
    body(&mut scope);
}

impl Layer for Child<'_> {
    /// An add stays commutative in the first call. If it is deferred and overflows at the commit,
    /// the executor runs the event again in place, where the overflow shows here.
    fn access(&mut self, slot: &dyn AnySlot, mode: Mode, perform: &mut Perform<'_>) -> bool {
        match (&mut self.undo, mode) {
            (None, _) | (_, Mode::Read) => {}
            (Some(_), Mode::DeferredAdd) => return false,
            (Some(undo), _) => undo.push(slot.save(self.parent)),
        }
        let wrote = self.parent.access(slot, mode, perform);
        self.written |= wrote;
        wrote
    }
}

impl Isolation for Child<'_> {
    fn confinement(&mut self) -> &mut Option<u64> {
        self.parent.confinement()
    }

    fn overflow(&mut self) {
        self.overflowed = true;
    }

    fn overflowed(&self) -> bool {
        self.overflowed
    }

    fn has_written(&self) -> bool {
        self.written
    }

    fn can_undo(&self) -> bool {
        !(self.is_promised || self.part_promises)
    }

    fn roll_back(&mut self) {
        check_promise(self);
        match &mut self.undo {
            Some(undo) => (undo.drain(..).rev()).for_each(|restore| restore(self.parent)),
            None if self.written => resume_unwind(Box::new(Restart)),
            None => {}
        }
        (self.written, self.overflowed) = (false, false);
    }

    fn tick(&mut self) {
        self.parent.tick();
    }
}
