use std::fmt;
use std::iter::repeat;

use serde::Deserialize;

use super::Filter;

/// A statement, and the conditions on results that must all hold for it.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Claim {
    pub id: String,
    pub text: String,
    pub figure: Option<String>,
    #[serde(rename = "check")]
    pub checks: Vec<Check>,
    /// Conditions that show the mechanism at work. Unless they hold, the verdict is inconclusive.
    #[serde(default, rename = "guard")]
    pub guards: Vec<Check>,
    /// Where the statement was published. A claim without one is the experimenter's own target.
    pub source: Option<String>,
    /// The published claim that this one tests a part of, if that is not its `id`.
    pub part_of: Option<String>,
    /// The fewest cores on which it can be tested. With fewer, the checks are only reported.
    #[serde(default)]
    pub cores: usize,
    /// Whether it speaks of its day's systems, so that a failure means that it no longer applies.
    #[serde(default)]
    pub dated: bool,
}

impl Claim {
    pub fn checks_and_guards(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().chain(&self.guards)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub field: String,
    #[serde(default, rename = "where")]
    pub filter: Filter,
    /// Divides by the field at the point that differs only in these settings.
    pub over: Option<Filter>,
    /// Subtracts it instead.
    pub minus: Option<Filter>,
    #[serde(rename = "is")]
    pub condition: Condition,
    #[serde(default, rename = "for")]
    pub quantifier: Quantifier,
    #[serde(default, rename = "by")]
    pub basis: Basis,
    /// Only points that meet all of these are judged.
    #[serde(default)]
    pub given: Vec<Premise>,
}

/// A condition on a field's median at a point or, under `over` or `minus`, at the one that it is set against.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Premise {
    pub field: String,
    #[serde(rename = "is")]
    pub condition: Condition,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Quantifier {
    #[default]
    Every,
    Some,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The mean's whole 95% interval must meet the condition.
    #[default]
    Interval,
    /// The same for the geometric mean, which suits ratios: 2 and a half weigh alike.
    Log,
    /// Each run must meet it.
    Runs,
    /// The median of the runs must meet it.
    Median,
}

impl Check {
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        let given = self.given.iter().map(|premise| &*premise.field);
        [&*self.field].into_iter().chain(given)
    }

    /// The settings of `over` or `minus`.
    pub fn other(&self) -> Option<&Filter> {
        self.over.as_ref().or(self.minus.as_ref())
    }

    /// A run's value, set against that of its partners.
    pub fn combine(&self, own: f64, other: f64) -> f64 {
        if self.over.is_some() {
            own / other
        } else {
            own - other
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.field)?;
        if self.filter.names().next().is_some() {
            write!(f, " of {}", self.filter)?;
        }
        if let Some(over) = &self.over {
            write!(f, " over {over}")?;
        }
        if let Some(minus) = &self.minus {
            write!(f, " minus {minus}")?;
        }
        for (premise, word) in self
            .given
            .iter()
            .zip(["given"].into_iter().chain(repeat("and")))
        {
            write!(f, " {word} {} {},", premise.field, premise.condition)?;
        }
        write!(f, " {}", self.condition)
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.relation, self.limit)
    }
}

/// A comparison with a number, such as `>= 1.5`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Condition {
    relation: Relation,
    pub limit: f64,
}

#[derive(Clone, Copy, Debug)]
enum Relation {
    AtMost,
    AtLeast,
    Equal,
    Below,
    Above,
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::AtMost => "<=",
            Self::AtLeast => ">=",
            Self::Equal => "==",
            Self::Below => "<",
            Self::Above => ">",
        })
    }
}

impl Condition {
    pub fn accepts(self, value: f64) -> bool {
        match self.relation {
            Relation::Below | Relation::Above => self.slack(value) > 0.0,
            _ => self.slack(value) >= 0.0,
        }
    }

    /// How far `value` lies on the accepted side of the limit.
    pub fn slack(self, value: f64) -> f64 {
        match self.relation {
            Relation::AtMost | Relation::Below => self.limit - value,
            Relation::AtLeast | Relation::Above => value - self.limit,
            Relation::Equal => -(value - self.limit).abs(),
        }
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        use Relation::{Above, AtLeast, AtMost, Below, Equal};
        let read = |relation: Relation| {
            let limit: f64 = text
                .trim()
                .strip_prefix(&relation.to_string())?
                .trim()
                .parse()
                .ok()?;
            limit.is_finite().then_some(Self { relation, limit })
        };
        [AtMost, AtLeast, Equal, Below, Above]
            .into_iter()
            .find_map(read)
            .ok_or_else(|| format!("`{text}` is no condition; write <, <=, ==, >= or > and a number, as in \">= 1.5\""))
    }
}
