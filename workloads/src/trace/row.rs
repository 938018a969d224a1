//! One row of a trace, as typed fields.

use std::borrow::Cow;

use super::cells::Dialect;
use super::error::{TraceError, excerpt};
use super::layout::{Format, Layout, Table};
use super::misfit::Misfit;
use super::number::{Decimal, Literal, NumberError};
use super::time::TimeError;
use super::{Key, Message, Remedy, Time, json};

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

impl Cell<'_> {
    /// The two texts with a space between them, or else the cell that has none.
    pub(super) fn joined(self, next: Self) -> Self {
        match (&self, &next) {
            (Self::Text(first), Self::Text(second)) if !first.is_empty() && !second.is_empty() => {
                Self::Text([&first[..], b" ", second].concat().into())
            }
            (Self::Text(first), _) if !first.is_empty() => next,
            _ => self,
        }
    }
}

/// Why a row cannot be used. Only a [`Row`]'s methods make one.
#[derive(Clone, Debug)]
pub struct BadRow(pub(crate) Box<TraceError>);

/// The mapped cells of a row. A field is named by its position in the operator's list of fields.
pub struct Row<'a> {
    pub(super) layout: &'a Layout,
    pub(super) record: &'a [u8],
    cells: [Cell<'a>; MAX_FIELDS],
    number: u64,
    pub(super) line: u64,
    pub(super) misfit: Option<Misfit>,
    /// Whether an error is worth a search for its remedy, which takes far longer than a row does.
    pub(super) explains: bool,
    /// The operator and the replay both ask for the time, which is slow to parse.
    last_time: std::cell::Cell<Option<(usize, Time)>>,
}

impl<'a> Row<'a> {
    #[inline]
    pub(super) fn new(layout: &'a Layout, record: &'a [u8], number: u64, line: u64) -> Self {
        Self {
            layout,
            record,
            cells: Default::default(),
            number,
            line,
            misfit: None,
            explains: true,
            last_time: None.into(),
        }
    }

    /// Makes it the next row, still to be split. Splitting fills the same cells every time.
    #[inline]
    pub(super) fn advance(&mut self, record: &'a [u8], line: u64) {
        self.record = record;
        self.number += 1;
        self.line = line;
        self.misfit = None;
        self.last_time.set(None);
    }

