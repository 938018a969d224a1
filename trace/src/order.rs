//! How far a trace's times are from rising, which rows are late, and whether the times make sense.

use std::cmp::Ordering;
use std::ops::RangeInclusive;
use std::time::Duration;

use foldhash::HashMap;
use jiff::fmt::strtime;

use crate::clock::{Clock, Suspicion, as_they_stand};
use crate::dates::LIKELY_YEARS;
use crate::number::Literal;
use crate::parser::Parser;
use crate::records::Place;
use crate::time::{YEAR_1980, with_leading_zeros};
use crate::zone::clocks_may_repeat;
use crate::{Message, Order, Remedy, Time, TimeUnit, TraceError};

const HOUR_NS: u128 = 3_600_000_000_000;
/// From four months after the epoch to 1980. Few clocks count so many seconds from their own
/// start, but a day has this many milliseconds.
const FINER_COUNTS: RangeInclusive<i128> = 10_000_000..=YEAR_1980;

/// Which rows come too late.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lateness {
    /// None, as all are sorted first.
    Never,
    /// Those more than this behind the latest.
    Beyond(Duration),
    /// Those that the consumer would leave out.
    ForConsumer,
    /// Those, and any that is behind a row that it could affect.
    Behind,
    /// Any that is behind another, since the file was in order when it was looked over.
    Changed,
}

/// The times that one column gives to a run of rows.
#[derive(Default)]
pub(crate) struct Timed {
    pub(crate) times: Vec<(Time, Place)>,
    /// For each time, a hash of each partitioning key.
    pub(crate) partitions: Vec<u64>,
}

#[derive(Default)]
pub(crate) struct Times {
    /// Absent until a time was seen.
    span: Option<Span>,
    /// By a key's hash. Were two to collide, a row would be refused, and never misplaced.
    latest_of_keys: HashMap<u64, Time>,
    /// Times below the latest before them.
    pub(crate) out_of_order: u64,
    pub(crate) late: u64,
    first_late: u64,
    /// The late rows that the reader is to leave out, until it has.
    pub(crate) dropped: Vec<u64>,
    /// The most that a time lay below the latest before it, and its line.
    longest_lag: (u128, u64),
    /// The row that made most others late.
    furthest_ahead: Option<Leader>,
    /// Steps from one row's time to the next's.
    rises: Steps,
    falls: Steps,
    ties: Steps,
}

#[derive(Default)]
struct Steps {
    count: u64,
    last_line: u64,
    /// Those within an hour that the end of summer time may have repeated.
    in_repeated_hour: u64,
    /// The longest of those, and its line.
    longest_there: (u128, u64),
}

#[derive(Clone, Copy)]
struct Span {
    first: Time,
    earliest: Time,
    last: Time,
    latest: Leader,
}

/// A row that moved time forward, and how many came late before another did.
#[derive(Clone, Copy)]
struct Leader {
    time: Time,
    line: u64,
    late: u64,
}

