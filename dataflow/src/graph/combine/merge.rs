use std::ops::RangeInclusive;

use inorder_stm::{Access, Array, Hints, Queues, Schema, StateValue};

use super::held::Held;
use super::span;
use crate::graph::time::{
    Cadence, Date, Emitter, Footprint, Foresight, Moment, Pace, Paced, Side, Timely, Turn, erased,
    hash_of,
};

/// Enough that values which run side by side seldom hint the same.
const MARKS: usize = 256;

/// Emits its inputs' values in order of time, and then of input.
///
/// Values that keep step with the watermark are in that order already, and pass. The queues are for
/// those with a time of their own. What has passed cannot wait for those, so the two must not meet.
pub(crate) struct Merge<T> {
    name: String,
    time: Box<dyn Fn(&T) -> i64 + Send + Sync>,
    inputs: usize,
    idle: i64,
    /// Each input's latest time.
    latest: Array<i64>,
    waiting: Queues<usize, (i64, T)>,
    held: Held<T>,
    /// Whether a value has had a time of its own.
    has_queued: Array<u32>,
    /// Some cell is set once a value has kept step. With one cell, all would conflict in their hints.
    has_passed: Array<u32>,
}

impl<T: StateValue> Merge<T> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        inputs: usize,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        idle: u64,
    ) -> Self {
        let flags = |schema: &mut Schema, part, count| {
            schema.added_later(|schema| schema.array(&format!("{name}.{part}"), count, 0))
        };
        let has_queued = flags(schema, "queued", 1);
        schema.in_lanes(|schema| Self {
            name: name.to_owned(),
            time: Box::new(time),
            inputs,
            idle: span(idle),
            latest: schema.array(&format!("{name}.latest"), inputs, i64::MIN),
            waiting: Queues::new(schema, name),
            held: Held::new(schema, name),
            has_queued,
            has_passed: flags(schema, "passed", MARKS),
        })
    }

    /// The cell of `has_passed` that a value in step sets. Those that share their time with the event
    /// before would all hint one. A time of 0 is the same in every unit, and so fits either kind.
    fn mark_of(turn: Turn<'_>) -> Option<usize> {
        let timing = turn.moment.timing;
        ((timing.time > timing.since || timing.is_tick) && turn.date.time != 0)
            .then(|| hash_of(&timing.time) as usize % MARKS)
    }

    fn refuse_if(&self, has_both: bool) {
        assert!(
            !has_both,
            "the merge `{}` reads their input's time from some values and another time from others, so it cannot keep them in order; add `.by_own_time()` to it",
            self.name
        );
    }

    fn release(
        &self,
        cx: &mut impl Access,
        out: &mut Emitter<'_, T>,
        is_due: impl Fn((i64, usize)) -> bool,
    ) {
        loop {
            let heads = (0..self.inputs)
                .filter_map(|input| Some((self.waiting.front(cx, &input)?.0, input)));
            let Some((_, input)) = heads.min().filter(|&head| is_due(head)) else {
                return;
            };
            if let Some(head) = self.waiting.pop_front(cx, &input) {
                out.push_dated(head.1.clone(), Date::NONE);
            }
        }
    }
}

impl<T: StateValue> Timely for Merge<T> {
    type Left = T;
    type Right = T;
    type Output = T;

    fn take(
        &self,
        value: Side<'_, T, T>,
        turn: Turn<'_>,
        cx: &mut impl Access,
        out: &mut Emitter<'_, T>,
    ) {
        let (Side::Left(event) | Side::Right(event)) = value;
        let time = (self.time)(event);
        let has_queued = *self.has_queued.get(cx, 0) == 1;
        if turn.follows(time) && !(has_queued && time == 0) {
            self.refuse_if(has_queued);
            if let Some(mark) =
                Self::mark_of(turn).filter(|&mark| *self.has_passed.get(cx, mark) == 0)
            {
                self.has_passed.put(cx, mark, 1);
            }
            return match turn.moment.is_irregular() {
                true => self.held.add(cx, event.clone(), time, turn),
                false => out.push_dated(event.clone(), turn.date),
            };
        }
        let cx = &mut erased(cx);
        if !has_queued && turn.moment.is_end && !turn.date.follows {
            // What an operator emits as it finishes has no place in time, and so comes last.
            return (self.waiting).push_back(cx, &turn.port, (time, event.clone()));
        } else if !has_queued {
            self.refuse_if((0..MARKS).any(|mark| *self.has_passed.get(cx, mark) == 1));
            self.has_queued.put(cx, 0, 1);
        }
        let time = time.max(*self.latest.get(cx, turn.port));
        self.latest.put(cx, turn.port, time);
        self.waiting
            .push_back(cx, &turn.port, (time, event.clone()));
        // An input's times never fall, so nothing can still come before the slowest's latest. What
        // is released by that rule is in the same order however the inputs interleave.
        let mut slowest = (i64::MAX, usize::MAX);
        let mut fastest = i64::MIN;
        for input in 0..self.inputs {
            let latest = *self.latest.get(cx, input);
            slowest = slowest.min((latest, input));
            fastest = fastest.max(latest);
        }
        let overdue_before = fastest.saturating_sub(self.idle);
        self.release(cx, out, |head| head <= slowest || head.0 < overdue_before);
    }

    fn advance(&self, moment: &Moment<'_>, cx: &mut impl Access, out: &mut Emitter<'_, T>) {
        if moment.is_irregular() {
            let passed = (0..self.inputs).map(|port| moment.passed(port)).min();
            let last = passed.filter(|_| !moment.is_end).unwrap_or(i64::MAX);
            while let Some((date, values)) = self.held.pop(cx, last) {
                values
                    .into_iter()
                    .for_each(|value| out.push_dated(value, date));
            }
        }
        if moment.is_end {
            self.release(&mut erased(cx), out, |_| true);
        }
    }

    /// It has no key, so the whole value serves.
    fn filed_under(&self, value: Side<'_, T, T>) -> Option<(u64, i64)> {
        let (Side::Left(event) | Side::Right(event)) = value;
        Some((hash_of(&postcard::to_stdvec(event).ok()), 0))
    }

    fn made_of(&self, output: &T) -> [Option<(u64, RangeInclusive<i64>)>; 2] {
        [
            self.filed_under(Side::Left(output))
                .map(|(key, _)| (key, 0..=0)),
            None,
        ]
    }

    fn foresee(
        &self,
        value: Side<'_, T, T>,
        turn: Turn<'_>,
        footprint: &mut Footprint<'_, '_>,
    ) -> Foresight {
        let (Side::Left(event) | Side::Right(event)) = value;
        // It needs no owner: whichever worker sets a cell, sets it alike.
        if let Some(hints) = &mut footprint.hints {
            self.has_queued.hint_read(hints, 0);
            Self::mark_of(turn).inspect(|&mark| self.has_passed.hint_write(hints, mark));
        }
        let time = (self.time)(event);
        match turn.follows(time) && time != 0 && !turn.moment.is_irregular() {
            true => Foresight::Passes,
            false => Foresight::Barrier,
        }
    }
}

impl<T> Paced for Merge<T> {
    fn hint_clock(&self, hints: &mut Hints) {
        self.has_queued.hint_write(hints, 0);
    }

    fn cadence(&self, ports: &[Pace]) -> Option<Cadence> {
        Cadence::of_holding(ports)
    }
}
