use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A parameter's value, or one cell of a result. It displays as a user would write it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Value {
    /// A flag.
    Flag(bool),
    /// A whole number from zero up.
    Integer(u64),
    /// Any other number.
    Real(f64),
    /// A choice, a name or free text.
    Text(String),
    /// A duration. Results hold it as `{"ns": 1000}`.
    #[serde(serialize_with = "write_ns", deserialize_with = "read_ns")]
    Duration(Duration),
}

#[derive(Serialize, Deserialize)]
struct Nanoseconds {
    ns: u64,
}

fn nanoseconds(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

fn write_ns<S: serde::Serializer>(time: &Duration, to: S) -> Result<S::Ok, S::Error> {
    let ns = nanoseconds(*time);
    Nanoseconds { ns }.serialize(to)
}

fn read_ns<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    Ok(Duration::from_nanos(Nanoseconds::deserialize(from)?.ns))
}

impl Value {
    /// The value as a number, if it is one. A duration is in nanoseconds, and `true` is 1.
    pub fn number(&self) -> Option<f64> {
        match *self {
            Self::Flag(flag) => Some(f64::from(flag)),
            Self::Integer(count) => Some(count as f64),
            Self::Real(number) => Some(number),
            Self::Text(_) => None,
            Self::Duration(time) => Some(nanoseconds(time) as f64),
        }
    }

    /// The value as tables hold it, with a duration as bare nanoseconds.
    #[must_use]
    pub fn plain(&self) -> Self {
        match *self {
            Self::Duration(time) => Self::Integer(nanoseconds(time)),
            _ => self.clone(),
        }
    }
}

macro_rules! value_from {
    ($($source:ty => $convert:expr),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(source: $source) -> Self {
                $convert(source)
            }
        }
    )*};
}

value_from! {
    bool => Value::Flag,
    u64 => Value::Integer,
    usize => |count| Value::Integer(count as u64),
    f64 => Value::Real,
    String => Value::Text,
    &str => |text: &str| Value::Text(text.to_owned()),
    Duration => Value::Duration,
    &Value => Value::clone,
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(f),
            Self::Real(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
            Self::Text(text) => text.fmt(f),
            Self::Duration(duration) => {
                let nanos = duration.as_nanos();
                match UNITS
                    .iter()
                    .find(|(_, unit)| nanos > 0 && nanos % unit == 0)
                {
                    Some((name, unit)) => write!(f, "{}{name}", nanos / unit),
                    None => f.write_str("0"),
                }
            }
        }
    }
}

const UNITS: [(&str, u128); 7] = [
    ("d", 86_400_000_000_000),
    ("h", 3_600_000_000_000),
    ("m", 60_000_000_000),
    ("s", 1_000_000_000),
    ("ms", 1_000_000),
    ("us", 1_000),
    ("ns", 1),
];

/// Reads a duration such as `0`, `100ns`, `1us`, `2.5ms`, `30s`, `10m`, `1h` or `7d`, exactly.
pub fn parse_duration(text: &str) -> Option<Duration> {
    // A capital M may as well be a million or a month.
    if text.trim().ends_with('M') {
        return None;
    }
    let text = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    if text == "0" {
        return Some(Duration::ZERO);
    }
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    let unit = match unit.trim_start() {
        "min" | "mins" => "m",
        unit => unit,
    };
    let (_, unit_ns) = UNITS.iter().find(|(name, _)| *name == unit)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let scaled = (format!("{whole}{fraction}").parse::<u128>().ok()?).checked_mul(*unit_ns)?;
    let divisor = 10u128.checked_pow(fraction.len() as u32)?;
    let nanos = u64::try_from(scaled / divisor).ok()?;
    (scaled % divisor == 0).then(|| Duration::from_nanos(nanos))
}
