//! Lists of settings, as a file or a command gives them.

use indexmap::IndexMap;

use crate::fields::qualified;

#[derive(Clone, Debug)]
pub struct Setting {
    pub levels: Vec<String>,
    /// Where it was given, for messages.
    pub place: String,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// It may be for an executor that the command leaves out.
    File,
    Command,
    /// Given to several experiments, of which some may lack it.
    Shared,
}

/// Settings, of which every combination runs.
pub type Sweep = IndexMap<String, Setting>;

/// Lets `later` override `sweep`. A bare name overrides each executor's own setting of it too.
pub fn overlay(sweep: &mut Sweep, later: Sweep) {
    sweep.retain(|name, _| qualified(name).is_none_or(|(_, bare)| !later.contains_key(bare)));
    sweep.extend(later);
}
