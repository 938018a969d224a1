use inorder_stm::{Access, Hints, Map, Owner, Schema, StateKey, StateValue};

use super::panes::Panes;
use super::{Aggregate, Results, Shape};

/// Count windows. Events of different keys never conflict.
pub(super) struct ByCount<K, P: Clone> {
    /// The number of a key's open pane, the events in it, and their aggregate.
    open: Map<K, (i64, i64, Option<P>)>,
    finished: Map<K, Panes<P>>,
}

impl<K: StateKey, P: StateValue> ByCount<K, P> {
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        let [ends, panes] = ["ends", "panes"].map(|part| format!("{name}.{part}"));
        Self {
            open: schema.map(name),
            finished: schema.stored_as(
                &[&ends, &panes],
                |schema| schema.map(&panes),
                |map, state, saver| Panes::save(map, state, saver, 0),
                |map, saved, cx| Panes::restore(map, saved, cx, 0).map(drop),
            ),
        }
    }

    pub fn owner(&self, key: &K) -> Owner<'_> {
        self.open.owner(key)
    }

    pub fn hint(&self, hints: &mut Hints, key: &K) {
        self.open.hint_write(hints, key);
        self.finished.hint_write(hints, key);
    }

    pub fn add<T, A: Aggregate<T, Partial = P>>(
        &self,
        (shape, aggregate): (Shape, &A),
        (key, event): (K, &T),
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        let combine = |a: &P, b: &P| aggregate.combine(a, b);
        let filled = (self.open).upsert(cx, &key, Default::default, |(pane, events, partial)| {
            match partial {
                Some(earlier) => aggregate.add(earlier, event),
                None => *partial = Some(aggregate.lift(event)),
            }
            *events += 1;
            if *events < shape.pane {
                return None;
            }
            *events = 0;
            *pane += 1;
            Some((*pane - 1, partial.take()?))
        });
        let Some(filled) = filled else { return };
        let end = filled.0 + 1;
        let whole = match shape.tumbles() {
            true => Some(filled.1),
            false => self.finished.upsert(cx, &key, Panes::new, |panes| {
                panes.push(filled, combine);
                panes.drop_before(end - shape.size, combine);
                (end >= shape.size && shape.next_end(end) == end).then(|| panes.total(combine))?
            }),
        };
        (out.values).extend(whole.map(|whole| shape.result(key, end, aggregate.lower(&whole))));
    }
}
