//! Event times, and the ways in which traces spell them.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use crate::dates::{DateOrders, Spelling};
use crate::number::{Literal, NumberError, leading_digits};
use crate::signs::Signs;
use crate::{Reading, Zone};

const ATTOS_PER_NANO: i128 = 1_000_000_000;
/// In seconds since the epoch.
pub(crate) const YEAR_1980: i128 = 315_532_800;

/// An instant in a trace, exact to 10^-18 s so that times printed from floats are read as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time {
    pub(crate) attos: i128,
}

impl Time {
    #[inline]
    pub(crate) fn of(instant: Timestamp) -> Self {
        Self {
            attos: instant.as_nanosecond() * ATTOS_PER_NANO,
        }
    }

    /// Whole units since the epoch, rounded down.
    pub(crate) fn count(self, unit: TimeUnit) -> i128 {
        self.attos.div_euclid(10_i128.pow(unit.places()))
    }

    /// To the nanosecond, if it is within the calendar.
    pub(crate) fn instant(self) -> Option<Timestamp> {
        let second = i64::try_from(self.count(TimeUnit::Seconds)).ok()?;
        Timestamp::new(second, self.nanos().rem_euclid(1_000_000_000) as i32).ok()
    }

    /// Its year in UTC.
    pub(crate) fn year(self) -> i16 {
        let beyond = if self.attos < 0 { i16::MIN } else { i16::MAX };
        (self.instant()).map_or(beyond, |instant| Offset::UTC.to_datetime(instant).year())
    }

    /// How long after `earlier` it is, rounded up to a nanosecond.
    pub(crate) fn nanos_after(self, earlier: Self) -> u128 {
        (self.attos - earlier.attos)
            .unsigned_abs()
            .div_ceil(ATTOS_PER_NANO as u128)
    }

    /// The instant `span` before this one.
    #[must_use]
    pub fn minus(self, span: Duration) -> Self {
        let attos = self.attos - span.as_nanos() as i128 * ATTOS_PER_NANO;
        Self { attos }
    }

    /// The instant `span` after this one.
    #[must_use]
    pub fn plus(self, span: Duration) -> Self {
        let attos = self.attos + span.as_nanos() as i128 * ATTOS_PER_NANO;
        Self { attos }
    }

    /// The start of its window, among windows of this length that are aligned to the epoch.
    #[must_use]
    pub fn floor(self, window: Duration) -> Self {
        self.floor_from(Self { attos: 0 }, window)
    }

    #[inline]
    pub(crate) fn floor_from(self, origin: Self, window: Duration) -> Self {
        let attos = (window.as_nanos() as i128 * ATTOS_PER_NANO).max(1);
        Self {
            attos: self.attos - (self.attos - origin.attos).rem_euclid(attos),
        }
    }

    /// Whole nanoseconds since the Unix epoch, rounded down.
    pub fn nanos(self) -> i128 {
        self.attos.div_euclid(ATTOS_PER_NANO)
    }
}

/// ISO 8601 in UTC, to the nanosecond; outside the calendar, seconds since the epoch.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.instant() {
            Some(instant) => instant.fmt(f),
            None => self.count(TimeUnit::Seconds).fmt(f),
        }
    }
}

/// What a time written as a number counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeUnit {
    /// `s`
    #[default]
    Seconds,
    /// `ms`
    Millis,
    /// `us`
    Micros,
    /// `ns`
    Nanos,
    /// `serial`: a spreadsheet's days since 30 December 1899, rounded to a millisecond.
    Serial,
}

const UNIT_NAMES: [(TimeUnit, &str); 5] = [
    (TimeUnit::Seconds, "s"),
    (TimeUnit::Millis, "ms"),
    (TimeUnit::Micros, "us"),
    (TimeUnit::Nanos, "ns"),
    (TimeUnit::Serial, "serial"),
];

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = UNIT_NAMES.iter().find(|(unit, _)| unit == self);
        f.write_str(named.expect("each has a name").1)
    }
}

/// The year of a date that names none. It is a leap year, so that every day exists.
pub(crate) const DEFAULT_YEAR: i16 = 2000;

