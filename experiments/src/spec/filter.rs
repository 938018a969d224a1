use std::cmp::Ordering;
use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::Error};

use crate::error::unknown;
use crate::value::varying;
use crate::{Fields, Value};

/// One value or a list, each as the text that `--set` would be given.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Levels(pub Vec<String>);

impl<'de> Deserialize<'de> for Levels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = |value| match value {
            toml::Value::String(text) => Ok(text),
            toml::Value::Integer(number) => Ok(number.to_string()),
            toml::Value::Float(number) => Ok(number.to_string()),
            toml::Value::Boolean(flag) => Ok(flag.to_string()),
            other => Err(D::Error::custom(format!(
                "expected a number, text or boolean, found a {}",
                other.type_str()
            ))),
        };
        match toml::Value::deserialize(deserializer)? {
            toml::Value::Array(values) if values.is_empty() => {
                Err(D::Error::custom("the list is empty"))
            }
            toml::Value::Array(values) => values
                .into_iter()
                .map(text)
                .collect::<Result<_, _>>()
                .map(Self),
            value => Ok(Self(vec![text(value)?])),
        }
    }
}

/// A `where` table: it chooses points by their settings.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Filter(IndexMap<String, Levels>);

impl Filter {
    /// A setting that a point lacks doesn't exclude it, so a baseline stays beside the executor that has it.
    pub fn accepts(&self, point: &Fields, cores: usize) -> bool {
        self.0.iter().all(|(name, levels)| {
            point.get(name).is_none_or(|value| {
                levels
                    .0
                    .iter()
                    .any(|level| is_written_as(value, level, cores))
            })
        })
    }

    /// Refuses a filter that chooses nothing, or names a text that no point has: a likely typing error.
    pub fn check_matches(&self, points: &[Fields], cores: usize) -> Result<(), String> {
        for (name, levels) in &self.0 {
            let texts = || points.iter().filter_map(|point| point.text(name));
            let stranger = levels
                .0
                .iter()
                .find(|level| texts().all(|text| text != *level));
            if let (Some(level), Some(_)) = (stranger, texts().next()) {
                return Err(unknown(name, level, texts()));
            }
        }
        let chooses = points.iter().any(|point| self.accepts(point, cores));
        chooses
            .then_some(())
            .ok_or_else(|| format!("no point has {self}"))
    }

    /// The indices of the candidates that differ from `point` only as this says: one for each value that it lists.
    pub fn partners<'a>(
        &self,
        point: &Fields,
        candidates: impl Iterator<Item = &'a Fields>,
        cores: usize,
    ) -> Result<Vec<usize>, String> {
        let is_partner = |other: &Fields| {
            let agrees = |name: &str, own: &Value| {
                other.get(name).is_none_or(|value| value == own) || self.0.contains_key(name)
            };
            self.accepts(other, cores)
                && point.iter().all(|(name, own)| agrees(name, own))
                && other != point
        };
        let (indices, partners): (Vec<_>, Vec<_>) = candidates
            .enumerate()
            .filter(|(_, other)| is_partner(other))
            .unzip();
        let wanted = (self.0.values()).fold(1_usize, |count, levels| {
            count.saturating_mul(levels.0.len())
        });
        match indices.len().cmp(&wanted) {
            Ordering::Equal => Ok(indices),
            Ordering::Less => Err(format!(
                "no point to compare with has {self} and the other settings equal"
            )),
            Ordering::Greater => Err(format!(
                "several points to compare with have {self}; say which by {}",
                varying(partners).join(", ")
            )),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pairs: Vec<_> = self
            .0
            .iter()
            .map(|(name, levels)| format!("{name}={}", levels.0.join(",")))
            .collect();
        f.write_str(&pairs.join(" "))
    }
}

fn is_written_as(value: &Value, text: &str, cores: usize) -> bool {
    match value {
        Value::Count(count) if text == "cores" => *count == cores as u64,
        Value::Count(_) | Value::Number(_) => text.parse().ok() == value.number(),
        Value::Duration { .. } => inorder_stm::params::parse_duration(text)
            .is_some_and(|time| Value::from(time) == *value),
        Value::Bool(_) | Value::Text(_) => value.to_string() == text,
    }
}
