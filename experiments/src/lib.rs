//! A research harness for parallel, fault-tolerant event stream processing.
//!
//! An experiment goes from its file through a plan, runs in a child process, the store and the
//! analysis to figures. All of that is behind one command line, which a program of your own gets
//! from a [`Registry`]:
//!
//! ```no_run
//! fn main() -> std::process::ExitCode {
//!     inorder::Registry::builtin().main()
//! }
//! ```
//!
//! Register a [workload](Registry::workload) or an [executor](Registry::executor) to set it beside
//! the built-in ones. Register a [`Trial`] to sweep, store, judge and draw anything else.

mod analyse;
mod calibration;
mod cli;
#[cfg(feature = "nats")]
mod deployment;
mod error;
#[cfg(not(all(feature = "nats", feature = "server")))]
mod features;
mod fields;
mod figure;
mod font;
mod formula;
mod graph_jobs;
mod latency;
mod machine;
mod measures;
mod program;
mod registry;
mod report;
mod row;
mod runner;
mod spec;
mod stats;
mod status;
mod store;
mod trial;
mod trials;
mod units;

pub use fields::{BadSetting, Fields};
pub use inorder_executors as executors;
#[cfg(feature = "nats")]
pub use inorder_nats as nats;
#[cfg(feature = "server")]
pub use inorder_server as server;
pub use inorder_stm as stm;
pub use inorder_stm::params::Value;
pub use inorder_workloads as workloads;
pub use measures::named_measures;
/// The version of `rand` whose generator workloads are given.
pub use rand;
pub use registry::Registry;
pub use row::Outcome;
pub use status::Status;
pub use trial::{Run, Trial};
