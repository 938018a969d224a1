//! Acyclic graphs of operators, run on [stages](crate::stage). [`Graph`] has an example.
//!
//! A graph's outputs are those of its *sequential evaluation*: input events are taken one at a
//! time in the order of their admission, each goes through the whole graph before the next, and a
//! union emits what its first input made of the event before what its second did. That holds
//! however nodes are placed, as long as their executors preserve order.

pub(crate) mod combine;
mod inputs;
mod node;
mod parcel;
mod stateful;
mod stateless;
mod stream;
mod window;
mod wiring;

pub use combine::{JoinKey, JoinWindow};
pub use node::Node;
pub(crate) use node::Placement;
pub use stateless::{filter, flat_map, map};
pub use stream::Stream;
pub use window::{Aggregate, BadWindow, Window, Windowed, Windows, aggregate};
pub(crate) use wiring::dot;
pub use wiring::{Graph, GraphRun};
