//! What a user says about a trace.

use std::time::Duration;

use inorder_stm::params::{Param, ParamError, parse_duration};

use crate::{TimeUnit, Zone};

/// The order in which rows take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// By time. Ties keep their order, or reverse it in a file that runs newest first.
    Time,
    /// By time, with ties from the last row to the first.
    NewestFirst,
    /// As they stand.
    File,
}

/// What a row gets that comes too late for its place to give the right result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Late {
    /// It ends the run.
    Stop,
    /// It is counted and left out.
    Drop,
}

/// What keys are that differ only in letter case.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keys {
    /// Two keys.
    Exact,
    /// One key, in lower case.
    Fold,
}

/// How to read a trace. What is stated here is not doubted, and the rest is found out or refused.
///
/// ```
/// let mut reading = inorder_trace::Reading::default();
/// reading.set("time_zone", "Europe/Paris")?;
/// assert!(reading.set("order", "random").is_err());
/// # Ok::<(), inorder_stm::params::ParamError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    /// Fields and their columns, each a name, a number from 1, a path into JSON such as `a.b`,
    /// several of these with `+` between them, or `none`. Beside the operator's own fields there
    /// are `time` and `arrival`.
    pub map: Vec<(String, String)>,
    /// The first row is data.
    pub no_header: bool,
    /// What separates cells. A space stands for any run of spaces and tabs.
    pub delimiter: Option<u8>,
    /// A quote is an ordinary character.
    pub no_quotes: bool,
    /// The point or comma before a number's decimals.
    pub decimal_mark: Option<u8>,
    /// What a time that is written as a number counts.
    pub time_unit: Option<TimeUnit>,
    /// A `strptime` layout for times.
    pub time_format: Option<String>,
    /// The zone of times without an offset, and of the days that windows follow.
    pub time_zone: Option<Zone>,
    /// The year of dates without one.
    pub year: Option<i16>,
    /// An unreadable row is counted and left out. Otherwise it ends the run.
    pub skip_bad_rows: bool,
    /// By default a file with times is taken in their order, and a pipe as it comes.
    pub order: Option<Order>,
    /// By default a late row stops the run, unless [`Reading::reorder`] is set.
    pub late: Option<Late>,
    /// By default a pair of keys that differ only in case is refused.
    pub keys: Option<Keys>,
    /// A short row lacks its last cells, and not one in the middle.
    pub ragged: bool,
    /// The character that starts a comment, or that there is none.
    pub comment: Option<Option<u8>>,
    /// A row that reads is data, however odd it looks.
    pub as_written: bool,
    /// Rows that look like sums of others are counted and left out.
    pub drop_sums: bool,
    /// Waits this long for rows that are out of order.
    pub reorder: Option<Duration>,
    /// The most rows that wait in memory for their turn; five million by default.
    pub reorder_buffer: Option<usize>,
    /// Admits each row at its `arrival`, or else its `time`, sped up by this factor.
    pub pace: Option<f64>,
    /// Reads a file through for doubts before it gives a row, for a job that cannot take any back.
    pub check_first: bool,
    /// Columns, keys, numbers and times are taken to the letter, and nothing is doubted.
    pub(crate) literal: bool,
}

const AUTO: &str = "auto";

impl Reading {
    /// What [`Reading::set`] takes.
    #[rustfmt::skip]
    pub const SETTINGS: &[Param] = &[
        Param::flag("header", true, "whether the columns have names"),
        Param::text("delimiter", AUTO, "what separates cells: comma, semicolon, tab, pipe, space or a punctuation mark"),
        Param::flag("quotes", true, "whether a quote at the start of a cell opens it"),
        Param::choice("time_unit", &[AUTO, "s", "ms", "us", "ns", "serial"], "what a time that is a number counts"),
        Param::flag("decimal_comma", false, "numbers are written like 1.234,5"),
        Param::flag("decimal_point", false, "numbers are written like 1,234.5"),
        Param::text("time_format", AUTO, "a strptime layout for times"),
        Param::text("time_zone", AUTO, "the IANA zone of times without an offset, and of days"),
        Param::text("year", AUTO, "the year of dates without one"),
        Param::flag("skip_bad_rows", false, "leaves out unreadable rows"),
        Param::choice("order", &[AUTO, "time", "newest-first", "file"], "the order in which rows take effect"),
        Param::choice("late", &[AUTO, "stop", "drop"], "what a row gets that comes too late"),
        Param::choice("keys", &[AUTO, "exact", "fold"], "whether keys that differ only in case are two or one"),
        Param::flag("ragged", false, "a short row lacks its last cells"),
        Param::text("comment", AUTO, "the character that starts a comment, or none"),
        Param::flag("as_written", false, "a row that reads is data, however odd it looks"),
        Param::flag("drop_sums", false, "leaves out rows that look like sums of others"),
        Param::text("reorder", "off", "waits this long for rows that are out of order, and leaves out later ones"),
        Param::integer("reorder_buffer", "5000000", 0..=u32::MAX as u64, "the most rows that wait in memory for their turn"),
    ];

