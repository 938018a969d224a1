//! Replicated runs, crash-safe replay and the `replica` command.

mod identity;
mod nats;
mod state_dir;
mod trial;

pub(crate) use identity::Identity;
pub(crate) use nats::Replica;
pub(crate) use state_dir::StateDir;

use crate::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.add_trial(trial::Replicated::new());
}
