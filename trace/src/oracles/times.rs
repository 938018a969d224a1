//! Times: counts since the epoch, ISO 8601, layouts, and the advice for what is none of these.

use super::digits::Digits;
use crate::time::TimeSyntax;
use crate::{Reading, Remedy, Time, TimeUnit};

/// Each with the decimal places of a nanosecond in it.
const UNITS: [(TimeUnit, u32); 4] = [
    (TimeUnit::Seconds, 9),
    (TimeUnit::Millis, 6),
    (TimeUnit::Micros, 3),
    (TimeUnit::Nanos, 0),
];
const SECOND: i128 = 1_000_000_000;
/// Well inside the calendar, on both sides of the epoch.
const SURE_NANOS: u128 = 250_000_000_000 * SECOND as u128;

fn days_in(year: i128, month: i128) -> i128 {
    let leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    match month {
        2 => 28 + i128::from(leap),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Seconds since the epoch, by counting days.
fn seconds([year, month, day, hour, minute, second]: [i128; 6]) -> Option<i128> {
    let exists = year > 0 && (1..=12).contains(&month) && (1..=days_in(year, month)).contains(&day);
    let days_before =
        |year: i128| (year - 1) * 365 + (year - 1) / 4 - (year - 1) / 100 + (year - 1) / 400;
    let in_year: i128 = (1..month).map(|month| days_in(year, month)).sum();
    let days = days_before(year) - days_before(1970) + in_year + day - 1;
    (exists && hour < 24 && minute < 60 && second < 60)
        .then_some(((days * 24 + hour) * 60 + minute) * 60 + second)
}

/// Nanoseconds since the epoch, for the usual forms of RFC 3339.
fn rfc_3339(text: &str) -> Option<i128> {
    let shape = |text: &str| text.replace(|letter: char| letter.is_ascii_digit(), "0");
    let number =
        |text: &str, from: usize, digits: usize| text[from..from + digits].parse::<i128>().unwrap();
    let (civil, rest) = text.split_at_checked(19)?;
    let (fraction, zone) = rest.split_at(rest.find(['Z', '+', '-']).unwrap_or(rest.len()));
    let is_civil = matches!(
        &*shape(civil),
        "0000-00-00T00:00:00" | "0000-00-00 00:00:00"
    );
    if !is_civil || fraction == "." || !".000000000".starts_with(&shape(fraction)) {
        return None;
    }
    let east = match &*shape(zone) {
        "" | "Z" => 0,
        "+00:00" | "-00:00" if number(zone, 1, 2) < 24 && number(zone, 4, 2) < 60 => {
            (number(zone, 1, 2) * 60 + number(zone, 4, 2))
                * if zone.starts_with('-') { -60 } else { 60 }
        }
        _ => return None,
    };
    let fields = [(0, 4), (5, 2), (8, 2), (11, 2), (14, 2), (17, 2)]
        .map(|(from, digits)| number(civil, from, digits));
    let nanos = Digits::parse(&format!("0{fraction}"))?.units(9)? as i128;
    Some((seconds(fields)? - east) * SECOND + nanos)
}

/// The first byte chooses the unit. If the rest has two lines, the first is a layout.
pub fn check(input: &[u8]) -> Option<Time> {
    let (&choice, rest) = input.split_first()?;
    let rest = String::from_utf8_lossy(rest);
    let (format, text) =
        (rest.split_once('\n')).map_or((None, &*rest), |(format, text)| (Some(format), text));
    let (unit, places) = UNITS[usize::from(choice) % UNITS.len()];
    let mut syntax = TimeSyntax::of(&Reading::default());
    syntax.unit = match choice {
        u8::MAX => TimeUnit::Serial,
        _ => unit,
    };
    syntax.format = format.map(str::to_owned);
    let read = syntax.parse(text.as_bytes()).map(|(time, _)| time);
    if format.is_none() && syntax.unit == unit {
        let count = Digits::parse(text).filter(|count| count.written <= 38);
        let count = count.and_then(|count| {
            let nanos = i128::try_from(count.units(places)?).ok()?;
            Some(if count.negative { -nanos } else { nanos })
        });
        if let Some(nanos) = count.or_else(|| rfc_3339(text)) {
            match &read {
                Ok(time) => assert_eq!(time.nanos(), nanos, "{text:?}"),
                Err(error) => assert!(nanos.unsigned_abs() > SURE_NANOS, "{text:?}: {error:?}"),
            }
        }
    }
    match read {
        Ok(time) => {
            let printed = time.to_string();
            let read_back = rfc_3339(&printed);
            assert!(read_back.is_none_or(|it| it == time.nanos()), "{printed}");
            Some(time)
        }
        Err(error) => {
            for remedy in syntax.explain(error, text.as_bytes(), true).remedies() {
                let mut advised = syntax.clone();
                match remedy {
                    Remedy::TimeFormat(other @ Some(_)) if *other != syntax.format => {
                        advised.format.clone_from(other)
                    }
                    Remedy::TimeUnit(Some(other)) => advised.unit = *other,
                    _ => continue,
                }
                let read = advised.parse(text.as_bytes());
                assert!(read.is_ok(), "{remedy} does not read {text:?}");
            }
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::super::inputs::{one_of, seeds, text_of};
    use super::*;

    #[test]
    fn a_date_is_read_in_every_spelling_as_counting_days_gives_it() {
        let mut impossible = 0;
        for mut rng in seeds(400) {
            let fields = [1890..2110, 1..13, 24..32, 0..24, 0..60, 0..60]
                .map(|range| rng.random_range(range));
            let [year, month, day, hour, minute, second] = fields;
            let expected = seconds(fields);
            impossible += u32::from(expected.is_none());
            let date = format!("{year}-{month:02}-{day:02}");
            let clock = format!("{hour:02}:{minute:02}:{second:02}");
            let zones = [("Z", 0), ("", 0), ("+05:30", 19_800), ("-11:00", -39_600)];
            let (zone, east) = one_of(&mut rng, &zones);
            let half = if hour < 12 { "AM" } else { "PM" };
            let hour_of_half = (hour + 11) % 12 + 1;
            let reads = |text: String, seconds: Option<i128>, later_ns| {
                let expected = seconds.map(|seconds| seconds * SECOND + later_ns);
                assert_eq!(check(text.as_bytes()).map(Time::nanos), expected, "{text}");
            };
            let later_ns = SECOND / 4 - east * SECOND;
            reads(format!("0{date}T{clock}.25{zone}"), expected, later_ns);
            let digits = format!("{date}{clock}").replace(['-', ':'], "");
            reads(format!("0%Y%m%d%H%M%S\n{digits}"), expected, 0);
            let german = format!("0%d.%m.%Y %T %z\n{day}.{month}.{year} {clock} +0100");
            reads(german, expected, -3600 * SECOND);
            let american =
                format!("{month}/{day}/{year} {hour_of_half}:{minute:02}:{second:02} {half}");
            reads(format!("0%m/%d/%Y %I:%M:%S %p\n{american}"), expected, 0);
            let in_2000 = seconds([2000, month, day, hour, minute, second]);
            reads(format!("0%m-%d %T\n{month}-{day} {clock}"), in_2000, 0);
        }
        assert!(impossible > 0);
    }

    #[test]
    fn any_text_is_read_exactly_or_gets_advice_that_works() {
        let pieces = Vec::from_iter("2024|1700000000|01|12|30|000|-|/|.|:| |T|e|Jan".split('|'));
        let read = Vec::from_iter(seeds(1500).map(|mut rng| {
            let text = text_of(&mut rng, &pieces, 5);
            check(&[&[rng.random()], text.as_bytes()].concat())
        }));
        assert!(read.iter().flatten().count() > read.len() / 10 && read.contains(&None));
    }
}
