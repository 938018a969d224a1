//! One row of a trace, as typed fields.

mod numbers;
mod times;

use std::borrow::Cow;
use std::cell::RefCell;

use crate::cells::Dialect;
use crate::error::{TraceError, excerpt};
use crate::key::{is_hex, is_plain};
use crate::layout::{Format, Layout, Pick, Table};
use crate::records::Place;
use crate::signs::Signs;
use crate::spellings::{Noted, Spellings};
use crate::{Consumer, Key, Keys, Message, Time, json};

const NOT_UTF_8: &str = "is not UTF-8; save the file as UTF-8";

#[derive(Clone, Default)]
pub(crate) enum Cell<'a> {
    #[default]
    Absent,
    /// A JSON array or object, as written.
    Nested(&'a str),
    Text(Cow<'a, [u8]>),
}

impl Cell<'_> {
    /// The two texts with a space between them, or else the cell that has none.
    pub(crate) fn joined(self, next: Self) -> Self {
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
    pub(crate) layout: &'a Layout,
    pub(crate) record: &'a [u8],
    cells: Vec<Cell<'a>>,
    pub(crate) place: Place,
    pub(crate) clock_ns: u64,
    /// Whether it may have too many or too few cells.
    pub(crate) irregular: bool,
    /// Whether an error is worth a search for its remedy, which takes far longer than a row does.
    pub(crate) explains: bool,
    /// The operator and the reader both ask for the time, which is slow to parse.
    last_time: std::cell::Cell<Option<(usize, Time)>>,
    // What reading its cells has shown:
    pub(crate) signs: std::cell::Cell<Signs>,
    pub(crate) spellings: Option<&'a Spellings>,
    pub(crate) keys: RefCell<Noted>,
    pub(crate) surveyed_times: RefCell<Vec<Vec<u8>>>,
}

impl<'a> Row<'a> {
    pub(crate) fn new(layout: &'a Layout) -> Self {
        Self {
            layout,
            record: &[],
            cells: vec![Cell::Absent; layout.slots],
            place: Place::default(),
            clock_ns: 0,
            irregular: false,
            explains: false,
            last_time: None.into(),
            signs: Signs::NONE.into(),
            spellings: None,
            keys: RefCell::default(),
            surveyed_times: RefCell::default(),
        }
    }

    /// Whether the record is valid data under this layout.
    pub(crate) fn reads(layout: &Layout, record: &[u8], consumer: &dyn Consumer) -> bool {
        let mut row = Row::new(layout);
        let place = Place { row: 1, line: 1 };
        row.split((record, place, 0)).is_ok() && consumer.check(&row).is_ok()
    }

    /// Makes it the row of another record, place and clock.
    #[inline]
    pub(crate) fn split(&mut self, next: (&'a [u8], Place, u64)) -> Result<(), BadRow> {
        (self.record, self.place, self.clock_ns) = next;
        self.last_time.set(None);
        self.signs.set(Signs::NONE);
        let layout = self.layout;
        match &layout.format {
            Format::Delimited(table) => self.split_cells(table, table.dialect),
            Format::JsonLines(members) => {
                let signs = json::pick(self.record, members, &mut self.cells);
                self.signs
                    .set(signs.map_err(|cause| self.unusable(cause, false))?);
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn split_cells(&mut self, table: &Table, dialect: Dialect) {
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
        self.irregular = table.widths.is_some_and(|widths| {
            let (count, filled) = cells.widths();
            count != widths.first || filled > widths.most || count.min(widths.full) != widths.usual
        });
        for picks in &table.joins {
            let part = |pick: &Pick| Cell::Text(self.cell(dialect, pick.index));
            let parts = picks.iter().map(part);
            self.cells[picks[0].field] = parts.reduce(Cell::joined).unwrap_or_default();
        }
    }

    #[inline(never)]
    fn cell(&self, dialect: Dialect, index: usize) -> Cow<'a, [u8]> {
        dialect.cells(self.record).nth(index).unwrap_or_default()
    }

    #[inline]
    fn note(&self, signs: Signs) {
        self.signs.set(self.signs.get() | signs);
    }

    /// The row's number among the data rows, from 1, skipped ones counted.
    #[inline]
    pub fn number(&self) -> u64 {
        self.place.row
    }

    /// When paced, how long after the first row it arrives. Otherwise 0.
    #[inline]
    pub fn clock_ns(&self) -> u64 {
        self.clock_ns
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
        match str::from_utf8(self.text(field)?) {
            Ok(text) => Ok(self.key_of(text)),
            Err(_) => Err(self.refuse(field, NOT_UTF_8)),
        }
    }

    #[inline(always)]
    fn key_of(&self, text: &str) -> Key {
        if !is_plain(text) || is_hex(text) || self.layout.reading.keys == Some(Keys::Fold) {
            return self.tidied_key(text);
        }
        if let Some(spellings) = self.spellings {
            spellings.note(text, true, self.place, &mut self.keys.borrow_mut());
        }
        Key::verbatim(text)
    }

    #[inline(never)]
    fn tidied_key(&self, text: &str) -> Key {
        let reading = &self.layout.reading;
        if reading.literal {
            return text.into();
        }
        let key = Key::of_cell(text, reading.keys == Some(Keys::Fold));
        if let Some(spellings) = self.spellings.filter(|_| !is_hex(key.as_str())) {
            spellings.note(key.as_str(), false, self.place, &mut self.keys.borrow_mut());
        }
        key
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
        let key = |word: &str| self.key_of(word);
        let keys = match (text.first(), str::from_utf8(text)) {
            (_, Err(_)) => Err(NOT_UTF_8),
            (Some(b'[' | b'{'), _) => {
                json::list(text, key).ok_or("is not a JSON array of strings and numbers")
            }
            (_, Ok(words)) => Ok(words.split_ascii_whitespace().map(key).collect()),
        };
        keys.map_err(|cause| self.bad(field, format!("{} {cause}", excerpt(text))))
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

    #[inline]
    pub(crate) fn text(&self, field: usize) -> Result<&[u8], BadRow> {
        self.filled(field).ok_or_else(|| self.without_text(field))
    }

    #[inline]
    pub(crate) fn filled(&self, field: usize) -> Option<&[u8]> {
        match &self.cells[field] {
            Cell::Text(text) if !text.is_empty() => Some(text),
            _ => None,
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
        self.bad(field, Message::from(cause).and(remedy))
    }

    #[cold]
    fn bad(&self, field: usize, cause: impl Into<Message>) -> BadRow {
        let of_the_row = self.explains.then(|| self.likely_cause()).flatten();
        self.in_column(field, self.unusable(cause.into().and(of_the_row), false))
    }

    /// The error for a cell that could mean two things. `cause` follows its text.
    #[cold]
    pub(crate) fn doubt(&self, field: usize, cause: Message) -> BadRow {
        let text = excerpt(self.filled(field).unwrap_or_default());
        let cause = Message::from(text) + " " + cause;
        self.in_column(field, self.unusable(cause, true))
    }

    fn in_column(&self, field: usize, mut bad: BadRow) -> BadRow {
        bad.0.column = self.layout.column(field).map(|column| column.label.clone());
        bad
    }

    /// An error of the whole row.
    #[cold]
    pub(crate) fn unusable(&self, cause: impl Into<Message>, is_doubt: bool) -> BadRow {
        let mut error = self.layout.origin.error(Some(self.place.line), cause);
        error.is_doubt = is_doubt;
        BadRow(Box::new(error))
    }
}
