//! The untimed runs by which an instance is checked.

use inorder_stm::stream::Emitted;
use inorder_stm::{Error, State};

use super::instance::{Instance, Pace, get_or_try, sequential};
use crate::Execute;
use crate::check::{Accesses, Audit, Effects, SerialFault, Verdict};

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

    /// Tests the invariant, if there is one.
    pub fn check_invariant(&self, state: &State) -> Result<(), String> {
        (self.invariant.as_ref()).map_or(Ok(()), |invariant| invariant(state))
    }

    /// The state before any event.
    pub fn state(&self) -> State {
        self.typed.state()
    }

    /// Runs the events of these numbers on `state`, in this order, unpaced. Returns a hash of each
    /// output, as text.
    pub fn run_selected(
        &self,
        numbers: &[u64],
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Vec<Emitted<String>>, Error> {
        let outputs = self
            .typed
            .run_selected(numbers, state, execute)?
            .into_iter();
        Ok(outputs
            .map(|output| Emitted::new(output.event, format!("hash {:016x}", output.hash)))
            .collect())
    }

    /// Runs the events untimed, noting what each really saw and wrote.
    pub fn audited(&self, execute: &mut Execute<'_>) -> Result<Audit, Error> {
        self.audit_of(&self.typed.audit(Pace::Scheduled, execute)?.accesses)
    }

    /// Like [`Instance::audited`], and finds whether the run was serialisable: each event took
    /// effect once, some order explains what they saw, and running them in that order gives the
    /// same outputs and final state.
    pub fn verified(&self, execute: &mut Execute<'_>) -> Result<Verdict, Error> {
        let run = self.typed.audit(Pace::Scheduled, execute)?;
        let audit = self.audit_of(&run.accesses)?;
        let first_add = run.accesses.first_add();
        drop(run.accesses);
        let fault = match run.order {
            Err(anomaly) => Some(SerialFault::Anomaly(anomaly)),
            Ok(order) if order.is_sorted() => {
                let in_order = get_or_try(&self.reference().effects, || self.replay(&order))?;
                run.effects.fault(in_order)
            }
            Ok(order) => run.effects.fault(&self.replay(&order)?),
        };
        Ok(Verdict {
            audit,
            fault,
            first_add,
        })
    }

    /// The audit turns adds into reads and writes, and so never sees how an executor defers them.
    /// This runs the first event that adds, and the next, without it, and notes a fault in
    /// `verdict`. An executor that keeps order has no need of it: its timed run shows the same.
    pub fn verify_adds(
        &self,
        verdict: &mut Verdict,
        execute: &mut Execute<'_>,
    ) -> Result<(), Error> {
        let Some(event) = verdict.first_add.filter(|_| verdict.fault.is_none()) else {
            return Ok(());
        };
        let result = |order: &[u64], execute: &mut Execute<'_>| {
            let mut state = self.state();
            let mut outputs = self.typed.run_selected(order, &mut state, execute)?;
            outputs.sort_by_key(|output| output.event);
            Ok::<_, Error>((outputs, state.digest()))
        };
        let mut events = Vec::from_iter((event..self.events() as u64).take(2));
        let forwards = result(&events, &mut sequential);
        let found = result(&events, execute);
        let is_explained = match (forwards, found) {
            (Ok(forwards), Ok(found)) => {
                events.reverse();
                found == forwards
                    || result(&events, &mut sequential).is_ok_and(|back| found == back)
            }
            // Without the events before them, the operator may be unable to take these.
            (Err(_), _) | (_, Err(Error::Panic { .. })) => true,
            (_, Err(error)) => return Err(error),
        };
        verdict.fault = (!is_explained).then_some(SerialFault::Adds { event });
        Ok(())
    }

    fn replay(&self, order: &[u64]) -> Result<Effects, Error> {
        Ok(self.typed.audit_in_order(order)?.effects)
    }

    fn audit_of(&self, accesses: &Accesses) -> Result<Audit, Error> {
        let order_violations = accesses.order_violations();
        let dependencies = get_or_try(&self.reference().dependencies, || {
            // A whole run without violations touched what the sequential one would.
            if order_violations == 0 && accesses.is_whole(self.events()) {
                return Ok(accesses.dependencies());
            }
            let in_order = self.typed.audit(Pace::Unpaced, &mut sequential)?;
            self.reference().effects.get_or_init(|| in_order.effects);
            Ok(in_order.accesses.dependencies())
        })?;
        Ok(Audit::new(order_violations, *dependencies))
    }
}