    /// States one of the [`Reading::SETTINGS`]. Its default states nothing.
    pub fn set(&mut self, name: &str, text: &str) -> Result<(), ParamError> {
        let names = Self::SETTINGS.iter().map(|setting| setting.name);
        let setting = (Self::SETTINGS.iter().find(|setting| setting.name == name))
            .ok_or_else(|| ParamError::unknown(name, names))?;
        let value = setting.parse(text)?.to_string();
        if value.eq_ignore_ascii_case(&setting.parse(setting.default)?.to_string()) {
            return Ok(());
        }
        let expected = |expected: &str| ParamError::Invalid {
            name: name.to_owned(),
            expected: expected.to_owned(),
            given: text.to_owned(),
        };
        match (name, &*value) {
            ("header", _) => self.no_header = true,
            ("quotes", _) => self.no_quotes = true,
            ("skip_bad_rows", _) => self.skip_bad_rows = true,
            ("ragged", _) => self.ragged = true,
            ("as_written", _) => self.as_written = true,
            ("drop_sums", _) => self.drop_sums = true,
            ("decimal_comma" | "decimal_point", _) if self.decimal_mark.is_some() => {
                return Err(expected("false, as the other decimal mark is chosen"));
            }
            ("decimal_comma", _) => self.decimal_mark = Some(b','),
            ("decimal_point", _) => self.decimal_mark = Some(b'.'),
            ("order", "time") => self.order = Some(Order::Time),
            ("order", "newest-first") => self.order = Some(Order::NewestFirst),
            ("order", _) => self.order = Some(Order::File),
            ("late", "stop") => self.late = Some(Late::Stop),
            ("late", _) => self.late = Some(Late::Drop),
            ("keys", "exact") => self.keys = Some(Keys::Exact),
            ("keys", _) => self.keys = Some(Keys::Fold),
            ("time_unit", unit) => self.time_unit = TimeUnit::named(unit),
            ("time_format", _) => self.time_format = Some(text.to_owned()),
            ("reorder_buffer", most) => self.reorder_buffer = most.parse().ok(),
            ("delimiter", _) => {
                let choices = "one punctuation mark, or comma, semicolon, tab, pipe or space";
                self.delimiter = Some(delimiter(text).ok_or_else(|| expected(choices))?);
            }
            ("comment", _) => {
                self.comment = Some(match text.to_ascii_lowercase().as_bytes() {
                    b"none" => None,
                    &[mark] if mark.is_ascii_graphic() => Some(text.as_bytes()[0]),
                    _ => return Err(expected("one character, or none")),
                });
            }
            ("time_zone", _) => {
                let unknown = || expected("a zone's IANA name, such as America/New_York");
                self.time_zone = Some(Zone::named(text).ok_or_else(unknown)?);
            }
            ("year", _) => {
                let year = text.parse().ok().filter(|year| (100..=9999).contains(year));
                self.year = Some(year.ok_or_else(|| expected("a year with its century"))?);
            }
            _ => {
                let no_span = || expected("a duration with its unit, such as 500ms or 6s");
                self.reorder = Some(parse_duration(text).ok_or_else(no_span)?);
            }
        }
        Ok(())
    }

    pub(crate) fn asks_to_sort(&self) -> bool {
        matches!(self.order, Some(Order::Time | Order::NewestFirst))
    }

    /// This reading under version 1 of the rules, by which stored jobs were begun: rows as they
    /// stand, and names and cells to the letter. `None` if it states something that contradicts them.
    pub fn under_first_rules(&self) -> Option<Self> {
        let agrees = !self.asks_to_sort()
            && self.late != Some(Late::Stop)
            && self.keys != Some(Keys::Fold)
            && self.comment.flatten().is_none()
            && (self.time_zone.is_none() && self.year.is_none() && !self.drop_sums);
        let is_column = |(_, column): &&(String, String)| !is_none(column);
        agrees.then(|| Self {
            map: self.map.iter().filter(is_column).cloned().collect(),
            decimal_mark: self.decimal_mark.or(Some(b'.')),
            time_unit: self.time_unit.or(Some(TimeUnit::Seconds)),
            order: Some(Order::File),
            late: Some(Late::Drop),
            keys: Some(Keys::Exact),
            comment: Some(None),
            ragged: true,
            as_written: true,
            literal: true,
            ..self.clone()
        })
    }

    /// The version of the rules by which it reads. A stored job records it.
    pub fn rules_version(&self) -> u32 {
        if self.literal { 1 } else { 2 }
    }

    /// Whether a late row is left out.
    pub fn drops_late(&self) -> bool {
        (self.late).map_or(self.reorder.is_some(), |late| late == Late::Drop)
    }

    pub(crate) fn most_waiting(&self) -> usize {
        self.reorder_buffer.unwrap_or(5_000_000)
    }
}

/// Whether a mapping says that the field is absent.
pub(crate) fn is_none(column: &str) -> bool {
    column.trim().eq_ignore_ascii_case("none")
}

fn delimiter(text: &str) -> Option<u8> {
    match text.to_ascii_lowercase().as_bytes() {
        b"comma" => Some(b','),
        b"semicolon" => Some(b';'),
        b"tab" | br"\t" | b"\t" => Some(b'\t'),
        b"pipe" => Some(b'|'),
        b"space" | b" " => Some(b' '),
        &[mark] if mark.is_ascii_punctuation() && mark != b'"' => Some(mark),
        _ => None,
    }
}
