//! The spellings of dates, and the option that would read a time that cannot be read.

use std::ops::RangeInclusive;

use jiff::fmt::strtime::BrokenDownTime;

use crate::number::Literal;
use crate::time::{Read, TimeError, TimeSyntax, with_leading_zeros};
use crate::{Message, Remedy, TimeUnit};

/// Where a date in a trace may lie.
pub(crate) const LIKELY_YEARS: RangeInclusive<i16> = 1900..=2100;
/// Where a count since the epoch may lie. Units differ by a thousand, so only one can put it here.
const RECENT_YEARS: RangeInclusive<i16> = 1980..=2050;

#[rustfmt::skip]
const DATES: &[&str] = &[
    "%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日", "%Y-%b-%d", "%Y %b %d", "%Y-%m", "%Y/%m",
    "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m-%d-%Y", "%d. %m. %Y",
    "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%y.%m.%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d",
    "%d/%b/%Y", "%d-%b-%Y", "%d-%B-%Y", "%d-%b-%y", "%d/%b/%y", "%d%b%Y", "%d %b %Y", "%d %B %Y", "%d %b %y",
    "%d %b, %Y", "%d %B, %Y", "%d. %b %Y", "%d. %B %Y", "%b-%d-%Y", "%b %d %Y", "%B %d %Y", "%b %d, %Y", "%b. %d, %Y",
    "%B %d, %Y", "%a, %d %b %Y", "%a %d %b %Y", "%a %b %d %Y", "%a, %b %d, %Y", "%A, %d %B %Y", "%A %d %B %Y",
    "%A, %B %d, %Y", "%b %Y", "%B %Y", "%b-%Y",
    "%a %b %d", "%b %d", "%d %b", "%d-%b", "%m-%d", "%m/%d", "%d/%m",
];
#[rustfmt::skip]
const CLOCKS: &[&str] = &["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S"];
const BETWEEN: [&str; 7] = [" ", "T", ":", ", ", " at ", "-", "_"];
#[rustfmt::skip]
const ENDINGS: &[&str] = &["", " %z", " %:z", "Z", " UTC", " GMT", " GMT%z", " %Y", " %z %Y", " UTC %Y"];

/// Which of the day, the month and a short year may come first in a date of numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DateOrders(u8);

impl Default for DateOrders {
    fn default() -> Self {
        Self(0b111)
    }
}

impl DateOrders {
    fn of(layout: &str) -> Self {
        let first = (layout.contains("%m")).then(|| layout.trim_start_matches('[').get(..2));
        match first.flatten() {
            Some("%d") => Self(0b001),
            Some("%m") => Self(0b010),
            Some("%y") => Self(0b100),
            _ => Self::default(),
        }
    }

    pub(crate) fn allow(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// Those of them in which a date has one of these spellings.
    pub(crate) fn narrowed<'s>(self, spellings: impl Iterator<Item = &'s Spelling>) -> Self {
        match self.0 & spellings.fold(0, |all, spelling| all | spelling.orders.0) {
            0 => self,
            left => Self(left),
        }
    }
}

/// A layout that reads some date.
#[derive(Clone, Debug)]
pub(crate) struct Spelling {
    pub(crate) layout: String,
    pub(crate) orders: DateOrders,
}

fn is_dateless(layout: &str) -> bool {
    !["%m", "%b", "%B"].iter().any(|it| layout.contains(it))
}

fn is_yearless(layout: &str) -> bool {
    !is_dateless(layout) && !layout.contains("%Y") && !layout.contains("%y")
}

impl TimeSyntax {
    /// The spellings in which `text` is a date, each with its time unless its zone has no such one.
    pub(crate) fn spellings_of(&self, text: &[u8]) -> Vec<(Spelling, Option<Read>)> {
        let mut found = self.among(self.usual.iter().map(|usual| usual.layout.clone()), text);
        if found.is_empty() && text.len() < 100 && text.iter().any(u8::is_ascii_digit) {
            found = self.among(layouts_that_start(text), text);
            found.retain(|(spelling, _)| self.year.is_some() || !is_yearless(&spelling.layout));
        }
        found
    }

    /// The first layout that reads it, for each order.
    fn among(
        &self,
        layouts: impl IntoIterator<Item = String>,
        text: &[u8],
    ) -> Vec<(Spelling, Option<Read>)> {
        let mut found: Vec<(Spelling, _)> = Vec::new();
        for layout in layouts {
            let orders = DateOrders::of(&layout);
            let read = match self.formatted(&layout, text) {
                _ if found.iter().any(|(known, _)| known.orders == orders) => continue,
                _ if with_leading_zeros(&layout, text) != text => continue,
                // Two digits for a year that is still far off are more likely of the last century.
                Ok(read) if layout.contains("%y") && read.0.year() > 2044 => continue,
                Ok(read) if (1000..=2999).contains(&read.0.year()) => Some(read),
                Err(TimeError::Zone) => None,
                _ => continue,
            };
            found.push((Spelling { layout, orders }, read));
        }
        found
    }

    /// Whether text that is no number has a date, and whether it has a time of day.
    pub(crate) fn halves_of(&self, text: &[u8]) -> (bool, bool) {
        let tidy = tidied(text);
        let text = tidy.as_deref().unwrap_or(text);
        let is_time =
            Literal::parse(text).is_err() && !matches!(self.parse(text), Err(TimeError::Unknown));
        let first = self.spellings_of(text).into_iter().next();
        let is_clock = first.is_some_and(|(found, _)| is_dateless(&found.layout));
        (is_time && !is_clock, is_time && text.contains(&b':'))
    }

