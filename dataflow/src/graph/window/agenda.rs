//! Which keys have something to do at which pane boundary.
//!
//! All keys of a boundary fall due together, so they need no order until then. Noting one is an
//! append to a short page, where a timer of its own would be a search.

use inorder_stm::{
    Access, Error, Hints, Loader, Map, OrderedMap, Ref, Saved, Saver, Schema, State, StateKey,
};
use serde::{Deserialize, Serialize};

/// A speculating event copies the page that it appends to.
const PAGE: usize = 16;

/// At one boundary, all panes are finished before any window is emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) enum Duty {
    FinishPane,
    EmitWindow,
}

/// A pane boundary, and what to do there.
pub(super) type Due = (i64, Duty);

#[derive(Clone)]
pub(super) struct Agenda<K> {
    /// The number of full pages, and the page that is being filled.
    last_pages: OrderedMap<(), Due, (u64, Vec<K>)>,
    full_pages: Map<((), (Due, u64)), Vec<K>>,
}

impl<K: StateKey + Ord> Agenda<K> {
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        let declare = |schema: &mut Schema| Self {
            last_pages: OrderedMap::new(schema, name),
            full_pages: schema.grouped_map(&format!("{name}.pages")),
        };
        let names = [name, &format!("{name}.len")];
        schema.stored_as(&names, declare, Self::save, Self::restore)
    }

    /// Stored as [`Timers`](inorder_stm::Timers) are, with one for each key.
    fn save(&self, state: &State, saver: &mut Saver<'_>) {
        let mut timers = Vec::new();
        let mut list =
            |due: Due, keys: &[K]| timers.extend(keys.iter().map(|key| (due, key.clone())));
        (self.last_pages).for_each(state, |(), &due, (_, keys)| list(due, keys));
        (self.full_pages).for_each(state, |&((), (due, _)), keys| list(due, keys));
        timers.sort_unstable();
        saver.entry(1, &0_usize, &timers.len());
        (1_u64..)
            .zip(timers)
            .for_each(|(place, timer)| saver.entry(0, &place, &timer));
    }

    fn restore(&self, saved: &Saved<'_>, cx: &mut Loader<'_>) -> Result<(), Error> {
        for (_, (due, key)) in saved.entries::<u64, (Due, K)>(0)? {
            self.note(cx, due, key);
        }
        Ok(())
    }

    pub fn hint(&self, hints: &mut Hints) {
        self.last_pages.hint_write(hints, &());
        (self.full_pages).hint_write(hints, &((), ((0, Duty::FinishPane), 0)));
    }

    pub fn note(&self, cx: &mut impl Access, due: Due, key: K) {
        let filled = (self.last_pages).upsert(cx, &(), &due, Default::default, |(full, keys)| {
            keys.push(key);
            (keys.len() == PAGE).then(|| {
                *full += 1;
                (*full - 1, std::mem::replace(keys, Vec::with_capacity(PAGE)))
            })
        });
        if let Some((number, keys)) = filled {
            self.full_pages.put(cx, &((), (due, number)), keys);
        }
    }

    /// Takes the first entry, with its keys in order, if its boundary is at or before `mark`.
    pub fn pop_due(&self, cx: &mut impl Access, mark: i64) -> Option<(Due, Vec<K>)> {
        let due = (self.last_pages.first_key(cx, &())).filter(|&(boundary, _)| boundary <= mark)?;
        let (full, mut keys) = Ref::into_owned(self.last_pages.remove(cx, &(), &due)?);
        for number in 0..full {
            keys.extend(Ref::into_owned(
                self.full_pages.take(cx, &((), (due, number)))?,
            ));
        }
        keys.sort_unstable();
        Some((due, keys))
    }
}
