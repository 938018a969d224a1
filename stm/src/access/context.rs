//! The [`Context`] that operators get, over any backend.

use super::{Backend, backend_methods, forward};
use crate::nest::{Reveal, Visit};
use crate::operator::{Access, Context, Reject};
use crate::stream::{Emitted, Stamp};
use crate::work::{Work, mix};

/// A backend that can take an event's writes back.
pub(crate) trait Isolation: Backend + Reveal {
    fn overflowed(&self) -> bool;
    /// Whether a roll-back would drop anything. Only a step of a nest may wrongly say yes.
    fn has_written(&mut self) -> bool;
    /// Drops the event's writes so far, and forgets an overflow.
    fn roll_back(&mut self);
    /// Whether a roll-back would take writes back. It would not after [`Isolation::forgo_undo`].
    fn can_undo(&mut self) -> bool {
        true
    }
    /// Learns that no event will be rolled back once it has written.
    fn forgo_undo(&mut self) {}
    /// Notes a step that a runaway execution might repeat without end.
    fn tick(&mut self) {}
}

pub(crate) struct Execution<'a, B, T> {
    pub(crate) backend: B,
    pub(crate) outputs: &'a mut Vec<Emitted<T>>,
    pub(crate) first_output: usize,
    pub(crate) stamp: Stamp,
    /// Steps of synthetic work so far.
    pub(crate) steps: u64,
    /// What the operator promised in [`Operator::rejects_before_writing`](crate::Operator).
    rejects_before_writing: bool,
    seed: u64,
    draws: u64,
}

impl<'a, B: Isolation, T> Execution<'a, B, T> {
    #[inline(always)]
    pub(crate) fn new(
        mut backend: B,
        outputs: &'a mut Vec<Emitted<T>>,
        seed: u64,
        rejects_before_writing: bool,
    ) -> Self {
        if rejects_before_writing {
            backend.forgo_undo();
        }
        Self {
            rejects_before_writing,
            backend,
            first_output: outputs.len(),
            outputs,
            stamp: Stamp::default(),
            steps: 0,
            seed,
            draws: 0,
        }
    }

    /// Runs one event, and takes it back if it is rejected.
    #[inline(always)]
    pub(crate) fn run(&mut self, stamp: Stamp, body: impl FnOnce(&mut Self) -> Result<(), Reject>) {
        self.stamp = stamp;
        self.draws = 0;
        self.first_output = self.outputs.len();
        if body(self).is_err() || self.backend.overflowed() {
            Context::roll_back(self);
        }
    }

    /// Drops the event's outputs, and its writes as far as the backend can.
    #[inline]
    pub(crate) fn discard(&mut self) {
        self.backend.roll_back();
        self.outputs.truncate(self.first_output);
    }
}

impl<B: Isolation, T> Backend for Execution<'_, B, T> {
    backend_methods!(forward, backend);
}

impl<B: Isolation, T> Access for Execution<'_, B, T> {
    #[inline]
    fn event(&self) -> u64 {
        self.stamp.event
    }

    #[inline]
    fn clock_ns(&self) -> u64 {
        self.stamp.clock_ns
    }

    #[inline]
    fn random(&mut self) -> u64 {
        self.draws += 1;
        mix(mix(self.seed ^ self.stamp.event) ^ self.draws)
    }

    #[inline(always)]
    fn work(&mut self, work: Work, input: u64) -> u64 {
        self.steps += work.steps();
        work.run(input)
    }
}

impl<B: Isolation, T> Context<T> for Execution<'_, B, T> {
    #[inline(always)]
    fn emit(&mut self, value: T) {
        self.backend.tick();
        let event = self.stamp.event;
        self.outputs.push(Emitted { event, value });
    }

    #[inline]
    fn roll_back(&mut self) {
        // Also where the backend could undo it, so that every executor ends the same way.
        assert!(
            !(self.rejects_before_writing && self.backend.has_written()),
            "the event was rejected or rolled back after a write, or one of its adds overflowed, \
             but its operator promises to reject before writing"
        );
        self.discard();
    }

    fn reveal(&mut self, visit: &mut Visit<'_>) {
        self.backend.reveal(visit);
    }
}
