use crate::hints::Hints;
use crate::operator::Access;
use crate::state::{Array, Map, Ref, Schema, StateValue};

/// Event-time timers. They live in the state and fire inside the event that passes their time, so
/// they are ordered, rolled back and checkpointed like any write.
///
/// An event that finds nothing due only reads, and so conflicts with no other such event. Setting
/// or firing a timer takes O(log n).
///
/// ```
/// use inorder_stm::{Context, Job, Operator, Reject, Schema, Timers, stream};
///
/// /// Echoes each time 10 later.
/// struct Echo(Timers<i64, ()>);
/// impl Operator for Echo {
///     type Event = i64;
///     type Output = i64;
///     fn process(&self, &now: &i64, cx: &mut impl Context<i64>) -> Result<(), Reject> {
///         while let Some(timer) = self.0.pop_due(cx, &now) {
///             cx.emit(timer.0);
///         }
///         self.0.set(cx, now + 10, ());
///         Ok(())
///     }
/// }
///
/// let mut schema = Schema::new();
/// let echo = Echo(Timers::new(&mut schema, "echoes"));
/// let mut fired = Vec::new();
/// Job::new(&echo, stream::slice(&[5, 1, 3, 13]), &mut fired).run(&mut schema.state())?;
/// assert_eq!(fired.iter().map(|timer| timer.value).collect::<Vec<_>>(), [11, 13]);
/// # Ok::<(), inorder_stm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Timers<Time, T> {
    /// A binary heap, with its root at 1.
    heap: Map<((), u64), (Time, T)>,
    len: Array<u64>,
}

impl<Time: StateValue + Ord, T: StateValue + Ord> Timers<Time, T> {
    /// Declares the timers' tables.
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        Self {
            heap: schema.grouped_map(name),
            len: schema.array(&format!("{name}.len"), 1, 0),
        }
    }

    /// Sets a timer. Timers fire in order of time, and then of payload.
    pub fn set(&self, cx: &mut impl Access, time: Time, payload: T) {
        let timer = (time, payload);
        let mut place = *self.len.get(cx, 0) + 1;
        self.len.put(cx, 0, place);
        while let Some(parent) = self.at(cx, place / 2).filter(|parent| **parent > timer) {
            self.heap.put(cx, &((), place), (*parent).clone());
            place /= 2;
        }
        self.heap.put(cx, &((), place), timer);
    }

    /// Takes the first timer, if its time is at or before `now`.
    pub fn pop_due(&self, cx: &mut impl Access, now: &Time) -> Option<Ref<(Time, T)>> {
        self.at(cx, 1).filter(|first| first.0 <= *now)?;
        self.pop(cx)
    }

    /// Takes the first timer whatever its time, as at the end of the stream.
    pub fn pop(&self, cx: &mut impl Access) -> Option<Ref<(Time, T)>> {
        let first = self.at(cx, 1)?;
        let len = *self.len.get(cx, 0);
        let last = self.at(cx, len)?;
        self.heap.remove(cx, &((), len));
        self.len.put(cx, 0, len - 1);
        if len > 1 {
            self.sink_from_root(cx, (*last).clone());
        }
        Some(first)
    }

    fn sink_from_root(&self, cx: &mut impl Access, timer: (Time, T)) {
        let mut place = 1;
        while let Some((child_place, child)) = [place * 2, place * 2 + 1]
            .into_iter()
            .filter_map(|child| Some((child, self.at(cx, child)?)))
            .min_by(|(_, left), (_, right)| left.cmp(right))
            .filter(|(_, child)| **child < timer)
        {
            self.heap.put(cx, &((), place), (*child).clone());
            place = child_place;
        }
        self.heap.put(cx, &((), place), timer);
    }

    fn at(&self, cx: &mut impl Access, place: u64) -> Option<Ref<(Time, T)>> {
        self.heap.get(cx, &((), place))
    }

    /// Hints that the event may set or fire timers.
    pub fn hint_write(&self, hints: &mut Hints) {
        self.heap.hint_write(hints, &((), 1));
        self.len.hint_write(hints, 0);
    }
}
