//! Event times, and the ways in which traces spell them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use jiff::fmt::{strtime, temporal::Pieces};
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
        let (seconds, nanos) = (
            self.nanos().div_euclid(1_000_000_000),
            self.nanos().rem_euclid(1_000_000_000),
        );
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

#[derive(Clone, Debug, Default)]
pub(crate) struct TimeSyntax {
    pub(crate) unit: TimeUnit,
    pub(crate) format: Option<String>,
}

impl TimeSyntax {
    /// The error is a cause that reads on from the cell's text.
    pub(crate) fn parse(&self, text: &[u8]) -> Result<Time, String> {
        let instant = match (&self.format, Literal::parse(text)) {
            (Some(format), _) => formatted(format, text)
                .map_err(|error| format!("does not follow --time-format {format:?}: {error}"))?,
            (None, Ok(number)) => return self.since_epoch(number),
            (None, Err(error @ NumberError::Separators))
                if !text.contains(&b':') && text.contains(&b',') =>
            {
                return Err(error.to_string());
            }
            (None, Err(_)) => iso_8601(text).ok_or(
                "is neither a number nor a valid ISO 8601 time; \
                 for another layout give --time-format, such as '%d/%m/%Y %H:%M:%S'",
            )?,
        };
        Ok(Time {
            attos: instant.as_nanosecond() * ATTOS_PER_NANO,
        })
    }

    fn since_epoch(&self, number: Literal) -> Result<Time, String> {
        let places = match self.unit {
            TimeUnit::Seconds | TimeUnit::Serial => 18,
            TimeUnit::Millis => 15,
            TimeUnit::Micros => 12,
            TimeUnit::Nanos => 9,
        };
        let calendar = Timestamp::MIN.as_nanosecond() * ATTOS_PER_NANO
            ..=Timestamp::MAX.as_nanosecond() * ATTOS_PER_NANO;
        let attos = number.signed(places).map(|count| match self.unit {
            TimeUnit::Serial => attos_of_serial(count),
            _ => count,
        });
        match attos {
            Ok(attos) if calendar.contains(&attos) => Ok(Time { attos }),
            Err(error @ NumberError::TooFine(_)) => Err(error.to_string()),
            _ => Err("lies outside the years -9999 to 9999; check --time-unit".to_owned()),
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

fn formatted(format: &str, text: &[u8]) -> Result<Timestamp, jiff::Error> {
    let parsed = strtime::parse(format, text)?;
    if parsed.year().is_some_and(|year| (0..100).contains(&year)) {
        let cause = format_args!("write %y for a year of two digits");
        return Err(jiff::Error::from_args(cause));
    }
    if parsed.offset().is_some()
        || parsed.timestamp().is_some()
        || parsed.iana_time_zone().is_some()
    {
        return parsed.to_timestamp();
    }
    let dateless = parsed.year().is_none() && parsed.month().is_none() && parsed.day().is_none();
    let civil = match parsed.to_datetime() {
        Err(_) if dateless => jiff::civil::date(1970, 1, 1).to_datetime(parsed.to_time()?),
        civil => civil?,
    };
    Offset::UTC.to_timestamp(civil)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nanos(unit: TimeUnit, format: Option<&str>, text: &str) -> Result<i128, String> {
        let format = format.map(str::to_owned);
        TimeSyntax { unit, format }
            .parse(text.as_bytes())
            .map(Time::nanos)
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
        ] {
            let cause = nanos(TimeUnit::Seconds, None, text).unwrap_err();
            assert!(cause.contains(remedy), "{text}: {cause}");
        }
    }
}
