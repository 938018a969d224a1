//! Rows that read, and yet may not mean what they seem to. Each is refused, with the option for
//! each reading.

use crate::cells::{BLANKS, NO_DELIMITER};
use crate::error::excerpt;
use crate::header::PIPE;
use crate::layout::{Pick, Table, Widths, same_name};
use crate::number::{Literal, leading_digits};
use crate::row::{BadRow, Row};
use crate::{Consumer, Message, Remedy};

/// Words that label a row of sums.
const TOTALS: &[&str] = &[
    "total",
    "totals",
    "subtotal",
    "sub-total",
    "totale",
    "totaal",
];
/// They do so only at the start of a row.
const OTHER_SUMS: &[&str] = &[
    "sum", "average", "avg", "mean", "summe", "gesamt", "合计", "合計",
];
/// Values that tell a trade's side or answer a question, and so name no instrument.
const SIDES: &[&str] = &[
    "buy", "sell", "bid", "ask", "long", "short", "true", "false", "yes", "no",
];
const SIDES_IN_SHORT: &[&str] = &["b", "s", "y", "n"];
/// Words that stand for a missing value, and so name no column.
const MISSING: &[&str] = &[
    "na", "n/a", "#n/a", "nan", "null", "none", "nil", "inf", "\\n",
];

fn is_among(text: &[u8], words: &[&str]) -> bool {
    (words.iter()).any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// The marks of a row of sums: a label such as `Grand total:`, or numbers after an empty cell.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sums {
    pub(crate) labelled: bool,
    pub(crate) unlabelled: bool,
}

/// Of unused columns, for each doubt.
pub(crate) const MOST_WATCHED: usize = 100;

/// An unused column that would name instruments if its text varied.
#[derive(Clone, Debug)]
pub(crate) struct Watch {
    pub(crate) slot: usize,
    pub(crate) first: Vec<u8>,
    /// The column's name, if `first` was no sign yet that it could.
    pub(crate) undecided: Option<String>,
    /// The field that it could be, and how a user would map it.
    pub(crate) field: &'static str,
    pub(crate) column: String,
}

/// Whether a cell of a column with this name could be an instrument's name.
pub(crate) fn could_name_instrument(name: &str, text: &[u8]) -> bool {
    #[rustfmt::skip]
    const INSTRUMENTS: &[&str] = &["symbol", "ticker", "instrument", "security", "stock", "isin", "cusip", "product", "asset", "contract", "permno"];
    #[rustfmt::skip]
    const OTHERS: &[&str] = &["side", "exchange", "venue", "condition", "conditions", "cond", "flag", "flags", "note", "notes", "comment", "trade_id", "order_id"];
    let mut words = name.split(|letter: char| !letter.is_alphanumeric());
    let letters = text.iter().filter(|byte| **byte >= b'A').count();
    // Without a name to go by, one letter or a run of hex digits is a code.
    let is_code = name.is_empty()
        && (letters < 2 || (text.iter().all(u8::is_ascii_hexdigit) && letters < text.len()));
    words.any(|word| is_among(word.as_bytes(), INSTRUMENTS))
        || (letters > 0
            && !is_code
            && Literal::parse(text).is_err()
            && !is_among(text, SIDES)
            && !is_among(text, MISSING)
            && !is_among(name.replace([' ', '-'], "_").as_bytes(), OTHERS))
}

/// A header among the rows.
pub(crate) enum Heading {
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

pub(crate) fn if_separated_by(delimiter: u8) -> Message {
    let words = delimiter_in_words(delimiter);
    Message::from(format!("if a {words} separates the cells, give "))
        + Remedy::Delimiter(Some(delimiter))
}

impl Table {
    pub(crate) fn marks_of_sums(&self, record: &[u8]) -> Sums {
        let cells = Vec::from_iter(self.dialect.cells(record));
        let mut texts = cells.iter().filter(|cell| !cell.is_empty());
        let label = texts.next().map_or(&[][..], |first| first);
        let words = || label.split(|byte| b" :(".contains(byte));
        let is_total = |cell: &[u8]| {
            let cell = cell.strip_suffix(b":").unwrap_or(cell);
            let last_word = cell.rsplit(|byte| *byte == b' ').next().unwrap_or_default();
            is_among(last_word, TOTALS) || [&b"Sum"[..], b"Average"].contains(&cell)
        };
        let is_text = |cell: &[u8]| cell.iter().any(|byte| *byte >= b'A' && *byte != b'e');
        Sums {
            labelled: label == b"All"
                || words().any(is_total)
                || words().take(1).any(|word| is_among(word, OTHER_SUMS))
                || texts.any(|cell| is_total(cell)),
            unlabelled: cells.len() > 1
                && cells[0].is_empty()
                && !cells.iter().any(|cell| is_text(cell)),
        }
    }