    /// Whether `is_data` holds of the record under this layout.
    pub(super) fn reads(
        layout: &Layout,
        record: &[u8],
        is_data: &dyn Fn(&Row<'_>) -> bool,
    ) -> bool {
        let mut row = Row::new(layout, record, 1, 1);
        row.explains = false;
        row.split().is_ok() && is_data(&row)
    }

    #[inline]
    pub(super) fn split(&mut self) -> Result<(), BadRow> {
        let layout = self.layout;
        match &layout.format {
            Format::Delimited(table) => self.split_cells(table, table.dialect),
            Format::JsonLines(members) => {
                let picked = json::pick(self.record, members, &mut self.cells);
                let bad = |cause| {
                    BadRow(Box::new(TraceError::new(
                        &layout.file,
                        Some(self.line),
                        cause,
                    )))
                };
                self.misfit = picked.map_err(bad)?;
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn split_cells(&mut self, table: &Table, dialect: Dialect) {
        let mut cells = dialect.cells(self.record);
        let mut taken = 0;
        for pick in &table.picks {
            let Some(skipped) = pick.index.checked_sub(taken) else {
                // Two fields share the cell.
                self.cells[pick.field] = Cell::Text(self.cell(dialect, pick.index));
                continue;
            };
            cells.pass(skipped);
            // Apart, so that a plain cell goes from registers to its place. Copying a `Cow` that
            // was just written to the stack stalls the core.
            match cells.next_unquoted() {
                Some(text) => self.cells[pick.field] = Cell::Text(text.into()),
                None => self.cells[pick.field] = Cell::Text(cells.next().unwrap_or_default()),
            }
            taken = pick.index + 1;
        }
        self.misfit = table.misfit(self.record, &mut cells, taken);
        for picks in &table.joins {
            let parts = picks
                .iter()
                .map(|pick| Cell::Text(self.cell(dialect, pick.index)));
            self.cells[picks[0].field] = parts.reduce(Cell::joined).unwrap_or_default();
        }
    }

    #[inline(never)]
    fn cell(&self, dialect: Dialect, index: usize) -> Cow<'a, [u8]> {
        dialect.cells(self.record).nth(index).unwrap_or_default()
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
            _ => self.numeric(field, |text| {
                (self.layout.times.parse(text)).map_err(|error| self.not_a_time(field, text, error))
            })?,
        };
        self.last_time.set(Some((field, time)));
        Ok(time)
    }

    #[cold]
    fn not_a_time(&self, field: usize, text: &[u8], error: TimeError) -> Message {
        let with_date = self.explains.then(|| self.layout.with_date(field));
        (self.layout.times).explain(error, text, with_date.flatten(), self.explains)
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
                    let scale = Remedy::Set {
                        name: "scale",
                        value: "N",
                    };
                    Err(Message::from(error) + "; raise them with " + scale)
                }
                Err(error) => Err(error.into()),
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
        parse(text).map_err(|cause| self.refuse(field, cause.to_string()))
    }

    /// The error for a field that reads well and that the operator cannot use. `cause` follows the
    /// cell's text, as in `"-1" is negative`.
    #[cold]
    pub fn refuse(&self, field: usize, cause: impl Into<Message>) -> BadRow {
        match self.text(field) {
            Ok(text) => self.bad(field, Message::from(excerpt(text)) + " " + cause),
            Err(missing) => missing,
        }
    }

    /// Like [`Row::read`], with a number's decimal comma made a point.
    #[inline]
    fn numeric<T, E: Into<Message>>(
        &self,
        field: usize,
        parse: impl FnOnce(&[u8]) -> Result<T, E>,
    ) -> Result<T, BadRow> {
        let mut text = self.text(field)?;
        let pointed: Vec<u8>;
        if self.layout.decimal_comma {
            if text.iter().all(|byte| b"0123456789+-,eE".contains(byte)) {
                pointed = (text
                    .iter()
                    .map(|&byte| if byte == b',' { b'.' } else { byte }))
                .collect();
                text = &pointed;
            } else if Literal::parse(text).is_ok() {
                // Beside decimal commas, the point of 1.234 separates thousands.
                let cause =
                    Message::from("has a point, but ") + Remedy::DecimalComma + " was given";
                return Err(self.refuse(field, cause));
            }
        }
        parse(text).map_err(|cause| self.refuse(field, cause))
    }

    #[inline]
    pub(crate) fn text(&self, field: usize) -> Result<&[u8], BadRow> {
        match &self.cells[field] {
            Cell::Text(text) if !text.is_empty() => Ok(text),
            _ => Err(self.without_text(field)),
        }
    }

    #[cold]
    fn without_text(&self, field: usize) -> BadRow {
        let cause = match &self.cells[field] {
            Cell::Text(_) => return self.bad(field, "the cell is empty"),
            Cell::Absent => "the object has no such member",
            Cell::Nested(_) => "the value is an array or an object",
        };
        let column = self.layout.column(field).filter(|_| self.explains);
        let remedy = column.and_then(|column| json::whereabouts(self.record, column));
        self.bad(
            field,
            Message::joined([cause.into()].into_iter().chain(remedy), "; "),
        )
    }

    #[cold]
    fn bad(&self, field: usize, cause: impl Into<Message>) -> BadRow {
        let of_the_row = self.explains.then(|| self.likely_cause()).flatten();
        let cause = Message::joined([cause.into()].into_iter().chain(of_the_row), "; ");
        let column = self.layout.column(field).map(|column| column.label.clone());
        let error = TraceError::new(&self.layout.file, Some(self.line), cause);
        BadRow(Box::new(error.in_column(column)))
    }
}
