//! Parses runs of rows on any thread, and hands what they showed to the tally.

use std::collections::HashSet;
use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::FixedState;
use memchr::memmem;
use parking_lot::Mutex;

use crate::clock::{Clock, as_they_stand};
use crate::doubts::{Heading, starts_oddly};
use crate::layout::Layout;
use crate::order::{Lateness, Timed};
use crate::records::{Place, Records};
use crate::spellings::Spellings;
use crate::survey::Survey;
use crate::tally::{Run, Tally};
use crate::{BadRow, Message, Refusal, Remedy, Row, Time, TraceError};

/// What the rows of a trace are read for.
pub trait Consumer: Send + Sync {
    /// Reads the row's fields, and so says whether it is valid data.
    fn check(&self, row: &Row<'_>) -> Result<(), BadRow>;

    /// Whether it leaves out a row at `time` that follows one at `latest`.
    fn is_late(&self, time: Time, latest: Time) -> bool;
}

/// A usable row among some records.
pub(crate) struct Usable {
    pub(crate) at: usize,
    pub(crate) time: Option<Time>,
    pub(crate) arrival: Option<Time>,
}

pub(crate) struct Parser {
    pub(crate) layout: Layout,
    pub(crate) clock: Option<Clock>,
    pub(crate) consumer: Arc<dyn Consumer>,
    pub(crate) lateness: Lateness,
    pub(crate) spellings: Option<Arc<Spellings>>,
    pub(crate) first_time: Option<(Vec<u8>, u64)>,
    /// The fields whose keys decide which rows a row may not be behind. Without any, it is all.
    pub(crate) partitions: Vec<usize>,
    arrival: Option<usize>,
    values: HashSet<Vec<u8>>,
    pub(crate) tally: Mutex<Tally>,
    pub(crate) refusal: Arc<OnceLock<Refusal>>,
}

impl Parser {
    pub(crate) fn new(
        survey: &Survey,
        lateness: Lateness,
        consumer: Arc<dyn Consumer>,
        spellings: Option<Arc<Spellings>>,
        refusal: Arc<OnceLock<Refusal>>,
    ) -> Self {
        Self {
            layout: survey.layout.clone(),
            clock: survey.clock,
            consumer,
            lateness,
            spellings,
            first_time: survey.first_time.clone(),
            partitions: match lateness {
                Lateness::Behind => survey.mapping.partitions.clone(),
                _ => Vec::new(),
            },
            arrival: survey.mapping.arrival,
            values: survey.values.clone(),
            tally: Mutex::default(),
            refusal,
        }
    }

