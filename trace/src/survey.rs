//! Finds out from a trace's first rows how it spells numbers and times, and how its rows look.
//!
//! The survey only settles what the rows leave no choice about. A cell that could still mean two
//! things is refused when its row is parsed.

use std::collections::HashSet;
use std::time::Duration;

use crate::cells::BLANKS;
use crate::clock::{Clock, halves};
use crate::counts::Counts;
use crate::doubts::{MOST_WATCHED, Watch, could_name_instrument};
use crate::layout::{Layout, Unused, Widths};
use crate::number::Literal;
use crate::records::Place;
use crate::signs::Signs;
use crate::{Consumer, Mapping, Remedy, Row, Time, TraceError};

const DAY: Duration = Duration::from_secs(86_400);
/// So many rows are searched for columns that the first row leaves empty.
const SEARCHED_ROWS: usize = 200;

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
    /// The range of the dates under each usual spelling, and how often they changed.
    ranges: Vec<(Time, Time, usize)>,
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
            ranges: Vec::new(),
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
        let mapping = &self.mapping;
        // A row that is skipped, such as one of units, shows nothing of the others.
        let is_open = |clock: Clock| self.usable == 0 && clock.suspicion.is_none();
        if self.clock.is_none_or(is_open)
            && self.rows <= SEARCHED_ROWS
            && let Some(wanted) = mapping
                .wanted
                .iter()
                .find(|it| Some(it.field) == mapping.time)
        {
            self.clock =
                (self.layout).find_clock(wanted, mapping.time_only_orders, (record, place))?;
        }
        let mut row = Row::new(&self.layout);
        if row.split((record, place, 0)).is_err() || consumer.check(&row).is_err() {
            return Ok(false);
        }
        let times = (self.clock.iter().chain(&self.layout.other_clocks)).map(|clock| clock.field);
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
        if self.usable <= SEARCHED_ROWS {
            self.watch_instruments(record, false);
        }
        Ok(true)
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
            let spellings = Vec::from_iter(spellings.into_iter().map(|(found, _)| found));
            times.orders = times.orders.narrowed(spellings.iter());
            if times.usual.is_empty() {
                times.usual = spellings;
            }
            if times.usual.len() > 1 {
                self.weigh_short_years(text);
            }
        } else if reading.time_unit.is_none() {
            (self.counts.get_or_insert_with(|| Counts::new(text, line))).observe(text);
        }
    }

    /// Any day can be a short year, so no row rules out that the year comes first. That is rare, and
    /// is given up once several dates lie closer together the other way.
    fn weigh_short_years(&mut self, text: &[u8]) {
        let times = &mut self.layout.times;
        for (at, usual) in times.usual.iter().enumerate() {
            let Ok((time, _)) = times.formatted(&usual.layout, text) else {
                continue;
            };
            self.ranges
                .resize(self.ranges.len().max(at + 1), (time, time, 0));
            let (earliest, latest, changes) = &mut self.ranges[at];
            *changes += usize::from(time.plus(DAY) <= *earliest || time.minus(DAY) >= *latest);
            (*earliest, *latest) = (time.min(*earliest), time.max(*latest));
        }
        let left = (times.usual.iter().zip(&self.ranges))
            .filter(|(usual, _)| times.orders.allow(usual.orders));
        let length = |(earliest, latest, _): &(Time, Time, usize)| latest.nanos_after(*earliest);
        if let [(other, range), (year_first, its_range)] = Vec::from_iter(left)[..]
            && year_first.layout.starts_with("%y")
            && its_range.2 >= 2
            && length(range) * 10 < length(its_range)
        {
            times.orders = other.orders;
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
        let is_open = |widths: &Widths| is_first || widths.usual < widths.full;
        let Some(mut widths) = table.widths.filter(is_open) else {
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
        let own = match may_shift {
            true => widths.full,
            false => count.min(widths.full),
        };
        widths.usual = if is_first { own } else { widths.usual.max(own) };
        widths.first = if is_first { count } else { widths.first };
        table.widths = Some(widths);
    }

    /// A pipe's survey may end at its first row, where a column of instruments is empty or a number.
    pub(crate) fn watch_the_rest(&mut self, record: &[u8]) {
        self.watch_instruments(record, true);
    }

    fn watch_instruments(&mut self, record: &[u8], undecided: bool) {
        let layout = &mut self.layout;
        let Some((slot, field)) = self.mapping.instruments else {
            return;
        };
        let mut row = Row::new(layout);
        if row.split((record, Place::default(), 0)).is_err() || row.has(slot) {
            return;
        }
        let is_suspect = |column: &Unused| {
            (undecided || could_name_instrument(&column.name, &column.text))
                && halves(&column.text) == (false, false)
        };
        let suspects = layout.unused(record).into_iter().filter(is_suspect);
        for column in suspects.take(MOST_WATCHED - layout.watches.len()) {
            let slot = layout.slots;
            layout.attach(slot, field, &column);
            layout.watches.push(Watch {
                slot,
                column: layout.spelled(&column),
                first: column.text,
                undecided: undecided.then_some(column.name),
                field,
            });
        }
    }

    /// Ends the survey. From now on its layout reads a cell in one way.
    pub(crate) fn settle(&mut self) -> Result<(), TraceError> {
        let (readings, only_orders) = (self.readings(), self.only_orders());
        let is_dispensable = self.clock.is_some_and(|clock| clock.dispensable) && only_orders;
        self.layout.surveying = false;
        let (times, origin) = (&mut self.layout.times, &self.layout.origin);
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
