//! What a user says about a trace, and the columns that follow from it.

use std::time::Duration;

use inorder_stm::params::Params;

use super::{Field, ReplayError, ReplayOperator};
use crate::trace::{TimeUnit, Wanted};

/// How to read a trace, and in which order and at what pace its events take effect.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Values for at least the operator's parameters.
    pub params: Params,
    /// Fields and their columns, each a name, a number from 1, a path into JSON such as `a.b`, or
    /// several of these with `+` between them, whose cells are joined by a space. Beside the
    /// operator's own fields there are `time` and `arrival`.
    pub map: Vec<(String, String)>,
    /// Whether the columns have names.
    pub has_header: bool,
    /// What separates cells. A space stands for any run of spaces and tabs. `None` finds out
    /// whether it is a comma, a semicolon, a tab or, in a header, a pipe.
    pub delimiter: Option<u8>,
    /// Whether a quote at the start of a cell opens it. Otherwise it is an ordinary character.
    pub quotes: bool,
    /// Whether numbers are written like `1234,5`.
    pub decimal_comma: bool,
    /// What a time that is written as a number counts.
    pub time_unit: TimeUnit,
    /// A `strptime` layout, for times that are neither numbers nor ISO 8601.
    pub time_format: Option<String>,
    /// Whether an unreadable row is counted and left out. Otherwise it ends the run.
    pub skip_bad_rows: bool,
    /// Applies events in order of time, and leaves out those more than this older than the latest.
    pub reorder: Option<Duration>,
    /// The most events that may wait for their turn. One more ends the run.
    pub reorder_buffer: usize,
    /// Admits each row at its `arrival`, or else its `time`, sped up by this factor.
    pub pace: Option<f64>,
}

impl Options {
    /// The default of [`Options::reorder_buffer`].
    pub const REORDER_BUFFER: usize = 5_000_000;

    /// Default parameters, a header, and file order at full speed.
    pub fn new(operator: &ReplayOperator) -> Self {
        Self {
            params: Params::new(operator.params()),
            map: Vec::new(),
            has_header: true,
            delimiter: None,
            quotes: true,
            decimal_comma: false,
            time_unit: TimeUnit::default(),
            time_format: None,
            skip_bad_rows: false,
            reorder: None,
            reorder_buffer: Self::REORDER_BUFFER,
            pace: None,
        }
    }

    fn column_of(&self, field: &str) -> Option<&String> {
        self.map
            .iter()
            .find_map(|(name, column)| name.eq_ignore_ascii_case(field).then_some(column))
    }
}

/// A delimiter that [`parse_delimiter`] doesn't know.
#[derive(Clone, Debug, thiserror::Error)]
#[error("write one punctuation mark, or `comma`, `semicolon`, `tab`, `pipe` or `space`")]
#[non_exhaustive]
pub struct UnknownDelimiter;

/// Reads [`Options::delimiter`] as a user writes it: one punctuation mark, or its name.
pub fn parse_delimiter(text: &str) -> Result<u8, UnknownDelimiter> {
    match text.to_ascii_lowercase().as_bytes() {
        b"comma" => Ok(b','),
        b"semicolon" => Ok(b';'),
        b"tab" | br"\t" | b"\t" => Ok(b'\t'),
        b"pipe" => Ok(b'|'),
        b"space" | b" " => Ok(b' '),
        &[mark] if mark.is_ascii_punctuation() && mark != b'"' => Ok(mark),
        _ => Err(UnknownDelimiter),
    }
}

/// The fields to read, and which of them order and pace the events.
#[derive(Clone)]
pub(super) struct Columns {
    pub(super) wanted: Vec<Wanted>,
    pub(super) time: Option<usize>,
    pub(super) arrival: Option<usize>,
}

impl Columns {
    pub(super) fn new(
        operator: &ReplayOperator,
        needs: impl Fn(usize) -> bool,
        options: &Options,
    ) -> Result<Self, ReplayError> {
        let mut fields = operator.fields().to_vec();
        let mut place_of = |name| {
            fields
                .iter()
                .position(|field| field.name == name)
                .unwrap_or_else(|| {
                    fields.push(Field::optional(name));
                    fields.len() - 1
                })
        };
        let time = place_of("time");
        let arrival = place_of("arrival");
        check_map(operator, &fields, options)?;
        let paced_by = options
            .pace
            .map(|_| options.column_of("arrival").map_or(time, |_| arrival));
        let mut wanted = Vec::new();
        for (place, field) in fields.iter().enumerate() {
            let mapped = options.column_of(field.name);
            let needed = !field.optional
                || mapped.is_some()
                || Some(place) == paced_by
                || (place == time && options.reorder.is_some());
            if needed || place < operator.fields().len() {
                wanted.push(Wanted {
                    field: place,
                    name: field.name,
                    column: mapped.map_or(field.name, String::as_str).to_owned(),
                    optional: !needed && !needs(place),
                });
            }
        }
        let time = Some(time).filter(|time| wanted.iter().any(|wanted| wanted.field == *time));
        Ok(Self {
            wanted,
            time,
            arrival: paced_by,
        })
    }
}

fn check_map(
    operator: &ReplayOperator,
    fields: &[Field],
    options: &Options,
) -> Result<(), ReplayError> {
    for (at, (name, column)) in options.map.iter().enumerate() {
        let cause = if !fields
            .iter()
            .any(|field| field.name.eq_ignore_ascii_case(name))
        {
            let names = Vec::from_iter(fields.iter().map(|field| field.name)).join(", ");
            format!(
                "{} has no field `{name}`; write FIELD=COLUMN, with one of {names}",
                operator.name()
            )
        } else if options.map[..at]
            .iter()
            .any(|(earlier, _)| earlier.eq_ignore_ascii_case(name))
        {
            format!("`{name}` is mapped twice")
        } else if matches!(column.trim(), "" | "0") {
            format!("`{name}` needs a column's name, or its number from 1")
        } else {
            continue;
        };
        return Err(ReplayError::Map(cause));
    }
    Ok(())
}
