//! Event times, and the ways in which traces spell them.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::{Deserialize, Serialize};

use super::number::{Literal, NumberError};

const ATTOS_PER_NANO: i128 = 1_000_000_000;

/// An instant in a trace, exact to 10^-18 s so that times printed from floats are read as written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Time {
    attos: i128,
}

impl Time {
    #[inline]
    pub(super) fn of(instant: Timestamp) -> Self {
        Self {
            attos: instant.as_nanosecond() * ATTOS_PER_NANO,
        }
    }

    /// Whole units since the epoch, rounded down.
    pub(super) fn count(self, unit: TimeUnit) -> i128 {
        self.attos.div_euclid(10_i128.pow(unit.places()))
    }

    /// Its year in UTC.
    pub(super) fn year(self) -> i16 {
        let second = self.count(TimeUnit::Seconds) as i64;
        let beyond = if second < 0 { i16::MIN } else { i16::MAX };
        Timestamp::from_second(second)
            .map_or(beyond, |instant| Offset::UTC.to_datetime(instant).year())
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
        let attos = span.as_nanos() as i128 * ATTOS_PER_NANO;
        Self {
            attos: self.attos - attos,
        }
    }

    /// The instant `span` after this one.
    #[must_use]
    pub fn plus(self, span: Duration) -> Self {
        let attos = span.as_nanos() as i128 * ATTOS_PER_NANO;
        Self {
            attos: self.attos + attos,
        }
    }

    /// The start of its window, among windows of this length that are aligned to the epoch.
    #[must_use]
    pub fn floor(self, window: Duration) -> Self {
        let attos = (window.as_nanos() as i128 * ATTOS_PER_NANO).max(1);
        Self {
            attos: self.attos - self.attos.rem_euclid(attos),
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
        let seconds = self.nanos().div_euclid(1_000_000_000);
        let nanos = self.nanos().rem_euclid(1_000_000_000);
        match Timestamp::new(seconds as i64, nanos as i32) {
            Ok(instant) => instant.fmt(f),
            Err(_) => seconds.fmt(f),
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

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Seconds => "s",
            Self::Millis => "ms",
            Self::Micros => "us",
            Self::Nanos => "ns",
            Self::Serial => "serial",
        })
    }
}

/// A time unit other than `s`, `ms`, `us`, `ns` or `serial`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0:?} is not a time unit: use s, ms, us, ns or serial")]
pub struct UnknownTimeUnit(String);

impl FromStr for TimeUnit {
    type Err = UnknownTimeUnit;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "s" => Ok(Self::Seconds),
            "ms" => Ok(Self::Millis),
            "us" => Ok(Self::Micros),
            "ns" => Ok(Self::Nanos),
            "serial" => Ok(Self::Serial),
            _ => Err(UnknownTimeUnit(text.to_owned())),
        }
    }
}

/// The year of a date that names none. It is a leap year, so that every day exists.
pub(super) const DEFAULT_YEAR: i16 = 2000;

#[derive(Clone, Debug, Default)]
pub(crate) struct TimeSyntax {
    pub(crate) unit: TimeUnit,
    pub(crate) format: Option<String>,
}

/// Why a cell is not a time.
#[derive(Debug)]
pub(super) enum TimeError {
    /// It does not follow the format.
    Format(jiff::Error),
    /// There is no format, and it is neither a number nor ISO 8601.
    Unknown,
    Number(NumberError),
    BeyondCalendar,
}

impl TimeSyntax {
    #[inline]
    pub(super) fn parse(&self, text: &[u8]) -> Result<Time, TimeError> {
        if let Some(format) = &self.format {
            return formatted(format, text).map_err(TimeError::Format);
        }
        match Literal::parse(text) {
            Ok(number) => self.unit.since_epoch(number),
            Err(error @ NumberError::Separators)
                if !text.contains(&b':') && text.contains(&b',') =>
            {
                Err(TimeError::Number(error))
            }
            Err(_) => iso_8601(text).map(Time::of).ok_or(TimeError::Unknown),
        }
    }
}

impl TimeUnit {
    /// A count of it with this many decimal places is one of attoseconds, or of attodays.
    pub(super) fn places(self) -> u32 {
        match self {
            Self::Seconds | Self::Serial => 18,
            Self::Millis => 15,
            Self::Micros => 12,
            Self::Nanos => 9,
        }
    }

