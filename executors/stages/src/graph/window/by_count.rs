use inorder_stm::{Context, Hints, Map, Schema, StateKey, StateValue};

use super::panes::Panes;
use super::{Aggregate, Shape, Windowed};

/// Count windows. Events of different keys never conflict.
pub(super) struct ByCount<K, P> {
    /// The number of a key's open pane, the events in it, and their aggregate.
    open: Map<K, (i64, i64, Option<P>)>,
    finished: Panes<K, (), P>,
}

impl<K: StateKey, P: StateValue> ByCount<K, P> {
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        Self {
            open: schema.map(name),
            finished: Panes::new(schema, name),
        }
    }

    pub fn hint(&self, hints: &mut Hints, key: K) {
        self.open.hint_write(hints, &key);
        self.finished.hint(hints, &(key, ()));
    }

    #[inline]
    pub fn add<T, A>(
        &self,
        shape: &Shape<A>,
        key: K,
        event: &T,
        cx: &mut impl Context<Windowed<K, A::Output>>,
    ) where
        A: Aggregate<T, Partial = P>,
    {
        let combine = |a: &P, b: &P| shape.aggregate.combine(a, b);
        let own = shape.aggregate.lift(event);
        let (pane, events, partial) = match self.open.get(cx, &key).as_deref() {
            Some((pane, events, Some(earlier))) => (*pane, events + 1, combine(earlier, &own)),
            open => (open.map_or(0, |open| open.0), 1, own),
        };
        if events < shape.pane {
            return self.open.put(cx, &key, (pane, events, Some(partial)));
        }
        let end = pane + 1;
        self.open.put(cx, &key, (end, 0, None));
        if shape.tumbles() {
            return cx.emit(shape.result(key, end, &partial));
        }
        let queue = (key, ());
        self.finished.push(cx, &queue, (pane, partial), combine);
        self.finished
            .drop_before(cx, &queue, end - shape.size, combine);
        if end >= shape.size
            && shape.next_end(end) == end
            && let Some(whole) = self.finished.total(cx, &queue, combine)
        {
            cx.emit(shape.result(queue.0, end, &whole));
        }
    }
}
