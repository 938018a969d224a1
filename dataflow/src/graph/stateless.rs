//! Stateless steps as operators, to [`Compose`](inorder_stm::Compose) a graph into one operator.

use std::marker::PhantomData;

use inorder_stm::{Context, Hints, Operator, Reject};

struct FlatMap<T, F>(F, PhantomData<fn(&T)>);

impl<T: Send + Sync, I, F> Operator for FlatMap<T, F>
where
    I: IntoIterator<Item: Send + 'static>,
    F: Fn(&T) -> I + Sync,
{
    type Event = T;
    type Output = I::Item;

    #[inline]
    fn process(&self, event: &T, cx: &mut impl Context<I::Item>) -> Result<(), Reject> {
        self.0(event).into_iter().for_each(|output| cx.emit(output));
        Ok(())
    }

    fn hints(&self, _: &T, _: &mut Hints) -> bool {
        true
    }
}

/// An operator that turns each event into any number.
pub fn flat_map<T: Send + Sync, I: IntoIterator<Item: Send + 'static>>(
    expand: impl Fn(&T) -> I + Sync,
) -> impl Operator<Event = T, Output = I::Item> {
    FlatMap(expand, PhantomData)
}

/// An operator that turns each event into one.
pub fn map<T: Send + Sync, U: Send + 'static>(
    convert: impl Fn(&T) -> U + Sync,
) -> impl Operator<Event = T, Output = U> {
    flat_map(move |event| Some(convert(event)))
}

/// An operator that passes on the events that `keep` picks.
///
/// ```
/// use inorder_stages::graph::{filter, map};
/// use inorder_stm::{Compose, Job, Schema, stream};
///
/// let (halves, mut outputs) = (filter(|n: &u32| n % 2 == 0).then(map(|n| n / 2)), Vec::new());
/// Job::new(&halves, stream::slice(&[3, 8]), &mut outputs).run(&mut Schema::new().state())?;
/// assert_eq!((outputs.len(), outputs[0].value), (1, 4));
/// # Ok::<(), inorder_stm::Error>(())
/// ```
pub fn filter<T: Clone + Send + Sync + 'static>(
    keep: impl Fn(&T) -> bool + Sync,
) -> impl Operator<Event = T, Output = T> {
    flat_map(move |event: &T| keep(event).then(|| event.clone()))
}
