//! Finds out from a trace's first rows how it spells numbers and times, and how its rows look.
//!
//! The survey only settles what the rows leave no choice about. A cell that could still mean two
//! things is refused when its row is parsed.

use std::collections::HashSet;

use crate::cells::BLANKS;
use crate::counts::Counts;
use crate::doubts::{Watch, could_name_instrument};
use crate::layout::{Layout, Unused, Widths};
use crate::number::Literal;
use crate::records::Place;
use crate::signs::Signs;
use crate::{Consumer, Mapping, Message, Order, Remedy, Row, TraceError};

/// The field that orders the rows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    pub(crate) field: usize,
    /// Nothing but the order of its times matters.
    pub(crate) only_orders: bool,
    /// It is an unused column of dates that is only suspected to order them.
    pub(crate) suspected: bool,
    /// Nothing depends on it, so a row may lack it.
    pub(crate) dispensable: bool,
}

pub(crate) struct Survey {
    pub(crate) layout: Layout,
    pub(crate) mapping: Mapping,
    pub(crate) clock: Option<Clock>,
    /// The first time as it was written, and its line.
    pub(crate) first_time: Option<(Vec<u8>, u64)>,
    /// Some cells of usable rows, which a second header would not have.
    pub(crate) values: HashSet<Vec<u8>>,
    pub(crate) rows: usize,
    usable: usize,
    pub(crate) signs: Signs,
    counts: Option<Counts>,
}

impl Survey {
    pub(crate) fn new(layout: Layout, mapping: Mapping) -> Self {
        Self {
            layout,
            mapping,
            clock: None,
            first_time: None,
            values: HashSet::new(),
            rows: 0,
            usable: 0,
            signs: Signs::NONE,
            counts: None,
        }
    }

    /// Whether more rows could settle something.
    pub(crate) fn is_in_doubt(&self) -> bool {
        let times = &self.layout.times;
        let spellings = (times.usual.iter()).filter(|usual| times.orders.allow(usual.orders));
        (self.layout.decimal_mark.is_none() && self.signs.has(Signs::EITHER_MARK))
            || spellings.count() > 1
            || self.readings().len() > 1
    }

    fn readings(&self) -> Vec<Remedy> {
        let counts = self.counts.as_ref();
        counts.map_or(Vec::new(), |counts| counts.readings(self.only_orders()))
    }

    fn only_orders(&self) -> bool {
        self.mapping.time_only_orders && !self.signs.has(Signs::TIME)
    }

    /// Returns whether the row is usable.
    pub(crate) fn observe(
        &mut self,
        record: &[u8],
        place: Place,
        consumer: &dyn Consumer,
    ) -> Result<bool, TraceError> {
        self.rows += 1;
        if self.rows == 1 {
            self.find_clock(record, place)?;
        }
        let mut row = Row::new(&self.layout);
        if row.split((record, place, 0)).is_err() || consumer.check(&row).is_err() {
            return Ok(false);
        }
        let times = self.clock.map(|clock| clock.field).into_iter();
        (times.chain(self.mapping.arrival)).for_each(|field| drop(row.time_to_order(field)));
        let (signs, times) = (row.signs.get(), row.surveyed_times.take());
        if self.layout.reading.skip_bad_rows && self.values.len() < 100_000 {
            let cells = (0..self.mapping.slots).filter_map(|field| row.filled(field));
            let words = cells.filter(|cell| cell.len() < 100 && !cell[0].is_ascii_digit());
            self.values.extend(words.map(Vec::from));
        }
        self.usable += 1;
        self.signs = self.signs | signs;
        for (sign, mark) in [(Signs::POINT, b'.'), (Signs::COMMA, b',')] {
            self.layout.decimal_mark =
                (self.layout.decimal_mark).or(signs.has(sign).then_some(mark));
        }
        times
            .iter()
            .for_each(|text| self.observe_time(text, place.line));
        self.observe_shape(record);
        if self.usable == 1 {
            self.watch_instruments(record);
        }
        Ok(true)
    }

