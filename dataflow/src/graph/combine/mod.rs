//! Operators that take more than one stream. Their state is in tables, and so in checkpoints, and
//! it follows event time only.

mod latest;
mod merge;
mod windowed;

use inorder_stm::{Operator, Schema, State, StateKey, StateValue};

use super::{Node, Stream};
pub(crate) use latest::LatestJoin;
pub(crate) use merge::Merge;
pub use windowed::JoinWindow;
pub(crate) use windowed::WindowJoin;

/// How one side of a join finds an event's key and time.
pub struct JoinKey<T, K> {
    key: Box<dyn Fn(&T) -> K + Send + Sync>,
    time: Box<dyn Fn(&T) -> i64 + Send + Sync>,
}

impl<T, K> JoinKey<T, K> {
    /// Events of equal `key` may be joined. Both sides count `time` in the same unit.
    pub fn new(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
    ) -> Self {
        Self {
            key: Box::new(key),
            time: Box::new(time),
        }
    }

    fn of(&self, event: &T) -> (K, i64) {
        ((self.key)(event), (self.time)(event))
    }
}

pub(crate) enum Side<L, R> {
    Left(L),
    Right(R),
}

/// A length of event time, for saturating sums.
fn span(length: u64) -> i64 {
    length.try_into().unwrap_or(i64::MAX)
}

impl<'g, 'a, T: StateValue> Stream<'g, 'a, T> {
    /// Merges this stream and `others` by event time: see
    /// [`Edge::merge`](crate::dataflow::Edge::merge).
    pub fn merge(
        mut self,
        others: impl IntoIterator<Item = Self>,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        idle: u64,
    ) -> Self {
        let node = self.take_node();
        let numbered = |input, stream: Self| stream.fused().map(move |event| (input, event));
        let mut all = numbered(0, self);
        let mut inputs = 1;
        for other in others {
            all = all.fused().union(numbered(inputs, other));
            inputs += 1;
        }
        let mut schema = Schema::new();
        let merge = Merge::new(&mut schema, "merge", inputs, time, idle);
        (all.on(node)).stateful("merge", merge, schema.state(), |_, _, _| ())
    }

    /// Pairs events of equal key within a window: see [`Edge::join`](crate::dataflow::Edge::join).
    pub fn join<R: StateValue, K: StateKey + Ord>(
        self,
        right: Stream<'g, 'a, R>,
        window: JoinWindow,
        keys: (JoinKey<T, K>, JoinKey<R, K>),
    ) -> Stream<'g, 'a, (T, R)> {
        let mut schema = Schema::new();
        if let Some(mistake) = window.mistake() {
            self.graph.0.borrow_mut().stages.refuse(mistake.to_owned());
        }
        let join = WindowJoin::new(&mut schema, "join", window, keys);
        self.two_sided(right, join, schema.state(), |join, state, report| {
            report.counters.insert("late", join.late(state));
        })
    }

    /// Pairs each event with the latest of its key in `right`: see
    /// [`Edge::join_latest`](crate::dataflow::Edge::join_latest).
    pub fn join_latest<R: StateValue, K: StateKey + Ord>(
        self,
        right: Stream<'g, 'a, R>,
        max_age: u64,
        keys: (JoinKey<T, K>, JoinKey<R, K>),
    ) -> Stream<'g, 'a, (T, Option<R>)> {
        let mut schema = Schema::new();
        let join = LatestJoin::new(&mut schema, "latest", max_age, keys);
        self.two_sided(right, join, schema.state(), |_, _, _| ())
    }

    fn two_sided<R: StateValue, O>(
        mut self,
        right: Stream<'g, 'a, R>,
        join: O,
        state: State,
        annotate: fn(&O, &State, &mut inorder_stm::Report),
    ) -> Stream<'g, 'a, O::Output>
    where
        O: Operator<Event = Side<T, R>, Output: Sync> + Send + 'a,
    {
        let node: Node<'a> = self.take_node();
        let left = self.fused().map(Side::Left);
        let both = left.fused().union(right.fused().map(Side::Right));
        both.on(node).stateful("join", join, state, annotate)
    }
}
