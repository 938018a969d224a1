//! Cuts a stream of text at record boundaries. This is the only serial step of reading a trace,
//! so it looks at nothing but line ends and quotes.

use std::ops::Range;

use memchr::{memchr2, memchr3};

use super::cells::{Cells, closing_quote, skip_spaces};

/// The longest record, in bytes.
pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;

/// Text that has been read but not yet cut.
#[derive(Default)]
pub(super) struct Cutter {
    text: Vec<u8>,
    at: usize,
    lines_cut: u64,
    after_carriage_return: bool,
    ended: bool,
}

pub(super) enum Cut {
    Record { bytes: Range<usize>, line: u64 },
    NeedsMore,
    End,
    Broken { line: u64, cause: &'static str },
}

enum Scan {
    Ends { length: usize, inner_lines: u64 },
    Open { in_quotes: bool },
    StrayQuote,
}

impl Cutter {
    /// Adds text, or marks its end if `more` is empty. Earlier ranges become void.
    pub(super) fn feed(&mut self, more: &[u8]) {
        self.text.drain(..self.at);
        self.at = 0;
        self.text.extend_from_slice(more);
        self.ended = more.is_empty();
    }

    pub(super) fn bytes(&self, range: Range<usize>) -> &[u8] {
        &self.text[range]
    }

    /// The line on which the next record would start.
    pub(super) fn line(&self) -> u64 {
        self.lines_cut + 1
    }

    /// Puts back the record that was cut last.
    pub(super) fn unread(&mut self, bytes: Range<usize>, line: u64) {
        self.at = bytes.start;
        self.lines_cut = line - 1;
        self.after_carriage_return = false;
    }

    /// Cuts the next record that isn't blank. A quote opens a cell after any of `delimiters`;
    /// with none, records are plain lines.
    #[inline]
    pub(super) fn cut(&mut self, delimiters: &[u8]) -> Cut {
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
            let broken = |cause| Cut::Broken { line, cause };
            let (length, inner_lines) = match scan(rest, delimiters, self.ended) {
                Scan::Ends {
                    length,
                    inner_lines,
                } if length <= MAX_RECORD_BYTES => (length, inner_lines),
                Scan::Open { .. } if !self.ended && rest.len() <= MAX_RECORD_BYTES => {
                    return Cut::NeedsMore;
                }
                Scan::Open { in_quotes: true } | Scan::StrayQuote => {
                    return broken("a quote opens a cell here and is not closed at the end of one");
                }
                _ => return broken("the row is longer than the limit of 16 MiB"),
            };
            let blank = is_blank(&rest[..length], delimiters);
            let bytes = self.at..self.at + length;
            self.after_carriage_return = rest.get(length) == Some(&b'\r');
            self.at += rest.len().min(length + 1);
            self.lines_cut += 1 + inner_lines;
            if !blank {
                return Cut::Record { bytes, line };
            }
        }
    }
}

#[inline]
fn scan(text: &[u8], delimiters: &[u8], ended: bool) -> Scan {
    let mut from = 0;
    let mut inner_lines = 0;
    loop {
        let found = match delimiters {
            [] => memchr2(b'\n', b'\r', &text[from..]),
            _ => memchr3(b'\n', b'\r', b'"', &text[from..]),
        };
        let at = match found {
            Some(offset) => from + offset,
            None if ended => {
                return Scan::Ends {
                    length: text.len(),
                    inner_lines,
                };
            }
            None => return Scan::Open { in_quotes: false },
        };
        if text[at] != b'"' {
            return Scan::Ends {
                length: at,
                inner_lines,
            };
        }
        from = at + 1;
        let before = text[..at].iter().rfind(|&&byte| byte != b' ');
        if before.is_some_and(|byte| !delimiters.contains(byte)) {
            continue;
        }
        let Some(length) = closing_quote(&text[from..]) else {
            return Scan::Open { in_quotes: true };
        };
        let lines = count_line_ends(&text[from..from + length]);
        from += length + 1;
        // Two unrelated quotes would otherwise swallow the rows between them.
        let after = skip_spaces(&text[from..]).first();
        if lines > 0
            && after.is_some_and(|byte| !delimiters.contains(byte) && !b"\r\n".contains(byte))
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
fn is_blank(record: &[u8], delimiters: &[u8]) -> bool {
    let filler =
        |byte: &u8| byte.is_ascii_whitespace() || *byte == b'"' || delimiters.contains(byte);
    record.iter().all(filler)
        && (record.trim_ascii().is_empty()
            || delimiters
                .iter()
                .any(|&delimiter| Cells::new(record, delimiter).all(|cell| cell.is_empty())))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn records(text: &str, piece: usize) -> Vec<(u64, String)> {
        let mut pieces = text.as_bytes().chunks(piece);
        let mut cutter = Cutter::default();
        let mut records = Vec::new();
        loop {
            match cutter.cut(b",") {
                Cut::Record { bytes, line } => {
                    let cells = Cells::new(cutter.bytes(bytes), b',');
                    let cells: Vec<_> = cells
                        .map(|cell| String::from_utf8(cell.into()).unwrap())
                        .collect();
                    records.push((line, cells.join("|")));
                }
                Cut::NeedsMore => cutter.feed(pieces.next().unwrap_or_default()),
                Cut::End => return records,
                Cut::Broken { line, .. } => {
                    records.push((line, "broken".to_owned()));
                    return records;
                }
            }
        }
    }

    #[test]
    fn records_do_not_depend_on_where_reads_end() {
        let text =
            "a,b\r\n\r\n \"x\r\ny\" , \"say \"\"hi\"\"\"\r,\"\",\n5\" disk,\"a\" b\n\",\"\nlast";
        let expected = [
            (1, "a|b"),
            (3, "x\r\ny|say \"hi\""),
            (6, "5\" disk|\"a\" b"),
            (7, ","),
            (8, "last"),
        ]
        .map(|(line, cells)| (line, cells.to_owned()));
        for piece in 1..=text.len() {
            assert_eq!(records(text, piece), expected, "reads of {piece}");
        }
    }

    #[test]
    fn a_stray_quote_swallows_no_rows() {
        for text in ["a\nb,\"c\nd,e\n", "a\nb,\"c\nd,\"e\nf\n"] {
            for piece in 1..=text.len() {
                assert_eq!(
                    records(text, piece),
                    [(1, "a".into()), (2, "broken".into())]
                );
            }
        }
    }
}