/// How a trace spells its times, as stated or as its survey found.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeSyntax {
    pub(crate) unit: TimeUnit,
    pub(crate) format: Option<String>,
    zone: Option<Zone>,
    pub(crate) year: Option<i16>,
    /// Whether dates are read in other spellings than ISO 8601's.
    infers: bool,
    /// The orders of day, month and year that no row has ruled out.
    pub(crate) orders: DateOrders,
    /// The spellings of the first such date, which are tried first.
    pub(crate) usual: Vec<Spelling>,
}

/// Why a cell is not a time.
#[derive(Debug)]
pub(crate) enum TimeError {
    /// It does not follow the format.
    Format(jiff::Error),
    /// There is no format, and it is neither a number nor a date in a known spelling.
    Unknown,
    /// It is a date in each of these spellings, or is in one that other rows have ruled out.
    Ambiguous(Vec<Spelling>),
    /// It is no one instant in its zone.
    Zone,
    Number(NumberError),
    BeyondCalendar,
}

/// A time, and whether it named an offset.
pub(crate) type Read = (Time, Signs);

impl TimeSyntax {
    pub(crate) fn of(reading: &Reading) -> Self {
        Self {
            unit: reading.time_unit.unwrap_or_default(),
            format: reading.time_format.clone(),
            zone: reading.time_zone.clone(),
            year: reading.year,
            infers: !reading.literal,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn parse(&self, text: &[u8]) -> Result<Read, TimeError> {
        match (&self.format, Literal::parse(text)) {
            (None, Ok(number)) if self.unit != TimeUnit::Serial => {
                let time = self.unit.since_epoch(number)?;
                match time.attos < YEAR_1980 * ATTOS_PER_NANO * ATTOS_PER_NANO {
                    true => Ok((time, Signs::NEAR_EPOCH)),
                    false => Ok((time, Signs::DATED)),
                }
            }
            (None, Ok(days)) => {
                let instant = self.unit.since_epoch(days)?.instant();
                self.local(Offset::UTC.to_datetime(instant.ok_or(TimeError::BeyondCalendar)?))
            }
            (None, Err(_)) => match self.date(text)? {
                (time, signs) if signs.has(Signs::NEAR_EPOCH) => Ok((time, signs)),
                (time, signs) => Ok((time, signs | Signs::DATED)),
            },
            (Some(format), _) => self.formatted(format, text),
        }
    }

    fn date(&self, text: &[u8]) -> Result<Read, TimeError> {
        if self.usual.is_empty()
            && let Some(read) = self.iso_8601(text)
        {
            return read;
        }
        let spellings = match self.infers {
            true => self.spellings_of(text),
            false => Vec::new(),
        };
        let mut possible = (spellings.iter()).filter(|(found, _)| self.orders.allow(found.orders));
        match possible.next() {
            Some((found, None)) => self.formatted(&found.layout, text),
            Some((_, Some(first))) if possible.all(|(_, read)| *read == Some(*first)) => Ok(*first),
            None if spellings.is_empty() => self.iso_8601(text).unwrap_or(Err(TimeError::Unknown)),
            _ => Err(TimeError::Ambiguous(
                spellings.into_iter().map(|(found, _)| found).collect(),
            )),
        }
    }

    /// A time without an offset.
    fn local(&self, local: DateTime) -> Result<Read, TimeError> {
        let Some(zone) = &self.zone else {
            return at_offset(local, Offset::UTC).map(|(time, _)| (time, Signs::NO_OFFSET));
        };
        let instant = zone.instant(local).map_err(|_| TimeError::Zone)?;
        Ok((Time::of(instant), Signs::NONE))
    }

    pub(crate) fn iso_8601(&self, text: &[u8]) -> Option<Result<Read, TimeError>> {
        let in_utc = text.strip_suffix(b" UTC");
        let pieces = Pieces::parse(in_utc.unwrap_or(text)).ok()?;
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        let offset = pieces.to_numeric_offset().or(in_utc.map(|_| Offset::UTC));
        Some(match offset {
            Some(offset) => at_offset(local, offset),
            None if pieces.time_zone_annotation().is_none() => self.local(local),
            None => {
                let zone = pieces.to_time_zone().ok()?.filter(|_| self.infers)?;
                let instant = zone.to_ambiguous_timestamp(local).unambiguous();
                (instant.map(|instant| (Time::of(instant), Signs::OFFSET)))
                    .map_err(|_| TimeError::Zone)
            }
        })
    }

    /// Without a date it is 1 January 1970, and without a year the stated one or [`DEFAULT_YEAR`].
    pub(crate) fn formatted(&self, format: &str, text: &[u8]) -> Result<Read, TimeError> {
        let mut is_dateless = false;
        let mut parsed = || {
            let mut parsed = strtime::parse(format, with_leading_zeros(format, text))?;
            if parsed.year().is_some_and(|year| (0..100).contains(&year)) {
                let cause = format_args!("write %y for a year of two digits");
                return Err(jiff::Error::from_args(cause));
            }
            if let Some(instant) = parsed.timestamp() {
                return Ok(Ok((Time::of(instant), Signs::NONE)));
            }
            is_dateless = parsed.year().is_none() && parsed.month().is_none();
            complete_date(&mut parsed, self.year.unwrap_or(DEFAULT_YEAR))?;
            let local = parsed.to_datetime()?;
            let says_utc = ["UTC", "GMT"].iter().any(|name| format.contains(name))
                || (format.ends_with('Z') && !format.ends_with("%Z"));
            Ok(match parsed.offset().or(says_utc.then_some(Offset::UTC)) {
                Some(offset) => at_offset(local, offset),
                None if parsed.iana_time_zone().is_none() => self.local(local),
                None if self.infers => {
                    Ok((Time::of(parsed.to_zoned()?.timestamp()), Signs::OFFSET))
                }
                None => Err(TimeError::Unknown),
            })
        };
        let (time, signs) = parsed().map_err(TimeError::Format)??;
        match is_dateless {
            true => Ok((time, signs | Signs::NEAR_EPOCH)),
            false => Ok((time, signs)),
        }
    }
}

fn at_offset(local: DateTime, offset: Offset) -> Result<Read, TimeError> {
    let instant = offset.to_timestamp(local);
    let time = Time::of(instant.map_err(|_| TimeError::BeyondCalendar)?);
    match offset == Offset::UTC {
        true => Ok((time, Signs::NONE)),
        false => Ok((time, Signs::OFFSET)),
    }
}

impl TimeUnit {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(UNIT_NAMES.iter().find(|(_, own)| *own == name)?.0)
    }

    /// A count of it with this many decimal places is one of attoseconds, or of attodays.
    pub(crate) fn places(self) -> u32 {
        match self {
            Self::Seconds | Self::Serial => 18,
            Self::Millis => 15,
            Self::Micros => 12,
            Self::Nanos => 9,
        }
    }

    #[inline]
    pub(crate) fn since_epoch(self, number: Literal) -> Result<Time, TimeError> {
        const SECOND: i128 = ATTOS_PER_NANO * ATTOS_PER_NANO;
        // Those of `Timestamp`, which are not constants.
        let calendar = -377_705_023_201 * SECOND..=253_402_207_201 * SECOND - ATTOS_PER_NANO;
        let attos = number.signed(self.places()).map(|count| match self {
            Self::Serial => attos_of_serial(count),
            _ => count,
        });
        match attos {
            Ok(attos) if calendar.contains(&attos) => Ok(Time { attos }),
            Err(error @ NumberError::TooFine(_)) => Err(TimeError::Number(error)),
            _ => Err(TimeError::BeyondCalendar),
        }
    }
}

/// `days` are in units of 10^-18.
fn attos_of_serial(days: i128) -> i128 {
    const ATTOS_PER_MILLI: i128 = 1_000_000 * ATTOS_PER_NANO;
    const EPOCH: i128 = 25_569 * ATTOS_PER_NANO * ATTOS_PER_NANO;
    let attos = days
        .saturating_sub(EPOCH)
        .saturating_mul(86_400)
        .saturating_add(ATTOS_PER_MILLI / 2);
    attos.saturating_sub(attos.rem_euclid(ATTOS_PER_MILLI))
}

/// A time of day that was kept as a number has lost its leading zeros: 13000 is 01:30:00.
pub(crate) fn with_leading_zeros<'t>(format: &str, text: &'t [u8]) -> Cow<'t, [u8]> {
    let width: usize = match format.rsplit(' ').next() {
        Some("%H%M") => 4,
        Some("%H%M%S" | "%H%M%S%.f") => 6,
        Some("%H%M%S%3f") => 9,
        _ => return text.into(),
    };
    let space = text.iter().rposition(|byte| *byte == b' ');
    let (before, clock) = text.split_at(space.map_or(0, |space| space + 1));
    match width.saturating_sub(leading_digits(clock)) {
        lost if (1..width).contains(&lost) => [before, &b"0".repeat(lost), clock].concat().into(),
        _ => text.into(),
    }
}

