//! The handles through which an operator uses its state.
//!
//! Ordered maps, queues and timers are made of maps, in pieces of bounded size so that no change
//! copies the whole. Every executor, the audit and checkpoints see only those maps.

mod array;
mod element;
mod map;
mod ordered_map;
mod queues;
mod timers;
mod tree;

pub use array::Array;
pub use map::Map;
pub use ordered_map::{Cursor, OrderedMap};
pub use queues::Queues;
pub use timers::Timers;
