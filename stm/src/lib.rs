//! Order-preserving speculative execution of stateful stream operators.
//!
//! You write an [`Operator`] as plain sequential code over the tables of a [`Schema`]. The
//! [`Engine`] runs many events at once, commits them in input order and re-runs those that read
//! something stale, so outputs and final state equal those of a sequential run.
//!
//! **Operators must be deterministic and free of side effects.** An event may run more than once,
//! and on a state that no sequential run would reach. Take time and random numbers from the
//! [`Context`]. A panic on such a state is contained and a loop that touches state is cut off, but
//! an endless loop that touches none hangs the run.

mod access;
pub mod audit;
mod compose;
pub mod drive;
mod engine;
mod error;
mod executor;
mod hash;
mod hints;
mod job;
pub mod measure;
mod operator;
mod owner;
pub mod params;
mod report;
pub mod runtime;
mod speculative;
mod state;
pub mod stream;
mod sync;
mod tables;
mod work;

pub use access::{Access, Context, Loader, Reject};
pub use compose::Compose;
pub use engine::{Engine, FromHints, HotKeys, NoPrediction, Predictor, WorkerLimit};
pub use error::{BoxError, Error};
pub use executor::{Executor, Promise, Setup};
pub use hints::{Hint, Hints, Location};
pub use job::Job;
pub use operator::{Downcast, Operator};
pub use owner::Owner;
pub use report::{AbortCause, Report};
pub use speculative::{Partitioned, Speculative, SpeculativeBasic};
pub use state::{BorrowedKey, Counter, Ref, Saved, Saver, Schema, State, StateKey, StateValue};
pub use tables::{Array, Cursor, Map, OrderedMap, Queues, Timers};
pub use work::{Calibration, Work};
