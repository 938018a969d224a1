//! Streams a [`Trace`](crate::trace::Trace) through an operator, and writes its outputs as CSV.
//!
//! Only cutting the text into rows and writing the finished bytes are serial. Parsing and
//! formatting run on whichever worker holds the rows.
//!
//! ```
//! use inorder_workloads::replay::{Options, Replay, operators};
//! use inorder_workloads::trace::Trace;
//!
//! let ledger = operators().into_iter().find(|operator| operator.name() == "ledger").unwrap();
//! let mut options = Options::new(&ledger);
//! options.params.set("initial", "10")?;
//! let replay = Replay::new(&ledger, options)?;
//!
//! let trace = Trace::from_stream("payments", "from,to,amount\nada,bob,7\nada,bob,7\n".as_bytes());
//! let mut csv = Vec::new();
//! replay.open(trace)?.run(&mut csv, &mut replay.schema().state(), &mut |job, state| job.run(state))?;
//! assert_eq!(csv, b"event,accepted,from_balance,to_balance\n1,true,3,17\n2,false,3,17\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod error;
mod line;
mod operator;
mod operators;
pub(crate) mod program;
mod reference;
pub(crate) mod run;
pub(crate) mod sink;
mod source;
pub(crate) mod workload;

pub use crate::run::{Notice, Replayed};
pub use error::ReplayError;
pub use inorder_trace::Field;
pub use line::Line;
pub use operator::RowOperator;
pub use operators::operators;
pub use program::ReplayOperator;
pub use run::{Opened, Options, Replay};
pub use workload::trace_params;
