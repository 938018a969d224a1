//! Runs a plan's points in child processes, in a seeded order.

pub mod child;
mod schedule;
mod sweep;

pub use schedule::{Schedule, Shard};
pub use sweep::Sweeper;
