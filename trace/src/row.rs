//! One row of a trace, as typed fields.

use std::borrow::Cow;
use std::cell::RefCell;

use crate::cells::Dialect;
use crate::dates::tidied;
use crate::error::{Counting, TraceError, excerpt};
use crate::key::{is_hex, is_plain};
use crate::layout::{Format, Layout, Table};
use crate::number::{Decimal, Literal, NumberError};
use crate::records::Place;
use crate::separators::{Written, with_comma_as_point};
use crate::signs::Signs;
use crate::spellings::{Noted, Spellings};
use crate::time::TimeError;
use crate::{Consumer, Key, Keys, Message, Remedy, Time, TimeUnit, json};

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

    /// A field as a time.
    #[inline]
    pub fn time(&self, field: usize) -> Result<Time, BadRow> {
        self.note(Signs::TIME);
        self.time_to_order(field)
    }

    #[inline]
    pub(crate) fn time_to_order(&self, field: usize) -> Result<Time, BadRow> {
        match self.last_time.get() {
            Some((known, time)) if known == field => Ok(time),
            _ => self.parse_time(field),
        }
    }

    fn parse_time(&self, field: usize) -> Result<Time, BadRow> {
        let syntax = &self.layout.times;
        let is_usual = syntax.usual.is_empty() && !self.layout.surveying;
        let (time, signs) = match is_usual.then(|| self.plainly(field, |text| syntax.parse(text))) {
            Some(Some(read)) => read,
            _ => self.unusual_time(field)?,
        };
        self.note(signs);
        self.last_time.set(Some((field, time)));
        Ok(time)
    }

    #[inline(never)]
    fn unusual_time(&self, field: usize) -> Result<(Time, Signs), BadRow> {
        let syntax = &self.layout.times;
        let parse = |text: &[u8]| syntax.parse(text);
        let text = self.text(field)?;
        let is_literal = self.layout.reading.literal;
        let tidy = || {
            tidied(text)
                .filter(|_| !is_literal)
                .map(|tidy| (parse(&tidy), tidy))
        };
        let (text, read) = match (&syntax.format, &syntax.usual[..]) {
            (None, [_, ..]) if let Some((read, tidy)) = tidy() => (tidy.into(), read),
            (Some(_), _) if !is_literal => (text.into(), parse(text)),
            _ => self.numeric(field, parse)?,
        };
        let (text, read) = match read {
            Err(TimeError::Unknown | TimeError::Format(_)) if let Some((read, tidy)) = tidy() => {
                (tidy.into(), read)
            }
            read => (text, read),
        };
        if self.layout.surveying {
            self.surveyed_times.borrow_mut().push(text.to_vec());
        }
        read.or_else(|error| self.not_a_time(field, &text, error))
    }

    /// A survey has yet to settle the unit and the order of a date, so any will do for it.
    #[cold]
    fn not_a_time(
        &self,
        field: usize,
        text: &[u8],
        error: TimeError,
    ) -> Result<(Time, Signs), BadRow> {
        let syntax = &self.layout.times;
        let any = match (&error, Literal::parse(text)) {
            _ if !self.layout.surveying => None,
            (TimeError::Ambiguous(spellings), _) => {
                syntax.formatted(&spellings[0].layout, text).ok()
            }
            (_, Ok(count)) => {
                (TimeUnit::Nanos.since_epoch(count).ok()).map(|time| (time, Signs::NONE))
            }
            _ => None,
        };
        any.ok_or_else(|| {
            let is_doubt = matches!(error, TimeError::Ambiguous(_));
            match syntax.explain(error, text, self.explains) {
                cause if is_doubt => self.doubt(field, cause),
                cause => self.refuse(field, cause),
            }
        })
    }

    /// A field as an exact decimal.
    #[inline]
    pub fn decimal(&self, field: usize) -> Result<Decimal, BadRow> {
        self.as_number(field, Decimal::parse)
    }

    /// A field as a whole, unsigned count of units of 10^-`scale`.
    #[inline]
    pub fn units(&self, field: usize, scale: u32) -> Result<u128, BadRow> {
        self.as_number(field, |text| Literal::parse(text)?.unsigned(scale))
    }

    /// A field as a float below 10^280 in size, so that no sum of them overflows.
    pub fn float(&self, field: usize) -> Result<f64, BadRow> {
        self.as_number(field, |text| {
            match str::from_utf8(text)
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

    #[inline(always)]
    fn as_number<T>(
        &self,
        field: usize,
        parse: impl Fn(&[u8]) -> Result<T, NumberError>,
    ) -> Result<T, BadRow> {
        match self.plainly(field, &parse) {
            Some(number) => Ok(number),
            None => self.unusual_number(field, &parse),
        }
    }

    #[inline(never)]
    fn unusual_number<T>(
        &self,
        field: usize,
        parse: &dyn Fn(&[u8]) -> Result<T, NumberError>,
    ) -> Result<T, BadRow> {
        self.numeric(field, parse)?.1.map_err(|error| match error {
            NumberError::TooFine(places) if places < 28 => {
                let (name, value) = ("scale", "N");
                let cause = Message::from(error) + "; raise them with ";
                self.refuse(field, cause + Remedy::Set { name, value })
            }
            _ => self.refuse(field, error),
        })
    }

    /// What `parse` makes of a cell that can only be what it seems, as nearly all are.
    #[inline(always)]
    fn plainly<T, E>(&self, field: usize, parse: impl Fn(&[u8]) -> Result<T, E>) -> Option<T> {
        let text = self.filled(field)?;
        let is_as_it_seems = match self.layout.decimal_mark {
            Some(b'.') => true,
            None if !self.layout.surveying => !matches!(text, [.., b'.', _, _, _]),
            _ => !text.contains(&b'.'),
        };
        is_as_it_seems.then(|| parse(text).ok())?
    }

    /// A number's plain spelling, and what `parse` makes of that.
    #[expect(clippy::type_complexity)]
    fn numeric<T, E>(
        &self,
        field: usize,
        parse: impl Fn(&[u8]) -> Result<T, E>,
    ) -> Result<(Cow<'_, [u8]>, Result<T, E>), BadRow> {
        let text = self.text(field)?;
        let plain = self.plain(field, text, &|text| parse(text).is_ok())?;
        let read = parse(&plain);
        Ok((plain, read))
    }

    /// Without a currency and separators, and with a decimal point. Other text stays as it is.
    #[inline(never)]
    fn plain<'t>(
        &self,
        field: usize,
        text: &'t [u8],
        fits: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Cow<'t, [u8]>, BadRow> {
        let Layout {
            reading,
            decimal_mark,
            surveying,
            ..
        } = self.layout;
        let other_mark = || {
            let (has, given) = match decimal_mark {
                Some(b',') => ("point", Remedy::DecimalComma),
                _ => ("comma", Remedy::flag("decimal_point")),
            };
            let cause = Message::from(format!("has a decimal {has}, but "));
            self.refuse(field, cause + given + " was given")
        };
        if reading.literal {
            return match (decimal_mark, with_comma_as_point(text)) {
                (Some(b','), Some(pointed)) => Ok(pointed.into()),
                (Some(b','), None) if Literal::parse(text).is_ok() => Err(other_mark()),
                _ => Ok(text.into()),
            };
        }
        let Some(written) = Written::parse(text) else {
            return Ok(text.into());
        };
        let doubt = |cause: &str| {
            let cause = Message::from(cause) + ": give " + Remedy::flag("decimal_point");
            self.doubt(field, cause + " or " + Remedy::DecimalComma)
        };
        // Only where decimal commas are at home may 1.234 be more than it seems. JSON's and
        // Parquet's own numbers never are.
        let of_text =
            (self.layout.table()).filter(|_| self.layout.origin.counting == Counting::Lines);
        let may_group = written.may_group_by_points()
            || of_text.is_some_and(|table| {
                table.dialect.delimiter == b';' || reading.decimal_mark == Some(b',')
            });
        let readings = match written.readings(reading.decimal_mark.is_some()) {
            [Some(point), Some(comma)] if point != comma && !may_group && !text.contains(&b',') => {
                [Some(point), None]
            }
            readings => readings,
        };
        let (plain, signs) = match (readings, decimal_mark) {
            ([None, None], _) => return Ok(text.into()),
            ([point, comma], Some(mark)) => match if *mark == b'.' { point } else { comma } {
                Some(plain) => (plain, Signs::NONE),
                None if reading.decimal_mark.is_some() => return Err(other_mark()),
                None => return Err(doubt("has another decimal mark than the rows above")),
            },
            ([Some(point), Some(comma)], _) if point == comma => (point, Signs::NONE),
            ([Some(point), Some(comma)], _) => match text.contains(&b',') {
                true if fits(point.as_bytes()) && !fits(comma.as_bytes()) => (point, Signs::POINT),
                true if *surveying => (point, Signs::EITHER_MARK),
                false if *surveying => (comma, Signs::EITHER_MARK),
                _ => return Err(doubt(&format!("could be {point} or {comma}"))),
            },
            ([Some(point), None], _) => (point, Signs::POINT),
            ([None, Some(comma)], _) if *surveying => (comma, Signs::COMMA),
            ([None, Some(_)], _) => {
                return Err(doubt("has a decimal comma, unlike the rows above"));
            }
        };
        self.note(signs | written.currency.map_or(Signs::NONE, Signs::currency));
        Ok(plain.into_bytes().into())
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
        self.bad(
            field,
            Message::joined([cause.into()].into_iter().chain(remedy), "; "),
        )
    }

    #[cold]
    fn bad(&self, field: usize, cause: impl Into<Message>) -> BadRow {
        let of_the_row = self.explains.then(|| self.likely_cause()).flatten();
        let cause = Message::joined([cause.into()].into_iter().chain(of_the_row), "; ");
        self.in_column(field, self.unusable(cause, false))
    }

    /// The error for a cell that could mean two things. `cause` follows its text.
    #[cold]
    pub(crate) fn doubt(&self, field: usize, cause: Message) -> BadRow {
        let text = excerpt(self.filled(field).unwrap_or_default());
        self.in_column(
            field,
            self.unusable(Message::from(text) + " " + cause, true),
        )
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
