//! What every event of an audited run touched.

use inorder_stm::audit::{Audited, Touch};
use inorder_stm::stream::Source;
use inorder_stm::{Error, Job, Location, Operator, Schema};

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

impl Accesses {
    pub(crate) fn record<O: Operator>(
        operator: &O,
        schema: &Schema,
        source: impl Source<O::Event>,
        seed: u64,
        execute: &mut Execute<'_>,
    ) -> Result<Self, Error> {
        let mut schema = schema.clone();
        let audited = Audited::new(operator, &mut schema);
        let mut records = Vec::new();
        execute(
            &Job::new(&audited, source, &mut records).with_seed(seed, 0),
            &mut schema.state(),
        )?;
        let mut events: Vec<_> = (records.into_iter())
            .filter(|record| record.event != u64::MAX)
            .map(|record| EventAccesses {
                event: record.event,
                effort: 1 + record.value.work_steps,
                touches: record.value.touches,
            })
            .collect();
        events.sort_by_key(|accesses| accesses.event);
        Ok(Self { events })
    }

    /// Whether each of `events` events took effect exactly once.
    pub(crate) fn is_whole(&self, events: usize) -> bool {
        self.events
            .iter()
            .map(|accesses| accesses.event)
            .eq(0..events as u64)
    }
}
