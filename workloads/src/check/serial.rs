//! Whether an audited run is one that running the events one at a time could have made.

use std::fmt;

use super::{Audit, Fingerprint};

/// What a [verified](crate::Instance::verified) run showed.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Verdict {
    /// The counts of its audit.
    pub audit: Audit,
    /// Why no serial order explains it. `None` means that it is serialisable.
    pub fault: Option<SerialFault>,
    pub(crate) first_add: Option<u64>,
}

/// Why no serial order explains a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SerialFault {
    /// What the events saw of each other fits no order, or an event was lost or repeated.
    Anomaly(inorder_stm::audit::Anomaly),
    /// An order fits, and in it this event has other outputs.
    Outputs {
        /// The event's number; [`u64::MAX`] for the end-of-stream call.
        event: u64,
    },
    /// An order fits, and it leaves another state.
    FinalState,
    /// A few events from this one on, run without the audit, give a result that no order does.
    Adds {
        /// The first event that adds to a key.
        event: u64,
    },
}

impl fmt::Display for SerialFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ORDER: &str = "the order in which the events saw each other";
        match self {
            Self::Anomaly(anomaly) => anomaly.fmt(f),
            Self::Outputs { event: u64::MAX } => {
                write!(
                    f,
                    "the end-of-stream call's outputs are not those of {ORDER}"
                )
            }
            Self::Outputs { event } => {
                write!(f, "event {event}'s outputs are not those of {ORDER}")
            }
            Self::Adds { event } => write!(
                f,
                "event {event} adds to a key, and run without the audit it and the next give a result that no order does"
            ),
            Self::FinalState => write!(f, "the final state is not that of {ORDER}"),
        }
    }
}

/// What an audited run came to.
pub(crate) struct Effects {
    /// One for each event, of all its outputs, in order of event.
    pub(super) outputs: Vec<Fingerprint>,
    pub(super) state_digest: u64,
}

impl Effects {
    /// `replayed` is of the same events, run one at a time in the order that they saw.
    pub(crate) fn fault(&self, replayed: &Self) -> Option<SerialFault> {
        let mut pairs = self.outputs.iter().zip(&replayed.outputs);
        match pairs.find(|(found, expected)| found != expected) {
            Some((found, _)) => Some(SerialFault::Outputs { event: found.event }),
            None => (self.state_digest != replayed.state_digest).then_some(SerialFault::FinalState),
        }
    }
}