    /// Finds the cells that give a row's time: those of its field, or two that each hold a half.
    fn find_clock(&mut self, record: &[u8], place: Place) -> Result<(), TraceError> {
        let (layout, mapping) = (&mut self.layout, &self.mapping);
        let Some(wanted) =
            (mapping.wanted.iter()).find(|wanted| Some(wanted.field) == mapping.time)
        else {
            return Ok(());
        };
        let (field, only_orders) = (wanted.field, mapping.time_only_orders);
        layout.times.yearless |= only_orders;
        let mut row = Row::new(layout);
        let is_there = row.split((record, place, 0)).is_err() || row.has(field) || !wanted.optional;
        let text = row.filled(field).unwrap_or_default().to_vec();
        let in_file_order = layout.reading.order == Some(Order::File);
        let clock = |suspected| Clock {
            field,
            only_orders,
            suspected,
            dispensable: suspected || (only_orders && in_file_order),
        };
        self.clock = is_there.then(|| clock(false));
        if !wanted.is_sought && layout.reading.time_format.is_some() || layout.reading.literal {
            return Ok(());
        }
        let syntax = &crate::time::TimeSyntax::of(&Default::default());
        let unused = layout.unused(record);
        let is_named = |column: &Unused, words: &[&str]| {
            let name = column.name.to_lowercase();
            (name.split(|letter: char| !letter.is_alphabetic())).any(|word| words.contains(&word))
        };
        let has_date = |column: &&Unused| syntax.halves_of(&column.text).0;
        if !is_there {
            let suspect = unused.iter().find(has_date);
            if let Some(column) = suspect.filter(|_| layout.table().is_some() && !in_file_order) {
                layout.attach(field, wanted.name, column);
                self.clock = Some(clock(true));
            }
            return Ok(());
        }
        let is_date = |column: &&Unused| is_named(column, &["date", "day", "tradedate"]);
        let date = unused
            .iter()
            .find(is_date)
            .filter(|date| !date.text.is_empty());
        let clocks = |column: &&Unused| {
            syntax.halves_of(&column.text) == (false, true) || is_named(column, &["hour"])
        };
        let Some(own) = layout.spelled_field(field) else {
            return Ok(());
        };
        let choose = |cause: &str, both: [String; 2]| {
            let cause = Message::from(format!("{cause}: to join them, give "))
                + wanted.mapped_to(both.join("+"));
            let cause = cause
                + " and if need be the "
                + Remedy::TimeFormat(None)
                + " of both; to use this one alone, ";
            let alone = match wanted.is_sought && syntax.halves_of(&text).0 {
                true => Message::from(wanted.mapped_to(own.clone())),
                false => {
                    Message::from(wanted.mapped_to(own.clone()))
                        + " and its "
                        + Remedy::TimeFormat(None)
                        + " or "
                        + Remedy::TimeUnit(None)
                }
            };
            Err(layout.origin.doubt(Some(place.line), cause + alone))
        };
        // Up to 23:59:59.999 as digits.
        let is_small = Literal::parse(&text).is_ok_and(|count| {
            count
                .signed(9)
                .is_ok_and(|nanos| nanos < 24 * 10_i128.pow(16))
        });
        let is_stated = layout.reading.time_unit.is_some() || layout.reading.time_format.is_some();
        match (syntax.halves_of(&text), date, unused.iter().find(clocks)) {
            ((false, true), Some(date), _) if wanted.is_sought && has_date(&date) && !is_stated => {
                layout.attach(field, wanted.name, date);
            }
            (halves, Some(date), _)
                if (halves == (false, true) || is_small) && (wanted.is_sought || !is_stated) =>
            {
                return choose(
                    "the time has no date, and another column has",
                    [layout.spelled(date), own.clone()],
                );
            }
            ((true, false), _, Some(hour)) if wanted.is_sought => {
                return choose(
                    "the date has no time of day, and another column has",
                    [own.clone(), layout.spelled(hour)],
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn observe_time(&mut self, text: &[u8], line: u64) {
        self.first_time.get_or_insert_with(|| (text.to_vec(), line));
        let Layout { reading, times, .. } = &mut self.layout;
        if reading.time_format.is_some() {
            return;
        }
        if Literal::parse(text).is_err() {
            if times.usual.is_empty() && times.iso_8601(text).is_some() {
                return;
            }
            let spellings = times.spellings_of(text);
            times.orders = times
                .orders
                .narrowed(spellings.iter().map(|(found, _)| found));
            if times.usual.is_empty() {
                times
                    .usual
                    .extend(spellings.into_iter().map(|(found, _)| found));
            }
        } else if reading.time_unit.is_none() {
            (self.counts.get_or_insert_with(|| Counts::new(text, line))).observe(text);
        }
    }

    fn observe_shape(&mut self, record: &[u8]) {
        let is_first = self.usable == 1;
        let Some(table) = self.layout.table_mut() else {
            return;
        };
        if is_first || table.sums.labelled {
            let marks = table.marks_of_sums(record);
            table.sums.labelled = marks.labelled;
            table.sums.unlabelled |= is_first && marks.unlabelled;
        }
        let Some(mut widths) = table
            .widths
            .filter(|widths| is_first || widths.usual < widths.full)
        else {
            return;
        };
        let count = table.dialect.cells(record).count();
        if is_first && count > widths.most && table.all_picks().all(|pick| !pick.by_name) {
            // Numbers count the cells as they are, whatever the header has.
            widths = Widths::all(count);
        }
        // An empty cell between blanks vanishes, a `#` may name no column, and quotes may be strays.
        let may_shift = table.dialect.delimiter == BLANKS
            || (table.names.first().is_some_and(|name| name == "#")
                && table.all_picks().any(|pick| pick.by_name))
            || table.has_unquoted(widths.full, record);
        let own = if may_shift {
            widths.full
        } else {
            count.min(widths.full)
        };
        widths.usual = if is_first { own } else { widths.usual.max(own) };
        widths.first = if is_first { count } else { widths.first };
        table.widths = Some(widths);
    }

    fn watch_instruments(&mut self, record: &[u8]) {
        const MOST_WATCHED: usize = 100;
        let layout = &mut self.layout;
        let Some((slot, field)) = self.mapping.instruments else {
            return;
        };
        let mut row = Row::new(layout);
        if row.split((record, Place::default(), 0)).is_err() || row.has(slot) {
            return;
        }
        let syntax = crate::time::TimeSyntax::of(&Default::default());
        let is_suspect = |column: &Unused| {
            could_name_instrument(&column.name, &column.text)
                && syntax.halves_of(&column.text) == (false, false)
        };
        for column in layout
            .unused(record)
            .into_iter()
            .filter(is_suspect)
            .take(MOST_WATCHED)
        {
            let slot = layout.slots;
            layout.attach(slot, field, &column);
            layout.watches.push(Watch {
                slot,
                column: layout.spelled(&column),
                first: column.text,
                field,
            });
        }
    }

    /// Ends the survey. From now on its layout reads a cell in one way.
    pub(crate) fn settle(&mut self) -> Result<(), TraceError> {
        let (readings, only_orders) = (self.readings(), self.only_orders());
        let is_dispensable = self.clock.is_some_and(|clock| clock.dispensable) && only_orders;
        let Layout {
            times,
            origin,
            surveying,
            ..
        } = &mut self.layout;
        *surveying = false;
        times.usual.retain(|usual| times.orders.allow(usual.orders));
        if is_dispensable {
            times.orders = times.orders.narrowed(times.usual.iter().take(1));
        }
        if let Some(clock) = &mut self.clock {
            clock.only_orders = only_orders;
        }
        match (&readings[..], &self.counts) {
            ([Remedy::TimeUnit(Some(unit))], _) => times.unit = *unit,
            ([Remedy::TimeFormat(layout)], _) => times.format.clone_from(layout),
            ([_, _, ..], Some(counts)) if !is_dispensable => {
                return Err(origin.doubt(Some(counts.line), counts.doubt(readings)));
            }
            _ => {}
        }
        Ok(())
    }
}
