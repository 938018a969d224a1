//! The ways in which an execution reaches state: in place, or through a transaction.
//!
//! A table calls the backend under its context. An operator is compiled for `InPlace`, in the plain
//! loop and on a shared state, and for `Speculative`. All else that runs one, such as the audit or a
//! subtransaction, uses a [`DynContext`], which reaches either backend through calls.
//!
//! Every backend keeps two invariants, and argues them where it does:
//! 1. An event that is rolled back leaves nothing: no value, no key and no token.
//! 2. Equal tokens of a key mean equal values. Validation compares nothing else.

mod at_once;
mod backend;
mod context;
mod in_place;
mod layer;
mod loader;
mod speculative;
mod subtransactions;
mod sums;
mod transaction;
mod undo;
mod worker;
mod write_buffer;

pub use at_once::AtOnce;
pub(crate) use backend::{Backend, Confinement, Edit, Isolation};
pub use context::{Access, Context, DynContext, Reject};
pub(crate) use context::{Draws, Execution, Sealed, Stamped};
pub(crate) use in_place::{InPlace, Watch};
pub(crate) use layer::{AnySlot, Layer, Mode, Perform};
pub use loader::Loader;
pub(crate) use speculative::Speculative;
pub use speculative::{Overlay, Seen};
pub use subtransactions::Subtransactions;
pub(crate) use sums::{Claim, PrivateSums, table_bit};
pub use transaction::{Outcome, Transaction};
pub use worker::Worker;
