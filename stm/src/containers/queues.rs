use crate::hints::Hints;
use crate::operator::Access;
use crate::state::{Map, Ref, Schema, StateKey, StateValue};

/// A double-ended queue for each key, such as a window. Every operation is O(1), also under
/// speculation, and an empty queue takes no memory.
///
/// ```
/// use inorder_stm::{Context, Job, Operator, Queues, Reject, Schema, stream};
///
/// /// Emits each value two events late.
/// struct Delay(Queues<(), u32>);
/// impl Operator for Delay {
///     type Event = u32;
///     type Output = u32;
///     fn process(&self, &value: &u32, cx: &mut impl Context<u32>) -> Result<(), Reject> {
///         self.0.push_back(cx, &(), value);
///         if self.0.len(cx, &()) > 2 && let Some(oldest) = self.0.pop_front(cx, &()) {
///             cx.emit(*oldest);
///         }
///         Ok(())
///     }
/// }
///
/// let mut schema = Schema::new();
/// let delay = Delay(Queues::new(&mut schema, "window"));
/// let mut outputs = Vec::new();
/// Job::new(&delay, stream::slice(&[7, 8, 9]), &mut outputs).run(&mut schema.state())?;
/// assert_eq!((outputs.len(), outputs[0].value), (1, 7));
/// # Ok::<(), inorder_stm::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Queues<K, T> {
    /// The place of the first element, and the place after the last.
    ends: Map<K, (u64, u64)>,
    elements: Map<(K, u64), T>,
}

impl<K: StateKey, T: StateValue> Queues<K, T> {
    /// Declares the queues' tables.
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        Self {
            ends: schema.map(name),
            elements: schema.grouped_map(&format!("{name}.elements")),
        }
    }

    fn ends(&self, cx: &mut impl Access, key: &K) -> Option<(u64, u64)> {
        self.ends.get(cx, key).map(|ends| *ends)
    }

    /// The number of elements in a key's queue.
    pub fn len(&self, cx: &mut impl Access, key: &K) -> u64 {
        self.ends(cx, key).map_or(0, |(head, tail)| tail - head)
    }

    /// The element `index` places behind the oldest.
    pub fn get(&self, cx: &mut impl Access, key: &K, index: u64) -> Option<Ref<T>> {
        let (head, _) = self.ends(cx, key)?;
        (self.elements).get(cx, &(key.clone(), head.checked_add(index)?))
    }

    /// The oldest element.
    pub fn front(&self, cx: &mut impl Access, key: &K) -> Option<Ref<T>> {
        self.get(cx, key, 0)
    }

    /// The newest element.
    pub fn back(&self, cx: &mut impl Access, key: &K) -> Option<Ref<T>> {
        let (_, tail) = self.ends(cx, key)?;
        self.elements.get(cx, &(key.clone(), tail - 1))
    }

    /// Adds the newest element.
    pub fn push_back(&self, cx: &mut impl Access, key: &K, element: T) {
        let (head, tail) = self.ends(cx, key).unwrap_or((0, 0));
        self.elements.put(cx, &(key.clone(), tail), element);
        self.ends.put(cx, key, (head, tail + 1));
    }

    /// Takes the oldest element.
    pub fn pop_front(&self, cx: &mut impl Access, key: &K) -> Option<Ref<T>> {
        let (head, tail) = self.ends(cx, key)?;
        self.take(cx, key, head, (head + 1, tail))
    }

    /// Takes the newest element.
    pub fn pop_back(&self, cx: &mut impl Access, key: &K) -> Option<Ref<T>> {
        let (head, tail) = self.ends(cx, key)?;
        self.take(cx, key, tail - 1, (head, tail - 1))
    }

    fn take(&self, cx: &mut impl Access, key: &K, place: u64, ends: (u64, u64)) -> Option<Ref<T>> {
        if ends.0 == ends.1 {
            self.ends.remove(cx, key);
        } else {
            self.ends.put(cx, key, ends);
        }
        let place = (key.clone(), place);
        let element = self.elements.get(cx, &place);
        self.elements.remove(cx, &place);
        element
    }

    /// Hints that the event may do anything to a key's queue.
    pub fn hint_write(&self, hints: &mut Hints, key: &K) {
        self.ends.hint_write(hints, key);
        self.elements.hint_write(hints, &(key.clone(), 0));
    }
}
