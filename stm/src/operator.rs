use std::any::Any;

use crate::access::Backend;
use crate::hints::Hints;
use crate::nest::Revealed;
use crate::work::Work;

/// A deterministic function of one event and the state, which emits zero or more outputs.
///
/// It holds the handles of its tables and any constants. It has no locks and knows no executor.
///
/// ```
/// use inorder_stm::{Context, Hints, Job, Map, Operator, Reject, Schema, stream};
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
///     fn hints(&self, (item, _): &Self::Event, hints: &mut Hints) -> bool {
///         self.0.hint_write(hints, item);
///         true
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

    /// Handles one event. A rejected event leaves no write and no output.
    ///
    /// If an event takes only nanoseconds, mark this `#[inline]` so that it merges with the loop.
    fn process(
        &self,
        event: &Self::Event,
        cx: &mut impl Context<Self::Output>,
    ) -> Result<(), Reject>;

    /// Names a superset of the keys that `event` touches, and returns whether it could.
    ///
    /// Per-key locks and partitions need hints and fail on a false one. To speculation a false
    /// hint costs only time. It runs outside any event, so a panic here ends the run at once, as
    /// [`Error::Worker`](crate::Error::Worker).
    fn hints(&self, _event: &Self::Event, _hints: &mut Hints) -> bool {
        false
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

    /// Shows the operator to [`Job::operator`](crate::Job::operator), as a graph does in order to
    /// be taken apart.
    #[doc(hidden)]
    fn reflect(&self) -> Option<&dyn Any> {
        None
    }

    #[doc(hidden)]
    fn reflect_event(_event: &Self::Event) -> Option<&dyn Any> {
        None
    }
}

/// An operator's refusal of an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reject;

/// One execution's door to state, time, chance and synthetic work. Tables take it as `cx`.
pub trait Access: Backend {
    /// The number that the source gave the event.
    fn event(&self) -> u64;

    /// The clock in nanoseconds, as the source stamped it when it admitted the event.
    fn clock_ns(&self) -> u64;

    /// A random number: a pure function of the job's seed, the event and the count of its draws.
    fn random(&mut self) -> u64;

    /// Computes on `input` for as long as `work` says, and returns a value that depends on it.
    fn work(&mut self, work: Work, input: u64) -> u64;
}

/// [`Access`], and a place for outputs of type `T`.
pub trait Context<T>: Access {
    /// Adds an output of this event.
    fn emit(&mut self, output: T);

    /// Drops the event's writes and outputs so far, as a rejection does, and carries on.
    fn roll_back(&mut self);

    #[doc(hidden)]
    fn reveal(&mut self, visit: &mut dyn FnMut(Revealed<'_, '_, '_, '_>));
}
