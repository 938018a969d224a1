//! How an experiment file says that a figure should look.

use std::fmt;

use indexmap::IndexMap;
use inorder_stm::params::parse_duration;
use serde::{Deserialize, Deserializer, de::Error};

use super::Levels;
use crate::Value;
use crate::error::unknown;

const MOST_TICKS: usize = 50;

/// What a series' style should be. What it leaves out stays as it would have been.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Look {
    #[serde(alias = "color")]
    pub colour: Option<Colour>,
    pub marker: Option<Marker>,
    pub filled: Option<bool>,
    pub dash: Option<Dash>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LegendPlace {
    #[default]
    Top,
    Bottom,
    Right,
    /// This corner and the next three are inside the first panel.
    TopLeft,
    TopRight,
    BottomLeft,
    BottomRight,
    None,
}

/// Where a labelled line crosses a figure.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    untagged,
    expecting = "a rule is at a number, or at the setting or field that it names"
)]
pub enum Rule {
    At(f64),
    AtField(String),
}

/// Places on an axis, each perhaps with its own text: `[1, 10]`, `["1us", "1ms"]` or `{ idle = 0 }`.
#[derive(Clone, Debug)]
pub struct Ticks(pub Vec<(Value, Option<String>)>);

impl<'de> Deserialize<'de> for Ticks {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = match toml::Value::deserialize(deserializer)? {
            table @ toml::Value::Table(_) => {
                (table.try_into::<IndexMap<String, Levels>>()).map(|named| {
                    Vec::from_iter(
                        named
                            .into_iter()
                            .map(|(label, at)| (at.0.join(","), Some(label))),
                    )
                })
            }
            list => (list.try_into::<Levels>())
                .map(|list| Vec::from_iter(list.0.into_iter().map(|at| (at, None)))),
        };
        let written = written.map_err(|error| D::Error::custom(error.message()))?;
        if written.len() > MOST_TICKS {
            return Err(D::Error::custom(format!(
                "an axis has at most {MOST_TICKS} ticks"
            )));
        }
        let tick = |(at, label): (String, Option<String>)| {
            let number = at.parse().ok().filter(|number: &f64| number.abs() < 1e30);
            let place = number
                .map(Value::Real)
                .or_else(|| parse_duration(&at).map(Value::from));
            let place = place.ok_or_else(|| {
                D::Error::custom(format!("the tick `{at}` is no number or duration"))
            })?;
            Ok((place, label))
        };
        written
            .into_iter()
            .map(tick)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Colour(pub u8, pub u8, pub u8);

impl Colour {
    /// This share of the way to `other`.
    pub fn towards(self, other: Self, share: f64) -> Self {
        let mix =
            |from: u8, to: u8| (f64::from(from) + (f64::from(to) - f64::from(from)) * share) as u8;
        Self(
            mix(self.0, other.0),
            mix(self.1, other.1),
            mix(self.2, other.2),
        )
    }
}

impl fmt::Display for Colour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{:02X}{:02X}{:02X}", self.0, self.1, self.2)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dash {
    /// Points drawn and skipped in turn, up to the first 0. With none, the line is solid.
    Line([f64; 6]),
    NoLine,
}

impl Dash {
    pub const SOLID: Self = DASHES[0].1;

    pub fn named(name: &str) -> Result<Self, String> {
        let all = || DASHES.into_iter().chain([("none", Self::NoLine)]);
        let found = all().find(|(known, _)| *known == name);
        found
            .map(|(_, dash)| dash)
            .ok_or_else(|| unknown("dash", name, all().map(|(name, _)| name)))
    }

    pub fn of(lengths: &[f64]) -> Option<Self> {
        let mut all = [0.0; 6];
        all.get_mut(..lengths.len())?.copy_from_slice(lengths);
        let is_drawable = lengths.iter().all(|length| (0.2..=50.0).contains(length));
        (is_drawable && lengths.len().is_multiple_of(2)).then_some(Self::Line(all))
    }

    pub fn lengths(&self) -> Option<&[f64]> {
        match self {
            Self::Line(lengths) => lengths.split(|&length| length == 0.0).next(),
            Self::NoLine => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Marker {
    None,
    Circle,
    Square,
    Diamond,
    Up,
    Down,
    Left,
    Right,
    Plus,
    Cross,
}

/// The last is the bound's alone.
pub const DASHES: [(&str, Dash); 7] = [
    ("solid", Dash::Line([0.0; 6])),
    ("dashed", Dash::Line([4.0, 1.6, 0.0, 0.0, 0.0, 0.0])),
    ("dotted", Dash::Line([1.0, 1.4, 0.0, 0.0, 0.0, 0.0])),
    ("dash-dot", Dash::Line([5.0, 1.4, 1.0, 1.4, 0.0, 0.0])),
    ("short-dashed", Dash::Line([2.2, 1.6, 0.0, 0.0, 0.0, 0.0])),
    ("dash-dot-dot", Dash::Line([4.0, 1.2, 1.0, 1.2, 1.0, 1.2])),
    ("long-dashed", Dash::Line([7.0, 2.0, 0.0, 0.0, 0.0, 0.0])),
];

impl<'de> Deserialize<'de> for Colour {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        match text.parse() {
            Ok(svgtypes::Color {
                red,
                green,
                blue,
                alpha: u8::MAX,
            }) => Ok(Self(red, green, blue)),
            _ => Err(D::Error::custom(format!(
                "`{text}` is no opaque colour; write one as CSS does, such as #0072b2 or black"
            ))),
        }
    }
}

impl<'de> Deserialize<'de> for Dash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let dash = match toml::Value::deserialize(deserializer)? {
            toml::Value::String(name) => Self::named(&name),
            lengths => (lengths
                .try_into::<Vec<f64>>()
                .ok()
                .and_then(|lengths| Self::of(&lengths)))
            .ok_or_else(|| {
                "a dash is a name, or 2, 4 or 6 lengths from 0.2 to 50 points".to_owned()
            }),
        };
        dash.map_err(D::Error::custom)
    }
}