    /// Whether the record would have so many cells but for its quotes.
    pub(crate) fn has_unquoted(&self, cells: usize, record: &[u8]) -> bool {
        self.dialect.quotes && self.dialect.without_quotes().cells(record).count() == cells
    }
}

/// Whether a record's start leaves it open that it is a comment or a sum. Few do.
#[inline]
pub(crate) fn starts_oddly(record: &[u8]) -> bool {
    const STARTS: [[u8; 3]; 6] = [*b"all", *b"sum", *b"ave", *b"avg", *b"mea", *b"ges"];
    let record = record.strip_prefix(b"\"").unwrap_or(record);
    match record.first_chunk::<3>() {
        Some([b'0'..=b'9' | b'-' | b'[' | b'$', ..]) => false,
        Some(start @ [b'a'..=b'z' | b'A'..=b'Z', ..]) => {
            STARTS.contains(&start.map(|byte| byte | 0x20))
        }
        _ => true,
    }
}

fn as_written(reading: &str) -> Message {
    Message::from(format!("; if {reading}, give ")) + Remedy::flag("as_written")
}

fn no_quotes() -> Message {
    "; if quotes are ordinary characters in this file, give " + Remedy::NoQuotes
}

impl Row<'_> {
    pub(crate) fn excerpt(&self) -> String {
        excerpt(self.record)
    }

    /// Refuses a row that could mean two things. One that is unreadable anyway may pass.
    #[inline(never)]
    pub(crate) fn examine(&self, spans_lines: bool, consumer: &dyn Consumer) -> Result<(), BadRow> {
        let Some(table) = self.layout.table() else {
            return Ok(());
        };
        let reading = &self.layout.reading;
        let mut doubt = self.as_comment();
        if doubt.is_none() && !reading.as_written {
            if let Some(cause) = self.too_wide(table) {
                return Err(self.unusable(cause, !reading.skip_bad_rows));
            }
            let too_short = || self.too_short(table).filter(|_| !reading.ragged);
            let swallowing = || spans_lines.then(|| self.swallowing_rows(table, consumer))?;
            doubt = self.as_sum().or_else(too_short).or_else(swallowing);
        }
        match doubt {
            Some(cause) if consumer.check(self).is_ok() => Err(self.unusable(cause, true)),
            _ => Ok(()),
        }
    }

    /// Refuses a row in which a watched column has another text than in the first.
    #[inline]
    pub(crate) fn watch(&self, watch: &Watch, consumer: &dyn Consumer) -> Result<(), BadRow> {
        let Some(text) = self.filled(watch.slot).filter(|text| *text != watch.first) else {
            return Ok(());
        };
        let are_sides = is_among(text, SIDES_IN_SHORT) && is_among(&watch.first, SIDES_IN_SHORT);
        let is_no_name = |name: &String| {
            text.iter().all(|byte| *byte < b'A') || !could_name_instrument(name, text)
        };
        if are_sides
            || watch.undecided.as_ref().is_some_and(is_no_name)
            || consumer.check(self).is_err()
        {
            return Ok(());
        }
        let Watch { field, column, .. } = watch;
        let map = |column: &str| Remedy::Map {
            field,
            column: column.to_owned(),
        };
        let first = excerpt(&watch.first);
        let cause = format!(
            "differs from the {first} above, and no column is named {field:?}: if they are instruments, give "
        );
        let cause = Message::from(cause) + map(column) + "; if all rows are of one, " + map("none");
        Err(self.doubt(watch.slot, cause))
    }

    fn as_comment(&self) -> Option<Message> {
        (self.layout.reading.comment.is_none() && self.record.starts_with(b"#")).then(|| {
            "the row starts with `#`: if it is a comment, give "
                + Remedy::setting("comment", "#")
                + "; if it is data, "
                + Remedy::setting("comment", "none")
        })
    }

    /// Whether it has a mark of a sum that the trace's own rows lack.
    pub(crate) fn is_like_a_sum(&self) -> bool {
        self.layout.table().is_some_and(|table| {
            let marks = table.marks_of_sums(self.record);
            (marks.labelled && !table.sums.labelled) || (marks.unlabelled && !table.sums.unlabelled)
        })
    }

    fn as_sum(&self) -> Option<Message> {
        self.is_like_a_sum().then(|| {
            let row = self.excerpt();
            let cause = format!("{row} could be a sum of other rows: if so, give ");
            Message::from(cause) + Remedy::flag("drop_sums") + as_written("it is data")
        })
    }

    /// Two of the record's lines would each be a row, were quotes ordinary characters. One is no
    /// sign, since a cell of several lines may come after all that is mapped, or before.
    fn swallowing_rows(&self, table: &Table, consumer: &dyn Consumer) -> Option<Message> {
        let dialect = table.dialect.without_quotes();
        let is_row = |line: &&[u8]| {
            let mut row = Row::new(self.layout);
            (row.record, row.place) = (line, self.place);
            row.split_cells(table, dialect);
            dialect.cells(line).count() >= table.reach() && consumer.check(&row).is_ok()
        };
        let lines = || self.record.split(|byte| matches!(byte, b'\n' | b'\r'));
        lines().nth(1).and_then(|_| lines().filter(is_row).nth(1))?;
        let cause = Message::from("a quote makes one cell of lines that read as rows");
        Some(cause + no_quotes() + as_written("they are one cell"))
    }

