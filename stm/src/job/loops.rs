//! The loops over a slice of events: all that is compiled anew for each operator, whatever its
//! source and sink.

use std::ops::Range;

use super::outputs::Outputs;
use crate::access::{
    AtOnce, Confinement, Execution, InPlace, Layer, Outcome, Speculative, Stamped,
};
use crate::error::contain;
use crate::operator::Operator;
use crate::owner::Routed;
use crate::sync::{AtomicU64, Ordering};

/// An operator and the seed of its random numbers.
pub(super) struct Program<'a, O> {
    pub(super) operator: &'a O,
    pub(super) seed: u64,
}

/// Which loop to run. One that runs in place leaves the number of an event that panics.
pub(super) enum Loop<'a> {
    Plain(InPlace<'a, true>, List<'a>, &'a mut u64),
    Shared(InPlace<'a>, List<'a>, &'a mut u64),
    Speculative(Speculative<'a>, Option<Until<'a>>),
}

/// If given, the only events to run. Their indices count from the first of the range.
pub(super) type List<'a> = Option<&'a [Routed]>;

/// Some events of a batch.
pub(super) struct Events<'a, E> {
    pub(super) batch: &'a dyn Stamped,
    /// All its events, and their numbers, which each output needs. Only the clock takes a call.
    pub(super) all: (&'a [E], &'a [u64]),
    pub(super) range: Range<usize>,
}

impl<E> Events<'_, E> {
    #[inline(always)]
    fn slices(&self) -> (&[E], &[u64]) {
        (
            &self.all.0[self.range.clone()],
            &self.all.1[self.range.clone()],
        )
    }

    /// Each with its index and its number.
    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = ((usize, u64), &E)> {
        let (events, numbers) = self.slices();
        let places = self.range.clone().zip(numbers.iter().copied());
        places.zip(events)
    }
}

/// Stops speculation once a counter reaches a value.
#[derive(Clone, Copy)]
pub(crate) struct Until<'a>(pub(crate) &'a AtomicU64, pub(crate) u64);

/// Each is its own function, so that the execution is a local that lives in registers.
impl<O: Operator> Program<'_, O> {
    #[inline(always)]
    fn confinement(&self, event: &O::Event) -> Confinement {
        Confinement(self.operator.owner(event).map(|owner| owner.key))
    }

    /// Returns the steps of synthetic work.
    #[inline(never)]
    pub(super) fn run_in_place<const PLAIN: bool>(
        &self,
        events: Events<'_, O::Event>,
        (mut backend, list): (InPlace<'_, PLAIN>, List<'_>),
        outputs: &mut Outputs,
        running: &mut u64,
    ) -> u64
    where
        for<'b> InPlace<'b, PLAIN>: Layer,
    {
        let operator = self.operator;
        backend.check_kind();
        if operator.rejects_before_writing() {
            backend.forgo_undo();
        }
        let mut cx = Execution::new(backend, outputs.typed(), events.batch, self.seed);
        let (first, (all, numbers)) = (events.range.start, events.slices());
        // An operator that never promises cannot pass here with a list, and so is compiled without.
        let promises = |listed: &Routed| operator.owner(&all[listed.index as usize]).is_some();
        assert!(
            list.is_none_or(|list| list.first().is_some_and(promises)),
            "an event's owner must not change"
        );
        for at in 0..list.map_or(all.len(), <[_]>::len) {
            let listed = list.map(|list| list[at]);
            let index = listed.map_or(at, |listed| listed.index as usize);
            let (event, number) = (&all[index], numbers[index]);
            *running = number;
            cx.backend.settle();
            cx.backend.confinement = match listed {
                Some(listed) => Confinement(Some(listed.key)),
                None => self.confinement(event),
            };
            cx.run((first + index, number), |cx| operator.process(event, cx));
        }
        cx.backend.settle();
        cx.steps
    }

    /// Likewise, for an operator that takes them [at once](Operator::AT_ONCE).
    pub(super) fn run_at_once(
        &self,
        events: Events<'_, O::Event>,
        (mut cx, list): (AtOnce<'_>, List<'_>),
        outputs: &mut Outputs,
    ) -> u64 {
        let event = |at: usize| {
            let index = events.range.start + list.map_or(at, |list| list[at].index as usize);
            (&events.all.0[index], events.batch.stamp(index))
        };
        let places = 0..list.map_or(events.range.len(), <[_]>::len);
        (self.operator).process_all(places.map(event), &mut cx, outputs.typed());
        cx.settle(true);
        cx.steps
    }

    /// Returns the effort spent.
    #[inline(never)]
    pub(super) fn speculate(
        &self,
        events: Events<'_, O::Event>,
        mut backend: Speculative<'_>,
        outputs: &mut Outputs,
        until: Option<Until<'_>>,
    ) -> u64 {
        if self.operator.rejects_before_writing() {
            backend.forgo_undo();
        }
        let mut cx = Execution::new(backend, outputs.typed(), events.batch, self.seed);
        let mut total = 0;
        let unwound = contain(|| {
            for (place, event) in events.iter() {
                cx.backend.confinement = self.confinement(event);
                cx.run(place, |cx| self.operator.process(event, cx));
                let effort = 1 + std::mem::take(&mut cx.steps);
                let outputs = cx.outputs.len() - cx.first_output;
                (cx.backend).close_attempt(Outcome::Finished, outputs, effort);
                total += effort;
                // Relaxed: this only says when to stop. The caller reads the counter again.
                if until.is_some_and(|Until(now, due)| now.load(Ordering::Relaxed) == due) {
                    break;
                }
            }
        });
        if let Err(payload) = unwound {
            cx.outputs.truncate(cx.first_output);
            cx.backend.abandon_attempt(payload, 1 + cx.steps);
            total += 1 + cx.steps;
        }
        total
    }
}
