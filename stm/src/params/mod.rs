//! Parameters of workloads and executors, each declared once.
//!
//! ```
//! use std::time::Duration;
//! use inorder_stm::params::{Params, Typed};
//!
//! const KEYS: Typed<u64> = Typed::integer("keys", "100", 1..=1_000_000, "how many accounts");
//! const WORK: Typed<Duration> = Typed::duration("work", "1us", "1s", "computation in each event");
//!
//! let mut params = Params::new(&[KEYS.param, WORK.param]);
//! params.set("work", "2.5ms")?;
//! assert_eq!((KEYS.get(&params), WORK.get(&params).as_micros()), (100, 2500));
//! assert!(params.set("kyes", "5").unwrap_err().to_string().contains("`keys`"));
//! # Ok::<(), inorder_stm::params::ParamError>(())
//! ```

mod typed;
mod value;

use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

pub use typed::Typed;
pub use value::{Value, parse_duration};

/// A parameter's declaration.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Param {
    /// Its name.
    pub name: &'static str,
    /// Its default, as a user would write it.
    pub default: &'static str,
    /// Its type and range.
    pub kind: Kind,
    /// What it means, in a few words.
    pub help: &'static str,
}

/// A parameter's type and range. It displays as a description, such as `an integer from 1 to 8`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Kind {
    /// A whole number between these two.
    Integer(u64, u64),
    /// A number between these two.
    Real(f64, f64),
    /// A duration up to this one.
    Duration(&'static str),
    /// `true` or `false`.
    Flag,
    /// One of these words.
    Choice(&'static [&'static str]),
    /// Text that its owner parses.
    Text,
}

/// A parameter that could not be set.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ParamError {
    /// No parameter has this name.
    #[error("no parameter is named `{name}`{}", nearest.as_ref().map_or(String::new(), |nearest| format!("; the nearest is `{nearest}`")))]
    Unknown {
        /// The name given.
        name: String,
        /// The declared name most like it.
        nearest: Option<String>,
    },
    /// The value does not fit the parameter, or the other parameters.
    #[error("`{name}` must be {expected}, not `{given}`")]
    Invalid {
        /// The parameter.
        name: String,
        /// What would fit.
        expected: String,
        /// The value given.
        given: String,
    },
    /// The value names something that cannot be used, such as a damaged file.
    #[error("{cause}")]
    Unusable {
        /// The parameter.
        name: String,
        /// The place and the cause.
        cause: String,
    },
}

impl ParamError {
    /// The error for a name that is not among `known`.
    pub fn unknown<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let lower = name.to_lowercase();
        let distance = |known: &&str| strsim::damerau_levenshtein(&lower, known);
        Self::Unknown {
            name: name.to_owned(),
            nearest: known.into_iter().min_by_key(distance).map(str::to_owned),
        }
    }
}

type Str = &'static str;

impl Param {
    const fn new(name: Str, default: Str, kind: Kind, help: Str) -> Self {
        Self {
            name,
            default,
            kind,
            help,
        }
    }

    /// Declares a whole number.
    pub const fn integer(name: Str, default: Str, range: RangeInclusive<u64>, help: Str) -> Self {
        Self::new(
            name,
            default,
            Kind::Integer(*range.start(), *range.end()),
            help,
        )
    }

    /// Declares a number.
    pub const fn real(name: Str, default: Str, range: RangeInclusive<f64>, help: Str) -> Self {
        Self::new(
            name,
            default,
            Kind::Real(*range.start(), *range.end()),
            help,
        )
    }

    /// Declares a duration from 0 to `max`.
    pub const fn duration(name: Str, default: Str, max: Str, help: Str) -> Self {
        Self::new(name, default, Kind::Duration(max), help)
    }

    /// Declares a flag.
    pub const fn flag(name: Str, default: bool, help: Str) -> Self {
        Self::new(
            name,
            if default { "true" } else { "false" },
            Kind::Flag,
            help,
        )
    }

    /// Declares a choice of words. The first is the default.
    pub const fn choice(name: Str, words: &'static [Str], help: Str) -> Self {
        Self::new(name, words[0], Kind::Choice(words), help)
    }

