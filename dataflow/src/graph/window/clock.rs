//! How far a window's time has come, in whole panes.

use std::ops::RangeInclusive;

use inorder_stm::{Access, Array, Hints, Schema};

use crate::graph::agenda::Late;
use crate::graph::time::{Cadence, Foresight, MAX_TIME, NO_TIME, Turn, period_at};

pub(super) trait TimeOf<T>: Fn(&T) -> i64 + Send + Sync {
    /// How many values from the first on have such times. It takes one call for them all.
    fn count_within(&self, values: &[T], times: RangeInclusive<i64>) -> usize {
        let (first, last) = times.into_inner();
        let is_outside = |value| !(first..=last).contains(&self(value));
        values.iter().position(is_outside).unwrap_or(values.len())
    }
}

impl<T, F: Fn(&T) -> i64 + Send + Sync> TimeOf<T> for F {}

pub(super) struct Sources<T> {
    pub count: usize,
    pub of: Box<dyn Fn(&T) -> usize + Send + Sync>,
    pub idle: u64,
}

/// A *mark* is the first pane that is still open.
pub(super) struct Clock<T> {
    pub time: Box<dyn TimeOf<T>>,
    sources: Option<Sources<T>>,
    pub cadence: Cadence,
    /// The mark of each source, which is unset while the window follows the input's time, and last
    /// the one up to which windows have been closed.
    marks: Array<i64>,
    pub late: Late,
}

/// What a value's time means to its window.
pub(super) struct Reading {
    pub time: i64,
    pub follows: bool,
    /// The mark, unless the value is sure not to be behind it.
    pub mark: Option<i64>,
    /// Whether the value has moved the mark.
    pub closes: bool,
    /// The mark of its source by now.
    known: i64,
}

impl<T> Clock<T> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        (time, sources): (Box<dyn TimeOf<T>>, Option<Sources<T>>),
        cadence: Cadence,
    ) -> Self {
        let count = sources.as_ref().map_or(1, |sources| sources.count);
        Self {
            marks: schema.array(&format!("{name}.watermarks"), count + 1, NO_TIME),
            late: Late::new(schema, name),
            time,
            sources,
            cadence,
        }
    }

    fn count(&self) -> usize {
        self.sources.as_ref().map_or(1, |sources| sources.count)
    }

    pub fn closed_cell(&self) -> (Array<i64>, usize) {
        (self.marks.clone(), self.count())
    }

    pub fn mark_at(&self, frontier: i64) -> i64 {
        period_at(frontier, self.cadence.lateness, self.cadence.period)
    }

    pub fn hint_read(&self, hints: &mut Hints) {
        (0..=1).for_each(|index| self.marks.hint_read(hints, index));
    }

    pub fn hint_write(&self, hints: &mut Hints) {
        (0..=self.count()).for_each(|index| self.marks.hint_write(hints, index));
    }

    /// `misses` says whether a time has missed anything at a mark.
    pub fn foresee(
        &self,
        event: &T,
        turn: Turn<'_>,
        misses: impl Fn(i64, i64) -> bool,
    ) -> Foresight {
        let time = (self.time)(event);
        match turn.behind(time) {
            _ if self.sources.is_some() || !turn.follows(time) => Foresight::Barrier,
            Some(frontier) if misses(time, self.mark_at(frontier)) => Foresight::Late,
            Some(_) => Foresight::Barrier,
            None => Foresight::Silent,
        }
    }

    #[inline]
    pub fn read(&self, event: &T, turn: Turn<'_>, cx: &mut impl Access) -> Reading {
        let time = (self.time)(event);
        assert!(
            (-MAX_TIME..=MAX_TIME).contains(&time),
            "the time {time} is beyond ±2^62"
        );
        let source = (self.sources.as_ref()).map_or(0, |sources| (sources.of)(event));
        let count = self.count();
        assert!(
            source < count,
            "the window has {count} sources, and so none numbered {source}"
        );
        let mut known = *self.marks.get(cx, source);
        let follows = self.sources.is_none() && turn.follows(time);
        let mut closes = false;
        let mark = if follows && known == NO_TIME {
            turn.behind(time).map(|frontier| self.mark_at(frontier))
        } else {
            // Only a barrier may write the marks, and a value that follows is one only in a tick.
            if (!follows || turn.moment.timing.is_tick) && self.mark_at(time) > known {
                known = self.mark_at(time);
                closes = self.move_to(source, known, cx);
            }
            Some(*self.marks.get(cx, count))
        };
        Reading {
            time,
            follows,
            mark,
            closes,
            known,
        }
    }

    /// How many values from the first on go to the pane of the one that was read, and do no more.
    #[inline]
    pub fn count_alike(&self, values: &[T], &Reading { time, known, .. }: &Reading) -> usize {
        if values.is_empty() || self.sources.is_some() {
            return 0;
        } else if known == NO_TIME {
            return self.time.count_within(values, time..=time);
        }
        let Cadence { period, lateness } = self.cadence;
        let start = time - time.rem_euclid(period);
        let end = (start + period).min((known + 1) * period + lateness);
        (self.time).count_within(values, start.max(-MAX_TIME)..=MAX_TIME.min(end - 1))
    }

    #[inline(never)]
    fn move_to(&self, source: usize, mark: i64, cx: &mut impl Access) -> bool {
        self.marks.put(cx, source, mark);
        let marks = (0..self.count()).map(|source| *self.marks.get(cx, source));
        let (slowest, fastest) = marks.fold((i64::MAX, i64::MIN), |(low, high), mark| {
            (low.min(mark), high.max(mark))
        });
        let idle = self.sources.as_ref().map_or(0, |sources| sources.idle);
        let idle_panes = idle.div_ceil(self.cadence.period as u64) as i64;
        self.closed(slowest.max(fastest.saturating_sub(idle_panes)), cx)
    }

    /// Notes that all is closed up to `mark`, and returns whether that is news.
    pub fn closed(&self, mark: i64, cx: &mut impl Access) -> bool {
        let is_news = mark > *self.marks.get(cx, self.count());
        if is_news {
            self.marks.put(cx, self.count(), mark);
        }
        is_news
    }

    pub fn follows(&self, cx: &mut impl Access) -> bool {
        self.sources.is_none() && *self.marks.get(cx, 0) == NO_TIME
    }
}
