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

mod line;
mod notices;
mod operator;
mod operators;
mod options;
mod order;
mod packets;
mod parser;
mod reference;
mod run;
mod sequencer;
mod settings;
mod sink;
mod source;
mod typed;
mod workload;

pub use line::Line;
pub use notices::Notice;
pub use operator::{Field, ReplayOperator, RowOperator};
pub use operators::operators;
pub use options::{Options, UnknownDelimiter, parse_delimiter};
pub use run::{Opened, Replay, ReplayError, Replayed};
pub use settings::{TRACE_PARAMS, as_setting};
