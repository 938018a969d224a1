//! Cuts a stream of text at record boundaries. This is the only serial step of reading a trace,
//! so it looks at nothing but line ends and quotes.

use std::ops::Range;

use memchr::{memchr2, memchr3};

use crate::cells::{BLANKS, Dialect, closing_quote};
use crate::{Message, Remedy};

/// The longest record, in bytes.
pub(crate) const MAX_RECORD_BYTES: usize = 16 << 20;

/// What decides where a record ends.
#[derive(Clone, Copy)]
pub(crate) struct Rules<'a> {
    /// A record of nothing but these is blank.
    pub(crate) delimiters: &'a [u8],
    /// Whether a quote after any of them opens a cell, in which lines may end.
    pub(crate) quotes: bool,
    /// A record that starts with this is one line, whatever quotes it has.
    pub(crate) comment: Option<u8>,
}

impl<'a> Rules<'a> {
    /// Each line is a record.
    pub(crate) const LINES: Self = Self {
        delimiters: &[],
        quotes: false,
        comment: None,
    };

    pub(crate) fn of(dialect: &'a Dialect) -> Self {
        Self {
            delimiters: Self::delimiters(&dialect.delimiter),
            quotes: dialect.quotes,
            comment: None,
        }
    }

    /// The bytes that a delimiter stands for.
    pub(crate) fn delimiters(delimiter: &u8) -> &[u8] {
        match delimiter {
            &BLANKS => b" \t",
            _ => std::slice::from_ref(delimiter),
        }
    }

    /// Whether the byte counts beside a quote. A space that separates nothing is only padding.
    #[inline]
    fn counts(self, byte: u8) -> bool {
        byte != b' ' || self.delimiters.contains(&BLANKS)
    }
}

/// Text that has been read but not yet cut.
#[derive(Default)]
pub(crate) struct Cutter {
    text: Vec<u8>,
    at: usize,
    lines_cut: u64,
    after_carriage_return: bool,
    ended: bool,
    /// How far the scan of an unfinished record got, so that a long one is not scanned at every read.
    resume: Progress,
    /// Whether text that was cut stays, so that any record can be put back.
    pub(crate) keeps_all: bool,
}

#[derive(Clone)]
pub(crate) struct Record {
    pub(crate) bytes: Range<usize>,
    pub(crate) line: u64,
    pub(crate) spans_lines: bool,
}

pub(crate) enum Cut {
    Record(Record),
    NeedsMore,
    End,
    Broken { line: u64, fault: Fault },
}

/// Why no record can be cut, nor any after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    OpenQuote,
    TooLong,
}

impl From<Fault> for Message {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::OpenQuote => {
                Self::from("a quote opens a cell here and is not closed at the end of one; ")
                    + "if quotes are ordinary characters in this file, give "
                    + Remedy::NoQuotes
            }
            Fault::TooLong => "the row is longer than the limit of 16 MiB".into(),
        }
    }
}

/// A place in a record that no later text can put between quotes, and the line ends before it.
#[derive(Clone, Copy, Default)]
struct Progress {
    from: usize,
    inner_lines: u64,
}

enum Scan {
    /// After so many bytes, with so many line ends between quotes.
    Ends(usize, u64),
    /// The text ends first. The scan can go on from this place.
    Open(Progress),
    /// Likewise, between quotes.
    InQuotes(Progress),
    StrayQuote,
}

impl Cutter {
    /// Adds text, or marks its end if `more` is empty. Earlier records become void, unless it
    /// [keeps all](Self::keeps_all).
    pub(crate) fn feed(&mut self, more: &[u8]) {
        if !self.keeps_all {
            self.text.drain(..self.at);
            self.at = 0;
        }
        self.text.extend_from_slice(more);
        self.ended = more.is_empty();
    }

    #[inline]
    pub(crate) fn bytes(&self, record: &Record) -> &[u8] {
        &self.text[record.bytes.clone()]
    }

    pub(crate) fn uncut(&self) -> &[u8] {
        &self.text[self.at..]
    }

    /// The line on which the next record would start.
    pub(crate) fn line(&self) -> u64 {
        self.lines_cut + 1
    }

    /// Puts back a record, and all after it.
    pub(crate) fn unread(&mut self, record: &Record) {
        self.at = record.bytes.start;
        self.lines_cut = record.line - 1;
        self.after_carriage_return = false;
        self.resume = Progress::default();
    }

