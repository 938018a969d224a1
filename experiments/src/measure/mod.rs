//! Runs a plan's points in child processes, in a seeded order.

pub mod child;
pub mod program;
mod redo;
mod schedule;
mod sitting;
mod sweep;

pub use redo::Redo;
pub use schedule::{Schedule, Shard};
pub use sitting::{Policy, Sitting};
pub use sweep::Sweeper;
