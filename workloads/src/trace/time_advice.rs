//! Times that cannot be read or seem misread, and the option that would read them.
//!
//! Nothing here changes how a time is read. A guess only ever goes into a message.

use std::ops::RangeInclusive;

use jiff::fmt::strtime::{self, BrokenDownTime};

use super::error::excerpt;
use super::layout::Layout;
use super::number::{Literal, NumberError};
use super::time::{DEFAULT_YEAR, TimeError, TimeSyntax, formatted, with_leading_zeros};
use super::{Message, Remedy, Time, TimeUnit};

/// Where a date in a trace may lie.
const LIKELY_YEARS: RangeInclusive<i16> = 1900..=2100;
/// Where a count since the epoch may lie. Units differ by a thousand, so only one can put it here.
const RECENT_YEARS: RangeInclusive<i16> = 1980..=2050;
/// As a spreadsheet's days, these are the years 1982 to 2050.
const SERIAL_DAYS: RangeInclusive<i128> = 30_000..=54_999;
/// From four months after the epoch to 1980. Few clocks count so many seconds from their own
/// start, but a day has this many milliseconds.
const FINER_COUNTS: RangeInclusive<i128> = 10_000_000..=315_532_800;

/// Dates and times that are written as digits alone, with their widths.
const COMPACT: &[(usize, &str)] = &[
    (4, "%H%M"),
    (6, "%y%m%d"),
    (6, "%Y%m"),
    (6, "%H%M%S"),
    (8, "%Y%m%d"),
    (8, "%d%m%Y"),
    (8, "%m%d%Y"),
    (9, "%H%M%S%3f"),
    (10, "%Y%m%d%H"),
    (12, "%Y%m%d%H%M"),
    (12, "%y%m%d%H%M%S"),
    (14, "%Y%m%d%H%M%S"),
    (17, "%Y%m%d%H%M%S%f"),
];
#[rustfmt::skip]
const DATES: &[&str] = &[
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y",
    "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%y-%m-%d", "%d/%b/%Y", "%d-%b-%Y", "%d-%b-%y",
    "%d %b %Y", "%d %B %Y", "%b %d %Y", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y", "%a %b %d",
    "%Y%m%d", "%y%m%d", "%Y-%m", "%b %d", "%m-%d", "%m.%d", "%d.%m", "%m/%d", "%d/%m",
];
const CLOCKS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p", "%H%M%S"];
const ENDINGS: &[&str] = &["", " %z", "%:z", "Z", " UTC", " GMT", " %Y", " %z %Y"];

/// The common layouts that read `text`, one for each instant that it could mean.
fn layouts_of(text: &[u8]) -> Vec<String> {
    let opening = if text.starts_with(b"[") { "[" } else { "" };
    let closing = if text.ends_with(b"]") { "]" } else { "" };
    let starts = |layout: &String| BrokenDownTime::parse_prefix(layout, text).is_ok();
    let dates =
        Vec::from_iter((DATES.iter().map(|date| format!("{opening}{date}"))).filter(starts));
    let before_clock = (dates.iter())
        .flat_map(|date| [" ", "T", ":", ", "].map(|between| format!("{date}{between}")))
        .chain([opening.to_owned()]);
    let clocks =
        before_clock.flat_map(|start| CLOCKS.iter().map(move |clock| format!("{start}{clock}")));
    let ended = (clocks.filter(starts))
        .flat_map(|start| ENDINGS.iter().map(move |end| format!("{start}{end}")));
    let mut found: Vec<(Time, String)> = Vec::new();
    for layout in dates
        .iter()
        .cloned()
        .chain(ended)
        .map(|layout| layout + closing)
    {
        if let Ok(time) = formatted(&layout, text)
            && LIKELY_YEARS.contains(&time.year())
            && with_leading_zeros(&layout, text) == text
            && found.iter().all(|(known, _)| *known != time)
        {
            found.push((time, layout));
        }
    }
    found.into_iter().map(|(_, layout)| layout).collect()
}

/// The layouts under which all these numbers are dates or times of day.
fn compact_layouts(numbers: &[Vec<u8>], unit: TimeUnit) -> Vec<String> {
    let digits = |number: &[u8]| {
        number
            .iter()
            .take_while(|byte| byte.is_ascii_digit())
            .count()
    };
    let fits = |&&(width, layout): &&(usize, &str)| {
        let is_full = |number: &Vec<u8>| digits(number) == width;
        match layout {
            // Only a leading zero tells so few digits from a count.
            "%H%M" => numbers
                .iter()
                .any(|number| is_full(number) && number[0] == b'0'),
            // The hour may have one digit. Unless that is 9, such a number could count from midnight.
            "%H%M%S" | "%H%M%S%3f" => {
                numbers
                    .iter()
                    .all(|number| (width - 1..=width).contains(&digits(number)))
                    && numbers
                        .iter()
                        .any(|number| is_full(number) || number[0] == b'9')
                    && (unit == TimeUnit::Seconds || (unit, width) == (TimeUnit::Millis, 9))
            }
            // Without a century too many counts fit by chance to doubt a unit that the user chose.
            _ => {
                numbers.iter().all(is_full)
                    && (unit == TimeUnit::Seconds || (width > 6 && layout.contains("%Y")))
            }
        }
    };
    let has_fraction = numbers.iter().any(|number| number.contains(&b'.'));
    let with_endings = |&(_, layout): &(usize, &'static str)| {
        let endings: &[&str] = match layout {
            _ if !has_fraction => &[""],
            "%Y%m%d" => &[".0", ".%H%M%S"],
            _ if layout.ends_with("%S") => &["%.f"],
            _ => &[],
        };
        endings
            .iter()
            .map(move |ending| format!("{layout}{ending}"))
    };
    let reads_all = |layout: &String| {
        (numbers.iter()).all(|number| {
            formatted(layout, number).is_ok_and(|time| LIKELY_YEARS.contains(&time.year()))
        })
    };
    COMPACT
        .iter()
        .filter(fits)
        .flat_map(with_endings)
        .filter(reads_all)
        .collect()
}

