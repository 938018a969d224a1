//! The two loops over a slice of events: all that is compiled anew for each operator, whatever its
//! source and sink.

use std::ops::Range;

use super::outputs::Outputs;
use crate::access::{Access, Execution, InPlace, Outcome, Speculative, Stamps};
use crate::error::contain;
use crate::operator::Operator;
use crate::runtime::{self, Cost};
use crate::sync::{AtomicU64, Ordering};

/// An operator and the seed of its random numbers.
pub(super) struct Program<'a, O> {
    pub(super) operator: &'a O,
    pub(super) seed: u64,
}

/// Stops speculation once a counter reaches a value.
#[derive(Clone, Copy)]
pub(crate) struct Until<'a>(pub(crate) &'a AtomicU64, pub(crate) u64);

/// Each is its own function, so that the execution is a local that lives in registers.
impl<O: Operator> Program<'_, O> {
    /// Returns the steps of synthetic work. After a panic, `running` is the number of its event.
    #[inline(never)]
    pub(super) fn run_in_place(
        &self,
        (events, range): (&[O::Event], Range<usize>),
        stamps: Stamps<'_>,
        mut backend: InPlace<'_>,
        outputs: &mut Outputs,
        running: &mut u64,
    ) -> u64 {
        let operator = self.operator;
        if operator.rejects_before_writing() {
            backend.forgo_undo();
        }
        let mut cx = Execution::new(backend, outputs.typed(), stamps, self.seed);
        for (index, event) in (range.start..).zip(&events[range]) {
            cx.backend.settle();
            cx.run(index, |cx| {
                *running = cx.event();
                operator.process(event, cx)
            });
        }
        cx.backend.settle();
        cx.steps
    }

    /// Returns the effort spent.
    #[inline(never)]
    pub(super) fn speculate(
        &self,
        (events, range): (&[O::Event], Range<usize>),
        stamps: Stamps<'_>,
        mut backend: Speculative<'_>,
        outputs: &mut Outputs,
        until: Option<Until<'_>>,
    ) -> u64 {
        if self.operator.rejects_before_writing() {
            backend.forgo_undo();
        }
        let mut cx = Execution::new(backend, outputs.typed(), stamps, self.seed);
        let mut total = 0;
        let unwound = contain(|| {
            for (index, event) in (range.start..).zip(&events[range]) {
                runtime::charge(Cost::LoggedAccess);
                cx.run(index, |cx| self.operator.process(event, cx));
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
