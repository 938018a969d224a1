//! Containers kept as one key an element, so that no change copies the whole.

mod queues;
mod timers;

pub use queues::Queues;
pub use timers::Timers;
