//! One operator in a process that can die.

mod ends;
mod intake;
mod machine;

pub use machine::{Milestone, Recovery, Settings};
