//! What every event of an audited run touched.

use inorder_stm::audit::{Anomaly, Audited, Touch, serial_order};
use inorder_stm::stream::{Emitted, Source};
use inorder_stm::{Error, Job, Location, Operator, Schema};
use serde::Serialize;

use super::{Effects, Fingerprint};
use crate::Execute;

pub(crate) struct Accesses {
    /// In order of event.
    pub(super) events: Vec<EventAccesses>,
}

pub(super) struct EventAccesses {
    pub(super) event: u64,
    /// One for the event, plus its steps of synthetic work.
    pub(super) effort: u64,
    pub(super) touches: Vec<Touch>,
}

/// Reads don't conflict with reads, nor adds with adds. Every other pair does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Add,
    Write,
}

impl Mode {
    pub(super) fn of(touch: &Touch) -> Self {
        match (touch.read, touch.added, touch.put) {
            (_, false, false) => Self::Read,
            (false, true, false) => Self::Add,
            _ => Self::Write,
        }
    }

    pub(super) fn rivals(self) -> &'static [Self] {
        match self {
            Self::Read => &[Self::Add, Self::Write],
            Self::Add => &[Self::Read, Self::Write],
            Self::Write => &[Self::Read, Self::Add, Self::Write],
        }
    }
}

pub(super) type ByKey<T> = foldhash::HashMap<Location, T>;

pub(crate) struct AuditedRun {
    pub(crate) accesses: Accesses,
    /// An order of the events that explains what they saw.
    pub(crate) order: Result<Vec<u64>, Anomaly>,
    pub(crate) effects: Effects,
}

impl AuditedRun {
    /// `source` has so many `events`, numbered from 0.
    pub(crate) fn record<O: Operator<Output: Serialize>>(
        operator: &O,
        schema: &Schema,
        (source, events): (impl Source<O::Event>, usize),
        seed: u64,
        execute: &mut Execute<'_>,
    ) -> Result<Self, Error> {
        let mut schema = schema.clone();
        let audited = Audited::new(operator, &mut schema);
        let (mut state, mut records) = (schema.state(), Vec::new());
        execute(
            &Job::new(&audited, source, &mut records).with_seed(seed, 0),
            &mut state,
        )?;
        let order = serial_order(0..events as u64, &records, &state);
        let (mut events, mut outputs, mut scratch) = (Vec::new(), Vec::new(), Vec::new());
        for Emitted { event, value, .. } in records {
            outputs.push(Fingerprint::of_value(event, &value.outputs, &mut scratch));
            events.extend((event != u64::MAX).then_some(EventAccesses {
                event,
                effort: 1 + value.work_steps,
                touches: value.touches,
            }));
        }
        Ok(Self::new(events, order, outputs, state.digest()))
    }

    /// The part that need not be compiled for each operator.
    fn new(
        mut events: Vec<EventAccesses>,
        order: Result<Vec<u64>, Anomaly>,
        mut outputs: Vec<Fingerprint>,
        state_digest: u64,
    ) -> Self {
        events.sort_by_key(|accesses| accesses.event);
        outputs.sort_unstable();
        Self {
            accesses: Accesses { events },
            order,
            effects: Effects {
                outputs,
                state_digest,
            },
        }
    }
}

impl Accesses {
    pub(crate) fn first_add(&self) -> Option<u64> {
        let adds = |accesses: &&EventAccesses| accesses.touches.iter().any(|touch| touch.added);
        Some(self.events.iter().find(adds)?.event)
    }

    /// Whether each of `events` events took effect exactly once.
    pub(crate) fn is_whole(&self, events: usize) -> bool {
        self.events
            .iter()
            .map(|accesses| accesses.event)
            .eq(0..events as u64)
    }
}
