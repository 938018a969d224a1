//! What a run came to, and whether running its events one at a time explains that.

use std::fmt::Debug;

use super::Audited;
use super::auditor::{Record, Touch};
use super::serial::{Anomaly, serial_order};
use crate::error::Error;
use crate::job::Job;
use crate::operator::Operator;
use crate::report::Report;
use crate::state::{Schema, State};
use crate::stream::{Emitted, Source, compared, debug_text};

/// Runs a job to its end on a state: an executor, with its threads and settings chosen.
pub type Execute<'a> = dyn FnMut(&Job<'_>, &mut State) -> Result<Report, Error> + 'a;

/// A run's outputs and final state.
#[derive(Clone, Debug, PartialEq)]
pub struct Effects<T> {
    /// The outputs, or what stands for each.
    pub outputs: Vec<Emitted<T>>,
    /// The [`State::digest`].
    pub state_digest: u64,
}

impl<T: PartialEq + Debug> Effects<T> {
    /// These outputs, and that state.
    pub fn new(outputs: Vec<Emitted<T>>, state: &State) -> Self {
        Self {
            outputs,
            state_digest: state.digest(),
        }
    }

    /// With the outputs in order of event, as a promise of less than input order compares them.
    #[must_use]
    pub fn by_event(mut self) -> Self {
        self.outputs.sort_by_key(|output| output.event);
        self
    }

    /// Names the first difference. `whose` names the run that gave `expected`, as in "the sequential run's".
    pub fn require_same(&self, expected: &Self, whose: &str) -> Result<(), String> {
        let show = |output: Option<&Emitted<T>>| match output {
            None => "nothing".to_owned(),
            Some(output) if output.event == u64::MAX => {
                format!("{:?} from the end-of-stream call", output.value)
            }
            Some(output) => format!("{:?} from event {}", output.value, output.event),
        };
        for index in 0..self.outputs.len().max(expected.outputs.len()) {
            let (found, wanted) = (self.outputs.get(index), expected.outputs.get(index));
            if found != wanted {
                let (found, wanted) = (show(found), show(wanted));
                return Err(format!(
                    "output {index} differs from {whose}: {found} in place of {wanted}"
                ));
            }
        }
        (self.state_digest == expected.state_digest)
            .then_some(())
            .ok_or_else(|| format!("the final state differs from {whose}"))
    }

    /// Whether `run`, which takes events one at a time, gives these effects in some order of a few `events`.
    ///
    /// The audit's notes make every write and add a read too, which can hide a fault. This needs none.
    pub fn fits_some_order(
        self,
        events: &[u64],
        mut run: impl FnMut(&[u64]) -> Option<Self>,
    ) -> bool {
        let found = Some(self.by_event());
        any_order(&[], events, &mut |order| {
            run(order).map(Self::by_event) == found
        })
    }
}

/// Tries each order that starts with `first` and goes on with all of `rest`.
fn any_order(first: &[u64], rest: &[u64], fits: &mut dyn FnMut(&[u64]) -> bool) -> bool {
    if rest.is_empty() {
        return fits(first);
    }
    (0..rest.len()).any(|next| {
        let first = [first, &rest[next..=next]].concat();
        any_order(&first, &[&rest[..next], &rest[next + 1..]].concat(), fits)
    })
}

/// What one event of an audited run touched.
pub struct Footprint {
    /// Its number.
    pub event: u64,
    /// One for the event, plus its steps of synthetic work.
    pub effort: u64,
    /// Its keys, each once.
    pub touches: Vec<Touch>,
}

/// A run of an [`Audited`] operator.
pub struct AuditedRun<T> {
    /// In order of event.
    pub footprints: Vec<Footprint>,
    /// An order of the events that explains what they saw.
    pub order: Result<Vec<u64>, Anomaly>,
    /// One output for each event, which stands for all of its own, in order of event.
    pub effects: Effects<T>,
}