    /// What kind of header an unreadable row is, if any.
    pub(crate) fn heading(&self) -> Option<Heading> {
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
        let has_changed = |pick: &&Pick| !same_name(cell(pick), name(pick));
        let mut changed = table.all_picks().filter(has_changed);
        if changed.clone().next().is_none() {
            return Some(Heading::Repeated)
                .filter(|_| table.all_picks().any(|pick| !name(pick).is_empty()));
        }
        let is_word = |cell: &str| {
            cell.trim_start_matches(['#', '_', '<'])
                .starts_with(char::is_alphabetic)
                && !is_among(cell.as_bytes(), MISSING)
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

    fn too_wide(&self, table: &Table) -> Option<Message> {
        let Widths { most, first, .. } = table.widths.filter(|_| self.irregular)?;
        let cells = Vec::from_iter(table.dialect.cells(self.record));
        // Where rows end in an empty cell, a split number pushes only that beyond the header.
        let is_split = |pick: &Pick| match cells.get(pick.index..pick.index + 2) {
            Some([whole, group]) => {
                let is_short = (1..=3).contains(&whole.len());
                is_short && Literal::parse(whole).is_ok() && leading_digits(group) == 3
            }
            _ => false,
        };
        let has_more = cells.len() > first.max(most) && table.dialect.delimiter == b',';
        if cells.iter().skip(most).all(|cell| cell.is_empty())
            && !(has_more && table.all_picks().any(is_split))
        {
            return None;
        }
        let model = ["header", "first row"][usize::from(table.names.is_empty())];
        let (row, mark) = (self.excerpt(), delimiter_in_words(table.dialect.delimiter));
        let mut message = Message::from(format!(
            "{row} has more cells than the {model}: if a {mark} belongs to a number or a name, put that cell in quotes"
        ));
        if let Some(shifted) = self.shifted(table, 1).filter(|_| self.number() == 1) {
            let advice = "; if each row starts with a cell that the header doesn't name, give ";
            message = message + advice + shifted;
        }
        Some(message + as_written("the extra cells are the last ones"))
    }

    fn too_short(&self, table: &Table) -> Option<Message> {
        let Widths { full, usual, .. } = table.widths.filter(|_| self.irregular)?;
        let count = table.dialect.cells(self.record).count();
        let mut message = Message::from(match count.min(full) {
            own if own == usual => return None,
            own if own < usual => {
                format!("the row has {count} cells, where others or the header have {usual}")
            }
            _ => format!("the row has {count} cells, where those above have only {usual}"),
        });
        if table.has_unquoted(usual, self.record) {
            message = message + no_quotes();
        } else if table.names.first().is_some_and(|name| name == "#") && count + 1 == usual {
            let advice = "; if the header's first cell only marks it as a comment, give ";
            message = message + advice + self.shifted(table, -1).unwrap_or_default();
        }
        let ragged = "; if a short row lacks its last cells, give " + Remedy::flag("ragged");
        Some(message + ragged + ", and if it lacks another, add that cell")
    }

    /// The mapping that moves the fields which were found by name, if there are any.
    pub(crate) fn shifted(&self, table: &Table, by: isize) -> Option<Message> {
        let mut remedies = Vec::new();
        let is_watched = |field| {
            (self.layout.watches.iter()).any(|watch| watch.slot == field)
                || (self.layout.other_clocks.iter()).any(|clock| clock.field == field)
        };
        let columns = self.layout.columns.iter();
        for column in columns.filter(|column| !is_watched(column.field)) {
            let picks = table.all_picks().filter(|pick| pick.field == column.field);
            if picks.clone().any(|pick| pick.by_name) {
                let number = |pick: &Pick| {
                    let shift = if pick.by_name { by } else { 0 };
                    Some((pick.index.checked_add_signed(shift)? + 1).to_string())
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
    pub(crate) fn likely_cause(&self) -> Option<Message> {
        let table = self.layout.table()?;
        if self.is_like_a_sum() {
            return Some("if the row is a sum, give " + Remedy::flag("drop_sums"));
        } else if let Some(comment) = self.as_comment() {
            return Some(comment);
        }
        let count = |delimiter| table.dialect.with(delimiter).cells(self.record).count();
        let own = count(table.dialect.delimiter);
        if table.widths.is_some_and(|widths| own >= widths.full) {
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
        let mut others = b",;\t| ".iter().copied().filter(plausible);
        let other = others.find(|&other| count(other) >= enough);
        other.map(if_separated_by).or_else(|| self.too_short(table))
    }
}
