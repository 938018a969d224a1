//! Rows that do not fit their header: how each kind is told, and what to do about it.

use memchr::memchr_iter;

use super::cells::{BLANKS, Cells, NO_DELIMITER};
use super::error::excerpt;
use super::header::PIPE;
use super::layout::{Pick, Table, same_name};
use super::number::Literal;
use super::row::Row;
use super::{Message, Remedy};

/// Words that label a row of sums.
const TOTALS: &[&str] = &[
    "total", "totals", "subtotal", "sum", "average", "mean", "summe", "gesamt", "totale", "totaal",
    "合计", "合計",
];
/// Words that stand for a missing value, and so name no column.
const MISSING: &[&str] = &[
    "na", "n/a", "#n/a", "nan", "null", "none", "nil", "inf", "\\n",
];

/// A way in which a row may have been misread.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Misfit {
    /// It has text beyond the header's last column.
    Wide,
    /// It has too few cells, where that can shift them.
    Narrow,
    /// It has too few cells, and would have the right number but for its quotes.
    QuotedCells,
    /// Its quotes span lines that read as rows.
    QuotedRows,
    /// It is unreadable, and could be a header with other names.
    OnlyWords,
    /// It is the last, and could be a sum of the others.
    Total,
    /// A JSON member was found only by a name in another case.
    OtherCase,
    /// The object has a mapped name both exactly and in another case.
    BothCases,
}

/// A header among the rows.
pub(super) enum Heading {
    /// The mapped columns have the same names as in the first.
    Repeated,
    /// A mapped column is elsewhere.
    Moved,
    Unknown,
}

fn delimiter_in_words(delimiter: u8) -> String {
    match delimiter {
        b',' => "comma".to_owned(),
        b';' => "semicolon".to_owned(),
        b'\t' => "tab".to_owned(),
        BLANKS => "blank".to_owned(),
        mark => format!("`{}`", mark.escape_ascii()),
    }
}

pub(super) fn if_separated_by(delimiter: u8) -> Message {
    let words = delimiter_in_words(delimiter);
    Message::from(format!("if a {words} separates the cells, give "))
        + Remedy::Delimiter(Some(delimiter))
}

impl Table {
    /// Judges a record, of which `rest` holds all but the first `taken` cells.
    #[inline(always)]
    pub(super) fn misfit(
        &self,
        record: &[u8],
        rest: &mut Cells<'_>,
        taken: usize,
    ) -> Option<Misfit> {
        let width = self.width?;
        if rest.has_text_after(width.saturating_sub(taken)) {
            return Some(Misfit::Wide);
        }
        if rest.quoted_delimiter || self.fewer_may_shift {
            return self.shortfall(record, width);
        }
        None
    }

    /// Whether the first cell is empty or a label such as `Grand total:`, or another is `Total`.
    pub(super) fn is_like_a_total(&self, record: &[u8]) -> bool {
        let mut cells = self.dialect.cells(record);
        let first = cells.next().unwrap_or_default();
        let is_total = |word: &[u8]| {
            TOTALS
                .iter()
                .any(|total| word.eq_ignore_ascii_case(total.as_bytes()))
        };
        first.is_empty()
            || first.split(|byte| b" :(".contains(byte)).any(is_total)
            || cells.any(|cell| cell.eq_ignore_ascii_case(b"total"))
    }

    fn shortfall(&self, record: &[u8], width: usize) -> Option<Misfit> {
        let fits_unquoted = match self.dialect.delimiter {
            BLANKS => false,
            delimiter => memchr_iter(delimiter, record).count() + 1 == width,
        };
        if !(fits_unquoted || self.fewer_may_shift) || self.dialect.cells(record).count() >= width {
            return None;
        }
        Some(if fits_unquoted {
            Misfit::QuotedCells
        } else {
            Misfit::Narrow
        })
    }
}