/// The unit in which all these counts are recent times.
fn recent_unit(counts: &[Vec<u8>]) -> Option<TimeUnit> {
    let is_recent = |unit: TimeUnit, count: &[u8]| {
        let time = Literal::parse(count)
            .ok()
            .and_then(|count| unit.since_epoch(count).ok());
        time.is_some_and(|time| RECENT_YEARS.contains(&time.year()))
    };
    let units = [
        TimeUnit::Seconds,
        TimeUnit::Millis,
        TimeUnit::Micros,
        TimeUnit::Nanos,
    ];
    units
        .into_iter()
        .find(|&unit| counts.iter().all(|count| is_recent(unit, count)))
}

fn one_of(layouts: Vec<String>) -> Option<Message> {
    let remedy = |layout| Remedy::TimeFormat(Some(layout));
    (!layouts.is_empty()).then(|| Message::joined(layouts.into_iter().map(remedy), " or "))
}

fn joining(with_date: Remedy) -> Message {
    Message::from("if the date is in a column of its own, give ") + with_date
}

impl TimeSyntax {
    /// The cause, to follow the cell's text. `with_date` joins a column of dates to this one.
    #[cold]
    pub(super) fn explain(
        &self,
        error: TimeError,
        text: &[u8],
        with_date: Option<Remedy>,
        thoroughly: bool,
    ) -> Message {
        let layouts = || {
            if thoroughly {
                layouts_of(text)
            } else {
                Vec::new()
            }
        };
        match error {
            TimeError::Number(error) => error.into(),
            TimeError::Format(error) => {
                let given = Remedy::TimeFormat(self.format.clone());
                let cause = Message::from("does not follow ") + given + format!(": {error}");
                let fitting =
                    one_of(layouts()).map(|layouts| Message::from("it would follow ") + layouts);
                Message::joined(
                    [cause]
                        .into_iter()
                        .chain(fitting)
                        .chain(with_date.map(joining)),
                    "; ",
                )
            }
            TimeError::Unknown if !text.iter().any(u8::is_ascii_digit) => "is not a time".into(),
            TimeError::Unknown => {
                let layouts = layouts();
                if let Err(error @ NumberError::Separators) = Literal::parse(text)
                    && layouts.is_empty()
                    && text
                        .iter()
                        .all(|byte| b"0123456789.'\xc2\xa0".contains(byte))
                {
                    return error.to_string().into();
                }
                let dateless = layouts.iter().all(|layout| !layout.contains("%d"));
                let remedy = match (with_date, one_of(layouts)) {
                    (Some(with_date), Some(_)) if dateless => {
                        joining(with_date)
                            + ", and if need be the "
                            + Remedy::TimeFormat(None)
                            + " of both"
                    }
                    (_, Some(layouts)) => Message::from("give ") + layouts,
                    (_, None) => {
                        Message::from("for another layout give ")
                            + Remedy::TimeFormat(None)
                            + ", in the terms of strptime"
                    }
                };
                Message::from("is neither a number nor a valid ISO 8601 time; ") + remedy
            }
            TimeError::BeyondCalendar => {
                let number = [text.to_vec()];
                let unit = recent_unit(&number);
                let remedy = match one_of(compact_layouts(&number, TimeUnit::Seconds)) {
                    Some(layouts) => Message::from("if its digits are a date, give ") + layouts,
                    None if unit.is_some() => {
                        Message::from("it is a recent time with ") + Remedy::TimeUnit(unit)
                    }
                    None => Message::from("check ") + Remedy::TimeUnit(None),
                };
                Message::from("lies outside the years -9999 to 9999; ") + remedy
            }
        }
    }
}

/// What a trace's times were, once it has been read.
pub(crate) struct TimesSeen<'a> {
    pub(crate) field: usize,
    /// The cells of the first rows.
    pub(crate) samples: &'a [Vec<u8>],
    pub(crate) earliest: Time,
    pub(crate) latest: Time,
    /// The most that a time lay below the latest before it.
    pub(crate) longest_lag_ns: u128,
}

