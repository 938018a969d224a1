//! Turns a trace into runs of numbered records, which any thread can then parse.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::cutter::{Cut, Cutter};
use super::header::Expected;
use super::input::{Input, Trace};
use super::layout::Layout;
use super::opening::find_layout;
use super::{Message, Records, TraceError};

/// A run ends after the record that takes it past this size.
const RUN_BYTES: usize = 1 << 20;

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
    /// Reads as far as the header, and no further unless that leaves the layout in doubt.
    pub(crate) fn open(trace: Trace, expected: &Expected<'_>) -> Result<Self, TraceError> {
        let input = Input::new(trace);
        let mut input = input.map_err(|error| unreadable(expected.file, None, &error))?;
        let mut cutter = Cutter::default();
        let (layout, title_rows) = find_layout(expected, &mut input, &mut cutter)?;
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

    pub(crate) fn error(&self, cause: Message) -> TraceError {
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
        records.restart(self.rows);
        let file = &self.layout.file;
        let rules = self.layout.rules();
        while records.len() < most && records.bytes() < RUN_BYTES {
            match self.cutter.cut(rules) {
                Cut::Record(record) => records.push(self.cutter.bytes(&record), &record),
                _ if records.len() > 0 => break,
                Cut::NeedsMore => match self.input.read(patience) {
                    Ok(Some(more)) => self.cutter.feed(more),
                    Ok(None) => return Ok(Supply::Silent),
                    Err(error) => return Err(unreadable(file, Some(self.cutter.line()), &error)),
                },
                Cut::End => return Ok(Supply::Ended),
                Cut::Broken { line, fault } => {
                    return Err(TraceError::new(file, Some(line), fault));
                }
            }
        }
        self.rows += records.len() as u64;
        Ok(Supply::Rows)
    }
}

pub(super) fn unreadable(file: &str, line: Option<u64>, error: &io::Error) -> TraceError {
    TraceError::new(file, line, format!("cannot be read: {error}"))
}
