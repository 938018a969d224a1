//! Jobs that survive the death of their process.
//!
//! [`Recovery`] is the one state machine: it restores a checkpoint, runs the input since, and
//! appends the outputs so that none is lost or repeated. All its effects go through a [`Store`]:
//!
//! | store | over | real | under injected faults |
//! | --- | --- | --- | --- |
//! | [`Folder`] | files | [`Folder::open`] | [`SimulatedDisk`] |
//! | [`RemoteJob::join`] | a [`Broker`] | the crate `inorder-nats` | [`SimulatedServers`] |
//!
//! Only single file operations and single requests differ between the last two columns. Syncs,
//! retries, comparisons, checkpoints in parts and leases are the same code in both.

pub mod broker;
pub(crate) mod disk;
pub mod durable;
mod error;
mod folder;
mod identity;
mod intake;
mod machine;
mod packet;
mod remote;
mod simulated;
mod store;

#[cfg(doc)]
use broker::Broker;
pub use error::{Cause, RecoveryError};
pub use folder::Folder;
pub use identity::{Identity, digest};
pub use machine::{Milestone, Recovery, Settings};
pub use remote::{Definition, Feed, RemoteJob};
pub use simulated::{SimulatedDisk, SimulatedServers};
pub use store::{Input, Lease, Position, Store};

type Result<T, E = RecoveryError> = std::result::Result<T, E>;

fn nanoseconds(duration: std::time::Duration) -> u64 {
    // Half the range, so that adding a clock reading cannot overflow.
    duration.as_nanos().min(u128::from(u64::MAX / 2)) as u64
}
