//! One line of CSV output.

use std::fmt::Display;
use std::io::Write;

use crate::trace::write_fixed;

/// A line of output, written a cell at a time.
pub struct Line<'a> {
    out: &'a mut Vec<u8>,
    cells: usize,
}

impl<'a> Line<'a> {
    #[inline]
    pub(crate) fn append(out: &'a mut Vec<u8>, write: impl FnOnce(&mut Self)) {
        let mut line = Self { out, cells: 0 };
        write(&mut line);
        line.out.push(b'\n');
    }

    #[inline]
    fn cell(&mut self) -> &mut Vec<u8> {
        if self.cells > 0 {
            self.out.push(b',');
        }
        self.cells += 1;
        self.out
    }

    /// A whole number.
    #[inline]
    pub fn count(&mut self, count: u64) -> &mut Self {
        self.cell()
            .extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        self
    }

    /// `true` or `false`.
    #[inline]
    pub fn flag(&mut self, flag: bool) -> &mut Self {
        self.cell()
            .extend_from_slice(if flag { b"true" } else { b"false" });
        self
    }

    /// `units` × 10^-`scale`, with `scale` decimal places.
    #[inline]
    pub fn units(&mut self, units: u128, scale: u32) -> &mut Self {
        let mut digits = itoa::Buffer::new();
        write_fixed(self.cell(), digits.format(units), scale as usize);
        self
    }

    /// A number, a time or anything else that displays without commas, quotes and line ends.
    pub fn plain(&mut self, value: impl Display) -> &mut Self {
        write!(self.cell(), "{value}").expect("writing to memory cannot fail");
        self
    }

    /// Any text, quoted if need be. A spreadsheet formula gets an apostrophe before it.
    #[inline]
    pub fn text(&mut self, text: &str) -> &mut Self {
        let guard = if is_formula(text) { "'" } else { "" };
        let out = self.cell();
        let needs_quotes = |byte| matches!(byte, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t');
        if text.bytes().any(needs_quotes) {
            out.extend(format!("\"{guard}{}\"", text.replace('"', "\"\"")).bytes());
        } else {
            out.extend_from_slice(guard.as_bytes());
            out.extend_from_slice(text.as_bytes());
        }
        self
    }
}

/// Scripts join on keys, so `-5`, `+4930123` and `@ada`, which can call nothing, stay as they are.
#[inline]
fn is_formula(text: &str) -> bool {
    text.starts_with('=') || (text.starts_with(['+', '-', '@']) && text.contains(['(', '|', '!']))
}
