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

    #[inline(always)]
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
        let filled = (self.open).upsert(cx, &key, Default::default, |(pane, events, partial)| {
            *partial = Some(match partial {
                Some(earlier) => combine(earlier, &own),
                None => own,
            });
            *events += 1;
            if *events < shape.pane {
                return None;
            }
            *events = 0;
            *pane += 1;
            Some((*pane - 1, partial.take()?))
        });
        let Some((pane, partial)) = filled else {
            return;
        };
        let end = pane + 1;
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
