//! Stands for the commands that this build lacks.

use std::ffi::OsString;

use clap::Args;

use crate::error::{Error, Result};
use crate::features::lacking;

/// Takes any arguments, `--help` too, so that the answer is always how to get the command.
#[derive(Args)]
#[command(
    disable_help_flag = true,
    about = "Not in this build; run it to learn how to get it"
)]
pub struct Lacking {
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, hide = true)]
    arguments: Vec<OsString>,
}

impl Lacking {
    pub fn refuse(&self, command: &str, feature: &str) -> Result<()> {
        Err(Error::input(command, lacking("this command", feature)))
    }
}
