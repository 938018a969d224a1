//! The user's say in a queue: which event is next, and what happens when there is no room.

use std::collections::{BTreeMap, VecDeque};

/// An event in a queue, with what the runtime notes about it.
#[derive(Debug)]
pub struct Queued<T> {
    pub(super) event: T,
    pub(super) since_ns: u64,
    pub(super) class: u8,
    pub(super) sheddable: bool,
}

impl<T> Queued<T> {
    /// The event.
    pub fn event(&self) -> &T {
        &self.event
    }
}

/// Holds a queue's events, and decides which is handled next.
///
/// ```
/// use inorder_stages::stage::{Policy, Queue, Queued};
///
/// struct NewestFirst<T>(Vec<Queued<T>>);
///
/// impl<T: Send> Policy<T> for NewestFirst<T> {
///     fn push(&mut self, event: Queued<T>) { self.0.push(event) }
///     fn pop(&mut self) -> Option<Queued<T>> { self.0.pop() }
///     fn evict(&mut self, may_go: fn(&Queued<T>) -> bool) -> Option<Queued<T>> {
///         Some(self.0.remove(self.0.iter().position(may_go)?))
///     }
/// }
///
/// let queue = Queue::builder("stack").policy(NewestFirst(Vec::new())).build();
/// queue.send_all(&mut vec![1, 2])?;
/// assert_eq!(queue.recv(), Some(2));
/// # Ok::<(), inorder_stages::stage::Reason>(())
/// ```
pub trait Policy<T>: Send {
    /// Adds an event.
    fn push(&mut self, event: Queued<T>);

    /// Takes the event to handle next. It must give one if it holds any.
    fn pop(&mut self) -> Option<Queued<T>>;

    /// Takes the least deserving of the events that may go, to make room.
    fn evict(&mut self, may_go: fn(&Queued<T>) -> bool) -> Option<Queued<T>>;
}

/// First in, first out: the default.
#[derive(Debug)]
pub struct Fifo<T>(VecDeque<Queued<T>>);

impl<T> Default for Fifo<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Send> Policy<T> for Fifo<T> {
    fn push(&mut self, event: Queued<T>) {
        self.0.push_back(event);
    }

    fn pop(&mut self) -> Option<Queued<T>> {
        self.0.pop_front()
    }

    fn evict(&mut self, may_go: fn(&Queued<T>) -> bool) -> Option<Queued<T>> {
        self.0.remove(self.0.iter().rposition(may_go)?)
    }
}

/// The lowest rank first, and ties in order of arrival. Rank by class for priorities, by cost for
/// cheapest first, or by deadline.
pub struct LowestFirst<T, R> {
    rank: Box<dyn Fn(&T) -> R + Send>,
    events: BTreeMap<(R, u64), Queued<T>>,
    arrivals: u64,
}

impl<T, R: Ord> LowestFirst<T, R> {
    /// Orders events by `rank`.
    pub fn new(rank: impl Fn(&T) -> R + Send + 'static) -> Self {
        Self {
            rank: Box::new(rank),
            events: BTreeMap::new(),
            arrivals: 0,
        }
    }
}

impl<T: Send, R: Ord + Clone + Send> Policy<T> for LowestFirst<T, R> {
    fn push(&mut self, queued: Queued<T>) {
        self.arrivals += 1;
        (self.events).insert(((self.rank)(&queued.event), self.arrivals), queued);
    }

    fn pop(&mut self) -> Option<Queued<T>> {
        Some(self.events.pop_first()?.1)
    }

    fn evict(&mut self, may_go: fn(&Queued<T>) -> bool) -> Option<Queued<T>> {
        let (place, _) = self.events.iter().rfind(|(_, queued)| may_go(queued))?;
        self.events.remove(&place.clone())
    }
}

/// What a full queue does with one more event.
#[non_exhaustive]
pub enum WhenFull<T> {
    /// The sender waits: backpressure, and the default.
    Block,
    /// The event is handed back.
    Reject,
    /// The event that would be handled next is shed: under [`Fifo`], the oldest.
    DropOldest,
    /// See [`WhenFull::shed`].
    #[non_exhaustive]
    Shed {
        /// Picks the events that may go.
        may_go: Box<dyn Fn(&T) -> bool + Send + Sync>,
        /// Takes each event that was accepted and then shed.
        on_shed: Box<dyn Fn(T) + Send + Sync>,
    },
}

impl<T> WhenFull<T> {
    /// An event that `may_go` picks is handed back. Any other takes the place of a queued one that
    /// it picks, which is passed to `on_shed`; if there is none, it is handed back too.
    pub fn shed(
        may_go: impl Fn(&T) -> bool + Send + Sync + 'static,
        on_shed: impl Fn(T) + Send + Sync + 'static,
    ) -> Self {
        Self::Shed {
            may_go: Box::new(may_go),
            on_shed: Box::new(on_shed),
        }
    }
}
