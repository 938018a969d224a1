//! Windows of a fixed length of time. A value costs one access, and a result one or two.

use std::collections::BTreeMap;

use inorder_stm::{
    Access, Array, Error, Loader, Map, Saved, Saver, Schema, State, StateKey, StateValue,
};
use serde::{Deserialize, Serialize};

use super::panes::Panes;
use super::{Aggregate, Shape};
use crate::graph::agenda::Agenda;

/// One key's panes that no window has taken yet.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Open<P> {
    newest: Option<(i64, P)>,
    /// The key is noted at this end of a window, or before.
    due: i64,
    #[allow(
        clippy::box_collection,
        reason = "most keys have none, and more of them fit the cache"
    )]
    earlier: Option<Box<BTreeMap<i64, P>>>,
}

impl<P> Open<P> {
    fn new() -> Self {
        Self {
            newest: None,
            due: i64::MAX,
            earlier: None,
        }
    }

    /// Returns whether the key must be noted at `due`, the end of the pane's first window.
    #[inline(always)]
    fn add(
        &mut self,
        (pane, due): (i64, i64),
        first: impl FnOnce() -> P,
        more: impl FnOnce(&mut P),
    ) -> bool {
        match &mut self.newest {
            Some((newest, partial)) if *newest == pane => {
                more(partial);
                return false;
            }
            Some(newest) if newest.0 < pane => {
                let (pane, partial) = std::mem::replace(newest, (pane, first()));
                self.earlier.get_or_insert_default().insert(pane, partial);
            }
            Some(_) => {
                _ = (self.earlier.get_or_insert_default().entry(pane))
                    .and_modify(more)
                    .or_insert_with(first)
            }
            None => self.newest = Some((pane, first())),
        }
        let is_sooner = due < self.due;
        self.due = self.due.min(due);
        is_sooner
    }

    fn iter(&self) -> impl Iterator<Item = (&i64, &P)> {
        let newest = self.newest.iter().map(|(pane, partial)| (pane, partial));
        self.earlier
            .iter()
            .flat_map(|earlier| &**earlier)
            .chain(newest)
    }

    #[inline]
    fn pop_before(&mut self, end: i64) -> Option<(i64, P)> {
        match self
            .earlier
            .as_mut()
            .and_then(|earlier| earlier.first_entry())
        {
            Some(first) => (*first.key() < end).then(|| first.remove_entry()),
            None => self.newest.take_if(|newest| newest.0 < end),
        }
    }
}

#[derive(Clone)]
pub(super) struct ByTime<K, P: Clone> {
    shape: Shape,
    pub open: Map<K, Open<P>>,
    /// A key that has any is noted at the next end of a window.
    finished: Map<K, Panes<P>>,
    pub agenda: Agenda<K>,
    /// The cell that says up to which pane windows have been closed.
    closed: (Array<i64>, usize),
}

impl<K: StateKey + Ord, P: StateValue> ByTime<K, P> {
    pub fn new(schema: &mut Schema, name: &str, shape: Shape, closed: (Array<i64>, usize)) -> Self {
        let [ends, panes, timers, count] =
            ["ends", "panes", "timers", "timers.len"].map(|part| format!("{name}.{part}"));
        let declare = |schema: &mut Schema| Self {
            shape,
            open: schema.map(name),
            finished: schema.map(&panes),
            agenda: Agenda::new(schema, &timers),
            closed,
        };
        let names = [name, &ends, &panes, &timers, &count];
        schema.stored_as(&names, declare, Self::save, Self::restore)
    }

    /// The notes follow from the panes, so their tables stay empty.
    fn save(&self, state: &State, saver: &mut Saver<'_>) {
        self.open.for_each(state, |key, open| {
            (open.iter()).for_each(|(pane, partial)| saver.entry(0, &(key, pane), partial));
        });
        Panes::save(&self.finished, state, saver, 1);
    }

