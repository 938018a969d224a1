//! The quoting rules of delimited text.
//!
//! The serial cutter and the parallel splitter must agree on every quote, so both use these.

use std::borrow::Cow;

use memchr::{memchr, memchr2};

/// As a delimiter, it stands for any run of spaces and tabs.
pub(super) const BLANKS: u8 = b' ';
/// Stands for the delimiter of a file with one column, in which a comma is part of the cell.
pub(super) const NO_DELIMITER: u8 = b'\n';

/// How a record falls into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub(super) delimiter: u8,
    /// Whether a quote at the start of a cell opens it.
    pub(super) quotes: bool,
}

impl Dialect {
    #[inline]
    pub(super) fn cells(self, record: &[u8]) -> Cells<'_> {
        Cells {
            rest: Some(record),
            dialect: self,
            quoted_delimiter: false,
        }
    }

    /// The cells as the names of a header. Files that were joined keep their byte order marks.
    pub(super) fn names(self, record: &[u8]) -> Vec<String> {
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        let name = |cell: Cow<'_, [u8]>| String::from_utf8_lossy(&cell).into_owned();
        self.cells(record).map(name).collect()
    }

    pub(super) fn with(self, delimiter: u8) -> Self {
        Self { delimiter, ..self }
    }

    pub(super) fn without_quotes(self) -> Self {
        Self {
            quotes: false,
            ..self
        }
    }
}

/// The position of the quote that closes a cell whose content starts `text`.
pub(super) fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut from = 0;
    loop {
        let quote = from + memchr(b'"', &text[from..])?;
        if text.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        from = quote + 2;
    }
}

#[inline]
fn skip_spaces(text: &[u8]) -> &[u8] {
    &text[text.iter().take_while(|&&byte| byte == b' ').count()..]
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// The top bit of each byte of `word` that equals `byte`. Cells are too short to repay setting up
/// a vector search, and so are searched eight bytes at a time.
#[inline(always)]
fn matches_in(word: [u8; 8], byte: u8) -> u64 {
    const LOW_BITS: u64 = u64::from_le_bytes([0x7f; 8]);
    let differences = u64::from_le_bytes(word) ^ u64::from_le_bytes([byte; 8]);
    // The sum carries into a byte's top bit, and no further, unless its low bits are all 0.
    !(((differences & LOW_BITS) + LOW_BITS) | differences | LOW_BITS)
}

#[inline(always)]
fn find(text: &[u8], byte: u8) -> Option<usize> {
    let mut rest = text;
    while let Some((word, after)) = rest.split_first_chunk() {
        match matches_in(*word, byte) {
            0 => rest = after,
            found => return Some(text.len() - rest.len() + found.trailing_zeros() as usize / 8),
        }
    }
    Some(text.len() - rest.len() + rest.iter().position(|&other| other == byte)?)
}

#[inline(always)]
fn occurrences(text: &[u8], byte: u8) -> usize {
    let (words, rest) = text.as_chunks();
    // Multiplying adds up the eight bytes in the highest.
    let in_word = |word: &[u8; 8]| {
        (matches_in(*word, byte) >> 7).wrapping_mul(u64::from_le_bytes([1; 8])) >> 56
    };
    words.iter().map(in_word).sum::<u64>() as usize
        + rest.iter().filter(|&&other| other == byte).count()
}

/// The cells of one record, unquoted and trimmed.
pub(super) struct Cells<'a> {
    rest: Option<&'a [u8]>,
    dialect: Dialect,
    /// Whether a cell so far had the delimiter between its quotes.
    pub(super) quoted_delimiter: bool,
}

impl<'a> Cells<'a> {
    /// Whether any cell after the next `count` has text.
    #[inline(always)]
    pub(super) fn has_text_after(&mut self, count: usize) -> bool {
        let Some(mut rest) = self.rest else {
            return false;
        };
        let delimiter = self.dialect.delimiter;
        while let [before @ .., last] = rest
            && *last == delimiter
        {
            rest = before;
        }
        // Quotes can only make the cells fewer, so most rows need no splitting.
        (delimiter == BLANKS || occurrences(rest, delimiter) >= count)
            && self.splits_into_text_after(count)
    }

    #[inline(never)]
    fn splits_into_text_after(&mut self, count: usize) -> bool {
        self.skip(count).any(|cell| !cell.is_empty())
    }

    /// Passes over so many cells.
    #[inline(always)]
    pub(super) fn pass(&mut self, count: usize) {
        for _ in 0..count {
            if self.next_unquoted().is_none() && self.next().is_none() {
                return;
            }
        }
    }

    /// Takes the next cell, unless it is quoted.
    #[inline(always)]
    pub(super) fn next_unquoted(&mut self) -> Option<&'a [u8]> {
        let text = self.start()?;
        let quoted = self.dialect.quotes && text.first() == Some(&b'"');
        if quoted {
            return None;
        }
        Some(self.take(text, 0).trim_ascii())
    }

    /// Takes the text up to the first delimiter at or after `from`.
    #[inline(always)]
    fn take(&mut self, text: &'a [u8], from: usize) -> &'a [u8] {
        let length = match self.dialect.delimiter {
            BLANKS => text[from..].iter().position(is_blank),
            delimiter => find(&text[from..], delimiter),
        };
        self.rest = length.map(|length| &text[from + length + 1..]);
        &text[..length.map_or(text.len(), |length| from + length)]
    }

    fn take_quoted(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(length) = closing_quote(&text[1..]) else {
            return self.take(text, 0).trim_ascii().into();
        };
        let cell = self.take(text, length + 2).trim_ascii();
        let content = &text[1..=length];
        let special = memchr2(b'"', self.dialect.delimiter, content).is_some();
        self.quoted_delimiter |= special && content.contains(&self.dialect.delimiter);
        if cell.len() > length + 2 {
            // Text goes on after the quotes, so they were part of it.
            return cell.into();
        }
        let content = content.trim_ascii();
        if !special || !content.contains(&b'"') {
            return content.into();
        }
        let mut second_of_pair = true;
        let unescaped = content.iter().copied().filter(|&byte| {
            second_of_pair ^= byte == b'"';
            byte != b'"' || second_of_pair
        });
        unescaped.collect::<Vec<_>>().into()
    }

    /// The text from the next cell's first character on.
    #[inline(always)]
    fn start(&self) -> Option<&'a [u8]> {
        let rest = self.rest?;
        match self.dialect.delimiter {
            BLANKS => Some(&rest[rest.iter().position(|byte| !is_blank(byte))?..]),
            _ => Some(skip_spaces(rest)),
        }
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cow<'a, [u8]>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        match self.next_unquoted() {
            Some(cell) => Some(cell.into()),
            None => self.start().map(|text| self.take_quoted(text)),
        }
    }

    #[inline]
    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.pass(skipped);
        self.next()
    }
}
