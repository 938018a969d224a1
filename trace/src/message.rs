//! Messages whose remedies are values, so that each way of giving options can spell them.

use std::fmt;
use std::ops::Add;
use std::time::Duration;

use inorder_stm::params::Value;

use crate::TimeUnit;

/// An option that a message advises. A value of `None` is for the user to choose.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Remedy {
    /// Read a field from another column.
    Map {
        /// The field.
        field: &'static str,
        /// The column, or a word in capitals that stands for one.
        column: String,
    },
    /// The first row is data.
    NoHeader,
    /// This byte separates cells. A space stands for any run of blanks.
    Delimiter(Option<u8>),
    /// A quote is an ordinary character.
    NoQuotes,
    /// Numbers are written like `1234,5`.
    DecimalComma,
    /// Times count this unit.
    TimeUnit(Option<TimeUnit>),
    /// Times follow this layout.
    TimeFormat(Option<String>),
    /// Leave out unreadable rows.
    SkipBadRows,
    /// Apply events in order of time, and wait this long for them.
    Reorder(Option<Duration>),
    /// Let more events wait for their turn.
    ReorderBuffer,
    /// Set a parameter of the operator.
    Set {
        /// The parameter.
        name: &'static str,
        /// Its value, or a word in capitals that stands for one.
        value: &'static str,
    },
    /// Give another of the [settings](crate::Reading::SETTINGS) a value.
    Setting {
        /// The setting.
        name: &'static str,
        /// Its value, or a word in capitals that stands for one.
        value: String,
    },
    /// Read what this shell command prints, in place of the file.
    Convert(String),
}

impl Remedy {
    pub(crate) fn setting(name: &'static str, value: impl ToString) -> Self {
        let value = value.to_string();
        Self::Setting { name, value }
    }

    pub(crate) fn flag(name: &'static str) -> Self {
        Self::setting(name, true)
    }

    /// The parameter of a workload that it stands for, and its value unless that is the user's choice.
    pub fn parameter(&self) -> Option<(String, Option<String>)> {
        let (name, value) = match self {
            Self::Map { field, column } => (&*format!("{field}_column"), Some(column.clone())),
            Self::NoHeader => ("header", Some(false.to_string())),
            Self::Delimiter(byte) => ("delimiter", byte.map(delimiter_name)),
            Self::NoQuotes => ("quotes", Some(false.to_string())),
            Self::DecimalComma => ("decimal_comma", Some(true.to_string())),
            Self::TimeUnit(unit) => ("time_unit", unit.map(|unit| unit.to_string())),
            Self::TimeFormat(layout) => ("time_format", layout.clone()),
            Self::SkipBadRows => ("skip_bad_rows", Some(true.to_string())),
            Self::Reorder(span) => ("reorder", span.map(|it| Value::Duration(it).to_string())),
            Self::ReorderBuffer => ("reorder_buffer", None),
            Self::Set { name, value } => (*name, Some((*value).to_owned())),
            Self::Setting { name, value } => (*name, Some(value.clone())),
            Self::Convert(_) => return None,
        };
        Some((name.to_owned(), value))
    }

    /// As `bench` and experiments take it, for [`Message::worded`].
    pub fn as_setting(&self) -> String {
        match (self, self.parameter().unwrap_or_default()) {
            (Self::Convert(command), _) => {
                format!("save the output of `{command}`, and give that file as `trace`")
            }
            (_, (name, Some(value))) => format!("{name}={}", shell_word(&value)),
            (_, (name, None)) => format!("`{name}`"),
        }
    }
}

/// As `inorder replay` takes it, ready for a shell.
impl fmt::Display for Remedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, value) = self.parameter().unwrap_or_default();
        let flag = name.replace('_', "-");
        match (self, value.as_deref()) {
            (Self::Convert(command), _) => {
                write!(
                    f,
                    "pipe in the output of `{command}`, and give - as the file"
                )
            }
            (Self::Map { field, column }, _) => {
                write!(f, "--map {}", shell_word(&format!("{field}={column}")))
            }
            (Self::Set { name, value }, _) => write!(f, "--set {name}={value}"),
            (_, None | Some("true")) => write!(f, "--{flag}"),
            (_, Some("false")) => write!(f, "--no-{flag}"),
            (_, Some(value)) => write!(f, "--{flag} {}", shell_word(value)),
        }
    }
}

fn delimiter_name(byte: u8) -> String {
    match byte {
        // A comma would separate the values of a sweep.
        b',' => "comma".to_owned(),
        b' ' => "space".to_owned(),
        b'\t' => "tab".to_owned(),
        mark => char::from(mark).to_string(),
    }
}

/// Text, perhaps from a trace, as one word that a shell takes literally.
pub(crate) fn shell_word(text: &str) -> String {
    let plain = |letter: char| letter.is_alphanumeric() || "_-+=.,:/@%".contains(letter);
    match text.chars().all(plain) {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}

/// A sentence of text and [remedies](Remedy). It displays with each remedy as a flag.
///
/// ```
/// use inorder_trace::{Message, Remedy};
///
/// let message = "is data: give " + Remedy::NoHeader;
/// assert_eq!(message.to_string(), "is data: give --no-header");
/// assert_eq!(message.worded(|_| "`names: false`".into()), "is data: give `names: false`");
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Remedy(Remedy),
}

impl Message {
    /// The messages in turn, with `between` each two.
    pub(crate) fn joined(all: impl IntoIterator<Item: Into<Self>>, between: &str) -> Self {
        let messages = all.into_iter().map(Into::into);
        (messages.reduce(|so_far, next| so_far + between + next)).unwrap_or_default()
    }

    /// Followed by `more` after a semicolon, if there is any.
    pub(crate) fn and(self, more: Option<Self>) -> Self {
        Self::joined([self].into_iter().chain(more), "; ")
    }

    /// The sentence, with each remedy as `spell` writes it.
    pub fn worded(&self, spell: impl Fn(&Remedy) -> String) -> String {
        let word = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Remedy(remedy) => spell(remedy),
        };
        self.0.iter().map(word).collect()
    }

    /// The options that it advises.
    pub fn remedies(&self) -> impl Iterator<Item = &Remedy> {
        self.0.iter().filter_map(|part| match part {
            Part::Text(_) => None,
            Part::Remedy(remedy) => Some(remedy),
        })
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.worded(Remedy::to_string))
    }
}

impl From<String> for Message {
    fn from(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Remedy> for Message {
    fn from(remedy: Remedy) -> Self {
        Self(vec![Part::Remedy(remedy)])
    }
}

impl Add<Remedy> for &str {
    type Output = Message;

    fn add(self, remedy: Remedy) -> Message {
        Message::from(self) + remedy
    }
}

impl<T: Into<Self>> Add<T> for Message {
    type Output = Self;

    fn add(mut self, more: T) -> Self {
        self.0.extend(more.into().0);
        self
    }
}
