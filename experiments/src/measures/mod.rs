//! What is known of each field: its unit, its better direction, its title and its possible values.

pub mod table;

use std::collections::HashMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use inorder_stm::measure::{Better, Measure, Unit};
use serde::{Deserialize, Serialize};

use crate::formula::is_formula;
use crate::{Trial, Value};

static BUILT_IN: LazyLock<HashMap<&str, &Measure>> = LazyLock::new(|| {
    let measured = table::GROUPS.iter().copied().flatten();
    (measured.chain(table::SETTINGS))
        .map(|measure| (measure.name, measure))
        .collect()
});

/// A [`Measure`], as a manifest holds it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    pub unit: Unit,
    pub better: Better,
    pub title: String,
    pub least: Option<f64>,
    pub most: Option<f64>,
}

impl From<&Measure> for Declared {
    fn from(measure: &Measure) -> Self {
        let finite = |limit: f64| limit.is_finite().then_some(limit);
        Self {
            unit: measure.unit,
            better: measure.better,
            title: (measure.title).map_or_else(|| in_words(measure.name), str::to_owned),
            least: finite(measure.least),
            most: finite(measure.most),
        }
    }
}

/// Nobody declared it, so it has no direction. The end of its name gives its unit.
fn unit_by_name(field: &str) -> Unit {
    match field.rsplit_once('_').filter(|_| !is_formula(field)) {
        Some((_, "share")) => Unit::Share,
        Some((_, "ms")) => Unit::Milliseconds,
        Some((_, "us")) => Unit::Microseconds,
        Some((_, "ns")) => Unit::Nanoseconds,
        _ => Unit::Plain,
    }
}

/// Declares fields by name, for [`Trial::declared_measures`]. A built-in one, such as `throughput`,
/// keeps its meaning, and `latency_us` brings all that [`Outcome::add_latency`](crate::Outcome::add_latency)
/// adds. Any other has no better direction, and the end of its name gives its unit.
///
/// ```
/// let measures = inorder::named_measures(&["throughput", "stall_ms"]);
/// assert_eq!(measures[1].unit, inorder::stm::measure::Unit::Milliseconds);
/// ```
pub fn named_measures(names: &[&'static str]) -> Vec<Measure> {
    let declare = |&name: &&'static str| match BUILT_IN.get(name) {
        _ if name == "latency_us" => table::OF_LATENCY.to_vec(),
        Some(&&built_in) => vec![built_in],
        None => vec![Measure::new(name, unit_by_name(name), Better::Neither, "")],
    };
    names.iter().flat_map(declare).collect()
}

/// One experiment's declarations, beyond the built-in ones. Its manifest keeps them, so that a
/// program which lacks the trial still draws and compares its results rightly.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Measures(IndexMap<String, Declared>);

impl Measures {
    pub fn of(trial: &dyn Trial) -> Self {
        let declared = trial.declared_measures();
        let own = (declared.iter()).filter(|measure| BUILT_IN.get(measure.name) != Some(measure));
        Self(
            own.map(|measure| (measure.name.to_owned(), measure.into()))
                .collect(),
        )
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds those of `other` that this lacks.
    pub fn fill_from(&mut self, other: &Self) {
        for (name, declared) in &other.0 {
            (self.0.entry(name.clone())).or_insert_with(|| declared.clone());
        }
    }

    pub fn get(&self, field: &str) -> Declared {
        let built_in = || BUILT_IN.get(field).map(|&measure| measure.into());
        (self.0.get(field).cloned().or_else(built_in)).unwrap_or_else(|| Declared {
            unit: unit_by_name(field),
            title: in_words(field),
            ..Declared::default()
        })
    }

    /// A duration carries its own unit.
    pub fn unit(&self, field: &str, sample: Option<&Value>) -> Unit {
        match sample {
            Some(Value::Duration(_)) => Unit::Nanoseconds,
            _ => self.get(field).unit,
        }
    }
}

/// A field's name, for where its numbers carry their own unit.
pub fn without_unit(field: &str) -> &str {
    let stem = ["_ms", "_us", "_ns"]
        .iter()
        .find_map(|unit| field.strip_suffix(unit));
    stem.filter(|_| !is_formula(field)).unwrap_or(field)
}

fn in_words(field: &str) -> String {
    let words = without_unit(field).replace('_', " ");
    let mut letters = words.chars();
    let capital = letters.next().into_iter().flat_map(char::to_uppercase);
    capital.chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_field_is_declared_twice() {
        let lines: usize = table::GROUPS.iter().map(|group| group.len()).sum();
        assert_eq!(BUILT_IN.len(), lines + table::SETTINGS.len());
    }

    #[test]
    fn every_field_of_a_built_in_trial_is_declared() {
        let registry = crate::Registry::builtin();
        let trials = registry.trials.iter().map(Box::as_ref);
        for trial in trials.chain([&registry.executor_trial as &dyn Trial]) {
            for Measure { name, help, .. } in trial.declared_measures() {
                assert!(BUILT_IN.contains_key(name) || !help.is_empty(), "{name}");
            }
        }
    }

    #[test]
    fn an_undeclared_field_has_a_unit_by_name_and_no_direction() {
        let found = Measures::default().get("own_delay_us");
        assert_eq!(found.unit, Unit::Microseconds);
        assert_eq!(found.better, Better::Neither);
    }
}