    #[inline]
    pub(super) fn since_epoch(self, number: Literal) -> Result<Time, TimeError> {
        let calendar = Time::of(Timestamp::MIN).attos..=Time::of(Timestamp::MAX).attos;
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

fn iso_8601(text: &[u8]) -> Option<Timestamp> {
    let pieces = Pieces::parse(text.strip_suffix(b" UTC").unwrap_or(text)).ok()?;
    let offset = match pieces.to_numeric_offset() {
        Some(offset) => offset,
        // A zone's name alone would need a time zone database.
        None if pieces.time_zone_annotation().is_some() => return None,
        None => Offset::UTC,
    };
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    offset.to_timestamp(civil).ok()
}

/// Without a date it is 1 January 1970, without a year [`DEFAULT_YEAR`], and without an offset UTC.
pub(super) fn formatted(format: &str, text: &[u8]) -> Result<Time, jiff::Error> {
    let mut parsed = strtime::parse(format, with_leading_zeros(format, text))?;
    if parsed.year().is_some_and(|year| (0..100).contains(&year)) {
        let cause = format_args!("write %y for a year of two digits");
        return Err(jiff::Error::from_args(cause));
    }
    if parsed.timestamp().is_none() {
        complete_date(&mut parsed)?;
    }
    let zoned = parsed.offset().is_some() || parsed.iana_time_zone().is_some();
    let instant = match zoned || parsed.timestamp().is_some() {
        true => parsed.to_timestamp()?,
        false => Offset::UTC.to_timestamp(parsed.to_datetime()?)?,
    };
    Ok(Time::of(instant))
}

/// A time of day that was kept as a number has lost its leading zeros: 13000 is 01:30:00.
pub(super) fn with_leading_zeros<'t>(format: &str, text: &'t [u8]) -> Cow<'t, [u8]> {
    let width: usize = match format.rsplit(' ').next() {
        Some("%H%M") => 4,
        Some("%H%M%S" | "%H%M%S%.f") => 6,
        Some("%H%M%S%3f") => 9,
        _ => return text.into(),
    };
    let start = text
        .iter()
        .rposition(|byte| *byte == b' ')
        .map_or(0, |space| space + 1);
    let (before, clock) = text.split_at(start);
    match clock
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count()
    {
        digits if (1..width).contains(&digits) => [before, &b"0".repeat(width - digits), clock]
            .concat()
            .into(),
        _ => text.into(),
    }
}

fn complete_date(parsed: &mut BrokenDownTime) -> Result<(), jiff::Error> {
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
        parsed.set_year(Some(if dateless { 1970 } else { DEFAULT_YEAR }))?;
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
        let format = format.map(str::to_owned);
        let syntax = TimeSyntax { unit, format };
        let explain = |error| {
            syntax
                .explain(error, text.as_bytes(), None, true)
                .to_string()
        };
        syntax
            .parse(text.as_bytes())
            .map(Time::nanos)
            .map_err(explain)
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
        ] {
            assert_eq!(nanos(TimeUnit::Seconds, None, text), instant, "{text}");
        }
        assert_eq!(nanos(TimeUnit::Serial, None, "25570.00001736"), instant);
        assert_eq!(nanos(TimeUnit::Millis, None, "86401500"), instant);
        for (format, text) in [
            ("%d/%m/%Y %H:%M:%S%.f", "02/01/1970 00:00:01.5"),
            ("%d/%b/%Y:%H:%M:%S%.f %z", "01/Jan/1970:20:00:01.5 -0400"),
        ] {
            assert_eq!(
                nanos(TimeUnit::Seconds, Some(format), text),
                instant,
                "{text}"
            );
        }
        assert_eq!(
            nanos(TimeUnit::Seconds, Some("%H:%M"), "00:01"),
            Ok(60_000_000_000)
        );
    }

    #[test]
    fn a_doubtful_time_names_the_remedy() {
        for (text, remedy) in [
            ("01/02/2024", "--time-format"),
            ("2024-01-02T00:00:00[Europe/Paris]", "--time-format"),
            ("1415624019862", "--time-unit"),
            ("1,5", "decimal point"),
            ("804.571.201", "thousands separators"),
        ] {
            let cause = nanos(TimeUnit::Seconds, None, text).unwrap_err();
            assert!(cause.contains(remedy), "{text}: {cause}");
        }
    }
}
