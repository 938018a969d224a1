//! The [`Context`] that operators get, over any backend.

use super::Backend;
use crate::nest::{Reveal, Visit};
use crate::operator::{Access, Context, Reject};
use crate::state::{Address, Delta, Part, Ref, Slot};
use crate::stream::{Emitted, Stamp};
use crate::work::{Work, mix};

/// A backend that can take an event's writes back.
pub(crate) trait Isolation: Backend + Reveal {
    fn overflowed(&self) -> bool;
    /// Whether a roll-back would drop anything. It may wrongly say yes.
    fn has_written(&mut self) -> bool;
    /// Drops the event's writes so far, and forgets an overflow.
    fn roll_back(&mut self);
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
    seed: u64,
    draws: u64,
}

impl<'a, B: Isolation, T> Execution<'a, B, T> {
    #[inline]
    pub(crate) fn new(backend: B, outputs: &'a mut Vec<Emitted<T>>, seed: u64) -> Self {
        Self {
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
}

impl<B: Isolation, T> Backend for Execution<'_, B, T> {
    #[inline(always)]
    fn get_word(&mut self, at: Address) -> u64 {
        self.backend.get_word(at)
    }

    #[inline(always)]
    fn put_word(&mut self, at: Address, bits: u64) {
        self.backend.put_word(at, bits);
    }

    #[inline(always)]
    fn add_word(&mut self, at: Address, delta: Delta) {
        self.backend.add_word(at, delta);
    }

    #[inline(always)]
    fn get<P: Part>(&mut self, slot: Slot<'_, P>) -> Option<Ref<P::Value>> {
        self.backend.get(slot)
    }

    #[inline(always)]
    fn put<P: Part>(&mut self, slot: Slot<'_, P>, value: Option<P::Value>) {
        self.backend.put(slot, value);
    }

    #[inline]
    fn add<P: Part>(&mut self, slot: Slot<'_, P>, delta: Delta) {
        self.backend.add(slot, delta);
    }

    fn overflow(&mut self) {
        self.backend.overflow();
    }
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
        self.backend.roll_back();
        self.outputs.truncate(self.first_output);
    }

    fn reveal(&mut self, visit: &mut Visit<'_>) {
        self.backend.reveal(visit);
    }
}