    /// Cuts the next record that isn't blank. After [`Cut::NeedsMore`] the rules must stay the same.
    #[inline]
    pub(crate) fn cut(&mut self, rules: Rules<'_>) -> Cut {
        loop {
            if self.after_carriage_return && self.at < self.text.len() {
                self.after_carriage_return = false;
                self.at += usize::from(self.text[self.at] == b'\n');
            }
            let line = self.line();
            let rest = &self.text[self.at..];
            if rest.is_empty() {
                return if self.ended { Cut::End } else { Cut::NeedsMore };
            }
            let quotes = rules.quotes && rules.comment != Some(rest[0]);
            let rules = Rules { quotes, ..rules };
            let broken = |fault| Cut::Broken { line, fault };
            let scanned = scan(rest, rules, self.ended, std::mem::take(&mut self.resume));
            let may_grow = !self.ended && rest.len() <= MAX_RECORD_BYTES;
            let (length, inner_lines) = match scanned {
                Scan::Ends(length, lines) if length <= MAX_RECORD_BYTES => (length, lines),
                Scan::Open(sure) | Scan::InQuotes(sure) if may_grow => {
                    self.resume = sure;
                    return Cut::NeedsMore;
                }
                Scan::InQuotes(_) | Scan::StrayQuote => return broken(Fault::OpenQuote),
                _ => return broken(Fault::TooLong),
            };
            let blank = is_blank(&rest[..length], rules);
            let bytes = self.at..self.at + length;
            self.after_carriage_return = rest.get(length) == Some(&b'\r');
            self.at += rest.len().min(length + 1);
            self.lines_cut += 1 + inner_lines;
            if !blank {
                return Cut::Record(Record {
                    bytes,
                    line,
                    spans_lines: inner_lines > 0,
                });
            }
        }
    }
}

#[inline]
fn scan(text: &[u8], rules: Rules<'_>, ended: bool, start: Progress) -> Scan {
    let (mut from, mut inner_lines) = (start.from, start.inner_lines);
    // The text to come may yet double the last cell's closing quote, or show it to be a stray.
    let mut last_opening = None;
    loop {
        let found = match rules.quotes {
            false => memchr2(b'\n', b'\r', &text[from..]),
            true => memchr3(b'\n', b'\r', b'"', &text[from..]),
        };
        let at = match found {
            Some(offset) => from + offset,
            None if ended => return Scan::Ends(text.len(), inner_lines),
            None => {
                let from = text.len();
                return Scan::Open(last_opening.unwrap_or(Progress { from, inner_lines }));
            }
        };
        if text[at] != b'"' {
            return Scan::Ends(at, inner_lines);
        }
        from = at + 1;
        let before = text[..at].iter().rfind(|&&byte| rules.counts(byte));
        if before.is_some_and(|byte| !rules.delimiters.contains(byte)) {
            continue;
        }
        let sure = *last_opening.insert(Progress {
            from: at,
            inner_lines,
        });
        let Some(length) = closing_quote(&text[from..]) else {
            return Scan::InQuotes(sure);
        };
        let lines = count_line_ends(&text[from..from + length]);
        from += length + 1;
        // Two unrelated quotes would otherwise swallow the rows between them.
        if lines > 0
            && let Some(after) = text[from..].iter().find(|&&byte| rules.counts(byte))
            && !rules.delimiters.contains(after)
            && !b"\r\n".contains(after)
        {
            return Scan::StrayQuote;
        }
        inner_lines += lines;
    }
}

fn count_line_ends(text: &[u8]) -> u64 {
    memchr::memchr2_iter(b'\n', b'\r', text)
        .filter(|&at| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n'))
        .count() as u64
}

#[inline]
fn is_blank(record: &[u8], rules: Rules<'_>) -> bool {
    let (delimiters, quotes) = (rules.delimiters, rules.quotes);
    // Most records start with a letter or a digit, which settles it unless that is a delimiter.
    if matches!((record.first(), delimiters), (Some(first), [only]) if first.is_ascii_alphanumeric() && first != only)
    {
        return false;
    }
    let filler =
        |byte: &u8| byte.is_ascii_whitespace() || *byte == b'"' || delimiters.contains(byte);
    let only_empty_cells = |&delimiter: &u8| {
        let mut cells = Dialect { delimiter, quotes }.cells(record);
        cells.all(|cell| cell.is_empty())
    };
    record.iter().all(filler)
        && (record.trim_ascii().is_empty() || delimiters.iter().any(only_empty_cells))
}
