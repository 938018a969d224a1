//! The untimed runs by which an instance is checked.

use std::borrow::Cow;

use inorder_stm::audit::{Footprint, Scenario};
use inorder_stm::stream::Emitted;
use inorder_stm::{Error, Promise, State};

use super::instance::{Instance, Pace, get_or_try, sequential};
use crate::Execute;
use crate::check::{Audit, Dependencies, Fingerprint, order_violations};

impl Instance {
    /// Adds a condition that the state must meet between any two events, in any serial order. It
    /// says what is amiss. A sweep tests it after each run, and `conform` along the way.
    #[must_use]
    pub fn with_invariant(
        mut self,
        invariant: impl Fn(&State) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.invariant = Some(Box::new(invariant));
        self
    }

    /// Whether it was given an [invariant](Instance::with_invariant).
    pub fn has_invariant(&self) -> bool {
        self.invariant.is_some()
    }

    /// Runs the events untimed, noting what each really saw and wrote.
    pub fn audited(&self, execute: &mut Execute<'_>) -> Result<Audit, Error> {
        self.audit_of(&self.typed.audit(Pace::Scheduled, None, execute)?.footprints)
    }

    /// Like [`Instance::audited`], and says why the run was not serialisable, if it wasn't: an event
    /// did not take effect once, no order explains what they saw, or running them in that order gives
    /// other outputs or another final state.
    pub fn verified(
        &self,
        promise: Promise,
        execute: &mut Execute<'_>,
    ) -> Result<(Audit, Option<String>), Error> {
        let mut run = self.typed.audit(Pace::Scheduled, None, execute)?;
        let footprints = std::mem::take(&mut run.footprints);
        let audit = self.audit_of(&footprints)?;
        let adds = |event: &Footprint| event.touches.iter().any(|touch| touch.added);
        let first_add = footprints.into_iter().find(adds);
        let fault = run.fault(|order| {
            let replay = || {
                Ok(self
                    .typed
                    .audit(Pace::Unpaced, Some(order), &mut sequential)?
                    .effects)
            };
            match order.is_sorted() {
                true => get_or_try(&self.reference().effects, replay).map(Cow::Borrowed),
                false => replay().map(Cow::Owned),
            }
        })?;
        // The timed run of an executor that keeps order shows how it defers adds.
        match first_add.filter(|_| fault.is_none() && promise != Promise::InputOrder) {
            Some(first) => Ok((audit, self.fault_of_adds(first.event, execute)?)),
            None => Ok((audit, fault)),
        }
    }

    /// The audit turns adds into reads and writes. This runs `event`, which adds, and the next without it.
    fn fault_of_adds(
        &self,
        event: u64,
        execute: &mut Execute<'_>,
    ) -> Result<Option<String>, Error> {
        let events = Vec::from_iter((event..self.events() as u64).take(2));
        let one_by_one = |order: &[u64]| self.effects(order, &mut sequential).ok();
        let is_explained = match self.effects(&events, execute) {
            // Without the events before them, the operator may be unable to take these.
            _ if one_by_one(&events).is_none() => true,
            Err(Error::Panic { .. }) => true,
            found => found?.fits_some_order(&events, one_by_one),
        };
        Ok((!is_explained).then(|| {
            format!("event {event} adds to a key, and run without the audit it and the next give a result that no order does")
        }))
    }

    fn audit_of(&self, footprints: &[Footprint]) -> Result<Audit, Error> {
        let violations = order_violations(footprints);
        let dependencies = get_or_try(&self.reference().dependencies, || {
            // A whole run without violations touched what the sequential one would.
            let events = footprints.iter().map(|footprint| footprint.event);
            if violations == 0 && events.eq(0..self.events() as u64) {
                return Ok(Dependencies::of(footprints));
            }
            let in_order = self.typed.audit(Pace::Unpaced, None, &mut sequential)?;
            self.reference().effects.get_or_init(|| in_order.effects);
            Ok(Dependencies::of(&in_order.footprints))
        })?;
        Ok(Audit::new(violations, *dependencies))
    }
}

/// Its events run unpaced, and a hash stands for each output.
impl Scenario for Instance {
    fn events(&self) -> usize {
        self.events()
    }

    fn state(&self) -> State {
        self.typed.state()
    }

    fn run(
        &self,
        numbers: &[u64],
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Vec<Emitted<String>>, Error> {
        let outputs = self.typed.run_selected(numbers, state, execute)?;
        let text =
            |output: Fingerprint| Emitted::new(output.event, format!("hash {:016x}", output.hash));
        Ok(outputs.into_iter().map(text).collect())
    }

    fn invariant(&self, state: &State) -> Result<(), String> {
        (self.invariant.as_ref()).map_or(Ok(()), |invariant| invariant(state))
    }
}
