//! Finds the cells that give a row's time: those of its field, or two that each hold a half.

use crate::dates::recent_unit;
use crate::doubts::MOST_WATCHED;
use crate::layout::{Layout, Unused};
use crate::mapping::Wanted;
use crate::number::Literal;
use crate::records::Place;
use crate::time::TimeSyntax;
use crate::{Message, Reading, Remedy, Row, TraceError};

/// The field that orders the rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(crate) field: usize,
    /// Nothing but the order of its times matters.
    pub(crate) only_orders: bool,
    pub(crate) suspicion: Option<Suspicion>,
    /// Nothing depends on it, so a row may lack it.
    pub(crate) dispensable: bool,
}

/// Why an unused column may be meant to order the rows, and when that is worth a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Suspicion {
    /// It holds dates: once one steps back.
    Dates,
    /// It holds counts since 1970, which machines stamp on rows in any order: if they run newest first.
    Counts,
}

fn is_named(column: &Unused, words: &[&str]) -> bool {
    let name = column.name.to_lowercase();
    words.iter().any(|word| name.contains(word))
}

/// Whether the text has a date, and whether it has a time of day.
pub(crate) fn halves(text: &[u8]) -> (bool, bool) {
    TimeSyntax::of(&Reading::default()).halves_of(text)
}

impl Layout {
    /// `None` if this record shows no time.
    pub(crate) fn find_clock(
        &mut self,
        wanted: &Wanted,
        only_orders: bool,
        (record, place): (&[u8], Place),
    ) -> Result<Option<Clock>, TraceError> {
        let field = wanted.field;
        // A response's `time` may be the value itself.
        if wanted.is_sought && wanted.optional && self.shares_its_column(field) {
            self.detach(field);
        }
        let mut row = Row::new(self);
        let is_there = row.split((record, place, 0)).is_err()
            || row.has(field)
            || !wanted.optional
            || self.reading.literal;
        let text = row.filled(field).unwrap_or_default().to_vec();
        let mut clock = Clock {
            field,
            only_orders,
            suspicion: None,
            dispensable: wanted.dispensable,
        };
        let is_formatted = !wanted.is_sought && self.reading.time_format.is_some();
        if is_formatted || self.reading.literal || (wanted.dispensable && !is_there) {
            return Ok(is_there.then_some(clock));
        }
        let unused = self.unused(record);
        if is_there {
            let Err(cause) = self.join_halves(wanted, &text, &unused) else {
                return Ok(Some(clock));
            };
            return match only_orders {
                _ if wanted.dispensable => Ok(None),
                true => Err(cause + as_they_stand()),
                false => Err(cause),
            }
            .map_err(|cause| self.origin.doubt(Some(place.line), cause));
        }
        // A first object may lack the name that the others have.
        let names = Vec::from_iter(unused.iter().map(|column| column.name.clone()));
        if let ([at], None) = (&wanted.usually_named(&names)[..], self.table()) {
            self.detach(field);
            self.attach(field, wanted.name, &unused[*at]);
            return Ok(Some(clock));
        }
        let suspicion = |column: &Unused| match recent_unit(&column.text) {
            Some(_) => is_named(column, &["time", "date"]).then_some(Suspicion::Counts),
            None => halves(&column.text).0.then_some(Suspicion::Dates),
        };
        let suspect = |column| Some((suspicion(column)?, column));
        let mut suspects = Vec::from_iter(unused.iter().filter_map(suspect).take(MOST_WATCHED));
        // The first decides which rows count as late, and dates have the stricter rule.
        suspects.sort_by_key(|(suspicion, _)| *suspicion != Suspicion::Dates);
        let mut first = None;
        for (suspicion, column) in suspects {
            (clock.suspicion, clock.dispensable) = (Some(suspicion), true);
            if first.is_none() {
                self.detach(field);
                first = Some(clock);
            } else {
                clock.field = self.slots;
                self.other_clocks.push(clock);
            }
            self.attach(clock.field, wanted.name, column);
        }
        Ok(first)
    }

    /// Gives a time of day its date where only one is meant, and refuses any other half of a time.
    fn join_halves(
        &mut self,
        wanted: &Wanted,
        text: &[u8],
        unused: &[Unused],
    ) -> Result<(), Message> {
        const DATE: &[&str] = &["date", "day", "datum"];
        let Some(own) = self.spelled_field(wanted.field) else {
            return Ok(());
        };
        let is_stated = self.reading.time_unit.is_some() || self.reading.time_format.is_some();
        let is_date = |column: &&Unused| {
            let is_digits = Literal::parse(&column.text).is_ok() && column.text.len() > 4;
            halves(&column.text).0 || (is_digits && is_named(column, DATE))
        };
        let is_clock = |column: &&Unused| {
            let is_hour = column.name.trim().eq_ignore_ascii_case("hour");
            is_hour || (halves(&column.text) == (false, true) && !is_named(column, &["duration"]))
        };
        // Up to 23:59:59.999 as digits.
        let nanos = Literal::parse(text).and_then(|count| count.signed(9));
        let is_small = nanos.is_ok_and(|nanos| nanos < 24 * 10_i128.pow(16));
        let dates = Vec::from_iter(unused.iter().filter(is_date));
        let is_time_of_day = halves(text) == (false, true);
        if let [date] = dates[..]
            && is_time_of_day
            && wanted.is_sought
            && !is_stated
            && is_named(date, DATE)
            && halves(&date.text).0
        {
            self.attach(wanted.field, wanted.name, date);
            return Ok(());
        }
        let (cause, joins): (_, Vec<_>) =
            if (is_time_of_day || is_small) && (wanted.is_sought || !is_stated) {
                let join = |date: &&Unused| format!("{}+{own}", self.spelled(date));
                ("the time has no date", dates.iter().map(join).collect())
            } else if halves(text) == (true, false) && wanted.is_sought {
                let join = |hour: &Unused| format!("{own}+{}", self.spelled(hour));
                let hours = unused.iter().filter(is_clock);
                ("the date has no time of day", hours.map(join).collect())
            } else {
                return Ok(());
            };
        if joins.is_empty() {
            return Ok(());
        }
        let joins = joins.into_iter().take(3).map(|join| wanted.mapped_to(join));
        let cause = format!("{cause}, and another column has: to join them, give ");
        let cause = Message::from(cause)
            + Message::joined(joins, " or ")
            + ", and if need be the "
            + Remedy::TimeFormat(None)
            + " of both; to use this one alone, "
            + wanted.mapped_to(own);
        if halves(text).0 {
            return Err(cause);
        }
        Err(cause + " and its " + Remedy::TimeFormat(None) + " or " + Remedy::TimeUnit(None))
    }
}

/// The advice for times that would only put rows in order.
pub(crate) fn as_they_stand() -> Message {
    let (field, column) = ("time", "none".to_owned());
    "; to take rows as they stand, give " + Remedy::Map { field, column }
}
