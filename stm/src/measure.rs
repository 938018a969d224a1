//! What runs measure, each field declared once.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

/// A field's declaration. Figures and tables take its unit from here, and `compare` its direction.
///
/// ```
/// use inorder_stm::measure::{Better, Measure, Unit};
///
/// const HITS: Measure = Measure::new("hit_rate", Unit::Share, Better::Higher, "reads that the cache served")
///     .titled("Cache hits")
///     .within(0.0..=1.0);
/// assert_eq!((HITS.name, HITS.most), ("hit_rate", 1.0));
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Measure {
    /// Its column in results.
    pub name: &'static str,
    /// What its numbers count.
    pub unit: Unit,
    /// Which way a change is an improvement.
    pub better: Better,
    /// What it means, in a few words.
    pub help: &'static str,
    /// Its name on an axis, if that is not `name` in words.
    pub title: Option<&'static str>,
    /// The least value that is possible. No interval is drawn below it.
    pub least: f64,
    /// The greatest value that is possible.
    pub most: f64,
}

/// What a field's numbers count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// A count, a ratio, a flag or text.
    #[default]
    Plain,
    /// A share of 1, shown in per cent.
    Share,
    /// So many a second.
    PerSecond,
    /// Bytes.
    Bytes,
    /// Nanoseconds.
    Nanoseconds,
    /// Microseconds.
    Microseconds,
    /// Milliseconds.
    Milliseconds,
    /// Seconds.
    Seconds,
}

/// Which way a change in a field is an improvement.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Better {
    /// More is better.
    Higher,
    /// Less is better.
    Lower,
    /// It describes a run, and doesn't grade it.
    #[default]
    Neither,
}

impl Measure {
    /// Declares a field whose values run from 0 up.
    pub const fn new(name: &'static str, unit: Unit, better: Better, help: &'static str) -> Self {
        Self {
            name,
            unit,
            better,
            help,
            title: None,
            least: 0.0,
            most: f64::INFINITY,
        }
    }

    /// Names it on an axis.
    #[must_use]
    pub const fn titled(mut self, title: &'static str) -> Self {
        self.title = Some(title);
        self
    }

    /// Says which values are possible.
    #[must_use]
    pub const fn within(mut self, possible: RangeInclusive<f64>) -> Self {
        self.least = *possible.start();
        self.most = *possible.end();
        self
    }
}
