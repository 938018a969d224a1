//! How an experiment file says that a figure should look.

use indexmap::IndexMap;
use inorder_stm::params::parse_duration;
use serde::{Deserialize, Deserializer, de::Error};

use super::Levels;
use crate::Value;
use crate::figure::{Colour, Dash, Marker};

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
                .map(Value::Number)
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
