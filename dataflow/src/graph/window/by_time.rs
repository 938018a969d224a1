use inorder_stm::{Access, Array, Context, Hints, Map, Ref, Schema, State, StateKey, StateValue};

use super::agenda::{Agenda, Duty};
use super::panes::Panes;
use super::{Aggregate, Getter, Shape, Windowed};

pub(super) struct Clock<T> {
    pub time: Getter<T, i64>,
    pub source: Option<Getter<T, usize>>,
    pub sources: usize,
    pub lateness: i64,
    pub idle_panes: i64,
}

/// Time windows. Watermarks count whole panes, so most events only read them, and conflict only
/// with events of their own key.
pub(super) struct ByTime<T, K, P> {
    clock: Clock<T>,
    /// Each source's watermark, and last the one in force: the first pane that is still open.
    marks: Array<i64>,
    late: Array<u64>,
    /// Any event may close any key's pane, so for hints all keys are one group.
    open: Map<((), (K, i64)), P>,
    finished: Panes<(), K, P>,
    agenda: Agenda<K>,
}

impl<T, K: StateKey + Ord, P: StateValue> ByTime<T, K, P> {
    pub fn new(schema: &mut Schema, name: &str, clock: Clock<T>) -> Self {
        Self {
            marks: schema.array(&format!("{name}.watermarks"), clock.sources + 1, i64::MIN),
            late: schema.array(&format!("{name}.late"), 1, 0),
            open: schema.grouped_map(name),
            finished: Panes::new(schema, name),
            agenda: Agenda::new(schema, &format!("{name}.timers")),
            clock,
        }
    }

    pub fn late(&self, state: &State) -> u64 {
        *self.late.peek(state, 0)
    }

    pub fn hint(&self, hints: &mut Hints, key: K) {
        (0..=self.clock.sources).for_each(|index| self.marks.hint_write(hints, index));
        self.late.hint_write(hints, 0);
        self.agenda.hint(hints);
        self.open.hint_write(hints, &((), (key.clone(), 0)));
        self.finished.hint(hints, &((), key));
    }

    #[inline(always)]
    pub fn add<A>(
        &self,
        shape: &Shape<A>,
        key: K,
        event: &T,
        cx: &mut impl Context<Windowed<K, A::Output>>,
    ) where
        A: Aggregate<T, Partial = P>,
    {
        let Clock {
            sources, lateness, ..
        } = self.clock;
        let time = (self.clock.time)(event);
        assert!(
            time.unsigned_abs() <= 1 << 62,
            "the time {time} is beyond ±2^62"
        );
        let source = self.clock.source.as_ref().map_or(0, |source| source(event));
        assert!(
            source < sources,
            "the window has {sources} sources, and so none numbered {source}"
        );
        let known_mark = *self.marks.get(cx, source);
        let pane = shape.pane_at(time, known_mark);
        let mark = if lateness == 0 {
            pane
        } else {
            shape.pane_at(time - lateness, known_mark)
        };
        if mark > known_mark {
            self.marks.put(cx, source, mark);
            self.advance(shape, cx);
        }
        if pane < *self.marks.get(cx, sources) {
            return self.late.add(cx, 0, 1);
        }
        let place = ((), (key, pane));
        let own = shape.aggregate.lift(event);
        let combine = |earlier: &mut P| *earlier = shape.aggregate.combine(earlier, &own);
        if self.open.update(cx, &place, combine).is_none() {
            self.open_pane(place, own, cx);
        }
    }

    #[inline(never)]
    fn open_pane(&self, place: ((), (K, i64)), first: P, cx: &mut impl Access) {
        self.open.put(cx, &place, first);
        let (key, pane) = place.1;
        self.agenda.note(cx, (pane + 1, Duty::FinishPane), key);
    }

    #[inline(never)]
    fn advance<A: Aggregate<T, Partial = P>>(
        &self,
        shape: &Shape<A>,
        cx: &mut impl Context<Windowed<K, A::Output>>,
    ) {
        let marks = (0..self.clock.sources).map(|source| *self.marks.get(cx, source));
        let (slowest, fastest) = marks.fold((i64::MAX, i64::MIN), |(low, high), mark| {
            (low.min(mark), high.max(mark))
        });
        let mark = slowest.max(fastest.saturating_sub(self.clock.idle_panes));
        if mark > *self.marks.get(cx, self.clock.sources) {
            self.marks.put(cx, self.clock.sources, mark);
            self.close_until(shape, mark, cx);
        }
    }

    pub fn close_until<A>(
        &self,
        shape: &Shape<A>,
        mark: i64,
        cx: &mut impl Context<Windowed<K, A::Output>>,
    ) where
        A: Aggregate<T, Partial = P>,
    {
        while let Some(((end, duty), keys)) = self.agenda.pop_due(cx, mark) {
            for key in keys {
                match duty {
                    Duty::FinishPane => self.finish_pane(shape, key, end, cx),
                    Duty::EmitWindow => self.emit_window(shape, key, end, cx),
                }
            }
        }
    }

    fn finish_pane<A: Aggregate<T, Partial = P>>(
        &self,
        shape: &Shape<A>,
        key: K,
        end: i64,
        cx: &mut impl Context<Windowed<K, A::Output>>,
    ) {
        let place = ((), (key, end - 1));
        let partial = self
            .open
            .take(cx, &place)
            .expect("a noted key has its pane");
        let (key, pane) = place.1;
        if shape.tumbles() {
            return cx.emit(shape.result(key, end, &partial));
        }
        let queue = ((), key);
        let combine = |a: &P, b: &P| shape.aggregate.combine(a, b);
        if (self.finished).push(cx, &queue, (pane, Ref::into_owned(partial)), combine) {
            (self.agenda).note(cx, (shape.next_end(end), Duty::EmitWindow), queue.1);
        }
    }

    fn emit_window<A: Aggregate<T, Partial = P>>(
        &self,
        shape: &Shape<A>,
        key: K,
        end: i64,
        cx: &mut impl Context<Windowed<K, A::Output>>,
    ) {
        let queue = ((), key);
        let combine = |a: &P, b: &P| shape.aggregate.combine(a, b);
        let start = end - shape.size;
        self.finished.drop_before(cx, &queue, start, combine);
        if let Some(whole) = self.finished.total(cx, &queue, combine) {
            cx.emit(shape.result(queue.1.clone(), end, &whole));
        }
        // A key is noted for one window for as long as it has finished panes.
        if (self.finished).drop_before(cx, &queue, start + shape.slide, combine) {
            (self.agenda).note(cx, (end + shape.slide, Duty::EmitWindow), queue.1);
        }
    }
}
