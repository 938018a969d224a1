//! A [`Dataflow`](inorder_stages::dataflow::Dataflow) as processes that share nothing but a
//! [`GraphJob`](crate::recovery::GraphJob).
//!
//! ```text
//! feed ─► input log ─► group ══► group ══► … ══► group ─► output log ─► read
//!                        │         │               │
//!                       log       log             log      ══► may be revoked
//! ```
//! Each group of nodes has a primary and any number of standbys, which all call [`serve`]. A
//! primary is the state machine of the executor `passive`: it logs its decisions and checkpoints,
//! and sends its outputs on before they are final.
//!
//! Only the logs matter for safety. An append names its place, so of two processes that both think
//! themselves primary, one fails at its next, or sees the other's while idle. Until then it can call
//! final only what its successor has read from the log too, and all else that it sends has a smaller
//! tag than its successor's. The lease only says when a standby should try.

mod host;
mod input;
mod output;
mod settings;
mod wire;

pub use host::{Notice, serve};
pub use input::feed;
pub use output::{Lines, read};
pub use settings::Settings;
