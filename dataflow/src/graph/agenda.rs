//! Which keys have something to do at which boundary.
//!
//! All keys of a boundary fall due together, so they need no order until then. Noting one is an
//! append to a short page, where a timer of its own would be a search. Between ticks even that
//! would make all keys conflict, so there a note goes to one of many inboxes, which a tick empties.
//! An inbox lies in the shard of its keys, so that their owner has it too.

use inorder_stm::drive::DynContext;
use inorder_stm::{
    Access, Array, Error, Hints, Loader, Map, OrderedMap, Ref, Saved, Saver, Schema, State,
    StateKey,
};

use super::time::{INBOXES, Moment, NO_TIME, erased};

/// A speculating event copies the page that it appends to.
const PAGE: usize = 16;

#[derive(Clone)]
pub(super) struct Agenda<K> {
    /// The number of full pages, and the page that is being filled.
    last_pages: OrderedMap<(), i64, (u64, Vec<K>)>,
    full_pages: Map<(i64, u64), Vec<K>>,
    /// How many notes each inbox has.
    counts: Array<u64>,
    inboxes: Map<(u16, (usize, u64)), (i64, K)>,
    /// For each shard of the state, a group of `inboxes` that lies in it.
    groups: [u16; INBOXES],
}

impl<K: StateKey + Ord> Agenda<K> {
    pub fn new(schema: &mut Schema, name: &str) -> Self {
        let declare = |schema: &mut Schema| {
            let (inboxes, mut groups) =
                (schema.grouped_map(&format!("{name}.inboxes")), [0; INBOXES]);
            (0..2048_u16).for_each(|group| groups[inboxes.group_owner(&group).shard()] = group);
            Self {
                last_pages: OrderedMap::new(schema, name),
                full_pages: schema.map(&format!("{name}.pages")),
                counts: schema.array(&format!("{name}.counts"), 2 * INBOXES, 0),
                inboxes,
                groups,
            }
        };
        let names = [name, &format!("{name}.len")];
        schema.stored_as(&names, declare, Self::save, Self::restore)
    }

    /// Stored as [`Timers`](inorder_stm::Timers) are, with one for each key.
    fn save(&self, state: &State, saver: &mut Saver<'_>) {
        let mut timers = Vec::new();
        let mut list =
            |due: i64, keys: &[K]| timers.extend(keys.iter().map(|key| (due, key.clone())));
        (self.last_pages).for_each(state, |(), &due, (_, keys)| list(due, keys));
        (self.full_pages).for_each(state, |&(due, _), keys| list(due, keys));
        (self.inboxes).for_each(state, |_, note| timers.push(note.clone()));
        timers.sort_unstable();
        saver.entry(1, &0_usize, &timers.len());
        (1_u64..)
            .zip(timers)
            .for_each(|(place, timer)| saver.entry(0, &place, &timer));
    }

    fn restore(&self, saved: &Saved<'_>, cx: &mut Loader<'_>) -> Result<(), Error> {
        for (_, (due, key)) in saved.entries::<u64, (i64, K)>(0)? {
            self.post(cx, None, due, key);
        }
        Ok(())
    }

    fn place(&self, inbox: usize, place: u64) -> (u16, (usize, u64)) {
        (self.groups[inbox % INBOXES], (inbox, place))
    }

    pub fn hint(&self, hints: &mut Hints, inbox: Option<usize>) {
        if let Some(inbox) = inbox {
            self.counts.hint_write(hints, inbox);
            self.inboxes.hint_write(hints, &self.place(inbox, 0));
        }
    }

    /// Without an inbox the event must be a barrier.
    #[inline(never)]
    pub fn post(&self, cx: &mut impl Access, inbox: Option<usize>, due: i64, key: K) {
        let Some(inbox) = inbox else {
            return self.note(&mut erased(cx), due, key);
        };
        let count = *self.counts.get(cx, inbox);
        self.counts.put(cx, inbox, count + 1);
        (self.inboxes).put(&mut erased(cx), &self.place(inbox, count), (due, key));
    }

