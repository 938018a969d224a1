//! Containers made of ordinary tables, in pieces of bounded size so that no change copies the
//! whole. Every executor, the audit and checkpoints see only those tables.

mod element;
mod ordered_map;
mod queues;
mod timers;
mod tree;

pub use ordered_map::{Cursor, OrderedMap};
pub use queues::Queues;
pub use timers::Timers;
