//! Stages in the manner of SEDA: a bounded [`Queue`], a handler that takes batches, and a thread
//! pool that the runtime owns and [`Controller`]s tune.
//!
//! All threads, time and waits come from [`inorder_stm::runtime`], so the same stages also run in
//! a simulation. [`Stages`] has an example.

mod buffer;
mod control;
mod monitor;
mod policy;
mod pool;
mod queue;
mod refusal;
mod runtime;
mod sample;
mod statistics;
mod worker;

pub use control::{Backlog, Batching, Controller, Elastic, Gate, Knobs, ResponseTime, ThreadPool};
pub use policy::{Fifo, LowestFirst, Policy, Queued, WhenFull};
pub use pool::Pool;
pub use queue::{Queue, QueueBuilder};
pub use refusal::{Reason, Refused};
pub use runtime::{StageError, Stages};
pub use sample::{Sample, StageHistory};
pub use statistics::Counts;
pub use worker::Worker;