impl Layout {
    /// A reason to think that the times were misread.
    pub(crate) fn doubt_of_times(&self, seen: &TimesSeen<'_>) -> Option<Message> {
        let first = seen.samples.first()?;
        let span = format!("from {} to {}", seen.earliest, seen.latest);
        if seen.earliest.year() >= 1970
            && seen.latest.year() < *RECENT_YEARS.start()
            && let Some(with_date) = self.with_date(seen.field)
        {
            let cause = format!(
                "times such as {} were read without a date, {span}; ",
                excerpt(first)
            );
            return Some(
                Message::from(cause)
                    + joining(with_date)
                    + " and the "
                    + Remedy::TimeFormat(None)
                    + " of both",
            );
        }
        let is_number = |text: &Vec<u8>| {
            Literal::parse(text).is_ok()
                || (self.decimal_comma && !text.contains(&b':') && text.contains(&b','))
        };
        let (read_as, remedy) = match &self.times.format {
            Some(format) => (String::new(), doubt_of_format(format, first, seen)?),
            None if seen.samples.iter().all(is_number) => {
                let unit = match self.times.unit {
                    TimeUnit::Seconds => "seconds",
                    TimeUnit::Millis => "milliseconds",
                    TimeUnit::Micros => "microseconds",
                    TimeUnit::Nanos => "nanoseconds",
                    TimeUnit::Serial => "a spreadsheet's days",
                };
                (
                    format!(" as {unit},"),
                    doubt_of_unit(self.times.unit, seen)?,
                )
            }
            None => return None,
        };
        Some(Message::from(format!("times were read{read_as} {span}; ")) + remedy)
    }
}

fn doubt_of_unit(unit: TimeUnit, seen: &TimesSeen<'_>) -> Option<Message> {
    let ends = [seen.earliest, seen.latest];
    let years = ends.map(Time::year);
    let check =
        |doubt: &str| Message::from(format!("{doubt}, give another ")) + Remedy::TimeUnit(None);
    if unit == TimeUnit::Serial {
        return (years[0] > *LIKELY_YEARS.end()).then(|| check("if they count something else"));
    }
    let counts = ends.map(|time| time.count(unit));
    let width = seen.samples[0]
        .iter()
        .take_while(|byte| byte.is_ascii_digit())
        .count();
    let fraction = &seen.samples[0][width..];
    let written =
        counts.map(|count| format!("{count:0width$}", width = width.min(40)).into_bytes());
    if let Some(layouts) = one_of(compact_layouts(
        &[
            seen.samples,
            &written.clone().map(|whole| [&whole, fraction].concat()),
        ]
        .concat(),
        unit,
    )) {
        let first = excerpt(&seen.samples[0]);
        return Some(
            Message::from(format!(
                "if the digits of {first} are a date or a time of day, give "
            )) + layouts,
        );
    }
    if unit == TimeUnit::Seconds && counts.iter().all(|count| SERIAL_DAYS.contains(count)) {
        return Some(
            Message::from("if they are a spreadsheet's dates, give ")
                + Remedy::TimeUnit(Some(TimeUnit::Serial)),
        );
    }
    if let Some(other) = recent_unit(&written).filter(|other| *other != unit) {
        return Some(Message::from("if they are recent, give ") + Remedy::TimeUnit(Some(other)));
    }
    let early = unit == TimeUnit::Seconds && counts[0] >= 0 && FINER_COUNTS.contains(&counts[1]);
    (early || years[1] > *LIKELY_YEARS.end()).then(|| check("if they count something finer"))
}

fn doubt_of_format(format: &str, first: &[u8], seen: &TimesSeen<'_>) -> Option<Message> {
    const HOUR_NS: u128 = 3_600_000_000_000;
    if seen.latest.year() > *LIKELY_YEARS.end() {
        return Some(
            Message::from("if they are not that far ahead, check ") + Remedy::TimeFormat(None),
        );
    }
    let parsed = strtime::parse(format, with_leading_zeros(format, first)).ok()?;
    if parsed.year().or(parsed.iso_week_year()).is_some() || parsed.timestamp().is_some() {
        return None;
    }
    if parsed.day().is_none() && parsed.day_of_year().is_none() {
        let remedy = "they have no date, so if the trace passes midnight, join one to them with ";
        let with_date = Remedy::Map {
            field: "time",
            column: "DATE+TIME".to_owned(),
        };
        return (seen.longest_lag_ns > 12 * HOUR_NS).then(|| Message::from(remedy) + with_date);
    }
    let march = formatted("%m-%d", b"03-01").ok()?;
    let passes = if seen.longest_lag_ns > 183 * 24 * HOUR_NS {
        "if the trace passes New Year, time has jumped back"
    } else if parsed.month().is_some() && seen.earliest < march && march <= seen.latest {
        "unless theirs was one too, February has gained a day"
    } else {
        return None;
    };
    Some(format!("they have no year, and were put in the leap year {DEFAULT_YEAR}; {passes}: add the year to the rows").into())
}
