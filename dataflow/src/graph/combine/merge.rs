use inorder_stm::{Array, Context, Operator, Queues, Reject, Schema, StateValue};

use super::span;

/// Emits its inputs' events in order of time, and then of input.
pub(crate) struct Merge<T> {
    time: Box<dyn Fn(&T) -> i64 + Send + Sync>,
    inputs: usize,
    idle: i64,
    /// Each input's latest time.
    latest: Array<i64>,
    waiting: Queues<usize, (i64, T)>,
}

impl<T: StateValue> Merge<T> {
    pub fn new(
        schema: &mut Schema,
        name: &str,
        inputs: usize,
        time: impl Fn(&T) -> i64 + Send + Sync + 'static,
        idle: u64,
    ) -> Self {
        Self {
            time: Box::new(time),
            inputs,
            idle: span(idle),
            latest: schema.array(&format!("{name}.latest"), inputs, i64::MIN),
            waiting: Queues::new(schema, name),
        }
    }

    fn release(&self, cx: &mut impl Context<T>, is_due: impl Fn((i64, usize)) -> bool) {
        loop {
            let heads = (0..self.inputs)
                .filter_map(|input| Some((self.waiting.front(cx, &input)?.0, input)));
            let Some((_, input)) = heads.min().filter(|&head| is_due(head)) else {
                return;
            };
            if let Some(head) = self.waiting.pop_front(cx, &input) {
                cx.emit(head.1.clone());
            }
        }
    }
}

impl<T: StateValue> Operator for Merge<T> {
    /// An input's number, and its event.
    type Event = (usize, T);
    type Output = T;

    fn process(&self, (input, event): &(usize, T), cx: &mut impl Context<T>) -> Result<(), Reject> {
        let time = (self.time)(event).max(*self.latest.get(cx, *input));
        self.latest.put(cx, *input, time);
        self.waiting.push_back(cx, input, (time, event.clone()));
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
        self.release(cx, |head| head <= slowest || head.0 < overdue_before);
        Ok(())
    }

    fn finish(&self, cx: &mut impl Context<T>) -> Result<(), Reject> {
        self.release(cx, |_| true);
        Ok(())
    }
}
