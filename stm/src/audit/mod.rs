//! Records what each event really saw and wrote, under any executor.
//!
//! [`Audited`] wraps an operator. Beside each key it keeps, in the state itself, the number of the
//! event that last wrote it, and reads that along with the key. An executor isolates these notes
//! exactly as well as it isolates the values, so it cannot misreport them, and no shared counter
//! changes its timing. [`serial_order`] then finds an order of the events that explains the notes.

mod auditor;
mod effects;
mod selection;
mod serial;

use crate::access::{Context, DynContext, Reject};
use crate::hash::hash_key;
use crate::hints::{Hints, Location};
use crate::operator::Operator;
use crate::owner::Owner;
use crate::state::Schema;
use auditor::{Auditor, Writers};
pub use auditor::{Record, Touch};
pub use effects::{AuditedRun, Effects, Execute, Footprint, Scenario, Text};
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

impl<'a, O: Operator> Audited<'a, O> {
    /// Wraps `operator`, and adds a table to its schema.
    pub fn new(operator: &'a O, schema: &mut Schema) -> Self {
        // Notes name keys as they lie in memory, so a restored state must have the same ones.
        schema.store_tables_as_they_are();
        // A key's note is hinted as the key is, so the operator's hints cover both.
        let writers = schema.located_map(
            "writers",
            Some(|_, &(table, key, hash)| (Location { table, hash }, hash_key(&(table, key)))),
        );
        Self { operator, writers }
    }
}

/// Runs `body` as the event of `cx`. It is compiled once for all backends.
#[inline(never)]
fn record<T>(
    cx: DynContext<'_, ()>,
    writers: &Writers,
    body: &dyn Fn(&mut DynContext<'_, T>) -> Result<(), Reject>,
) -> Record<T> {
    let steps_before = *cx.steps;
    let mut auditor = Auditor::new(cx.layer, writers, cx.stamp.event);
    let outputs = DynContext::new(&mut auditor, cx.stamp, cx.draws, cx.steps).run(body);
    Record {
        rejected: outputs.is_err(),
        outputs: outputs.unwrap_or_default(),
        touches: auditor.touches,
        work_steps: *cx.steps - steps_before,
    }
}

impl<O: Operator> Operator for Audited<'_, O> {
    type Event = O::Event;
    type Output = Record<O::Output>;

    fn process(&self, event: &O::Event, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        let record = record(cx.as_dyn(), &self.writers, &|cx| {
            self.operator.process(event, cx)
        });
        cx.emit(record);
        Ok(())
    }

    fn owner(&self, event: &O::Event) -> Option<Owner<'_>> {
        // The parts of a composite may all read one word, whose note lies in one worker's shard.
        (self.operator.owner(event)).filter(|_| self.operator.downcast().is_none())
    }

    fn hints(&self, event: &O::Event, hints: &mut Hints) -> bool {
        self.operator.hints(event, hints)
    }

    fn finish(&self, cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        let record = record(cx.as_dyn(), &self.writers, &|cx| self.operator.finish(cx));
        cx.emit(record);
        Ok(())
    }
}
