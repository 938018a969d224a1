//! Which points run again, and which stored rows that replaces.

use std::collections::HashSet;

use indexmap::IndexSet;

use crate::error::unknown;
use crate::row::{BUILD, Row};
use crate::spec::Filter;
use crate::{Fields, Status};

/// These choose by what a point's runs hold, and all other names by its settings.
const OF_A_RUN: [&str; 2] = ["status", BUILD];

/// Chooses whole points, so that no mean takes some repeats from one build and some from another.
#[derive(Clone, Debug)]
pub struct Redo {
    settings: Filter,
    runs: Filter,
}

impl Redo {
    pub fn new(choice: Filter) -> Self {
        let (runs, settings) = choice.partition(|name| OF_A_RUN.contains(&name));
        Self { settings, runs }
    }

    /// Refuses a name or a value that nothing has, which is a likely typing error.
    pub fn check(&self, points: &[&Fields], rows: &[&Row], cores: usize) -> Result<(), String> {
        self.settings.check_each_value(points, cores)?;
        for (name, levels) in self.runs.iter() {
            let statuses = Status::KNOWN
                .map(Status::name)
                .into_iter()
                .filter(|_| name == "status");
            let known: IndexSet<_> = (rows.iter().filter_map(|row| row.outcome.fields.text(name)))
                .chain(statuses)
                .collect();
            if let Some(level) = levels.iter().find(|level| !known.contains(level.as_str())) {
                return Err(unknown(name, level, known));
            }
        }
        Ok(())
    }

    /// The stored points that match.
    pub fn outdated(&self, rows: &[Row], cores: usize) -> Outdated {
        let matches = |row: &&Row| {
            self.settings.selects(&row.point, cores)
                && self.runs.selects(&row.outcome.fields, cores)
        };
        Outdated(
            rows.iter()
                .filter(matches)
                .map(|row| row.point.key())
                .collect(),
        )
    }
}

impl std::fmt::Display for Redo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {}", self.settings, self.runs).trim())
    }
}

/// The keys of the stored points that are to run again.
#[derive(Default)]
pub struct Outdated(HashSet<String>);

impl Outdated {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn includes(&self, row: &Row) -> bool {
        self.0.contains(&row.point.key())
    }

    /// Splits `stored` into the rows that `fresh` ones replace, and the rest. A row stays if its
    /// point has not run again, as in another shard.
    pub fn split(&self, stored: Vec<Row>, fresh: &[Row]) -> (Vec<Row>, Vec<Row>) {
        let slots: HashSet<_> = fresh.iter().map(Row::slot).collect();
        let points: HashSet<_> = slots.iter().map(|(key, _)| key).collect();
        stored.into_iter().partition(|row| {
            let slot = row.slot();
            slots.contains(&slot) || self.0.contains(&slot.0) && points.contains(&slot.0)
        })
    }
}
