//! Which points run again, and which stored rows that replaces.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;

use crate::error::unknown;
use crate::plan::Plan;
use crate::row::{BUILD, Row};
use crate::spec::Filter;
use crate::{Fields, Status, Trial};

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

    /// The keys of the stored points whose rows give way.
    ///
    /// Those are the planned points that match. A stored point that is not planned gives way to
    /// one that differs from it only in its executor's defaults, which a rebuild may have changed.
    pub fn outdated(&self, plan: &Plan, trial: &dyn Trial, rows: &[Row], cores: usize) -> Outdated {
        let matching: HashSet<_> = (rows.iter())
            .filter(|row| self.runs.selects(&row.outcome.fields, cores))
            .map(|row| row.point.key())
            .collect();
        let as_given = |point: &Fields| {
            let baseline = trial.baseline(point).unwrap_or_else(|| point.clone());
            (baseline.key(), point.describe(&plan.given))
        };
        let planned: HashSet<_> = plan.points.iter().map(Fields::key).collect();
        let chosen: HashMap<_, _> = (plan.points.iter())
            .filter(|point| self.settings.selects(point, cores))
            .map(|point| (as_given(point), point.key()))
            .collect();
        let successor = |row: &Row| {
            let key = row.point.key();
            let successor = match planned.contains(&key) {
                true => self.settings.selects(&row.point, cores).then_some(&key),
                false => chosen.get(&as_given(&row.point)),
            };
            let successor = successor.filter(|_| matching.contains(&key))?.clone();
            Some((key, successor))
        };
        Outdated(rows.iter().filter_map(successor).collect())
    }
}

impl std::fmt::Display for Redo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(format!("{} {}", self.settings, self.runs).trim())
    }
}

/// Stored points, each with the planned point that will replace it.
#[derive(Default)]
pub struct Outdated(HashMap<String, String>);

impl Outdated {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn includes(&self, row: &Row) -> bool {
        self.0.contains_key(&row.point.key())
    }

    /// Splits `stored` into the rows that `fresh` ones replace, and the rest. A row stays if its
    /// point's successor has not run, as in another shard.
    pub fn split(&self, stored: Vec<Row>, fresh: &[Row]) -> (Vec<Row>, Vec<Row>) {
        let slots: HashSet<_> = fresh.iter().map(Row::slot).collect();
        let points: HashSet<_> = slots.iter().map(|(key, _)| key).collect();
        stored.into_iter().partition(|row| {
            let slot = row.slot();
            slots.contains(&slot) || self.0.get(&slot.0).is_some_and(|key| points.contains(key))
        })
    }
}