impl Times {
    /// Takes the next times in file order, up to one that is late and may not be left out.
    pub(crate) fn extend<'t>(
        &mut self,
        Timed { times, partitions }: &'t Timed,
        clock: Clock,
        parser: &Parser,
    ) -> Result<(), (&'t Place, Message)> {
        let leader = |time, place: &Place| Leader {
            time,
            line: place.line,
            late: 0,
        };
        let Some((first, place)) = times.first() else {
            return Ok(());
        };
        let mut span = self.span.unwrap_or(Span {
            first: *first,
            earliest: *first,
            last: *first,
            latest: leader(*first, place),
        });
        let keys_a_row = parser.partitions.len();
        for (at, &(time, ref place)) in times.iter().enumerate() {
            let keys = &partitions[at * keys_a_row..][..keys_a_row];
            // Only a file that is sorted can be sorted wrongly.
            if parser.lateness == Lateness::Never || clock.suspicion.is_some() {
                self.note_step(span.last, time, place, at > 0 || self.span.is_some());
            }
            if time > span.latest.time {
                span.latest = leader(time, place);
            }
            let is_late = time < span.latest.time
                && (self.note_behind(time, place, keys, &mut span, clock, parser))
                    .map_err(|cause| (place, cause))?;
            if !is_late {
                self.latest_of_keys
                    .extend(keys.iter().map(|key| (*key, time)));
            }
            span.last = time;
        }
        self.span = Some(span);
        Ok(())
    }

    fn note_step(&mut self, from: Time, to: Time, place: &Place, is_step: bool) {
        let steps = match to.cmp(&from) {
            Ordering::Greater => &mut self.rises,
            Ordering::Less => &mut self.falls,
            Ordering::Equal if is_step => &mut self.ties,
            Ordering::Equal => return,
        };
        (steps.count, steps.last_line) = (steps.count + 1, place.line);
        if clocks_may_repeat(from, to) {
            steps.in_repeated_hour += 1;
            steps.longest_there = (steps.longest_there).max((to.nanos_after(from), place.line));
        }
    }

    /// Returns whether the row is late.
    fn note_behind(
        &mut self,
        time: Time,
        place: &Place,
        keys: &[u64],
        span: &mut Span,
        clock: Clock,
        parser: &Parser,
    ) -> Result<bool, Message> {
        let latest = span.latest.time;
        self.out_of_order += 1;
        self.longest_lag = self.longest_lag.max((latest.nanos_after(time), place.line));
        span.earliest = span.earliest.min(time);
        let is_behind = |key| self.latest_of_keys.get(key).is_some_and(|own| time < *own);
        let is_late = match parser.lateness {
            Lateness::Never => false,
            _ if clock.suspicion == Some(Suspicion::Counts) => false,
            Lateness::Beyond(bound) => time < latest.minus(bound),
            Lateness::Changed => return Err("the file was changed while it was being read".into()),
            _ if parser.consumer.is_late(time, latest) => true,
            Lateness::Behind => keys.is_empty() || keys.iter().any(is_behind),
            Lateness::ForConsumer => false,
        };
        if !is_late {
            return Ok(false);
        } else if clock.suspicion.is_some() || !parser.layout.reading.drops_late() {
            return Err(too_late(time, span.latest, clock, parser));
        }
        if self.late == 0 {
            self.first_late = place.line;
        }
        self.late += 1;
        self.dropped
            .extend((parser.lateness != Lateness::ForConsumer).then_some(place.row));
        span.latest.late += 1;
        if self.furthest_ahead.map_or(0, |ahead| ahead.late) < span.latest.late {
            self.furthest_ahead = Some(span.latest);
        }
        Ok(true)
    }

    /// Shuffled times step down as often as up, and so don't count.
    fn run_newest_first(&self) -> bool {
        self.falls.count > 2 * self.rises.count
            && self.span.is_some_and(|span| span.last < span.first)
    }

    /// Whether a sorted file's ties are taken from its end. It refuses if that is not clear.
    pub(crate) fn ties_run_backwards(&self, parser: &Parser) -> Result<bool, TraceError> {
        let (rises, falls, ties) = (&self.rises, &self.falls, &self.ties);
        let layout = &parser.layout;
        let rests_on_last_row =
            falls.count == 1 && ties.count > 1 && ties.last_line < falls.last_line;
        let (is_clear, backwards) = match self.run_newest_first() {
            true => (!rests_on_last_row, !rests_on_last_row),
            // Several symbols or days may each run newest first.
            false => (falls.count < 2 * rises.count, false),
        };
        match layout.reading.order {
            None if !is_clear && ties.count > 0 => {
                let cause = "the row has the time of the one above, and the file runs partly newest first: if such rows take effect from the top down, give "
                    + Remedy::setting("order", "time")
                    + "; if from the bottom up, "
                    + Remedy::setting("order", "newest-first");
                Err(layout.origin.doubt(Some(ties.last_line), cause))
            }
            order => Ok(backwards || order == Some(Order::NewestFirst)),
        }
    }

    /// Refuses to sort local times if they turn round where the clocks may have gone back, and
    /// nowhere else, or seldom and not as rows do that are a little late.
    pub(crate) fn check_summer_time(&self, parser: &Parser) -> Result<(), TraceError> {
        let (along, against) = match self.run_newest_first() {
            true => (&self.falls, &self.rises),
            false => (&self.rises, &self.falls),
        };
        let stand_out = against.in_repeated_hour == against.count
            || (against.count * 10 < along.count && against.longest_there.0 > HOUR_NS / 4);
        if against.in_repeated_hour == 0 || !stand_out || parser.layout.reading.order.is_some() {
            return Ok(());
        }
        let cause = "the times have no offset, and turn round in an hour that the end of summer time repeats: if the rows are in the order in which they happened, give "
            + Remedy::setting("order", "file")
            + "; if the times are UTC, "
            + Remedy::setting("order", "time");
        Err((parser.layout.origin).doubt(Some(against.longest_there.1), cause))
    }

    /// Refuses an unused column of timestamps that run newest first.
    pub(crate) fn check_unused(&self, clock: Clock, parser: &Parser) -> Result<(), TraceError> {
        match self.span {
            Some(span) if clock.suspicion == Some(Suspicion::Counts) && self.run_newest_first() => {
                let cause = too_late(span.earliest, span.latest, clock, parser);
                Err(parser.layout.origin.doubt(Some(span.latest.line), cause))
            }
            _ => Ok(()),
        }
    }

    /// Refuses times whose whole range suggests another unit, or a missing date or year.
    pub(crate) fn check_span(&self, parser: &Parser) -> Result<(), TraceError> {
        let (Some(span), Some((first, line)), Some(clock)) =
            (self.span, &parser.first_time, parser.clock)
        else {
            return Ok(());
        };
        let (reading, times) = (&parser.layout.reading, &parser.layout.times);
        let (earliest, latest) = (span.earliest, span.latest.time);
        let doubt = |line: u64, cause: Message| {
            let read = Message::from(format!("times were read from {earliest} to {latest}; "));
            Err(parser.layout.origin.doubt(Some(line), read + cause))
        };
        let format = (times.format.as_ref()).or(times.usual.first().map(|usual| &usual.layout));
        let Some(parsed) = format
            .and_then(|format| strtime::parse(format, with_leading_zeros(format, first)).ok())
        else {
            let [earliest, seconds] = [earliest, latest].map(|time| time.count(TimeUnit::Seconds));
            let is_odd = (earliest >= 0 && FINER_COUNTS.contains(&seconds))
                || latest.year() > *LIKELY_YEARS.end();
            if is_odd
                && !clock.only_orders
                && reading.time_unit.is_none()
                && Literal::parse(first).is_ok()
            {
                let cause = "if that is right, give "
                    + Remedy::TimeUnit(Some(times.unit))
                    + "; if they count something finer, such as milliseconds, "
                    + Remedy::TimeUnit(Some(TimeUnit::Millis));
                return doubt(span.latest.line, cause);
            }
            return Ok(());
        };
        let has_year =
            parsed.year().or(parsed.iso_week_year()).is_some() || parsed.timestamp().is_some();
        if has_year || reading.literal || clock.dispensable {
            return Ok(());
        }
        let (lacking, passing, longest_step_ns) =
            match parsed.day().is_some() || parsed.day_of_year().is_some() {
                true => ("year", "New Year", 183 * 24 * HOUR_NS),
                false => ("date", "midnight", 12 * HOUR_NS),
            };
        if self.longest_lag.0 > longest_step_ns && reading.order.is_none() {
            let cause = format!(
                "they have no {lacking}, and step far back here: if the trace passes {passing}, add the {lacking} to its rows, or give "
            );
            let order = |order| Remedy::setting("order", order);
            let cause = Message::from(cause) + order("file") + "; if not, " + order("time");
            return doubt(self.longest_lag.1, cause);
        }
        let passes_february = (times.formatted("%m-%d", b"03-01")).is_ok_and(|(march, _)| {
            parsed.month().is_some() && earliest < march && march <= latest
        });
        if passes_february && reading.year.is_none() && !clock.only_orders {
            let cause = Message::from("they have no year, and pass the end of February: give ");
            return doubt(*line, cause + Remedy::setting("year", "YEAR"));
        }
        Ok(())
    }

    pub(crate) fn notice(&self, rows: u64, was_sorted: bool, parser: &Parser) -> Option<Message> {
        let (late, out_of_order) = (self.late, self.out_of_order);
        let line = |line| parser.layout.origin.line(line);
        if let Some(ahead) = self.furthest_ahead {
            let (first, blamed) = (line(self.first_late), line(ahead.line));
            let (time, behind) = (ahead.time, ahead.late);
            let told = format!(
                "{late} of {rows} rows came late and were left out; the first is at {first}; {blamed} moved time forward to {time}, ahead of {behind} of them; "
            );
            let remedy = waiting(self.longest_lag.0);
            return Some(Message::from(told) + remedy + " would wait for them all");
        }
        let how = match parser.lateness {
            _ if out_of_order == 0 => return None,
            Lateness::Beyond(_) => return None,
            _ if parser.clock.is_some_and(|clock| clock.suspicion.is_some()) => return None,
            _ if !was_sorted => "took effect as they stand",
            _ if self.ties_run_backwards(parser) == Ok(true) => {
                return Some("runs newest first, and was taken from its end".into());
            }
            _ => "were sorted",
        };
        Some(format!("{out_of_order} of {rows} rows are out of time order, and {how}").into())
    }
}

