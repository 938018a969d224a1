//! Where a trace keeps each field.

use super::cells::Dialect;
use super::cutter::Rules;
use super::json::Member;
use super::time::TimeSyntax;

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(super) file: String,
    pub(super) format: Format,
    pub(super) columns: Vec<Column>,
    pub(super) times: TimeSyntax,
    pub(super) decimal_comma: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Format {
    Delimited(Table),
    JsonLines(Vec<Member>),
}

/// A field that the trace has, or in JSON Lines may have.
#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) field: usize,
    pub(super) field_name: &'static str,
    /// How messages name the column.
    pub(super) label: String,
    pub(super) optional: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Table {
    pub(super) dialect: Dialect,
    /// The header's cells, if there is one.
    pub(super) names: Vec<String>,
    /// The fields that take one cell each, in the order of the file.
    pub(super) picks: Vec<Pick>,
    /// The fields that join several.
    pub(super) joins: Vec<Vec<Pick>>,
    /// How many cells a row should have, if that is known.
    pub(super) width: Option<usize>,
    /// Whether a row with fewer may have lost a cell from elsewhere than its end.
    pub(super) fewer_may_shift: bool,
}

/// A cell that a field takes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pick {
    pub(super) field: usize,
    pub(super) index: usize,
    /// Whether the header decided the index, and not the user.
    pub(super) by_name: bool,
}

impl Table {
    pub(super) fn all_picks(&self) -> impl Iterator<Item = &Pick> + Clone {
        self.picks.iter().chain(self.joins.iter().flatten())
    }

    /// How many cells a row must have to hold every field.
    pub(super) fn reach(&self) -> usize {
        (self
            .all_picks()
            .map(|pick| pick.index.saturating_add(1))
            .max())
        .unwrap_or(0)
    }
}

impl Layout {
    pub(crate) fn file(&self) -> &str {
        &self.file
    }

    pub(super) fn table(&self) -> Option<&Table> {
        match &self.format {
            Format::Delimited(table) => Some(table),
            Format::JsonLines(_) => None,
        }
    }

    pub(super) fn column(&self, field: usize) -> Option<&Column> {
        self.columns.iter().find(|column| column.field == field)
    }

    pub(super) fn may_lack(&self, field: usize) -> bool {
        self.column(field).is_none_or(|column| column.optional)
    }

    pub(super) fn rules(&self) -> Rules<'_> {
        (self.table()).map_or(Rules::LINES, |table| Rules::of(&table.dialect))
    }
}

pub(super) fn same_name(a: &str, b: &str) -> bool {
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
