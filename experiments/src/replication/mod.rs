//! Replicated runs, crash-safe replay and the `replica` command.

mod identity;
mod nats;
mod state_dir;

pub(crate) use identity::Identity;
pub(crate) use nats::Replica;
pub(crate) use state_dir::StateDir;
