//! A graph that is described once, and runs in any way with the same final outputs.
//!
//! A [`Description`] builds a [`Dataflow`]. That is an [`Operator`](inorder_stm::Operator), so any
//! executor runs it as one. [`Staging`] runs each of its nodes as a stage, and the executor
//! `passive` cuts it at its stateful nodes.
//!
//! **What all ways agree on.** Each input event goes through the whole graph before the next. A
//! node takes all that its first input made of the event, then all that its second did. A node's
//! `cx.event()` and `cx.clock_ns()` are those of the input event. A rejection or a roll-back undoes
//! one *step*, which is one node's handling of one value, and nothing that any other step did.
//!
//! ```
//! use inorder_stages::dataflow::Description;
//! use inorder_stages::graph::{Window, aggregate};
//! use inorder_stm::{Job, stream};
//!
//! let graph = Description::new();
//! let numbers = graph.input::<u64>("numbers");
//! numbers.filter("large", |number| *number > 2).output("large numbers");
//! numbers
//!     .window("pairs", Window::count(2), |_| (), aggregate::sum(|number: &u64| *number))
//!     .map("sum", |pair| pair.value)
//!     .output("sums");
//! let dataflow = graph.build()?;
//!
//! let numbers = dataflow.input::<u64>("numbers")?;
//! let events = [1, 2, 3].map(|number| numbers.event(number));
//! let mut outputs = Vec::new();
//! Job::new(&dataflow, stream::slice(&events), &mut outputs).run(&mut dataflow.schema().state())?;
//! let named = outputs.iter().map(|output| (dataflow.name_of(&output.value), output.value.get::<u64>()));
//! assert_eq!(Vec::from_iter(named), [("sums", Some(&3)), ("large numbers", Some(&3))]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod check;
#[doc(hidden)]
pub mod cut;
mod describe;
mod error;
mod evaluate;
mod folded;
mod staged;
mod value;
mod vertex;

pub use describe::{Description, Edge};
pub use error::{GraphError, MAX_NODES};
pub use folded::{Dataflow, Event, Input, Output};
pub use staged::Staging;
