use std::ops::RangeInclusive;

use inorder_stm::{Access, Array, Queues, Schema, StateValue};

use super::held::Held;
use super::span;
use crate::graph::time::{
    Cadence, Date, Emitter, Footprint, Foresight, Moment, Pace, Paced, Side, Timely, Turn, erased,
    hash_of,
};

/// Emits its inputs' values in order of time, and then of input.
///
/// Values that keep step with the watermark are in that order already, and touch no state. The
/// queues are for those with a time of their own.
pub(crate) struct Merge<T> {
    time: Box<dyn Fn(&T) -> i64 + Send + Sync>,
    inputs: usize,
    idle: i64,
    /// Each input's latest time.
    latest: Array<i64>,
    waiting: Queues<usize, (i64, T)>,
    held: Held<T>,
}

impl<T: StateValue> Merge<T> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        inputs: usize,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        idle: u64,
    ) -> Self {
        schema.in_lanes(|schema| Self {
            time: Box::new(time),
            inputs,
            idle: span(idle),
            latest: schema.array(&format!("{name}.latest"), inputs, i64::MIN),
            waiting: Queues::new(schema, name),
            held: Held::new(schema, name),
        })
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
        if turn.follows(time) {
            return match turn.moment.is_irregular() {
                true => self.held.add(cx, event.clone(), time, turn),
                false => out.push_dated(event.clone(), turn.date),
            };
        }
        let cx = &mut erased(cx);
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
        _: &mut Footprint<'_, '_>,
    ) -> Foresight {
        let (Side::Left(event) | Side::Right(event)) = value;
        match turn.follows((self.time)(event)) && !turn.moment.is_irregular() {
            true => Foresight::Passes,
            false => Foresight::Barrier,
        }
    }
}

impl<T> Paced for Merge<T> {
    fn cadence(&self, ports: &[Pace]) -> Option<Cadence> {
        Cadence::of_holding(ports)
    }
}
