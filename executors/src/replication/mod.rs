//! Passive and active replication.
//!
//! The executors `passive` and `active` replicate any job within one process. [`Flow`] replicates
//! a tree of different operators passively, [`Replica`] is an active replica for any source of a
//! total order, and [`Log`] is the file format of all that is stored.

mod active;
mod faults;
mod link;
mod log;
mod network;
mod passive;
mod upstream;
mod workbench;

use inorder_stm::params::Param;

pub use active::Replica;
pub use log::{Log, LogError};
pub use passive::Flow;

const SPECULATE: Param = Param::flag(
    "speculate",
    true,
    "work on input, and send outputs on, before they are final",
);

pub(crate) fn executors() -> Vec<Box<dyn crate::Executor>> {
    vec![Box::new(passive::Passive), Box::new(active::Active)]
}
