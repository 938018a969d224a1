//! Web servers under load, and the `serve` command.

use std::path::PathBuf;

use crate::Registry;
use crate::error::{Error, Result};

pub(crate) fn register(_registry: &mut Registry) {}

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// The folder to serve
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Serve {
    pub fn execute(&self) -> Result<()> {
        Err(Error::input(
            self.folder.display(),
            "this build has no server models",
        ))
    }
}
