//! The quoting rules of delimited text.
//!
//! The serial cutter and the parallel splitter must agree on every quote, so both use these.

use std::borrow::Cow;

use memchr::memchr;

/// As a delimiter, it stands for any run of spaces and tabs.
pub(crate) const BLANKS: u8 = b' ';
/// Stands for the delimiter of a file with one column, in which a comma is part of the cell.
pub(crate) const NO_DELIMITER: u8 = b'\n';

/// How a record falls into cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub(crate) delimiter: u8,
    /// Whether a quote at the start of a cell opens it.
    pub(crate) quotes: bool,
}

impl Dialect {
    #[inline]
    pub(crate) fn cells(self, record: &[u8]) -> Cells<'_> {
        Cells {
            rest: Some(record),
            dialect: self,
            taken: 0,
        }
    }

    /// The cells as the names of a header. Files that were joined keep their byte order marks.
    pub(crate) fn names(self, record: &[u8]) -> Vec<String> {
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record);
        let name = |cell: Cow<'_, [u8]>| String::from_utf8_lossy(&cell).into_owned();
        self.cells(record).map(name).collect()
    }

    pub(crate) fn with(self, delimiter: u8) -> Self {
        Self { delimiter, ..self }
    }

    pub(crate) fn without_quotes(self) -> Self {
        Self {
            quotes: false,
            ..self
        }
    }
}

/// The position of the quote that closes a cell whose content starts `text`.
pub(crate) fn closing_quote(text: &[u8]) -> Option<usize> {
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
pub(crate) struct Cells<'a> {
    rest: Option<&'a [u8]>,
    dialect: Dialect,
    taken: usize,
}

impl<'a> Cells<'a> {
    /// How many cells the record has, and how many there are at most up to the last with text.
    #[inline(always)]
    pub(crate) fn widths(&mut self) -> (usize, usize) {
        let Some(rest) = self.rest else {
            return (self.taken, self.taken);
        };
        let delimiter = self.dialect.delimiter;
        let count = match delimiter == BLANKS || occurrences(rest, b'"') > 0 {
            true => self.count_slowly(),
            false => self.taken + occurrences(rest, delimiter) + 1,
        };
        let ending = rest.iter().rev().take_while(|&&byte| byte == delimiter);
        match ending.count() {
            _ if delimiter == BLANKS => (count, count),
            empty => (count, count - empty - usize::from(empty == rest.len())),
        }
    }

    #[inline(never)]
    fn count_slowly(&mut self) -> usize {
        self.for_each(drop);
        self.taken
    }

    /// Passes over so many cells.
    #[inline(always)]
    pub(crate) fn pass(&mut self, count: usize) {
        for _ in 0..count {
            if self.next_unquoted().is_none() && self.next().is_none() {
                return;
            }
        }
    }

    /// Takes the next cell, unless it is quoted.
    #[inline(always)]
    pub(crate) fn next_unquoted(&mut self) -> Option<&'a [u8]> {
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
        self.taken += 1;
        self.rest = length.map(|length| &text[from + length + 1..]);
        &text[..length.map_or(text.len(), |length| from + length)]
    }

    fn take_quoted(&mut self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(length) = closing_quote(&text[1..]) else {
            return self.take(text, 0).trim_ascii().into();
        };
        let cell = self.take(text, length + 2).trim_ascii();
        let content = &text[1..=length];
        if cell.len() > length + 2 {
            // Text goes on after the quotes, so they were part of it.
            return cell.into();
        }
        let content = content.trim_ascii();
        if !content.contains(&b'"') {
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
