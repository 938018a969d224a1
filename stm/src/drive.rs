//! What an executor needs to drive a [`Job`](crate::Job) without knowing its types.
//!
//! An executor pulls [`Chunk`]s of events, runs them on a [`Worker`], and delivers their
//! [`Outputs`]. An event runs either in place, or into a [`Transaction`] that is committed later.

pub use crate::access::{
    AtOnce, DynContext, Outcome, Overlay, Seen, Subtransactions, Transaction, Worker,
};
pub use crate::job::{Chunk, ChunkSizer, Outputs, PartialRun};
pub use crate::state::{Key, KeyRef, Version};
