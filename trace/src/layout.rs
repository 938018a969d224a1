//! Where a trace keeps each field.

use crate::Reading;
use crate::cells::Dialect;
use crate::clock::Clock;
use crate::cutter::Rules;
use crate::doubts::{Sums, Watch};
use crate::error::{Origin, excerpt};
use crate::json::{self, Member};
use crate::time::TimeSyntax;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) origin: Origin,
    pub(crate) reading: Reading,
    pub(crate) format: Format,
    pub(crate) columns: Vec<Column>,
    /// How many cells a [`Row`](crate::Row) has room for: the fields', and then those that are watched.
    pub(crate) slots: usize,
    pub(crate) times: TimeSyntax,
    /// As stated, or as the survey found it.
    pub(crate) decimal_mark: Option<u8>,
    /// Until the survey is over, a cell is readable if it is so in any way.
    pub(crate) surveying: bool,
    pub(crate) watches: Vec<Watch>,
    /// Where no column is the time, more that could be, beside the one that is watched in its place.
    pub(crate) other_clocks: Vec<Clock>,
}

#[derive(Clone, Debug)]
pub(crate) enum Format {
    Delimited(Table),
    JsonLines(Vec<Member>),
}

/// A field that the trace has, or in JSON Lines may have.
#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub(crate) field: usize,
    pub(crate) field_name: &'static str,
    /// How messages name the column.
    pub(crate) label: String,
    pub(crate) optional: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    pub(crate) dialect: Dialect,
    /// The header's cells, if there is one.
    pub(crate) names: Vec<String>,
    /// The fields that take one cell each, in the order of the file.
    pub(crate) picks: Vec<Pick>,
    /// The fields that join several.
    pub(crate) joins: Vec<Vec<Pick>>,
    /// The header as it is written, which may stand again where files were joined.
    pub(crate) header: Vec<u8>,
    pub(crate) comment: Option<u8>,
    /// Known unless the cells of a log are between any number of blanks.
    pub(crate) widths: Option<Widths>,
    pub(crate) sums: Sums,
}

/// How many cells rows have.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Widths {
    /// The most that may have text.
    pub(crate) most: usize,
    /// A row with so many lacks none.
    pub(crate) full: usize,
    /// Of this trace's rows, up to `full`.
    pub(crate) usual: usize,
    /// Of its first row, empty ones at the end included.
    pub(crate) first: usize,
}

impl Widths {
    pub(crate) fn all(cells: usize) -> Self {
        Self {
            most: cells,
            full: cells,
            usual: cells,
            first: cells,
        }
    }
}

/// A column that no field takes, and its cell in some row.
pub(crate) struct Unused {
    pub(crate) index: usize,
    /// Empty if there is no header.
    pub(crate) name: String,
    pub(crate) text: Vec<u8>,
}

/// A cell that a field takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pick {
    pub(crate) field: usize,
    pub(crate) index: usize,
    /// Whether the header decided the index, and not the user.
    pub(crate) by_name: bool,
}

impl Table {
    pub(crate) fn all_picks(&self) -> impl Iterator<Item = &Pick> + Clone {
        self.picks.iter().chain(self.joins.iter().flatten())
    }

    /// How messages name a column.
    pub(crate) fn label(&self, pick: &Pick) -> String {
        let name = |name: &String| format!(" ({})", excerpt(name.as_bytes()).trim_matches('"'));
        let name = self.names.get(pick.index).map(name).unwrap_or_default();
        format!("{}{name}", pick.index + 1)
    }

    /// How many cells a row must have to hold every field.
    pub(crate) fn reach(&self) -> usize {
        let ends = self.all_picks().map(|pick| pick.index.saturating_add(1));
        ends.max().unwrap_or(0)
    }
}

impl Layout {
    pub(crate) fn table(&self) -> Option<&Table> {
        match &self.format {
            Format::Delimited(table) => Some(table),
            Format::JsonLines(_) => None,
        }
    }

    pub(crate) fn column(&self, field: usize) -> Option<&Column> {
        self.columns.iter().find(|column| column.field == field)
    }

    pub(crate) fn may_lack(&self, field: usize) -> bool {
        self.column(field).is_none_or(|column| column.optional)
    }

    pub(crate) fn table_mut(&mut self) -> Option<&mut Table> {
        match &mut self.format {
            Format::Delimited(table) => Some(table),
            Format::JsonLines(_) => None,
        }
    }

    pub(crate) fn rules(&self) -> Rules<'_> {
        self.table().map_or(Rules::LINES, |table| Rules {
            comment: table.comment,
            ..Rules::of(&table.dialect)
        })
    }

    pub(crate) fn unused(&self, record: &[u8]) -> Vec<Unused> {
        let unused = |(index, (name, text))| Unused { index, name, text };
        match &self.format {
            Format::Delimited(table) => {
                let names = (table.names.iter().cloned()).chain(std::iter::repeat(String::new()));
                let cells = names.zip(table.dialect.cells(record).map(Vec::from));
                let is_free =
                    |cell: &Unused| table.all_picks().all(|pick| pick.index != cell.index);
                cells.enumerate().map(unused).filter(is_free).collect()
            }
            Format::JsonLines(members) => {
                let is_free = |cell: &Unused| !members.iter().any(|used| used.is_named(&cell.name));
                let cells = json::plain_members(record).into_iter();
                cells.enumerate().map(unused).filter(is_free).collect()
            }
        }
    }

    /// Whether another field takes this one's column.
    pub(crate) fn shares_its_column(&self, field: usize) -> bool {
        let label = self.column(field).map(|own| &own.label);
        (self.columns.iter()).any(|other| {
            other.field != field && label.is_some_and(|own| same_name(own, &other.label))
        })
    }

    /// Makes a field take no column.
    pub(crate) fn detach(&mut self, field: usize) {
        self.columns.retain(|column| column.field != field);
        match &mut self.format {
            Format::Delimited(table) => table.picks.retain(|pick| pick.field != field),
            Format::JsonLines(members) => members.retain(|member| member.field != field),
        }
    }

    /// Makes a slot take this column, before any cell that it takes already.
    pub(crate) fn attach(&mut self, field: usize, field_name: &'static str, column: &Unused) {
        let mut label = column.name.clone();
        match &mut self.format {
            Format::Delimited(table) => {
                let pick = Pick {
                    field,
                    index: column.index,
                    by_name: true,
                };
                label = table.label(&pick);
                match table.picks.iter().position(|other| other.field == field) {
                    Some(at) => table.joins.push(vec![pick, table.picks.remove(at)]),
                    None => table.picks.push(pick),
                }
                table.picks.sort_by_key(|pick| pick.index);
            }
            Format::JsonLines(members) => {
                let at = members.iter().position(|member| member.field == field);
                members.insert(at.unwrap_or(0), Member::new(field, &column.name, b""));
            }
        }
        self.slots = self.slots.max(field + 1);
        match self.columns.iter_mut().find(|known| known.field == field) {
            Some(known) => known.label = format!("{label} + {}", known.label),
            None => self.columns.push(Column {
                field,
                field_name,
                label,
                optional: true,
            }),
        }
    }
}

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    fn folded(name: &str) -> impl Iterator<Item = char> {
        name.chars().flat_map(char::to_lowercase)
    }
    let (a, b) = (a.trim(), b.trim());
    if a.is_ascii() && b.is_ascii() {
        a.eq_ignore_ascii_case(b)
    } else {
        use unicode_normalization::UnicodeNormalization;
        folded(a).nfc().eq(folded(b).nfc())
    }
}