    fn restore(&self, saved: &Saved<'_>, cx: &mut Loader<'_>) -> Result<(), Error> {
        for ((key, pane), partial) in saved.entries::<(K, i64), P>(0)? {
            let due = self.shape.next_end(pane + 1);
            let add = |open: &mut Open<P>| open.add((pane, due), || partial, |_| ());
            if self.open.upsert(cx, &key, Open::new, add) {
                self.agenda.post(cx, None, due, key);
            }
        }
        let keys = Panes::restore(&self.finished, saved, cx, 1)?;
        if !keys.is_empty() {
            let due = self
                .shape
                .next_end(*self.closed.0.get(cx, self.closed.1) + 1);
            self.agenda.note_all(cx, due, keys);
        }
        Ok(())
    }

    /// Adds values to one pane, up to the first whose key must be noted, and returns that key.
    /// So the loop calls nothing that could keep the context out of registers.
    #[inline(never)]
    pub fn add<T>(
        &self,
        (key_of, aggregate): (&impl Fn(&T) -> K, &impl Aggregate<T, Partial = P>),
        values: &mut std::slice::Iter<'_, T>,
        place: (i64, i64),
        cx: &mut impl Access,
    ) -> Option<K> {
        for value in values {
            let key = key_of(value);
            let is_sooner = self.open.upsert(
                cx,
                &key,
                Open::new,
                #[inline(always)]
                |open| {
                    open.add(
                        place,
                        || aggregate.lift(value),
                        |pane| aggregate.add(pane, value),
                    )
                },
            );
            if is_sooner {
                return Some(key);
            }
        }
        None
    }

    /// Adds to a pane before `mark`, for the windows that are still open, and queues the key's panes
    /// anew. Returns whether it could.
    #[cold]
    pub fn add_late(
        &self,
        (key, own): (K, P),
        (pane, mark): (i64, i64),
        combine: impl Fn(&P, &P) -> P,
        cx: &mut impl Access,
    ) -> bool {
        let finished = self.finished.read(cx, &key, Panes::apart);
        let Some(mut all) = finished.unwrap_or(Some(Vec::new())) else {
            return false;
        };
        self.open.update(cx, &key, |open| {
            all.extend(std::iter::from_fn(|| open.pop_before(mark)))
        });
        match all.binary_search_by_key(&pane, |pane| pane.0) {
            Ok(at) => all[at].1 = combine(&all[at].1, &own),
            Err(at) => all.insert(at, (pane, own)),
        }
        let mut panes = Panes::new();
        all.into_iter().for_each(|pane| panes.push(pane, &combine));
        self.finished.put(cx, &key, panes);
        self.agenda
            .post(cx, None, self.shape.next_end(mark + 1), key);
        true
    }

    /// Returns a key's window of this end, and when the key is next due. `ripe` is room to work in.
    #[inline]
    pub fn close(
        &self,
        (key, end): (&K, i64),
        ripe: &mut Vec<(i64, P)>,
        combine: impl Fn(&P, &P) -> P,
        cx: &mut impl Access,
    ) -> (Option<P>, Option<i64>) {
        let (shape, next_end) = (self.shape, end + self.shape.slide);
        let mut due = self.open.update(cx, key, |open| {
            while let Some(pane) = open.pop_before(end) {
                ripe.push(pane);
            }
            // A key stays for one more window. If it has values in each, it is never noted or sorted anew.
            open.due = match ripe.is_empty() {
                true => (open.iter().next()).map_or(i64::MAX, |(pane, _)| shape.next_end(pane + 1)),
                false => next_end,
            };
            open.due
        });
        if due.take_if(|due| *due == i64::MAX).is_some() {
            self.open.remove(cx, key);
        }
        if shape.tumbles() {
            return (ripe.pop().map(|pane| pane.1), due);
        }
        let (whole, is_empty) = self.finished.upsert(cx, key, Panes::new, |panes| {
            ripe.drain(..).for_each(|pane| panes.push(pane, &combine));
            // Between windows that don't touch, a pane can have come in that none has.
            panes.drop_before(end - shape.size, &combine);
            let whole = panes.total(&combine);
            panes.drop_before(next_end - shape.size, &combine);
            (whole, panes.is_empty())
        });
        if is_empty {
            self.finished.remove(cx, key);
        }
        (whole, if is_empty { due } else { Some(next_end) })
    }
}
