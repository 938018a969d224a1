use super::element::Element;
use super::tree::{End, Tree};
use crate::access::Access;
use crate::hints::Hints;
use crate::state::{Ref, Schema, StateValue};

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
pub struct Timers<Time, T>(Tree<(), Element<(Time, T)>>);

impl<Time: StateValue + Ord, T: StateValue + Ord> Timers<Time, T> {
    /// Declares the timers' tables.
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        // Stored as a binary heap with its root at 1, which a sorted list is, and its length.
        schema.stored_as(
            &[name, &format!("{name}.len")],
            |schema| Self(Tree::new(schema, name)),
            |timers, state, saver| {
                let all = timers.0.keys(state, &());
                saver.entry(1, &0_usize, &all.len());
                (1_u64..)
                    .zip(all)
                    .for_each(|(place, timer)| saver.entry(0, &place, &timer));
            },
            |timers, saved, cx| {
                let mut heap = saved.entries::<u64, (Time, T)>(0)?;
                heap.sort_by_key(|&(place, _)| place);
                for (_, (time, payload)) in heap {
                    timers.set(cx, time, payload);
                }
                Ok(())
            },
        )
    }

    /// Sets a timer. Timers fire in order of time, and then of payload.
    pub fn set(&self, cx: &mut impl Access, time: Time, payload: T) {
        self.0.insert(cx, &(), Element::new((time, payload)));
    }

    /// Takes the first timer, if its time is at or before `now`.
    #[inline]
    pub fn pop_due(&self, cx: &mut impl Access, now: &Time) -> Option<Ref<(Time, T)>> {
        (self.0.seek(cx, &(), End::Low, |_| false)).filter(|first| first.0.0 <= *now)?;
        self.pop(cx)
    }

    /// Takes the first timer whatever its time, as at the end of the stream.
    pub fn pop(&self, cx: &mut impl Access) -> Option<Ref<(Time, T)>> {
        Some(self.0.pop_first(cx, &())?.0)
    }

    /// Hints that the event may set or fire timers.
    pub fn hint_write(&self, hints: &mut Hints) {
        self.0.hint_write(hints, &());
    }
}
