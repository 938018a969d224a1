//! One row of a trace, as typed fields.

use std::borrow::Cow;

use super::cells::Cells;
use super::error::{TraceError, excerpt};
use super::layout::{Format, Layout};
use super::number::{Decimal, Literal, NumberError};
use super::{Key, Message, Time, json};

/// The most fields that are read from a row.
pub(crate) const MAX_FIELDS: usize = 8;

#[derive(Default)]
pub(super) enum Cell<'a> {
    #[default]
    Absent,
    /// A JSON array or object, as written.
    Nested(&'a str),
    Text(Cow<'a, [u8]>),
}

/// Why a row cannot be used. Only a [`Row`]'s methods make one.
#[derive(Clone, Debug)]
pub struct BadRow(pub(crate) Box<TraceError>);

/// The mapped cells of a row. A field is named by its position in the operator's list of fields.
pub struct Row<'a> {
    layout: &'a Layout,
    cells: [Cell<'a>; MAX_FIELDS],
    number: u64,
    line: u64,
    /// The operator and the replay both ask for the time, which is slow to parse.
    last_time: std::cell::Cell<Option<(usize, Time)>>,
}

impl<'a> Row<'a> {
    #[inline]
    pub(crate) fn new(layout: &'a Layout, number: u64, line: u64) -> Self {
        Self {
            layout,
            cells: Default::default(),
            last_time: None.into(),
            number,
            line,
        }
    }

    #[inline]
    pub(crate) fn split(&mut self, record: &'a [u8]) -> Result<(), BadRow> {
        let layout = self.layout;
        let Format::Delimited(delimiter) = layout.format else {
            return json::pick(record, &layout.columns, &mut self.cells).map_err(|cause| {
                BadRow(Box::new(TraceError::new(
                    &layout.file,
                    Some(self.line),
                    cause,
                )))
            });
        };
        let mut cells = Cells::new(record, delimiter);
        let mut taken = 0;
        let mut previous = 0;
        for column in &layout.columns {
            let cell = match column.index.checked_sub(taken) {
                Some(skipped) => cells.nth(skipped).unwrap_or_default(),
                None => self.text(previous)?.to_vec().into(),
            };
            self.cells[column.field] = Cell::Text(cell);
            (taken, previous) = (column.index + 1, column.field);
        }
        if let Some(width) = layout.comma_width
            && (cells.nth(width.saturating_sub(taken))).is_some_and(|surplus| !surplus.is_empty())
        {
            layout.note_wide_line(self.line);
        }
        Ok(())
    }

    /// The row's number among the data rows, from 1, skipped ones counted.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// Whether the trace has this optional field.
    #[inline]
    pub fn has(&self, field: usize) -> bool {
        !matches!(self.cells[field], Cell::Absent)
    }

    /// A field's text. An optional field that the trace lacks gives the empty key.
    #[inline]
    pub fn key(&self, field: usize) -> Result<Key, BadRow> {
        if !self.has(field) && self.layout.may_lack(field) {
            return Ok(Key::default());
        }
        self.read(field, |text| {
            std::str::from_utf8(text)
                .map(Key::from)
                .map_err(|_| "is not UTF-8; save the file as UTF-8")
        })
    }

    /// A field as any number of keys: words between blanks, or a JSON array of strings and
    /// numbers. An empty cell has none, and so has an optional field that the trace lacks.
    pub fn keys(&self, field: usize) -> Result<Vec<Key>, BadRow> {
        let text: &[u8] = match &self.cells[field] {
            Cell::Absent if self.layout.may_lack(field) => &[],
            Cell::Absent => self.text(field)?,
            Cell::Nested(json) => json.as_bytes(),
            Cell::Text(text) => text,
        };
        let keys = match (text.first(), str::from_utf8(text)) {
            (_, Err(_)) => Err("is not UTF-8; save the file as UTF-8"),
            (Some(b'[' | b'{'), _) => {
                json::list(text).ok_or("is not a JSON array of strings and numbers")
            }
            (_, Ok(words)) => Ok(words.split_ascii_whitespace().map(Key::from).collect()),
        };
        keys.map_err(|cause| self.bad(field, format!("{} {cause}", excerpt(text))))
    }

    /// A field as a time.
    pub fn time(&self, field: usize) -> Result<Time, BadRow> {
        let time = match self.last_time.get() {
            Some((known, time)) if known == field => time,
            _ => self.numeric(field, |text| self.layout.times.parse(text))?,
        };
        self.last_time.set(Some((field, time)));
        Ok(time)
    }

    /// A field as an exact decimal.
    pub fn decimal(&self, field: usize) -> Result<Decimal, BadRow> {
        self.numeric(field, Decimal::parse)
    }

    /// A field as a whole, unsigned count of units of 10^-`scale`.
    #[inline]
    pub fn units(&self, field: usize, scale: u32) -> Result<u128, BadRow> {
        self.numeric(field, |text| {
            match Literal::parse(text).and_then(|number| number.unsigned(scale)) {
                Ok(units) => Ok(units),
                Err(error @ NumberError::TooFine(_)) => {
                    Err(format!("{error}; raise them with --set scale=N"))
                }
                Err(error) => Err(error.to_string()),
            }
        })
    }

    /// A field as a float below 10^280 in size, so that no sum of them overflows.
    pub fn float(&self, field: usize) -> Result<f64, BadRow> {
        self.numeric(field, |text| {
            match std::str::from_utf8(text)
                .ok()
                .and_then(|text| text.parse::<f64>().ok())
            {
                Some(value) if value.abs() < 1e280 => Ok(value),
                _ => Err(Literal::parse(text).err().unwrap_or(NumberError::TooLarge)),
            }
        })
    }

    /// A field as `parse` reads it. Its error follows the cell's text in the message, as in
    /// `"abc" is not a colour`.
    #[inline]
    pub fn read<T, E: ToString>(
        &self,
        field: usize,
        parse: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T, BadRow> {
        let text = self.text(field)?;
        parse(text)
            .map_err(|cause| self.bad(field, format!("{} {}", excerpt(text), cause.to_string())))
    }

    /// The error for a field that reads well and that the operator cannot use. `cause` follows the
    /// cell's text, as in `"-1" is negative`.
    #[cold]
    pub fn refuse(&self, field: usize, cause: impl Into<Message>) -> BadRow {
        match self.text(field) {
            Ok(text) => self.bad(field, format!("{} {}", excerpt(text), cause.into())),
            Err(missing) => missing,
        }
    }

    /// Like [`Row::read`], with a number's decimal comma made a point.
    #[inline]
    fn numeric<T, E: ToString>(
        &self,
        field: usize,
        parse: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T, BadRow> {
        self.read(field, |text| {
            let is_number = || text.iter().all(|byte| b"0123456789+-,eE".contains(byte));
            let pointed: Cow<'_, [u8]> = match self.layout.decimal_comma {
                true if is_number() => text
                    .iter()
                    .map(|&byte| if byte == b',' { b'.' } else { byte })
                    .collect(),
                // Beside decimal commas, the point of 1.234 separates thousands.
                true if Literal::parse(text).is_ok() => {
                    return Err("has a point, but --decimal-comma was given".to_owned());
                }
                _ => text.into(),
            };
            parse(&pointed).map_err(|cause| cause.to_string())
        })
    }

    #[inline]
    fn text(&self, field: usize) -> Result<&[u8], BadRow> {
        match &self.cells[field] {
            Cell::Text(text) if !text.is_empty() => Ok(text),
            Cell::Text(_) => Err(self.bad(field, "the cell is empty".to_owned())),
            Cell::Absent => Err(self.bad(field, "the object has no such member".to_owned())),
            Cell::Nested(_) => {
                Err(self.bad(field, "the value is an array or an object".to_owned()))
            }
        }
    }

    #[cold]
    fn bad(&self, field: usize, cause: String) -> BadRow {
        let column = self
            .layout
            .columns
            .iter()
            .find(|column| column.field == field);
        BadRow(Box::new(TraceError {
            column: column.map(|column| column.label.clone()),
            ..TraceError::new(&self.layout.file, Some(self.line), cause)
        }))
    }
}
