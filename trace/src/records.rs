//! A run of rows, still as text.

use std::sync::Arc;

use crate::parser::Parser;
use crate::{BadRow, Refusal, Row};

/// A run ends after the record that takes it past this size.
const RUN_BYTES: usize = 1 << 20;

/// Where a row stands in its file.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    /// Among the data rows, from 1.
    pub(crate) row: u64,
    pub(crate) line: u64,
}

/// Some rows of a trace, which any thread can parse. A [`Reader`](crate::Reader) fills it.
#[derive(Default)]
pub struct Records {
    pub(crate) text: Vec<u8>,
    spans: Vec<Span>,
    /// The rows that have a line end between quotes.
    pub(crate) of_several_lines: Vec<u64>,
    /// Set while the rows are still to be parsed.
    pub(crate) parser: Option<Arc<Parser>>,
    /// Whether they have been through the tally already, and so are all usable.
    pub(crate) tallied: bool,
}

struct Span {
    end: usize,
    place: Place,
    clock_ns: u64,
}

impl Records {
    pub(crate) fn clear(&mut self) {
        self.text.clear();
        self.spans.clear();
        self.of_several_lines.clear();
        (self.parser, self.tallied) = (None, false);
    }

    #[inline]
    pub(crate) fn push(&mut self, text: &[u8], place: Place, clock_ns: u64) {
        self.text.extend_from_slice(text);
        let end = self.text.len();
        self.spans.push(Span {
            end,
            place,
            clock_ns,
        });
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(crate) fn has_room(&self, most: usize) -> bool {
        self.len() < most && self.text.len() < RUN_BYTES
    }

    /// A record's text, place and clock.
    #[inline]
    pub(crate) fn get(&self, at: usize) -> (&[u8], Place, u64) {
        let start = at.checked_sub(1).map_or(0, |before| self.spans[before].end);
        let span = &self.spans[at];
        (&self.text[start..span.end], span.place, span.clock_ns)
    }

    /// About how much memory it holds.
    pub fn size_in_bytes(&self) -> usize {
        self.text.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    /// Gives each usable row to `take`, once. After a refusal, what was taken from its row on is void.
    pub fn parse(
        &mut self,
        take: &mut dyn FnMut(&Row<'_>) -> Result<(), BadRow>,
    ) -> Result<(), Refusal> {
        (self.parser.take()).map_or(Ok(()), |parser| parser.parse(self, take))
    }
}
