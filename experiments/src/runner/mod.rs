//! Runs a plan's points in child processes, in a seeded order.

pub mod child;
mod estimate;
mod experiment;
pub mod plan;
mod redo;
mod schedule;
mod sweep;
mod timings;

pub use estimate::unexpected_time;
pub use experiment::{Experiment, Policy};
pub use redo::Redo;
pub use schedule::{Schedule, Shard};
pub use sweep::Sweeper;
pub use timings::Timings;
