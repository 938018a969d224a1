//! What a window computes.

use std::ops::Add;

use inorder_stm::StateValue;

/// A summary of events that can be built from summaries of parts. No inverse is needed.
pub trait Aggregate<T>: Send + Sync {
    /// The summary of one or more events.
    type Partial: StateValue;
    /// What a window emits.
    type Output: Send + Sync + 'static;

    /// The summary of one event.
    fn lift(&self, event: &T) -> Self::Partial;

    /// The summary of two runs of events. It must be associative, and need not commute.
    fn combine(&self, earlier: &Self::Partial, later: &Self::Partial) -> Self::Partial;

    /// Adds one more event to a summary. Write it if it can do without a summary of that event.
    #[inline]
    fn add(&self, earlier: &mut Self::Partial, event: &T) {
        *earlier = self.combine(earlier, &self.lift(event));
    }

    /// The result for a whole window.
    fn lower(&self, whole: &Self::Partial) -> Self::Output;
}

struct Custom<L, C, F>(L, C, F);

impl<T, P, O, L, C, F> Aggregate<T> for Custom<L, C, F>
where
    P: StateValue,
    O: Send + Sync + 'static,
    L: Fn(&T) -> P + Send + Sync,
    C: Fn(&P, &P) -> P + Send + Sync,
    F: Fn(&P) -> O + Send + Sync,
{
    type Partial = P;
    type Output = O;

    #[inline]
    fn lift(&self, event: &T) -> P {
        self.0(event)
    }

    #[inline]
    fn combine(&self, earlier: &P, later: &P) -> P {
        self.1(earlier, later)
    }

    fn lower(&self, whole: &P) -> O {
        self.2(whole)
    }
}

/// An aggregate of [`Aggregate::lift`] and [`Aggregate::combine`], whose result is its summary.
pub fn custom<T, P: StateValue>(
    lift: impl Fn(&T) -> P + Send + Sync,
    combine: impl Fn(&P, &P) -> P + Send + Sync,
) -> impl Aggregate<T, Output = P> {
    Custom(lift, combine, P::clone)
}

/// The number of events.
pub fn count<T>() -> impl Aggregate<T, Output = u64> {
    sum(|_| 1)
}

/// The sum of `value`, which overflows as its type's `+` does.
pub fn sum<T, V: StateValue + Add<Output = V>>(
    value: impl Fn(&T) -> V + Send + Sync,
) -> impl Aggregate<T, Output = V> {
    custom(value, |a, b| a.clone() + b.clone())
}

/// The mean of `value`.
pub fn mean<T>(value: impl Fn(&T) -> f64 + Send + Sync) -> impl Aggregate<T, Output = f64> {
    type Partial = (f64, u64);
    Custom(
        move |event: &T| (value(event), 1),
        |a: &Partial, b: &Partial| (a.0 + b.0, a.1 + b.1),
        |whole: &Partial| whole.0 / whole.1 as f64,
    )
}

/// The least `value`. As with [`f64::min`], a NaN loses to any number.
pub fn min<T, V: StateValue + PartialOrd>(
    value: impl Fn(&T) -> V + Send + Sync,
) -> impl Aggregate<T, Output = V> {
    custom(value, |a, b| if b < a || is_nan(a) { b } else { a }.clone())
}

/// The greatest `value`. As with [`f64::max`], a NaN loses to any number.
pub fn max<T, V: StateValue + PartialOrd>(
    value: impl Fn(&T) -> V + Send + Sync,
) -> impl Aggregate<T, Output = V> {
    custom(value, |a, b| if b > a || is_nan(a) { b } else { a }.clone())
}

fn is_nan(value: &impl PartialOrd) -> bool {
    value.partial_cmp(value).is_none()
}

/// The `count` greatest values, greatest first. Of equal ones the earlier come first. To keep more
/// than the rank, make `value` a pair; for the least, wrap it in [`Reverse`](std::cmp::Reverse).
pub fn top<T, V: StateValue + Ord>(
    count: usize,
    value: impl Fn(&T) -> V + Send + Sync,
) -> impl Aggregate<T, Output = Vec<V>> {
    let lift = move |event: &T| Vec::from_iter((count > 0).then(|| value(event)));
    custom(lift, move |earlier, later| {
        let mut both = [&earlier[..], later].concat();
        both.sort_by(|a, b| b.cmp(a));
        both.truncate(count);
        both
    })
}
