use std::any::Any;

use crate::access::{AtOnce, Context, Reject};
use crate::hints::Hints;
use crate::owner::Owner;
use crate::stream::{Emitted, Stamp};

/// A deterministic function of one event and the state, which emits zero or more outputs.
///
/// It holds the handles of its tables and any constants. It has no locks and knows no executor.
///
/// ```
/// use inorder_stm::{Context, Job, Map, Operator, Owner, Reject, Schema, stream};
///
/// struct Stock(Map<String, u64>);
///
/// impl Operator for Stock {
///     type Event = (String, i64);
///     type Output = u64;
///
///     fn process(&self, (item, change): &Self::Event, cx: &mut impl Context<u64>) -> Result<(), Reject> {
///         let held = self.0.get(cx, item).map_or(0, |held| *held);
///         let held = held.checked_add_signed(*change).ok_or(Reject)?;
///         self.0.put(cx, item, held);
///         cx.emit(held);
///         Ok(())
///     }
///
///     fn owner(&self, (item, _): &Self::Event) -> Option<Owner<'_>> {
///         Some(self.0.owner(item))
///     }
/// }
///
/// let mut schema = Schema::new();
/// let stock = Stock(schema.map("stock"));
/// let events = [5, -9, -2].map(|change| ("bolts".to_owned(), change));
/// let mut outputs = Vec::new();
/// Job::new(&stock, stream::slice(&events), &mut outputs).run(&mut schema.state())?;
/// assert_eq!(outputs.iter().map(|output| output.value).collect::<Vec<_>>(), [5, 3]);
/// # Ok::<(), inorder_stm::Error>(())
/// ```
pub trait Operator: Sync {
    /// What the operator takes.
    type Event: Send + Sync;
    /// What it emits.
    type Output: Send + 'static;

    /// Whether the plain loop calls [`Operator::process_all`], for a composite operator that is faster
    /// when it takes many events through one part after another.
    #[doc(hidden)]
    const AT_ONCE: bool = false;

    /// Does what [`Operator::process`] would for each event in turn. Before a panic it adds the outputs
    /// of the earlier events, and [blames](AtOnce::blame) one.
    #[doc(hidden)]
    fn process_all<'e>(
        &self,
        _events: impl Iterator<Item = (&'e Self::Event, Stamp)>,
        _cx: &mut AtOnce<'_>,
        _outputs: &mut Vec<Emitted<Self::Output>>,
    ) where
        Self::Event: 'e,
    {
        unreachable!("an operator that sets `AT_ONCE` has this method")
    }

    /// Handles one event. A rejected event leaves no write and no output.
    ///
    /// If an event takes only nanoseconds, mark this `#[inline]` so that it merges with the loop.
    fn process(
        &self,
        event: &Self::Event,
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject>;

    /// Promises that `event` touches one key and no other, in whichever tables. Each worker can then
    /// own some keys, and run their events in place, with no lock and no log. An event without an
    /// owner may touch anything, and then runs alone.
    ///
    /// To break the promise is a panic that names the key, under every executor. An operator that
    /// wraps this one makes its own promise, or none.
    fn owner(&self, _event: &Self::Event) -> Option<Owner<'_>> {
        None
    }

    /// Names a superset of the keys that `event` touches, and returns whether it could. By default
    /// that is its [owner](Operator::owner), in every table.
    ///
    /// Per-key locks need hints and fail on a false one. To speculation a false hint costs only
    /// time. It runs outside any event, so a panic here ends the run at once, as
    /// [`Error::Worker`](crate::Error::Worker). The plain loop asks too, to fetch the keys of a large
    /// table ahead, and ignores a panic.
    fn hints(&self, event: &Self::Event, hints: &mut Hints) -> bool {
        self.owner(event).map(|owner| owner.hint(hints)).is_some()
    }

    /// Promises that no event is rejected or rolled back after its first write, and so that no add
    /// overflows. An event whose turn has come then needs no undo log, and
    /// [`Map::update`](crate::Map::update) no copy of the old value.
    ///
    /// To break the promise is a panic, under every executor. An operator that wraps this one makes
    /// its own promise, or none.
    fn rejects_before_writing(&self) -> bool {
        false
    }

    /// Runs once, after the last event, under the event number [`u64::MAX`] and the latest clock
    /// of any event.
    fn finish(&self, _cx: &mut impl Context<Self::Output>) -> Result<(), Reject> {
        Ok(())
    }

    /// Lets an executor that knows this operator's type get it and its events back from a job,
    /// with [`Job::operator`](crate::Job::operator). It may then run the parts of a composite
    /// operator apart. Other executors never ask.
    fn downcast(&self) -> Option<Downcast<'_, Self::Event>> {
        None
    }
}

/// An operator's leave to be taken for its own type. A job cannot do that unasked, as an operator
/// and its events may borrow, and then have no [`Any`].
pub struct Downcast<'a, E> {
    pub(crate) operator: &'a dyn Any,
    pub(crate) event: fn(&E) -> &dyn Any,
}

impl<'a, E: 'static> Downcast<'a, E> {
    /// The answer of `operator` to [`Operator::downcast`].
    pub fn of(operator: &'a (impl Operator<Event = E> + 'static)) -> Option<Self> {
        Some(Self {
            operator,
            event: |event| event,
        })
    }
}
