//! Where a trace keeps each field.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::time::TimeSyntax;

/// Stands for the delimiter of a file with one column, in which a comma is part of the cell.
pub(super) const NO_DELIMITER: u8 = b'\n';

#[derive(Clone, Copy, Debug)]
pub(super) enum Format {
    Delimited(u8),
    JsonLines,
}

#[derive(Clone, Debug)]
pub(super) struct Column {
    pub(super) field: usize,
    pub(super) index: usize,
    /// How messages name the column; in JSON Lines, the member's name.
    pub(super) label: String,
    pub(super) optional: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(super) file: String,
    pub(super) format: Format,
    /// In the order of the file.
    pub(super) columns: Vec<Column>,
    pub(super) times: TimeSyntax,
    pub(super) decimal_comma: bool,
    /// The header's width, if commas separate the cells. A number's own comma makes a row wider.
    pub(super) comma_width: Option<usize>,
    /// The first line of such a row, or `u64::MAX`. Relaxed: it is read once parsing has ended.
    pub(super) first_wide_line: Arc<AtomicU64>,
}

impl Layout {
    pub(crate) fn first_wide_line(&self) -> Option<u64> {
        Some(self.first_wide_line.load(Relaxed)).filter(|&line| line != u64::MAX)
    }

    pub(super) fn note_wide_line(&self, line: u64) {
        if line < self.first_wide_line.load(Relaxed) {
            self.first_wide_line.fetch_min(line, Relaxed);
        }
    }

    pub(super) fn may_lack(&self, field: usize) -> bool {
        self.columns
            .iter()
            .all(|column| column.field != field || column.optional)
    }

    pub(super) fn delimiters(&self) -> &[u8] {
        match &self.format {
            Format::Delimited(delimiter) => std::slice::from_ref(delimiter),
            Format::JsonLines => &[],
        }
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