    /// Declares text that its owner parses.
    pub const fn text(name: Str, default: Str, help: Str) -> Self {
        Self::new(name, default, Kind::Text, help)
    }

    /// Reads a value as a user wrote it.
    pub fn parse(&self, given: &str) -> Result<Value, ParamError> {
        let text = given.trim();
        let value = match self.kind {
            Kind::Integer(min, max) => (parse_integer(text))
                .filter(|number| (min..=max).contains(number))
                .map(Value::Integer),
            Kind::Real(min, max) => (text.parse().ok())
                .filter(|number| (min..=max).contains(number))
                .map(Value::Real),
            Kind::Duration(max) => parse_duration(text)
                .filter(|&duration| Some(duration) <= parse_duration(max))
                .map(Value::Duration),
            Kind::Flag => text.to_lowercase().parse().ok().map(Value::Flag),
            Kind::Choice(words) => (words.iter())
                .find(|word| word.eq_ignore_ascii_case(text))
                .map(|&word| Value::Text(word.to_owned())),
            Kind::Text => Some(Value::Text(text.to_owned())),
        };
        value.ok_or_else(|| ParamError::Invalid {
            name: self.name.to_owned(),
            expected: self.kind.to_string(),
            given: given.to_owned(),
        })
    }
}

/// Also reads `10_000` and `1e4`.
fn parse_integer(text: &str) -> Option<u64> {
    let text = text.replace('_', "").to_lowercase();
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    (digits.parse::<u64>().ok()?).checked_mul(10u64.checked_pow(exponent.parse().ok()?)?)
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(min, max) => write!(f, "an integer from {min} to {max}"),
            Self::Real(min, max) => write!(f, "a number from {min} to {max}"),
            Self::Duration(max) => write!(f, "a duration with its unit, from 0 to {max}"),
            Self::Flag => f.write_str("true or false"),
            Self::Choice(words) => write!(f, "one of {}", words.join(", ")),
            Self::Text => f.write_str("text"),
        }
    }
}

/// Values for a list of declared parameters.
///
/// Read them through [`Typed`] handles. The getters by name panic on one that was not declared with
/// that type, and [`Params::new`] on a default outside its own range: those are bugs of the
/// declaring code, not bad input.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Params(Vec<(Param, Value)>);

macro_rules! getter {
    ($name:ident, $what:literal, $ty:ty, $pattern:pat => $value:expr) => {
        #[doc = concat!("The value of ", $what, ".")]
        pub fn $name(&self, name: &str) -> $ty {
            match self.get(name) {
                Some($pattern) => $value,
                _ => panic!("`{name}` was not declared as {}", $what),
            }
        }
    };
}

impl Params {
    /// Every parameter at its default.
    pub fn new<'a>(declared: impl IntoIterator<Item = &'a Param>) -> Self {
        let with_default = |param: &Param| match param.parse(param.default) {
            Ok(value) => (*param, value),
            Err(error) => panic!("bad default: {error}"),
        };
        Self(declared.into_iter().map(with_default).collect())
    }

    /// Sets a parameter from the text that a user wrote.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), ParamError> {
        let Some((param, value)) = self.0.iter_mut().find(|(param, _)| param.name == name) else {
            return Err(ParamError::unknown(name, self.iter().map(|(name, _)| name)));
        };
        *value = param.parse(text)?;
        Ok(())
    }

    /// A parameter's value, if it is declared.
    pub fn get(&self, name: &str) -> Option<&Value> {
        (self.iter()).find_map(|(declared, value)| (declared == name).then_some(value))
    }

    /// Names and values, in order of declaration.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.0.iter().map(|(param, value)| (param.name, value))
    }

    getter!(integer, "an integer", u64, Value::Integer(number) => *number);
    getter!(real, "a number", f64, Value::Real(number) => *number);
    getter!(duration, "a duration", Duration, Value::Duration(duration) => *duration);
    getter!(flag, "a flag", bool, Value::Flag(flag) => *flag);
    getter!(text, "a choice or text", &str, Value::Text(text) => text);
}