    /// See [`Records::parse`].
    pub(crate) fn parse(
        &self,
        records: &Records,
        take: &mut dyn FnMut(&Row<'_>) -> Result<(), BadRow>,
    ) -> Result<(), Refusal> {
        let mut row = Row::new(&self.layout);
        if records.tallied {
            return (0..records.len()).try_for_each(|at| {
                let taken = row.split(records.get(at)).and_then(|()| take(&row));
                taken.map_err(|BadRow(error)| Refusal::new(u64::MAX, *error))
            });
        }
        (row.explains, row.spellings) = (true, self.spellings.as_deref());
        let mut run = Run::new(records, self);
        let may_total = ["otal", "OTAL", "otaa", "Sum", "Average"]
            .map(|word| memmem::find(&records.text, word.as_bytes()));
        let is_rare = may_total != [None; 5] || !records.of_several_lines.is_empty();
        for at in 0..records.len() {
            let split = row.split(records.get(at));
            let is_odd = is_rare || row.irregular || starts_oddly(row.record);
            if let Err(BadRow(error)) =
                split.and_then(|()| self.admit(&mut row, is_odd, records, &mut run, take))
            {
                row.keys.get_mut().forget(row.place.row);
                if let Err(error) = self.leave_out(&row, *error, &mut run) {
                    run.fault = Some(Refusal::new(row.number(), error));
                    break;
                }
                // Only a run's first bad row can come to be reported as skipped.
                row.explains = false;
            }
        }
        run.keys = row.keys.take();
        let (fault, last_row) = (run.fault.clone(), row.number());
        self.tally.lock().add(run, self);
        let refusal = self.refusal.get().filter(|refusal| refusal.row <= last_row);
        refusal.cloned().or(fault).map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn admit(
        &self,
        row: &mut Row<'_>,
        is_odd: bool,
        records: &Records,
        run: &mut Run,
        take: &mut dyn FnMut(&Row<'_>) -> Result<(), BadRow>,
    ) -> Result<(), BadRow> {
        if is_odd && !self.layout.reading.literal {
            if self.layout.reading.drop_sums && row.is_like_a_sum() {
                run.summary.sums += 1;
                return Ok(());
            }
            let of_several_lines = records.of_several_lines.binary_search(&row.number());
            row.examine(of_several_lines.is_ok(), &*self.consumer)?;
        }
        (self.layout.watches.iter()).try_for_each(|watch| row.watch(watch, &*self.consumer))?;
        let time = self.time(row)?;
        if let Some(field) = self.arrival.filter(|&field| row.has(field)) {
            row.time_to_order(field)?;
        }
        take(row)?;
        let place = row.place;
        (run.usable, run.last_usable) = (run.usable + 1, place.row);
        if !run.all_signs.has(row.signs.get()) {
            run.all_signs = run.all_signs | row.signs.get();
            run.signs.push((run.all_signs, place));
        }
        self.note(time, row, &mut run.timed);
        for (clock, timed) in self.layout.other_clocks.iter().zip(&mut run.others) {
            self.note(row.time_to_order(clock.field).ok(), row, timed);
        }
        Ok(())
    }

    #[inline(always)]
    fn note(&self, time: Option<Time>, row: &Row<'_>, timed: &mut Timed) {
        if let Some(time) = time {
            timed.times.push((time, row.place));
            let hash = |&field: &usize| FixedState::default().hash_one(row.key(field).ok());
            for field in &self.partitions {
                timed.partitions.push(hash(field));
            }
        }
    }

    #[inline(always)]
    fn time(&self, row: &Row<'_>) -> Result<Option<Time>, BadRow> {
        let Some(clock) = self.clock else {
            return Ok(None);
        };
        let signs = row.signs.get();
        match row.time_to_order(clock.field) {
            read if clock.dispensable => {
                row.signs.set(signs);
                Ok(read.ok())
            }
            Ok(time) => Ok(Some(time)),
            Err(_) if self.layout.reading.literal && !row.has(clock.field) => Ok(None),
            Err(BadRow(error)) if clock.only_orders => {
                Err(BadRow(Box::new(error.followed_by(as_they_stand()))))
            }
            Err(bad) => Err(bad),
        }
    }

    /// The usable rows that are not late, and what ended them.
    pub(crate) fn scan(&self, records: &Records) -> (Vec<Usable>, Result<(), TraceError>) {
        let (mut rows, mut at) = (Vec::new(), 0);
        let parsed = self.parse(records, &mut |row| {
            if !records.tallied {
                self.consumer.check(row)?;
            }
            while records.get(at).1.row != row.number() {
                at += 1;
            }
            let [time, arrival] = [self.clock.map(|clock| clock.field), self.arrival]
                .map(|field| row.time_to_order(field?).ok());
            rows.push(Usable { at, time, arrival });
            Ok(())
        });
        let end = parsed.as_ref().map_or_else(|it| it.row, |()| u64::MAX);
        let late = std::mem::take(&mut self.tally.lock().times.dropped);
        rows.retain(|usable| {
            let Place { row, .. } = records.get(usable.at).1;
            row < end && late.binary_search(&row).is_err()
        });
        (rows, parsed.map_err(|refusal| *refusal.error))
    }

    /// Counts a bad row as skipped, or else gives the error that ends the run.
    #[cold]
    fn leave_out(
        &self,
        row: &Row<'_>,
        mut error: TraceError,
        run: &mut Run,
    ) -> Result<(), TraceError> {
        let (origin, line) = (&self.layout.origin, Some(row.place.line));
        match row.heading() {
            // Skipping it would read every row below from the wrong columns.
            Some(Heading::Moved) => {
                return Err(origin.doubt(line, format!(
                    "{} is a second header, with the columns in other places: split the file here, or put its parts' columns in one order",
                    row.excerpt()
                )));
            }
            Some(Heading::Repeated) => error = origin.error(line, "the header stands here again"),
            Some(Heading::Unknown) if run.words.is_none() && self.may_be_header(row) => {
                let cause = Message::from(format!(
                    "{} has only words: if it is a second header, split the file here; if it is a bad row, give ",
                    row.excerpt()
                ));
                let doubt = origin.doubt(line, cause + Remedy::flag("as_written"));
                run.words = Some(Refusal::new(row.number(), doubt));
            }
            _ => {}
        }
        if error.is_doubt {
            return Err(error);
        } else if !self.layout.reading.skip_bad_rows {
            let advice = " (" + Remedy::SkipBadRows + " leaves such rows out)";
            return Err(error.followed_by(advice));
        }
        run.summary.skipped += 1;
        run.summary.first_skipped.get_or_insert(error);
        Ok(())
    }

    /// A row of units may stand under the header, and no header has a value of another row.
    fn may_be_header(&self, row: &Row<'_>) -> bool {
        let mut cells = (0..self.layout.slots).filter_map(|field| row.filled(field));
        let reading = &self.layout.reading;
        !(reading.as_written
            || reading.no_header
            || row.number() == 1
            || row.record.starts_with(b"#")
            || cells.any(|cell| self.values.contains(cell)))
    }
}
