//! What times that are numbers count, if the user doesn't say: a unit since 1970, or a date's digits.

use std::ops::RangeInclusive;

use crate::dates::{LIKELY_YEARS, recent_unit};
use crate::error::excerpt;
use crate::number::{Literal, leading_digits};
use crate::time::TimeSyntax;
use crate::{Message, Remedy, TimeUnit};

/// As a spreadsheet's days, these are the years 1982 to 2050.
const SERIAL_DAYS: RangeInclusive<f64> = 30_000.0..=55_000.0;

/// Dates and times that are written as digits alone, with their widths.
#[rustfmt::skip]
const COMPACT: &[(usize, &str)] = &[
    (4, "%Y"), (4, "%Y.0"), (4, "%H%M"), (6, "%y%m%d"), (6, "%Y%m"), (6, "%H%M%S%.f"), (8, "%Y%m%d"), (8, "%Y%m%d.0"),
    (8, "%Y%m%d.%H%M%S"), (8, "%d%m%Y"), (8, "%m%d%Y"), (9, "%H%M%S%3f"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"),
    (12, "%y%m%d%H%M%S%.f"), (14, "%Y%m%d%H%M%S%.f"), (17, "%Y%m%d%H%M%S%f"),
];

/// The readings that every number so far allows.
pub(crate) struct Counts {
    first: Vec<u8>,
    pub(crate) line: u64,
    unit: Option<TimeUnit>,
    serial: bool,
    /// Each with whether some number has given a reason to think of it.
    compact: Vec<(usize, &'static str, bool)>,
}

impl Counts {
    pub(crate) fn new(first: &[u8], line: u64) -> Self {
        let as_seconds = (Literal::parse(first).ok())
            .and_then(|count| TimeUnit::Seconds.since_epoch(count).ok())
            .filter(|time| time.year() <= *LIKELY_YEARS.end());
        let unsuggested = |&(width, layout)| (width, layout, false);
        Self {
            first: first.to_vec(),
            line,
            unit: (as_seconds.map(|_| TimeUnit::Seconds)).or_else(|| recent_unit(first)),
            serial: true,
            compact: COMPACT.iter().map(unsuggested).collect(),
        }
    }

    pub(crate) fn observe(&mut self, number: &[u8]) {
        let float = || str::from_utf8(number).ok()?.parse::<f64>().ok();
        self.serial = self.serial && float().is_some_and(|days| SERIAL_DAYS.contains(&days));
        let digits = leading_digits(number);
        self.compact.retain_mut(|(width, layout, suggested)| {
            let is_clock = layout.starts_with("%H");
            *suggested |= match *layout {
                // Only a leading zero tells so few digits from a count.
                "%H%M" => digits == 4 && number[0] == b'0',
                // Unless an hour of one digit is 9, the number could count from midnight.
                _ => digits == *width || number[0] == b'9',
            };
            let years = match *layout {
                "%Y" | "%Y.0" => 1700..=*LIKELY_YEARS.end(),
                _ => LIKELY_YEARS,
            };
            (digits == *width || (is_clock && digits + 1 == *width))
                && (TimeSyntax::default().formatted(layout, number))
                    .is_ok_and(|(time, _)| years.contains(&time.year()))
        });
    }

    /// With `only_orders`, one stands for all that put rows in the same order.
    pub(crate) fn readings(&self, only_orders: bool) -> Vec<Remedy> {
        let rises_with_digits = |layout: &str| !layout.ends_with("%Y") || layout == "%Y";
        let layouts = (self.compact.iter())
            .filter(|(_, layout, suggested)| {
                *suggested && !(only_orders && rises_with_digits(layout))
            })
            .map(|(_, layout, _)| Remedy::TimeFormat(Some((*layout).to_owned())));
        let units = match only_orders {
            true => [self.unit.or(Some(TimeUnit::Nanos)), None],
            false => [self.serial.then_some(TimeUnit::Serial), self.unit],
        };
        let units = units.into_iter().flatten();
        layouts
            .chain(units.map(Some).map(Remedy::TimeUnit))
            .collect()
    }

    pub(crate) fn doubt(&self, readings: Vec<Remedy>) -> Message {
        let meaning = |remedy: Remedy| {
            let meaning = match &remedy {
                Remedy::TimeFormat(Some(layout)) if ["%Y", "%Y.0"].contains(&&**layout) => "years",
                Remedy::TimeFormat(Some(layout)) if layout.starts_with("%H") => "times of day",
                Remedy::TimeFormat(_) => "the digits of dates",
                Remedy::TimeUnit(Some(TimeUnit::Serial)) => "a spreadsheet's days",
                Remedy::TimeUnit(Some(TimeUnit::Seconds)) => "seconds",
                _ => "counts since 1970",
            };
            Message::from(format!("if they are {meaning}, give ")) + remedy
        };
        let first = excerpt(&self.first);
        let cause = format!("times such as {first} could mean more than one thing: ");
        Message::from(cause) + Message::joined(readings.into_iter().map(meaning), "; ")
    }
}
