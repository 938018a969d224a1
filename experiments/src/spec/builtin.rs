//! The experiments embedded in the binary.

use super::Spec;
use crate::error::Result;

/// An experiment that `run` knows by name.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    pub name: &'static str,
    /// `run GROUP` runs every experiment in a group, and `all` holds them all.
    pub group: &'static str,
    pub text: &'static str,
}

impl Builtin {
    pub fn spec(&self) -> Result<Spec> {
        Spec::parse(
            self.name,
            &format!("built-in {}.toml", self.name),
            self.text,
        )?
        .with_fonts_from("".as_ref())
    }
}

pub const BUILTINS: &[Builtin] = include!(concat!(env!("OUT_DIR"), "/builtin.rs"));