impl Row<'_> {
    pub(super) fn excerpt(&self) -> String {
        excerpt(self.record)
    }

    /// Whether two of the record's lines would each be a row, were quotes ordinary characters. One
    /// is no sign, since a cell of several lines may come after all that is mapped, or before.
    pub(super) fn swallows_rows(&self, is_data: &dyn Fn(&Row<'_>) -> bool) -> bool {
        let Some(table) = self.layout.table() else {
            return false;
        };
        let dialect = table.dialect.without_quotes();
        let is_row = |line: &&[u8]| {
            let mut row = Row::new(self.layout, line, self.number(), self.line);
            row.explains = false;
            row.split_cells(table, dialect);
            is_data(&row)
        };
        let lines = self.record.split(|byte| matches!(byte, b'\n' | b'\r'));
        let wide_enough = |line: &&[u8]| {
            dialect
                .cells(line)
                .nth(table.reach().saturating_sub(1))
                .is_some()
        };
        lines.filter(wide_enough).filter(is_row).nth(1).is_some()
    }

    /// What kind of header an unreadable row is, if any.
    pub(super) fn heading(&self) -> Option<Heading> {
        let table = self.layout.table()?;
        let is_known =
            |cell: &str| !cell.is_empty() && table.names.iter().any(|name| same_name(name, cell));
        // Nearly every row of data has a number, which ends this early.
        let is_value =
            |cell: &[u8]| Literal::parse(cell).is_ok() && !is_known(&String::from_utf8_lossy(cell));
        if table.dialect.cells(self.record).any(|cell| is_value(&cell)) {
            return None;
        }
        let cells = table.dialect.names(self.record);
        let cell = |pick: &Pick| cells.get(pick.index).map_or("", String::as_str);
        let name = |pick: &Pick| table.names.get(pick.index).map_or("", String::as_str);
        let mut changed = table
            .all_picks()
            .filter(|pick| !same_name(cell(pick), name(pick)));
        if changed.clone().next().is_none() {
            return Some(Heading::Repeated)
                .filter(|_| table.all_picks().any(|pick| !name(pick).is_empty()));
        }
        let is_word = |cell: &str| {
            cell.trim_start_matches(['#', '_', '<'])
                .starts_with(char::is_alphabetic)
                && !MISSING
                    .iter()
                    .any(|missing| cell.eq_ignore_ascii_case(missing))
        };
        let only_words = table.all_picks().all(|pick| is_word(cell(pick)));
        let is_elsewhere = |pick: &Pick| {
            !name(pick).is_empty() && cells.iter().any(|cell| same_name(cell, name(pick)))
        };
        let shares_two_names = || cells.iter().filter(|cell| is_known(cell)).nth(1).is_some();
        if changed.any(|pick| is_elsewhere(pick) || is_known(cell(pick)))
            && (only_words || shares_two_names())
        {
            return Some(Heading::Moved);
        }
        (only_words && cells.len() > 1).then_some(Heading::Unknown)
    }

    /// What is doubtful about it and what settles that, in words that follow its place.
    pub(super) fn describe(&self, misfit: Misfit) -> Option<Message> {
        let no_quotes = || {
            Message::from("; if quotes are ordinary characters in this file, give ")
                + Remedy::NoQuotes
        };
        let row = self.excerpt();
        Some(match misfit {
            Misfit::Wide => return self.too_wide(self.layout.table()?),
            Misfit::Narrow => return self.too_narrow(self.layout.table()?),
            Misfit::QuotedCells => Message::from("has quotes that make one cell of several, and so too few cells") + no_quotes(),
            Misfit::QuotedRows => Message::from("opens a quote that makes one cell of lines that read as rows") + no_quotes(),
            Misfit::OnlyWords => format!("has only words, {row}; if it is a second header with the columns in another order, the rows below it were misread: split the file there").into(),
            Misfit::Total => format!("was read as data, but could be a total, {row}; if so, delete that row").into(),
            Misfit::OtherCase => "lacks a mapped name, and was read by the same name in another case; other rows have both, so the two may mean different things: leave out the rows that lack it".into(),
            Misfit::BothCases => return None,
        })
    }

    fn too_wide(&self, table: &Table) -> Option<Message> {
        let width = table.width?;
        let delimiter = table.dialect.delimiter;
        let cells = table.dialect.cells(self.record).enumerate().skip(width);
        let mut extra = cells.filter(|(_, cell)| !cell.is_empty());
        let (at, cell) = extra.next()?;
        let shifted = self.shifted(table, 1);
        // Numbers count the cells as they are. Only a comma is likely to slip into every row.
        if shifted.is_none() && self.number() == 1 && delimiter != b',' {
            return None;
        }
        let mut message = Message::from(format!(
            "has more cells than the {}, with {} as an extra cell {}; if a {} belongs to a number or a name, the row was misread, and that cell needs quotes",
            if table.names.is_empty() {
                "first row"
            } else {
                "header"
            },
            excerpt(&cell),
            at + 1,
            delimiter_in_words(delimiter),
        ));
        if let Some(shifted) = shifted.filter(|_| at == width && extra.next().is_none()) {
            message = message
                + "; if each row starts with a cell that the header doesn't name, give "
                + shifted;
        }
        Some(message)
    }

    fn too_narrow(&self, table: &Table) -> Option<Message> {
        let lacking = table.width? - table.dialect.cells(self.record).count();
        let marked = table.names.first()?.starts_with('#') && lacking == 1;
        let cause = Message::from("has fewer cells than the header; ");
        match table.dialect.delimiter {
            _ if marked => Some(
                cause
                    + "if the header's first cell only marks it as a comment, give "
                    + self.shifted(table, -1)?,
            ),
            BLANKS => Some(
                cause
                    + "if a cell is empty or a name has a blank in it, the later fields were read from the wrong columns: fill the cell, or quote the name",
            ),
            _ => None,
        }
    }

    /// The mapping that moves the fields which were found by name, if there are any.
    fn shifted(&self, table: &Table, by: isize) -> Option<Message> {
        let mut remedies = Vec::new();
        for column in &self.layout.columns {
            let picks = table.all_picks().filter(|pick| pick.field == column.field);
            if picks.clone().any(|pick| pick.by_name) {
                let number = |pick: &Pick| {
                    let index = pick
                        .index
                        .checked_add_signed(if pick.by_name { by } else { 0 })?;
                    Some((index + 1).to_string())
                };
                remedies.push(Remedy::Map {
                    field: column.field_name,
                    column: picks.map(number).collect::<Option<Vec<_>>>()?.join("+"),
                });
            }
        }
        if remedies.is_empty() {
            return None;
        }
        remedies.extend((table.dialect.delimiter == PIPE).then_some(Remedy::Delimiter(Some(PIPE))));
        Some(Message::joined(remedies, " "))
    }

    /// What about the whole row may explain a bad cell.
    pub(super) fn likely_cause(&self) -> Option<Message> {
        let table = self.layout.table()?;
        if let Some(misfit) = self.misfit {
            return Some(Message::from("the row ") + self.describe(misfit)?);
        }
        let count = |delimiter| table.dialect.with(delimiter).cells(self.record).count();
        let own = count(table.dialect.delimiter);
        if table.width.is_some_and(|width| own >= width) {
            return None;
        }
        // A time in a file of one column may well have a blank.
        let plausible = |other: &u8| {
            *other != BLANKS
                || table.dialect.delimiter != NO_DELIMITER
                || !self.record.contains(&b':')
                || table.reach() > 1
        };
        let enough = table.reach().max(2 * own);
        let other = b",;\t| "
            .iter()
            .copied()
            .filter(plausible)
            .find(|&other| count(other) >= enough)?;
        Some(if_separated_by(other))
    }
}
