//! A row's cells as times.

use super::{BadRow, Row};
use crate::dates::tidied;
use crate::number::Literal;
use crate::signs::Signs;
use crate::time::TimeError;
use crate::{Time, TimeUnit};

impl Row<'_> {
    /// A field as a time.
    #[inline]
    pub fn time(&self, field: usize) -> Result<Time, BadRow> {
        self.note(Signs::TIME);
        self.time_to_order(field)
    }

    #[inline]
    pub(crate) fn time_to_order(&self, field: usize) -> Result<Time, BadRow> {
        match self.last_time.get() {
            Some((known, time)) if known == field => Ok(time),
            _ => self.parse_time(field),
        }
    }

    fn parse_time(&self, field: usize) -> Result<Time, BadRow> {
        let syntax = &self.layout.times;
        let is_usual = syntax.usual.is_empty() && !self.layout.surveying;
        let (time, signs) = match is_usual.then(|| self.plainly(field, |text| syntax.parse(text))) {
            Some(Some(read)) => read,
            _ => self.unusual_time(field)?,
        };
        self.note(signs);
        self.last_time.set(Some((field, time)));
        Ok(time)
    }

    #[inline(never)]
    fn unusual_time(&self, field: usize) -> Result<(Time, Signs), BadRow> {
        let syntax = &self.layout.times;
        let parse = |text: &[u8]| syntax.parse(text);
        let text = self.text(field)?;
        let is_literal = self.layout.reading.literal;
        let tidy = || {
            let tidy = tidied(text).filter(|_| !is_literal);
            tidy.map(|tidy| (parse(&tidy), tidy))
        };
        let (text, read) = match (&syntax.format, &syntax.usual[..]) {
            (None, [_, ..]) if let Some((read, tidy)) = tidy() => (tidy.into(), read),
            (Some(_), _) if !is_literal => (text.into(), parse(text)),
            _ => self.numeric(field, parse)?,
        };
        let (text, read) = match read {
            Err(TimeError::Unknown | TimeError::Format(_)) if let Some((read, tidy)) = tidy() => {
                (tidy.into(), read)
            }
            read => (text, read),
        };
        if self.layout.surveying {
            self.surveyed_times.borrow_mut().push(text.to_vec());
        }
        read.or_else(|error| self.not_a_time(field, &text, error))
    }

    /// A survey has yet to settle the unit and the order of a date, so any will do for it.
    #[cold]
    fn not_a_time(
        &self,
        field: usize,
        text: &[u8],
        error: TimeError,
    ) -> Result<(Time, Signs), BadRow> {
        let syntax = &self.layout.times;
        let any = match (&error, Literal::parse(text)) {
            _ if !self.layout.surveying => None,
            (TimeError::Ambiguous(spellings), _) => {
                syntax.formatted(&spellings[0].layout, text).ok()
            }
            (_, Ok(count)) => {
                (TimeUnit::Nanos.since_epoch(count).ok()).map(|time| (time, Signs::NONE))
            }
            _ => None,
        };
        any.ok_or_else(|| {
            let is_doubt = matches!(error, TimeError::Ambiguous(_));
            match syntax.explain(error, text, self.explains) {
                cause if is_doubt => self.doubt(field, cause),
                cause => self.refuse(field, cause),
            }
        })
    }
}
