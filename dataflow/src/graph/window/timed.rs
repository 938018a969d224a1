//! Windows that a clock closes. Between ticks a value touches only its own key.

use inorder_stm::{Access, Map, Owner, Schema, StateKey, StateValue};

use super::by_time::ByTime;
use super::clock::{Clock, Reading};
use super::sessions::Session;
use super::{Aggregate, MAX_OVERLAP, Results, Shape, Windowed};
use crate::graph::agenda::Agenda;
use crate::graph::time::{Date, Footprint, Foresight, Moment, Turn, erased};

pub(super) struct Timed<T, K, P: Clone> {
    pub clock: Clock<T>,
    shape: Shape,
    /// A key is noted no later than its first window falls due.
    agenda: Agenda<K>,
    cut: Cut<K, P>,
}

#[allow(clippy::large_enum_variant, reason = "a node has one")]
enum Cut<K, P: Clone> {
    Panes(ByTime<K, P>),
    /// With the gap.
    Sessions(Map<K, Vec<Session<P>>>, i64),
}

impl<T, K: StateKey + Ord, P: StateValue> Timed<T, K, P> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        clock: Clock<T>,
        shape: Shape,
        gap: Option<i64>,
    ) -> Self {
        let (agenda, cut) = schema.in_lanes(|schema| match gap {
            Some(gap) => (
                Agenda::new(schema, &format!("{name}.timers")),
                Cut::Sessions(schema.map(name), gap),
            ),
            None => {
                let by_time = ByTime::new(schema, name, shape, clock.closed_cell());
                (by_time.agenda.clone(), Cut::Panes(by_time))
            }
        });
        Self {
            clock,
            shape,
            agenda,
            cut,
        }
    }

    pub fn is_session(&self) -> bool {
        matches!(self.cut, Cut::Sessions(..))
    }

    fn owner(&self, key: &K) -> Owner<'_> {
        match &self.cut {
            Cut::Panes(by_time) => by_time.open.owner(key),
            Cut::Sessions(open, _) => open.owner(key),
        }
    }

    /// Whether a value of this time has missed anything at this mark.
    fn misses(&self, time: i64, mark: i64) -> bool {
        let (shape, pane) = (self.shape, self.shape.pane_at(time));
        match self.cut {
            Cut::Panes(_) => shape.next_end(pane + 1) <= mark.min(pane + shape.size),
            Cut::Sessions(..) => pane < mark,
        }
    }

    pub fn foresee<'s>(
        &'s self,
        (key, event): (K, &T),
        turn: Turn<'_>,
        footprint: &mut Footprint<'s, '_>,
    ) -> Foresight {
        let owner = self.owner(&key);
        footprint.touch(Some(owner), |hints| {
            match &self.cut {
                Cut::Panes(by_time) => by_time.open.hint_write(hints, &key),
                Cut::Sessions(open, _) => open.hint_write(hints, &key),
            }
            self.agenda.hint(hints, turn.inbox(owner));
            self.clock.hint_read(hints);
        });
        (self.clock).foresee(event, turn, |time, mark| self.misses(time, mark))
    }

    #[inline]
    pub fn add<A: Aggregate<T, Partial = P>>(
        &self,
        (key_of, aggregate): (&impl Fn(&T) -> K, &A),
        mut values: &[T],
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        let (shape, combine) = (self.shape, |a: &P, b: &P| aggregate.combine(a, b));
        let lift = |value: &T| (key_of(value), aggregate.lift(value));
        while let [first, rest @ ..] = values {
            let reading = self.clock.read(first, turn, cx);
            if let Some(mark) = reading.mark.filter(|_| reading.closes) {
                self.agenda.collect(cx, turn.moment);
                self.close_until(aggregate, (mark, false), cx, out);
            }
            let (pane, mut count) = (shape.pane_at(reading.time), 1);
            let inbox = |key: &K| reading.follows.then(|| turn.inbox(self.owner(key)))?;
            if let Some(mark) = reading.mark.filter(|&mark| pane < mark) {
                self.add_late(
                    lift(first),
                    (&reading, mark, turn),
                    &combine,
                    &mut erased(cx),
                );
            } else if let Cut::Panes(by_time) = &self.cut {
                count += self.clock.count_alike(rest, &reading);
                let (mut alike, due) = (values[..count].iter(), shape.next_end(pane + 1));
                while let Some(key) = by_time.add((key_of, aggregate), &mut alike, (pane, due), cx)
                {
                    self.agenda.post(cx, inbox(&key), due, key);
                }
            } else if let Some((key, due)) =
                self.add_to_session(lift(first), reading.time, combine, cx)
            {
                self.agenda.post(cx, inbox(&key), due, key);
            }
            values = &values[count..];
        }
    }

    /// The mark at which only a late value could prolong a session with this end.
    fn due(&self, end: i64) -> i64 {
        self.shape.pane_at(end) + 1
    }

    /// Returns the note that it needs.
    fn add_to_session(
        &self,
        (key, partial): (K, P),
        start: i64,
        combine: impl Fn(&P, &P) -> P,
        cx: &mut impl Access,
    ) -> Option<(K, i64)> {
        let Cut::Sessions(open, gap) = &self.cut else {
            return None;
        };
        let end = start + gap;
        let join = |sessions: &mut _| {
            Session {
                start,
                end,
                partial,
            }
            .join(sessions, combine)
        };
        (open.upsert(cx, &key, Vec::new, join)).then(|| (key, self.due(end)))
    }

    /// A value behind the mark goes into what is still open. That takes a barrier, which it is unless
    /// the window has left the input's time.
    #[cold]
    fn add_late(
        &self,
        (key, own): (K, P),
        (&Reading { time, .. }, mark, turn): (&Reading, i64, Turn<'_>),
        combine: &dyn Fn(&P, &P) -> P,
        cx: &mut impl Access,
    ) {
        let (shape, is_barrier) = (self.shape, !turn.is_plain(time));
        let (inbox, mut is_late) = (turn.inbox(self.owner(&key)), self.misses(time, mark));
        match &self.cut {
            Cut::Panes(by_time) if shape.pane_at(time) >= shape.next_end(mark + 1) - shape.size => {
                let place = (shape.pane_at(time), mark);
                match is_barrier && by_time.add_late((key, own), place, combine, cx) {
                    true => _ = self.clock.closed(mark, cx),
                    false => is_late = true,
                }
            }
            Cut::Sessions(open, gap) if is_barrier => {
                let meets =
                    |open: &Vec<Session<P>>| open.iter().any(|open| open.start <= time + gap);
                if (self.due(time + gap) > mark || open.read(cx, &key, meets) == Some(true))
                    && let Some((key, due)) = self.add_to_session((key, own), time, combine, cx)
                {
                    self.agenda.post(cx, None, due, key);
                }
            }
            _ => {}
        }
        if is_late {
            self.clock.late.count(cx, inbox);
        }
    }

    pub fn advance<A: Aggregate<T, Partial = P>>(
        &self,
        aggregate: &A,
        moment: &Moment<'_>,
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        self.agenda.collect(cx, moment);
        let follows = self.clock.follows(cx);
        if moment.is_end {
            self.close_until(aggregate, (i64::MAX, follows), cx, out);
        } else if follows {
            self.close_until(
                aggregate,
                (self.clock.mark_at(moment.after()), true),
                cx,
                out,
            );
        }
    }

    #[inline(never)]
    fn close_until<A: Aggregate<T, Partial = P>>(
        &self,
        aggregate: &A,
        (mark, follows): (i64, bool),
        cx: &mut impl Access,
        out: &mut Results<'_, K, A::Output>,
    ) {
        const MOST_RESULTS: usize = 1_000_000;
        let (shape, combine) = (self.shape, |a: &P, b: &P| aggregate.combine(a, b));
        let (mut ripe, mut ends, before) = (Vec::new(), 0, out.values.len());
        while let Some((due, mut keys)) = self.agenda.pop_due(cx, mark) {
            ends += u64::from(shape.overlap() > MAX_OVERLAP);
            assert!(
                ends <= MAX_OVERLAP || out.values.len() - before <= MOST_RESULTS,
                "one event closes over 100,000 sliding windows of a key, and over a million in all; slide them further, or give them their input's time with no longer window before them"
            );
            let (first, usual) = (out.values.len(), due + shape.slide);
            keys.retain(|key| {
                let next = match &self.cut {
                    Cut::Panes(by_time) => {
                        let (whole, next) = by_time.close((key, due), &mut ripe, combine, cx);
                        if let Some(whole) = whole {
                            out.values.push(shape.result(
                                key.clone(),
                                due,
                                aggregate.lower(&whole),
                            ));
                        }
                        next
                    }
                    Cut::Sessions(open, _) => {
                        let next = open.update(cx, key, |sessions| {
                            let count = sessions.partition_point(|open| self.due(open.end) <= due);
                            out.values
                                .extend(sessions.drain(..count).map(|ended| Windowed {
                                    key: key.clone(),
                                    start: ended.start,
                                    end: ended.end,
                                    value: aggregate.lower(&ended.partial),
                                }));
                            sessions.first().map(|next| self.due(next.end))
                        });
                        if next == Some(None) {
                            open.remove(cx, key);
                        }
                        next.flatten()
                    }
                };
                if let Some(next) = next.filter(|&next| next != usual) {
                    self.agenda.post(cx, None, next, key.clone());
                }
                next == Some(usual)
            });
            self.agenda.note_all(cx, usual, keys);
            if out.values.len() > first && mark < i64::MAX {
                self.clock.closed(due, cx);
            }
            if self.is_session() {
                out.values[first..].sort_by_key(|result| result.end);
            }
            out.seal_by(|result| Date::end(result.end, follows));
        }
    }
}