    /// The cause, to follow the cell's text.
    #[cold]
    pub(crate) fn explain(&self, error: TimeError, text: &[u8], thoroughly: bool) -> Message {
        let fitting = || {
            let layouts = thoroughly.then(|| layouts_that_start(text))?;
            one_of(self.among(layouts, text).into_iter().map(|it| it.0))
        };
        match error {
            TimeError::Number(error) => error.into(),
            TimeError::Zone => {
                "is repeated or skipped when its zone's clocks change: write its offset from UTC"
                    .into()
            }
            TimeError::Ambiguous(spellings) if spellings.len() == 1 => {
                "has its day and month in another order than the rows above: mend it, or give their "
                    + Remedy::TimeFormat(None)
            }
            TimeError::Ambiguous(spellings) => {
                Message::from("could be more than one date: give ")
                    + one_of(spellings).unwrap_or_default()
            }
            TimeError::Format(error) => {
                let given = Remedy::TimeFormat(self.format.clone());
                let cause = Message::from("does not follow ") + given + format!(": {error}");
                let fitting = fitting().map(|layouts| Message::from("it would follow ") + layouts);
                cause.and(fitting)
            }
            TimeError::Unknown if !text.iter().any(u8::is_ascii_digit) => "is not a time".into(),
            TimeError::Unknown => match fitting() {
                Some(layouts) => {
                    "has no year: give "
                        + Remedy::setting("year", "YEAR")
                        + ", or for the year 2000 "
                        + layouts
                }
                None => {
                    "is neither a number nor a valid date in a known spelling; for another give "
                        + Remedy::TimeFormat(None)
                        + ", in the terms of strptime"
                }
            },
            TimeError::BeyondCalendar => {
                let cause = Message::from("lies outside the years -9999 to 9999; ");
                match recent_unit(text) {
                    Some(unit) => {
                        cause + "it is a recent time with " + Remedy::TimeUnit(Some(unit))
                    }
                    None => cause + "check " + Remedy::TimeUnit(None),
                }
            }
        }
    }
}

/// The text without what no layout reads: odd blanks, `1st`, `Sept`, a remark in brackets, and a
/// zone's initials where only one zone has them. `None` if it has none of these.
pub(crate) fn tidied(text: &[u8]) -> Option<Vec<u8>> {
    #[rustfmt::skip]
    const WORDS: &[(&str, &str)] = &[
        ("Sept", "Sep"), ("EST", "-0500"), ("EDT", "-0400"), ("MST", "-0700"), ("MDT", "-0600"), ("PST", "-0800"),
        ("PDT", "-0700"), ("CET", "+0100"), ("CEST", "+0200"), ("EET", "+0200"), ("EEST", "+0300"), ("JST", "+0900"),
    ];
    let text = str::from_utf8(text).ok();
    let text = text.filter(|text| text.bytes().any(|byte| byte >= b'A'))?;
    let mut words = Vec::<String>::new();
    for word in text.split(" (").next()?.split_whitespace() {
        // An offset says it all, whatever name follows it.
        if words.len() > 1
            && words.last()?.starts_with(['+', '-'])
            && word.chars().all(char::is_uppercase)
        {
            continue;
        }
        let known = WORDS.iter().find(|(name, _)| *name == word);
        let is_day = word.starts_with(|first: char| first.is_ascii_digit());
        let endings = ["st", "nd", "rd", "th"].into_iter().filter(|_| is_day);
        let word = known.map_or(word, |(_, plain)| plain).to_owned();
        words.push(endings.fold(word, |word, ending| word.replace(ending, "")));
    }
    let tidy = words.join(" ");
    (tidy != text).then(|| tidy.into_bytes())
}

/// The common layouts that may read `text`, built up from those that read its start.
fn layouts_that_start(text: &[u8]) -> Vec<String> {
    let opening = if text.starts_with(b"[") { "[" } else { "" };
    let closing = if text.ends_with(b"]") { "]" } else { "" };
    let starts = |layout: &String| BrokenDownTime::parse_prefix(layout, text).is_ok();
    let dates =
        Vec::from_iter((DATES.iter().map(|date| format!("{opening}{date}"))).filter(starts));
    let before_clock = (dates.iter())
        .flat_map(|date| BETWEEN.map(|between| format!("{date}{between}")))
        .chain([opening.to_owned()]);
    let clocks =
        before_clock.flat_map(|start| CLOCKS.iter().map(move |clock| format!("{start}{clock}")));
    let ended = (clocks.filter(starts))
        .flat_map(|start| ENDINGS.iter().map(move |end| format!("{start}{end}")));
    let layouts = dates.iter().cloned().chain(ended);
    layouts.map(|layout| layout + closing).collect()
}

/// The unit in which this count is a recent time.
pub(crate) fn recent_unit(count: &[u8]) -> Option<TimeUnit> {
    use TimeUnit::*;
    let count = Literal::parse(count).ok()?;
    let is_recent = |unit: &TimeUnit| {
        (unit.since_epoch(count)).is_ok_and(|time| RECENT_YEARS.contains(&time.year()))
    };
    [Seconds, Millis, Micros, Nanos].into_iter().find(is_recent)
}

fn one_of(spellings: impl IntoIterator<Item = Spelling>) -> Option<Message> {
    let remedy = |spelling: Spelling| Remedy::TimeFormat(Some(spelling.layout));
    let remedies = Vec::from_iter(spellings.into_iter().map(remedy));
    (!remedies.is_empty()).then(|| Message::joined(remedies, " or "))
}