fn too_late(time: Time, ahead: Leader, clock: Clock, parser: &Parser) -> Message {
    let layout = &parser.layout;
    let (latest, line) = (ahead.time, layout.origin.line(ahead.line));
    if clock.suspicion.is_some() {
        let column = layout.spelled_field(clock.field).unwrap_or_default();
        let field = "time";
        return Message::from(format!(
            "no column is named \"time\", and another's dates step back from {latest} to {time}: if rows take effect in their order, give "
        )) + Remedy::Map { field, column }
            + as_they_stand();
    }
    let cause = Message::from(format!(
        "the row comes too late, at {time}, since {line} is at {latest}: to sort all rows first, give "
    )) + Remedy::setting("order", "time")
        + "; to wait for such rows, "
        + waiting(latest.nanos_after(time))
        + "; to leave them out, "
        + Remedy::setting("late", "drop");
    match parser.lateness == Lateness::Behind && !parser.consumer.is_late(time, latest) {
        true => cause + "; to take them as they come, " + Remedy::setting("order", "file"),
        false => cause,
    }
}

/// For so long, rounded up to a whole number of the largest unit that it reaches twice over.
fn waiting(nanos: u128) -> Remedy {
    let (day, minute, second) = (24 * HOUR_NS, HOUR_NS / 60, 1_000_000_000);
    let mut units = [day, HOUR_NS, minute, second, 1_000_000, 1_000].into_iter();
    let unit = units.find(|unit| nanos >= 2 * unit).unwrap_or(1);
    Remedy::Reorder((nanos.next_multiple_of(unit).try_into().ok()).map(Duration::from_nanos))
}
