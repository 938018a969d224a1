//! Replicated runs, crash-safe replay and the `replica` command.

use crate::Registry;
use crate::error::{Error, Result};

pub(crate) fn register(_registry: &mut Registry) {}

#[derive(clap::Args)]
pub(crate) struct Replica {}

impl Replica {
    pub fn execute(&self, _registry: &Registry) -> Result<()> {
        Err(Error::input("replica", "this build has no replication"))
    }
}