impl<T: PartialEq + Debug> AuditedRun<T> {
    /// Has `execute` run the events of `source`, whose numbers, in rising order, are `events`.
    /// `reduce` makes what is kept of an event's outputs.
    pub fn record<O: Operator>(
        (schema, operator, seed): (&Schema, &O, u64),
        (source, events): (impl Source<O::Event>, impl IntoIterator<Item = u64>),
        mut reduce: impl FnMut(Vec<O::Output>) -> T,
        execute: &mut Execute<'_>,
    ) -> Result<Self, Error> {
        let mut schema = schema.clone();
        let audited = Audited::new(operator, &mut schema);
        let (mut state, mut records) = (schema.state(), Vec::new());
        // Replicas are compared by their accesses here, and by their outputs in the plain run.
        let sink = compared(&mut records, |record: &Record<_>, bytes| {
            debug_text(&record.touches, bytes)
        });
        execute(
            &Job::new(&audited, source, sink).with_seed(seed, 0),
            &mut state,
        )?;
        let order = serial_order(events, &records, &state);
        let (mut footprints, mut outputs) = (Vec::new(), Vec::new());
        for Emitted { event, value, .. } in records {
            outputs.push(Emitted::new(event, reduce(value.outputs)));
            let (effort, touches) = (1 + value.work_steps, value.touches);
            footprints.extend((event != u64::MAX).then_some(Footprint {
                event,
                effort,
                touches,
            }));
        }
        Ok(Self::sorted(
            footprints,
            order,
            Effects::new(outputs, &state),
        ))
    }

    /// The part that need not be compiled for each operator.
    fn sorted(
        mut footprints: Vec<Footprint>,
        order: Result<Vec<u64>, Anomaly>,
        effects: Effects<T>,
    ) -> Self {
        footprints.sort_by_key(|footprint| footprint.event);
        Self {
            footprints,
            order,
            effects: effects.by_event(),
        }
    }

    /// Why it is not serialisable, if it isn't: no order explains what the events saw, or `replay`, which
    /// makes an audited run of one event at a time in that order, has other effects.
    pub fn fault<E: std::borrow::Borrow<Effects<T>>>(
        &self,
        replay: impl FnOnce(&[u64]) -> Result<E, Error>,
    ) -> Result<Option<String>, Error> {
        let whose = "that of the order in which the events saw each other";
        Ok(match &self.order {
            Ok(order) => self
                .effects
                .require_same(replay(order)?.borrow(), whose)
                .err(),
            Err(anomaly) => Some(anomaly.to_string()),
        })
    }
}

/// An operator and its events, with their types erased, as its checks take them.
pub trait Scenario {
    /// How many events there are. They are numbered from 0.
    fn events(&self) -> usize;

    /// The state before any event.
    fn state(&self) -> State;

    /// Has `execute` run a job of the events in `numbers`, in that order, on `state`. Returns a text
    /// for each output, which is equal for equal outputs.
    fn run(
        &self,
        numbers: &[u64],
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Vec<Emitted<String>>, Error>;

    /// An event as a failure should show it, beside its number.
    fn describe(&self, _number: u64) -> Option<String> {
        None
    }

    /// Tests what must hold between any two events, and says what doesn't.
    fn invariant(&self, state: &State) -> Result<(), String>;

    /// What [`run`](Self::run) comes to, from the first state.
    fn effects(&self, numbers: &[u64], execute: &mut Execute<'_>) -> Result<Effects<Text>, Error> {
        let mut state = self.state();
        let outputs = self.run(numbers, &mut state, execute)?.into_iter();
        let texts = outputs.map(|output| Emitted::new(output.event, Text(output.value)));
        Ok(Effects::new(texts.collect(), &state))
    }
}

/// An output's text, which a message shows without quotes.
#[derive(PartialEq)]
pub struct Text(String);

impl Debug for Text {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}
