//! A run of records, and the reading of its rows.

use super::cutter::Record;
use super::findings::Findings;
use super::layout::Layout;
use super::misfit::{Heading, Misfit};
use super::row::{BadRow, Row};
use super::{Message, Remedy, TraceError};

/// Consecutive data rows, still as text.
#[derive(Default)]
pub(crate) struct Records {
    text: Vec<u8>,
    spans: Vec<Span>,
    /// Which of them have a line end between quotes.
    of_several_lines: Vec<usize>,
    rows_before: u64,
}

struct Span {
    end: usize,
    line: u64,
}

/// How to treat the rows of a run.
pub(crate) struct Reading<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) skip_bad_rows: bool,
    /// Whether a row is valid data.
    pub(crate) is_data: &'a dyn Fn(&Row<'_>) -> bool,
}

impl Records {
    pub(super) fn restart(&mut self, rows_before: u64) {
        self.text.clear();
        self.spans.clear();
        self.of_several_lines.clear();
        self.rows_before = rows_before;
    }

    #[inline]
    pub(super) fn push(&mut self, text: &[u8], record: &Record) {
        if record.spans_lines {
            self.of_several_lines.push(self.spans.len());
        }
        self.text.extend_from_slice(text);
        self.spans.push(Span {
            end: self.text.len(),
            line: record.line,
        });
    }

    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len()
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        self.text.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    pub(crate) fn rows_before(&self) -> u64 {
        self.rows_before
    }

    fn text(&self, at: usize) -> &[u8] {
        let start = at.checked_sub(1).map_or(0, |before| self.spans[before].end);
        &self.text[start..self.spans[at].end]
    }

    fn row<'a>(&'a self, at: usize, layout: &'a Layout) -> Row<'a> {
        Row::new(
            layout,
            self.text(at),
            self.rows_before + at as u64 + 1,
            self.spans[at].line,
        )
    }

    /// Splits each record into cells and hands it on, up to the first bad row unless those are
    /// skipped.
    #[inline]
    pub(crate) fn read(
        &self,
        reading: &Reading<'_>,
        mut visit: impl FnMut(&Row<'_>) -> Result<(), BadRow>,
    ) -> Result<Findings, TraceError> {
        let mut findings = Findings::default();
        let mut last_used = None;
        let mut start = 0;
        let mut row = Row::new(reading.layout, &[], self.rows_before, 0);
        for (at, span) in self.spans.iter().enumerate() {
            row.advance(&self.text[start..span.end], span.line);
            start = span.end;
            match row.split().and_then(|()| visit(&row)) {
                Ok(()) => last_used = Some(at),
                Err(BadRow(error)) => {
                    reading.leave_out(&row, *error, &mut findings)?;
                    // Only a run's first bad row can come to be reported.
                    row.explains = false;
                }
            }
            if let Some(misfit) = row.misfit {
                findings.note(misfit, &row);
            }
        }
        self.look_over(reading, last_used, &mut findings);
        Ok(findings)
    }

    /// The checks that only a few rows of a run need.
    fn look_over(&self, reading: &Reading<'_>, last_used: Option<usize>, findings: &mut Findings) {
        let row = |at| self.row(at, reading.layout);
        let mut quoted = self.of_several_lines.iter().map(|&at| row(at));
        if let Some(row) = quoted.find(|row| row.swallows_rows(reading.is_data)) {
            findings.note(Misfit::QuotedRows, &row);
        }
        let is_total =
            |at| (reading.layout.table()).is_some_and(|table| table.is_like_a_total(self.text(at)));
        findings.starts_like_a_total = self.rows_before == 0 && self.len() > 0 && is_total(0);
        findings.last_used = last_used.map(|at| is_total(at).then(|| Box::new(row(at).sighting())));
    }
}

impl Reading<'_> {
    /// Counts a bad row as skipped, or else gives the error that ends the run.
    #[cold]
    fn leave_out(
        &self,
        row: &Row<'_>,
        error: TraceError,
        findings: &mut Findings,
    ) -> Result<(), TraceError> {
        let whole_row = |cause: String| TraceError::new(&self.layout.file, Some(row.line), cause);
        let error = match row.heading() {
            // Skipping it would read every row below from the wrong columns.
            Some(Heading::Moved) => {
                return Err(whole_row(format!(
                    "{} is a second header, with the columns in other places: split the file here, or put its parts' columns in one order",
                    row.excerpt()
                )));
            }
            Some(Heading::Repeated) => whole_row("the header stands here again".to_owned()),
            Some(Heading::Unknown) => {
                findings.note(Misfit::OnlyWords, row);
                error
            }
            None => error,
        };
        if !self.skip_bad_rows {
            return Err(error.followed_by(
                Message::from(" (") + Remedy::SkipBadRows + " leaves such rows out)",
            ));
        }
        findings.skipped += 1;
        findings
            .first_skipped
            .get_or_insert_with(|| Box::new(error));
        Ok(())
    }
}