    /// Empties the inboxes that may have notes. It comes before [`Agenda::pop_due`].
    pub fn collect(&self, cx: &mut impl Access, moment: &Moment<'_>) {
        let timing = moment.timing;
        let first = usize::from(!timing.half) * INBOXES;
        let inboxes = match timing.is_tick {
            true if timing.is_after_tick => 0..0,
            true => first..first + INBOXES,
            false if moment.is_end || timing.watermark() != NO_TIME => 0..2 * INBOXES,
            false => 0..0,
        };
        for inbox in inboxes {
            if let count @ 1.. = *self.counts.get(cx, inbox) {
                self.empty(&mut erased(cx), inbox, count);
            }
        }
    }

    fn empty(&self, cx: &mut DynContext<'_, ()>, inbox: usize, count: u64) {
        for place in 0..count {
            let note = self.inboxes.take(cx, &self.place(inbox, place));
            if let Some((due, key)) = note.map(Ref::into_owned) {
                self.note(cx, due, key);
            }
        }
        self.counts.put(cx, inbox, 0);
    }

    fn note(&self, cx: &mut DynContext<'_, ()>, due: i64, key: K) {
        let filled = (self.last_pages).upsert(cx, &(), &due, Default::default, |(full, keys)| {
            keys.push(key);
            (keys.len() == PAGE).then(|| {
                *full += 1;
                (*full - 1, std::mem::replace(keys, Vec::with_capacity(PAGE)))
            })
        });
        if let Some((number, keys)) = filled {
            self.full_pages.put(cx, &(due, number), keys);
        }
    }

    pub fn note_all(&self, cx: &mut impl Access, due: i64, keys: Vec<K>) {
        if !keys.is_empty() {
            let (cx, next) = (&mut erased(cx), |(full, _): &mut (u64, _)| {
                std::mem::replace(full, *full + 1)
            });
            let number = (self.last_pages).upsert(cx, &(), &due, Default::default, next);
            self.full_pages.put(cx, &(due, number), keys);
        }
    }

    /// Takes the first entry, with its keys in order and each once, if it is at or before `last`.
    pub fn pop_due(&self, cx: &mut impl Access, last: i64) -> Option<(i64, Vec<K>)> {
        let cx = &mut erased(cx);
        let due = (self.last_pages.first_key(cx, &())).filter(|&due| due <= last)?;
        let (full, mut keys) = Ref::into_owned(self.last_pages.remove(cx, &(), &due)?);
        for number in 0..full {
            keys.extend(Ref::into_owned(self.full_pages.take(cx, &(due, number))?));
        }
        // A stable sort finds the long runs of keys that are noted again and again.
        keys.sort();
        keys.dedup();
        Some((due, keys))
    }
}

/// How many values came too late. It has a cell for each inbox, which that inbox's hints cover.
#[derive(Clone)]
pub(super) struct Late(Array<u64>);

impl Late {
    pub fn new(schema: &mut Schema, node: &str) -> Self {
        let name = &format!("{node}.late");
        schema.stored_as(
            &[name],
            |schema| Self(schema.in_lanes(|schema| schema.array(name, 2 * INBOXES, 0))),
            |late, state, saver| saver.entry(0, &0_usize, &late.total(state)),
            |late, saved, cx| {
                (saved.entries::<usize, u64>(0)?.iter())
                    .for_each(|entry| late.0.put(cx, 0, entry.1));
                Ok(())
            },
        )
    }

    pub fn count(&self, cx: &mut impl Access, inbox: Option<usize>) {
        self.0.add(cx, inbox.unwrap_or(0), 1);
    }

    pub fn hint(&self, hints: &mut Hints, inbox: Option<usize>) {
        inbox.inspect(|&inbox| self.0.hint_write(hints, inbox));
    }

    pub fn total(&self, state: &State) -> u64 {
        (0..2 * INBOXES)
            .map(|inbox| *self.0.peek(state, inbox))
            .sum()
    }
}
