//! Reads a trace's first records, until its layout is known.

use std::time::Duration;

use crate::cells::NO_DELIMITER;
use crate::cutter::{Cut, Cutter, Fault, Record, Rules};
use crate::header::{Expected, Miss, is_directive};
use crate::input::Input;
use crate::layout::Layout;
use crate::{Message, Remedy, TraceError, foreign};

/// How many rows may stand above the header, or above the first readable row.
const MAX_TITLE_ROWS: usize = 50;
/// How much text is held while looking for that row.
const MAX_HELD_BYTES: usize = 1 << 20;

struct Opening<'a> {
    expected: &'a Expected<'a>,
    input: &'a mut Input,
    cutter: &'a mut Cutter,
    /// The first bytes, which tell a foreign format.
    start: Vec<u8>,
}

/// The layout, and how many rows stood above the header. The cutter is left at the first row.
pub(crate) fn find_layout(
    expected: &Expected<'_>,
    input: &mut Input,
    cutter: &mut Cutter,
) -> Result<(Layout, u64), TraceError> {
    let mut opening = Opening {
        expected,
        input,
        cutter,
        start: Vec::new(),
    };
    match expected.reading.no_header {
        false => opening.below_header(),
        true => Ok((opening.headless()?, 0)),
    }
}

impl Opening<'_> {
    fn below_header(&mut self) -> Result<(Layout, u64), TraceError> {
        let mut closest: Option<(Miss, u64)> = None;
        let mut if_rows_are_wider = None;
        // A header that is a comment serves unless another follows.
        let mut commented = None;
        let mut titles: Vec<(Vec<u8>, u64)> = Vec::new();
        for title_rows in 0.. {
            if titles.len() > MAX_TITLE_ROWS {
                break;
            }
            if let Some(layout) = self.json_lines()? {
                return Ok((layout, title_rows));
            }
            let Some(record) = self.next(self.expected.rules())? else {
                break;
            };
            let text = self.cutter.bytes(&record);
            let wider: Option<Box<Layout>> = if_rows_are_wider.take();
            if let Some(layout) = wider.filter(|layout| self.expected.reads(layout, text)) {
                self.cutter.unread(&record);
                return Ok((*layout, title_rows - 1));
            }
            let is_comment = self.is_comment(text);
            let verdict = self.expected.header(text);
            if !is_comment
                && !matches!(verdict, Ok(Ok(_)))
                && let Some(layout) = commented
            {
                self.cutter.unread(&record);
                return Ok((layout, title_rows - 1));
            }
            let mut miss = match verdict.map_err(|cause| self.error(Some(record.line), cause)) {
                Ok(Ok(layout)) if is_comment => {
                    commented = Some(layout);
                    continue;
                }
                Ok(Ok(layout)) => return self.below(&titles, layout, title_rows),
                Ok(Err(miss)) => miss,
                Err(_) if is_comment => continue,
                Err(error) => return Err(error),
            };
            if !is_comment && !text.starts_with(b"#") {
                titles.push((text[..text.len().min(MAX_HELD_BYTES)].to_vec(), record.line));
            }
            if_rows_are_wider = miss.if_rows_are_wider.take();
            // Of equally wide rows the first is the header, and data follows it.
            if Some(miss.closeness) > closest.as_ref().map(|(best, _)| best.closeness) {
                closest = Some((miss, record.line));
            }
        }
        commented.map(|layout| (layout, 0)).ok_or_else(|| {
            match (foreign::not_a_table(&self.start, self.input), closest) {
                (Some(cause), _) => self.error(None, cause),
                (None, Some((miss, line))) => self.error(Some(line), miss.cause),
                (None, None) => self.error(None, "is empty"),
            }
        })
    }

    fn is_comment(&self, text: &[u8]) -> bool {
        let is_marked = match self.expected.reading.comment {
            Some(mark) => mark == text.first().copied(),
            None => text.starts_with(b"# "),
        };
        is_marked && !is_directive(text)
    }

    /// Refuses to take rows of data for titles. A label and a number alone may well be a title.
    fn below(
        &self,
        titles: &[(Vec<u8>, u64)],
        layout: Layout,
        title_rows: u64,
    ) -> Result<(Layout, u64), TraceError> {
        let is_data = |(text, _): &&(Vec<u8>, u64)| self.expected.reads(&layout, text);
        let is_telling = layout.columns.len() > 2 && !layout.reading.as_written;
        match titles.iter().find(is_data).filter(|_| is_telling) {
            None => Ok((layout, title_rows)),
            Some((_, line)) => Err(self.error(
                Some(*line),
                "this row reads as data, but stands above the header: move the header to the top; if it is a title, give " + Remedy::flag("as_written"),
            )),
        }
    }

    fn headless(&mut self) -> Result<Layout, TraceError> {
        if let Some(layout) = self.json_lines()? {
            return Ok(layout);
        }
        let comment = self.expected.reading.comment.flatten();
        let first = loop {
            match self.next(self.expected.rules())? {
                Some(record) if comment == self.cutter.bytes(&record).first().copied() => {}
                Some(record) => break record,
                None => return Ok(self.expected.table(NO_DELIMITER, &[], &[])),
            }
        };
        // A stray first line that will be skipped must not decide the delimiter of the rest.
        self.cutter.keeps_all = true;
        let readable = match self.expected.reading.skip_bad_rows {
            true => self.first_readable(&first)?,
            false => None,
        };
        let layout = readable.map_or_else(|| self.expected.headless(self.cutter.bytes(&first)), Ok);
        self.cutter.unread(&first);
        self.cutter.keeps_all = false;
        layout.map_err(|cause| self.error(Some(first.line), cause))
    }

    /// The layout of the first record from this one on that reads as data.
    fn first_readable(&mut self, first: &Record) -> Result<Option<Layout>, TraceError> {
        let mut record = first.clone();
        for _ in 0..MAX_TITLE_ROWS {
            let text = self.cutter.bytes(&record);
            let layout = self.expected.headless(text).ok();
            let layout = layout.filter(|layout| self.expected.reads(layout, text));
            if layout.is_some() || record.bytes.end - first.bytes.start > MAX_HELD_BYTES {
                return Ok(layout);
            }
            match self.next(self.expected.rules())? {
                Some(next) => record = next,
                None => break,
            }
        }
        Ok(None)
    }

    /// Looks at the next line without taking it. JSON's quotes are not those of CSV, so this comes
    /// before any cutting by cells.
    fn json_lines(&mut self) -> Result<Option<Layout>, TraceError> {
        let Some(record) = self.next(Rules::LINES)? else {
            return Ok(None);
        };
        self.cutter.unread(&record);
        let line = self.cutter.bytes(&record);
        let fault = |cause| self.error(Some(record.line), cause);
        if let Some(cause) =
            foreign::not_text(line, self.input).or_else(|| foreign::other_json(line, self.input))
        {
            return Err(fault(cause));
        }
        let inside = line.trim_ascii_start().strip_prefix(b"{");
        match inside.and_then(|inside| inside.trim_ascii_start().first()) {
            Some(b'"' | b'}') => self.expected.json_lines(line).map(Some).map_err(fault),
            _ => Ok(None),
        }
    }

    /// The next record, however long it takes to come.
    fn next(&mut self, rules: Rules<'_>) -> Result<Option<Record>, TraceError> {
        loop {
            match self.cutter.cut(rules) {
                Cut::Record(record) => return Ok(Some(record)),
                Cut::End => return Ok(None),
                Cut::NeedsMore => self.feed()?,
                Cut::Broken { line, fault } => {
                    let json = (fault == Fault::TooLong).then(|| {
                        let start = &self.cutter.uncut()[..foreign::START_BYTES];
                        foreign::other_json(start, self.input)
                    });
                    return Err(self.error(Some(line), json.flatten().unwrap_or(fault.into())));
                }
            }
        }
    }

    fn feed(&mut self) -> Result<(), TraceError> {
        let more = self.input.read(Duration::MAX);
        let more = more.map_err(|error| self.expected.origin.unreadable(None, &error))?;
        let more = more.unwrap_or_default();
        let room = foreign::START_BYTES - self.start.len();
        self.start.extend(more.iter().take(room));
        self.cutter.feed(more);
        foreign::binary(&self.start, self.input)
            .map_or(Ok(()), |cause| Err(self.error(None, cause)))
    }

    fn error(&self, line: Option<u64>, cause: impl Into<Message>) -> TraceError {
        self.expected.origin.error(line, cause)
    }
}