fn complete_date(parsed: &mut BrokenDownTime, year: i16) -> Result<(), jiff::Error> {
    let has_week = (parsed.iso_week())
        .or(parsed.sunday_based_week())
        .or(parsed.monday_based_week())
        .is_some();
    let has_day = parsed.day().is_some() || parsed.day_of_year().is_some();
    if has_week || parsed.iso_week_year().is_some() {
        return Ok(());
    }
    if parsed.year().is_none() {
        let dateless = !has_day && parsed.month().is_none();
        // The day of the week belongs to the true year, which is unknown.
        parsed.set_weekday(None);
        parsed.set_year(Some(if dateless { 1970 } else { year }))?;
        if dateless {
            parsed.set_day_of_year(Some(1))?;
        }
    } else if !has_day && parsed.hour().is_none() {
        parsed.set_month(parsed.month().or(Some(1)))?;
        parsed.set_day(Some(1))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nanos(unit: TimeUnit, format: Option<&str>, text: &str) -> Result<i128, String> {
        let syntax = TimeSyntax {
            unit,
            format: format.map(str::to_owned),
            ..TimeSyntax::of(&Reading::default())
        };
        let read = syntax.parse(text.as_bytes()).map(|(time, _)| time.nanos());
        read.map_err(|error| syntax.explain(error, text.as_bytes(), true).to_string())
    }

    #[test]
    fn a_short_year_is_not_taken_for_the_first_century() {
        let read = |format| nanos(TimeUnit::Seconds, Some(format), "02/01/70");
        assert_eq!(read("%d/%m/%y"), Ok(86_400_000_000_000));
        assert!(read("%d/%m/%Y").unwrap_err().contains("write %y"));
    }

    #[test]
    fn one_instant_in_every_spelling() {
        let instant = Ok(86_401_500_000_000);
        for text in [
            "86401.5",
            "8.64015e4",
            "1970-01-02T00:00:01.5Z",
            "1970-01-02 00:00:01.500",
            "1970-01-02 00:00:01.5 UTC",
            "1970-01-02T05:30:01.5+05:30",
            "1970-01-02T01:00:01.5+0100",
            "1970-01-02T01:00:01.5[Europe/Paris]",
            "1970/1/2 0:00:01.5",
            "Jan 2, 1970 12:00:01.5 AM",
        ] {
            assert_eq!(nanos(TimeUnit::Seconds, None, text), instant, "{text}");
        }
        assert_eq!(nanos(TimeUnit::Serial, None, "25570.00001736"), instant);
        assert_eq!(nanos(TimeUnit::Millis, None, "86401500"), instant);
        for (format, text) in [
            ("%d/%m/%Y %H:%M:%S%.f", "02/01/1970 00:00:01.5"),
            ("%d/%b/%Y:%H:%M:%S%.f %z", "01/Jan/1970:20:00:01.5 -0400"),
        ] {
            let read = nanos(TimeUnit::Seconds, Some(format), text);
            assert_eq!(read, instant, "{text}");
        }
        let dateless = nanos(TimeUnit::Seconds, Some("%H:%M"), "00:01");
        assert_eq!(dateless, Ok(60_000_000_000));
    }

    #[test]
    fn a_doubtful_time_names_the_remedy() {
        for (text, remedy) in [
            ("01/02/2024", "--time-format"),
            ("1415624019862", "--time-unit"),
        ] {
            let cause = nanos(TimeUnit::Seconds, None, text).unwrap_err();
            assert!(cause.contains(remedy), "{text}: {cause}");
        }
    }
}
