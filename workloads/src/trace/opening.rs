//! Reads a trace's first records, until its layout is known.

use std::time::Duration;

use super::cells::NO_DELIMITER;
use super::cutter::{Cut, Cutter, Fault, Record, Rules};
use super::header::{Expected, Miss};
use super::input::Input;
use super::layout::Layout;
use super::reader::unreadable;
use super::{Message, TraceError, foreign};

/// How many rows may stand above the header, or above the first readable row.
const MAX_TITLE_ROWS: u64 = 50;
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
pub(super) fn find_layout(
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
    match expected.has_header {
        true => opening.below_header(),
        false => Ok((opening.headless()?, 0)),
    }
}

impl Opening<'_> {
    fn below_header(&mut self) -> Result<(Layout, u64), TraceError> {
        let mut closest: Option<(Miss, u64)> = None;
        let mut if_rows_are_wider = None;
        for title_rows in 0..=MAX_TITLE_ROWS {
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
            let verdict = self.expected.header(text);
            let mut miss = match verdict.map_err(|cause| self.error(Some(record.line), cause))? {
                Ok(layout) => return Ok((layout, title_rows)),
                Err(miss) => miss,
            };
            if_rows_are_wider = miss.if_rows_are_wider.take();
            // Of equally wide rows the first is the header, and data follows it.
            if closest
                .as_ref()
                .is_none_or(|(best, _)| miss.closeness > best.closeness)
            {
                closest = Some((miss, record.line));
            }
        }
        Err(
            match (foreign::not_a_table(&self.start, self.input), closest) {
                (Some(cause), _) => self.error(None, cause),
                (None, Some((miss, line))) => self.error(Some(line), miss.cause),
                (None, None) => self.error(None, "is empty"),
            },
        )
    }

    fn headless(&mut self) -> Result<Layout, TraceError> {
        if let Some(layout) = self.json_lines()? {
            return Ok(layout);
        }
        let Some(first) = self.next(self.expected.rules())? else {
            return Ok(self.expected.table(NO_DELIMITER, &[], &[]));
        };
        // A stray first line that will be skipped must not decide the delimiter of the rest.
        self.cutter.keeps_all = true;
        let readable = match self.expected.skip_bad_rows {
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
                        foreign::other_json(
                            &self.cutter.uncut()[..foreign::START_BYTES],
                            self.input,
                        )
                    });
                    return Err(self.error(Some(line), json.flatten().unwrap_or(fault.into())));
                }
            }
        }
    }

    fn feed(&mut self) -> Result<(), TraceError> {
        let more = self.input.read(Duration::MAX);
        let more = more.map_err(|error| unreadable(self.expected.file, None, &error))?;
        let more = more.unwrap_or_default();
        let room = foreign::START_BYTES - self.start.len();
        self.start.extend(more.iter().take(room));
        self.cutter.feed(more);
        foreign::binary(&self.start, self.input)
            .map_or(Ok(()), |cause| Err(self.error(None, cause)))
    }

    fn error(&self, line: Option<u64>, cause: impl Into<Message>) -> TraceError {
        TraceError::new(self.expected.file, line, cause)
    }
}
