//! Timed and audited runs of generated events.

mod checks;
mod hand_loop;
mod instance;
mod recorder;
mod schedule;
mod source;

pub use hand_loop::{HandLoop, TimedByHand};
pub use instance::{Instance, Timed};
pub use recorder::Progress;
pub(crate) use recorder::latency_histogram;
pub(crate) use schedule::ARRIVAL_PARAMS;
