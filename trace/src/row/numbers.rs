//! A row's cells as numbers.

use std::borrow::Cow;

use super::{BadRow, Row};
use crate::error::Counting;
use crate::number::{Decimal, Literal, NumberError};
use crate::separators::{Written, with_comma_as_point};
use crate::signs::Signs;
use crate::{Message, Remedy};

impl Row<'_> {
    /// A field as an exact decimal.
    #[inline]
    pub fn decimal(&self, field: usize) -> Result<Decimal, BadRow> {
        self.as_number(field, Decimal::parse)
    }

    /// A field as a whole, unsigned count of units of 10^-`scale`.
    #[inline]
    pub fn units(&self, field: usize, scale: u32) -> Result<u128, BadRow> {
        self.as_number(field, |text| Literal::parse(text)?.unsigned(scale))
    }

    /// A field as a float below 10^280 in size, so that no sum of them overflows.
    pub fn float(&self, field: usize) -> Result<f64, BadRow> {
        self.as_number(field, |text| {
            match str::from_utf8(text).map(str::parse::<f64>) {
                Ok(Ok(value)) if value.abs() < 1e280 => Ok(value),
                _ => Err(Literal::parse(text).err().unwrap_or(NumberError::TooLarge)),
            }
        })
    }

    #[inline(always)]
    fn as_number<T>(
        &self,
        field: usize,
        parse: impl Fn(&[u8]) -> Result<T, NumberError>,
    ) -> Result<T, BadRow> {
        match self.plainly(field, &parse) {
            Some(number) => Ok(number),
            None => self.unusual_number(field, &parse),
        }
    }

    #[inline(never)]
    fn unusual_number<T>(
        &self,
        field: usize,
        parse: &dyn Fn(&[u8]) -> Result<T, NumberError>,
    ) -> Result<T, BadRow> {
        self.numeric(field, parse)?.1.map_err(|error| match error {
            NumberError::TooFine(places) if places < 28 => {
                let (name, value) = ("scale", "N");
                let cause = Message::from(error) + "; raise them with ";
                self.refuse(field, cause + Remedy::Set { name, value })
            }
            _ => self.refuse(field, error),
        })
    }

    /// What `parse` makes of a cell that can only be what it seems, as nearly all are.
    #[inline(always)]
    pub(super) fn plainly<T, E>(
        &self,
        field: usize,
        parse: impl Fn(&[u8]) -> Result<T, E>,
    ) -> Option<T> {
        let text = self.filled(field)?;
        let is_as_it_seems = match self.layout.decimal_mark {
            Some(b'.') => true,
            None if !self.layout.surveying => !matches!(text, [.., b'.', _, _, _]),
            _ => !text.contains(&b'.'),
        };
        is_as_it_seems.then(|| parse(text).ok())?
    }

    /// A number's plain spelling, and what `parse` makes of that.
    #[expect(clippy::type_complexity)]
    pub(super) fn numeric<T, E>(
        &self,
        field: usize,
        parse: impl Fn(&[u8]) -> Result<T, E>,
    ) -> Result<(Cow<'_, [u8]>, Result<T, E>), BadRow> {
        let text = self.text(field)?;
        let plain = self.plain(field, text, &|text| parse(text).is_ok())?;
        let read = parse(&plain);
        Ok((plain, read))
    }

    /// Without a currency and separators, and with a decimal point. Other text stays as it is.
    #[inline(never)]
    fn plain<'t>(
        &self,
        field: usize,
        text: &'t [u8],
        fits: &dyn Fn(&[u8]) -> bool,
    ) -> Result<Cow<'t, [u8]>, BadRow> {
        let (reading, decimal_mark) = (&self.layout.reading, self.layout.decimal_mark);
        let surveying = self.layout.surveying;
        let other_mark = || {
            let (has, given) = match decimal_mark {
                Some(b',') => ("point", Remedy::DecimalComma),
                _ => ("comma", Remedy::flag("decimal_point")),
            };
            let cause = Message::from(format!("has a decimal {has}, but "));
            self.refuse(field, cause + given + " was given")
        };
        if reading.literal {
            return match (decimal_mark, with_comma_as_point(text)) {
                (Some(b','), Some(pointed)) => Ok(pointed.into()),
                (Some(b','), None) if Literal::parse(text).is_ok() => Err(other_mark()),
                _ => Ok(text.into()),
            };
        }
        let Some(written) = Written::parse(text) else {
            return Ok(text.into());
        };
        let doubt = |cause: &str| {
            let cause = Message::from(cause) + ": give " + Remedy::flag("decimal_point");
            self.doubt(field, cause + " or " + Remedy::DecimalComma)
        };
        // Only where decimal commas are at home may 1.234 be more than it seems. JSON's and
        // Parquet's own numbers never are.
        let of_text =
            (self.layout.table()).filter(|_| self.layout.origin.counting == Counting::Lines);
        let may_group = written.may_group_by_points()
            || of_text.is_some_and(|table| {
                table.dialect.delimiter == b';' || reading.decimal_mark == Some(b',')
            });
        let readings = match written.readings(reading.decimal_mark.is_some()) {
            [Some(point), Some(comma)] if point != comma && !may_group && !text.contains(&b',') => {
                [Some(point), None]
            }
            readings => readings,
        };
        let (plain, signs) = match (readings, decimal_mark) {
            ([None, None], _) => return Ok(text.into()),
            ([point, comma], Some(mark)) => match if mark == b'.' { point } else { comma } {
                Some(plain) => (plain, Signs::NONE),
                None if reading.decimal_mark.is_some() => return Err(other_mark()),
                None => return Err(doubt("has another decimal mark than the rows above")),
            },
            ([Some(point), Some(comma)], _) if point == comma => (point, Signs::NONE),
            ([Some(point), Some(comma)], _) => match text.contains(&b',') {
                true if fits(point.as_bytes()) && !fits(comma.as_bytes()) => (point, Signs::POINT),
                true if surveying => (point, Signs::EITHER_MARK),
                false if surveying => (comma, Signs::EITHER_MARK),
                _ => return Err(doubt(&format!("could be {point} or {comma}"))),
            },
            ([Some(point), None], _) => (point, Signs::POINT),
            ([None, Some(comma)], _) if surveying => (comma, Signs::COMMA),
            ([None, Some(_)], _) => {
                return Err(doubt("has a decimal comma, unlike the rows above"));
            }
        };
        self.note(signs | written.currency.map_or(Signs::NONE, Signs::currency));
        Ok(plain.into_bytes().into())
    }
}
