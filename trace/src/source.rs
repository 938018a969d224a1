//! The records below a trace's header, in the order of the file.

use std::time::Duration;

use crate::cutter::{Cut, Cutter};
use crate::header::{Expected, is_directive};
use crate::input::{Input, Trace};
use crate::layout::Layout;
use crate::opening::find_layout;
use crate::records::{Place, Records};
use crate::{Consumer, Mapping, Reading, TraceError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Supply {
    Rows,
    Silent,
    Ended,
}

pub(crate) struct Source {
    input: Input,
    cutter: Cutter,
    /// As the header gives it.
    pub(crate) layout: Layout,
    pub(crate) title_rows: u64,
    rows: u64,
    /// A fault that waits until the rows above it have been handed out.
    fault: Option<TraceError>,
}

impl Source {
    /// Reads as far as the header, and no further unless that leaves the layout in doubt.
    pub(crate) fn open(
        trace: Trace,
        mapping: &Mapping,
        reading: &Reading,
        consumer: &dyn Consumer,
    ) -> Result<Self, TraceError> {
        let (mut input, mut cutter) = (Input::new(trace, !reading.literal)?, Cutter::default());
        let expected = Expected {
            origin: &input.origin.clone(),
            mapping,
            reading,
            consumer,
        };
        let (layout, title_rows) = find_layout(&expected, &mut input, &mut cutter)?;
        Ok(Self {
            input,
            cutter,
            layout,
            title_rows,
            rows: 0,
            fault: None,
        })
    }

    /// Replaces `records` with up to `most` rows. It waits only for the first, and for no longer
    /// than `patience` a read.
    pub(crate) fn pull(
        &mut self,
        records: &mut Records,
        most: usize,
        patience: Duration,
    ) -> Result<Supply, TraceError> {
        records.clear();
        let (origin, rules) = (&self.layout.origin, self.layout.rules());
        let header = self.layout.table().map_or(&[][..], |table| &table.header);
        while records.has_room(most) && self.fault.is_none() {
            match self.cutter.cut(rules) {
                Cut::Record(record) => {
                    let (text, line) = (self.cutter.bytes(&record), record.line);
                    let bare = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
                    if !header.is_empty() && bare.eq_ignore_ascii_case(header) {
                        continue;
                    } else if rules.comment != Some(text[0]) {
                        self.rows += 1;
                        let row = self.rows;
                        records.push(text, Place { row, line }, 0);
                        records
                            .of_several_lines
                            .extend(record.spans_lines.then_some(row));
                    } else if is_directive(text) && is_directive(header) {
                        let cause = "the log's fields change here: split the file at this line";
                        self.fault = Some(origin.doubt(Some(line), cause));
                    }
                }
                _ if records.len() > 0 => break,
                Cut::NeedsMore => match self.input.read(patience) {
                    Ok(Some(more)) => self.cutter.feed(more),
                    Ok(None) => return Ok(Supply::Silent),
                    Err(error) => {
                        self.fault = Some(origin.unreadable(Some(self.cutter.line()), &error));
                    }
                },
                Cut::End => return Ok(Supply::Ended),
                Cut::Broken { line, fault } => self.fault = Some(origin.error(Some(line), fault)),
            }
        }
        match &self.fault {
            Some(fault) if records.len() == 0 => Err(fault.clone()),
            _ => Ok(Supply::Rows),
        }
    }
}
