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
mod cli;
#[cfg(feature = "nats")]
mod deployment;
mod error;
#[cfg(not(all(feature = "nats", feature = "server")))]
mod features;
mod figure;
mod graph_jobs;
mod machine;
mod measure;
mod measures;
mod plan;
mod registry;
mod report;
mod results;
mod row;
mod spec;
mod status;
mod store;
mod timeline;
mod trial;
mod trials;
mod units;
mod value;

pub use inorder_executors as executors;
#[cfg(feature = "nats")]
pub use inorder_nats as nats;
#[cfg(feature = "server")]
pub use inorder_server as server;
pub use inorder_stm as stm;
pub use inorder_workloads as workloads;
/// The version of `rand` whose generator workloads are given.
pub use rand;
pub use registry::Registry;
pub use row::Outcome;
pub use status::Status;
pub use trial::{BadSetting, Run, Trial};
pub use value::{Fields, Value};
