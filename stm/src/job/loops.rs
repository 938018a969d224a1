//! The loops over a batch: the only code that is compiled anew for each operator.

use std::any::Any;
use std::ops::Range;

use crate::access::{
    Execution, FalseHint, Hold, InPlace, Interrupted, Isolation, Outcome, Speculative,
};
use crate::error::{Error, contain, describe_panic};
use crate::operator::Operator;
use crate::runtime::{self, Cost};
use crate::stream::{Batch, Emitted, Stamp};
use crate::sync::{AtomicU64, Ordering};

/// An operator and the seed of its random numbers.
pub(super) struct Program<'a, O> {
    pub(super) operator: &'a O,
    pub(super) seed: u64,
}

/// What a loop cost, and how it ended.
pub(super) struct Ran {
    pub(super) effort: u64,
    /// Boxed, so that the whole comes back in registers.
    pub(super) result: Result<(), Box<Error>>,
}

/// Stops speculation once a counter reaches a value.
#[derive(Clone, Copy)]
pub(crate) struct Until<'a>(pub(crate) &'a AtomicU64, pub(crate) u64);

impl<O: Operator> Program<'_, O> {
    #[inline(always)]
    fn execution<'e, B: Isolation>(
        &self,
        backend: B,
        outputs: &'e mut Vec<Emitted<O::Output>>,
    ) -> Execution<'e, B, O::Output> {
        let promise = self.operator.rejects_before_writing();
        Execution::new(backend, outputs, self.seed, promise)
    }

    #[inline]
    pub(super) fn run_in_place<H: Hold>(
        &self,
        batch: &impl Batch<O::Event>,
        range: Range<usize>,
        backend: InPlace<'_, H>,
        outputs: &mut Vec<Emitted<O::Output>>,
    ) -> Ran {
        let events = range.len() as u64;
        let mut running = range.start;
        match contain(|| self.in_place_loop(batch, range, backend, outputs, &mut running)) {
            Ok(steps) => Ran {
                effort: events + steps,
                result: Ok(()),
            },
            Err(payload) => failed(batch.stamp(running).event, payload, outputs),
        }
    }

    /// Its own function, so that the execution is a local that lives in registers.
    #[inline(never)]
    fn in_place_loop<H: Hold>(
        &self,
        batch: &impl Batch<O::Event>,
        range: Range<usize>,
        backend: InPlace<'_, H>,
        outputs: &mut Vec<Emitted<O::Output>>,
        running: &mut usize,
    ) -> u64 {
        let operator = self.operator;
        let mut cx = self.execution(backend, outputs);
        for (index, event) in (range.start..).zip(&batch.events()[range]) {
            *running = index;
            cx.backend.settle();
            cx.run(batch.stamp(index), |cx| operator.process(event, cx));
        }
        cx.backend.settle();
        cx.steps
    }

    pub(super) fn finish<H: Hold>(
        &self,
        backend: InPlace<'_, H>,
        outputs: &mut Vec<Emitted<O::Output>>,
        clock_ns: u64,
    ) -> Result<(), Error> {
        let mut cx = self.execution(backend, outputs);
        let stamp = Stamp::new(u64::MAX, clock_ns);
        let ran = contain(move || {
            cx.run(stamp, |cx| self.operator.finish(cx));
            cx.backend.settle();
        });
        ran.or_else(|payload| {
            failed(stamp.event, payload, outputs)
                .result
                .map_err(|error| *error)
        })
    }

    /// Returns the effort spent.
    pub(super) fn speculate(
        &self,
        batch: &impl Batch<O::Event>,
        range: Range<usize>,
        backend: Speculative<'_, '_>,
        outputs: &mut Vec<Emitted<O::Output>>,
        until: Option<Until<'_>>,
    ) -> u64 {
        let mut cx = self.execution(backend, outputs);
        let mut total = 0;
        let mut close = |cx: &mut Execution<'_, Speculative<'_, '_>, O::Output>, outcome| {
            let effort = 1 + std::mem::take(&mut cx.steps);
            total += effort;
            (cx.backend).close_attempt(outcome, cx.outputs.len() - cx.first_output, effort);
        };
        let unwound = contain(|| {
            for (index, event) in (range.start..).zip(&batch.events()[range]) {
                runtime::charge(Cost::LoggedAccess);
                cx.run(batch.stamp(index), |cx| self.operator.process(event, cx));
                close(&mut cx, Outcome::Finished);
                // Relaxed: this only says when to stop. The caller reads the counter again.
                if until.is_some_and(|Until(now, due)| now.load(Ordering::Relaxed) == due) {
                    break;
                }
            }
        });
        if let Err(payload) = unwound {
            cx.discard();
            if payload.is::<Interrupted>() {
                close(&mut cx, Outcome::Interrupted);
            } else {
                cx.backend.note_panic(describe_panic(&*payload));
                close(&mut cx, Outcome::Panicked);
            }
        }
        total
    }
}

/// Drops the outputs of an event that unwound, and says why it did.
fn failed<T>(event: u64, payload: Box<dyn Any + Send>, outputs: &mut Vec<Emitted<T>>) -> Ran {
    while outputs.pop_if(|output| output.event == event).is_some() {}
    let error = match payload.downcast() {
        Ok(hint) => {
            let FalseHint(access) = *hint;
            Error::FalseHint { event, access }
        }
        Err(payload) => {
            let message = describe_panic(&*payload);
            Error::Panic { event, message }
        }
    };
    Ran {
        effort: 0,
        result: Err(Box::new(error)),
    }
}
