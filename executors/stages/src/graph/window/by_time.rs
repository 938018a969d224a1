use inorder_stm::{Array, Context, Hints, Map, Schema, State, StateKey, StateValue, Timers};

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
    /// At a pane boundary: finish a key's pane (`false`), or emit its window (`true`).
    timers: Timers<i64, (bool, K)>,
}

impl<T, K: StateKey + Ord, P: StateValue> ByTime<T, K, P> {
    pub fn new(schema: &mut Schema, name: &str, clock: Clock<T>) -> Self {
        Self {
            marks: schema.array(&format!("{name}.watermarks"), clock.sources + 1, i64::MIN),
            late: schema.array(&format!("{name}.late"), 1, 0),
            open: schema.grouped_map(name),
            finished: Panes::new(schema, name),
            timers: Timers::new(schema, &format!("{name}.timers")),
            clock,
        }
    }

    pub fn late(&self, state: &State) -> u64 {
        *self.late.peek(state, 0)
    }

    pub fn hint(&self, hints: &mut Hints, key: K) {
        (0..=self.clock.sources).for_each(|index| self.marks.hint_write(hints, index));
        self.late.hint_write(hints, 0);
        self.timers.hint_write(hints);
        self.open.hint_write(hints, &((), (key.clone(), 0)));
        self.finished.hint(hints, &((), key));
    }

    #[inline]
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
        let pane = time.div_euclid(shape.pane);
        let mark = if lateness == 0 {
            pane
        } else {
            (time - lateness).div_euclid(shape.pane)
        };
        if mark > *self.marks.get(cx, source) {
            self.marks.put(cx, source, mark);
            self.advance(shape, cx);
        }
        if pane < *self.marks.get(cx, sources) {
            return self.late.add(cx, 0, 1);
        }
        let (place, own) = (((), (key, pane)), shape.aggregate.lift(event));
        let partial = match self.open.get(cx, &place) {
            Some(earlier) => shape.aggregate.combine(&earlier, &own),
            None => {
                self.timers.set(cx, pane + 1, (false, place.1.0.clone()));
                own
            }
        };
        self.open.put(cx, &place, partial);
    }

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
        let combine = |a: &P, b: &P| shape.aggregate.combine(a, b);
        while let Some(timer) = self.timers.pop_due(cx, &mark) {
            let (end, (emits, key)) = (*timer).clone();
            let queue = ((), key);
            if emits {
                let start = end - shape.size;
                self.finished.drop_before(cx, &queue, start, combine);
                if let Some(whole) = self.finished.total(cx, &queue, combine) {
                    cx.emit(shape.result(queue.1.clone(), end, &whole));
                }
                // A key has one such timer for as long as it has finished panes.
                if (self.finished).drop_before(cx, &queue, start + shape.slide, combine) {
                    self.timers.set(cx, end + shape.slide, (true, queue.1));
                }
                continue;
            }
            let place = ((), (queue.1.clone(), end - 1));
            let partial = self.open.get(cx, &place).expect("a timer has its pane");
            self.open.remove(cx, &place);
            if shape.tumbles() {
                cx.emit(shape.result(queue.1, end, &partial));
            } else if (self.finished).push(cx, &queue, (end - 1, P::clone(&partial)), combine) {
                self.timers.set(cx, shape.next_end(end), (true, queue.1));
            }
        }
    }
}
