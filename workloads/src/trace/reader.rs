//! Turns a trace into runs of numbered records, which any thread can then parse.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::cutter::{Cut, Cutter};
use super::error::TraceError;
use super::header::{Expected, Verdict};
use super::input::{Input, Trace};
use super::layout::{Format, Layout, NO_DELIMITER};
use super::row::{BadRow, Row};

/// How many rows may stand above the header.
const MAX_TITLE_ROWS: u64 = 50;
/// A run ends after the record that takes it past this size.
const RUN_BYTES: usize = 1 << 20;

/// Consecutive data rows, still as text.
#[derive(Default)]
pub(crate) struct Records {
    text: Vec<u8>,
    spans: Vec<Span>,
    rows_before: u64,
}

struct Span {
    end: usize,
    line: u64,
}

impl Records {
    pub(crate) fn len(&self) -> usize {
        self.spans.len()
    }

    pub(crate) fn size_in_bytes(&self) -> usize {
        self.text.capacity() + self.spans.capacity() * size_of::<Span>()
    }

    pub(crate) fn rows_before(&self) -> u64 {
        self.rows_before
    }

    /// Splits each record into cells and hands it on.
    #[inline]
    pub(crate) fn try_for_each<E>(
        &self,
        layout: &Layout,
        mut visit: impl FnMut(Result<&Row<'_>, BadRow>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut start = 0;
        for (span, number) in self.spans.iter().zip(self.rows_before + 1..) {
            let mut row = Row::new(layout, number, span.line);
            let split = row.split(&self.text[start..span.end]);
            visit(split.map(|()| &row))?;
            start = span.end;
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Supply {
    Rows,
    Silent,
    Ended,
}

pub(crate) struct Reader {
    input: Input,
    cutter: Cutter,
    layout: Arc<Layout>,
    rows: u64,
    title_rows: u64,
}

impl Reader {
    /// Reads as far as the header, and no further.
    pub(crate) fn open(trace: Trace, expected: &Expected<'_>) -> Result<Self, TraceError> {
        let file = expected.file;
        let mut input = Input::new(trace).map_err(|error| unreadable(file, None, &error))?;
        let mut cutter = Cutter::default();
        let mut closest: Option<((usize, usize), TraceError)> = None;
        let mut title_rows = 0;
        let layout = loop {
            match cutter.cut(expected.delimiters()) {
                Cut::NeedsMore => {
                    let more = input
                        .read(Duration::MAX)
                        .map_err(|error| unreadable(file, None, &error))?;
                    cutter.feed(more.unwrap_or_default());
                }
                Cut::Record { bytes, line } if title_rows <= MAX_TITLE_ROWS => {
                    match expected.judge(cutter.bytes(bytes.clone()), line)? {
                        Verdict::Header(layout) => break layout,
                        Verdict::FirstRow(layout) => {
                            cutter.unread(bytes, line);
                            break layout;
                        }
                        Verdict::Miss { closeness, cause } => {
                            title_rows += 1;
                            // Of equally wide rows the first is the header, and data follows it.
                            if closest.as_ref().is_none_or(|(best, _)| closeness > *best) {
                                closest =
                                    Some((closeness, TraceError::new(file, Some(line), cause)));
                            }
                        }
                    }
                }
                Cut::Broken { line, cause } => {
                    return Err(TraceError::new(file, Some(line), cause));
                }
                Cut::End if !expected.has_header => {
                    break expected.layout(Format::Delimited(NO_DELIMITER), Vec::new());
                }
                Cut::End | Cut::Record { .. } => {
                    return Err(closest.map_or_else(
                        || TraceError::new(file, None, "is empty"),
                        |(_, error)| error,
                    ));
                }
            }
        };
        Ok(Self {
            input,
            cutter,
            layout: Arc::new(layout),
            rows: 0,
            title_rows,
        })
    }

    pub(crate) fn layout(&self) -> &Arc<Layout> {
        &self.layout
    }

    pub(crate) fn rows(&self) -> u64 {
        self.rows
    }

    pub(crate) fn error(&self, cause: String) -> TraceError {
        TraceError::new(&self.layout.file, None, cause)
    }

    pub(crate) fn title_rows(&self) -> u64 {
        self.title_rows
    }

    /// Replaces `records` with up to `most` rows. It waits only for the first, and for no longer
    /// than `patience` a read. A fault is reported after all rows before it were handed out.
    pub(crate) fn pull(
        &mut self,
        records: &mut Records,
        most: usize,
        patience: Duration,
    ) -> Result<Supply, TraceError> {
        records.text.clear();
        records.spans.clear();
        records.rows_before = self.rows;
        let Layout { file, .. } = &*self.layout;
        let delimiters = self.layout.delimiters();
        while records.len() < most && records.text.len() < RUN_BYTES {
            match self.cutter.cut(delimiters) {
                Cut::Record { bytes, line } => {
                    records.text.extend_from_slice(self.cutter.bytes(bytes));
                    records.spans.push(Span {
                        end: records.text.len(),
                        line,
                    });
                }
                _ if records.len() > 0 => break,
                Cut::NeedsMore => match self.input.read(patience) {
                    Ok(Some(more)) => self.cutter.feed(more),
                    Ok(None) => return Ok(Supply::Silent),
                    Err(error) => return Err(unreadable(file, Some(self.cutter.line()), &error)),
                },
                Cut::End => return Ok(Supply::Ended),
                Cut::Broken { line, cause } => {
                    return Err(TraceError::new(file, Some(line), cause));
                }
            }
        }
        self.rows += records.len() as u64;
        Ok(Supply::Rows)
    }
}

fn unreadable(file: &str, line: Option<u64>, error: &io::Error) -> TraceError {
    TraceError::new(file, line, format!("cannot be read: {error}"))
}
