//! Turns runs of rows into events, on any thread, and adds up what it saw in file order.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::RowOperator;
use super::options::Columns;
use crate::trace::{BadRow, Layout, Records, Row, Time, TraceError};

pub(super) struct Parsed<E> {
    pub(super) event: E,
    pub(super) row: u64,
    pub(super) time: Option<Time>,
    pub(super) arrival: Option<Time>,
}

pub(super) struct Parser<O> {
    pub(super) operator: Arc<O>,
    pub(super) layout: Arc<Layout>,
    pub(super) columns: Columns,
    pub(super) skip_bad_rows: bool,
    pub(super) tally: Mutex<Tally>,
}

impl<O: RowOperator> Parser<O> {
    /// Hands on the event of each good row, up to the first bad one unless those are skipped.
    #[inline]
    pub(super) fn parse(
        &self,
        records: &Records,
        mut take: impl FnMut(Parsed<O::Event>),
    ) -> Result<(), TraceError> {
        let mut seen = Seen::default();
        records.try_for_each(&self.layout, |row| {
            match row.and_then(|row| self.parse_row(row)) {
                Ok(parsed) => {
                    parsed.time.into_iter().for_each(|time| seen.note(time));
                    take(parsed);
                }
                Err(BadRow(error)) if self.skip_bad_rows => {
                    seen.skipped += 1;
                    seen.first_skipped.get_or_insert(*error);
                }
                Err(BadRow(mut error)) => {
                    error.cause += " (--skip-bad-rows leaves such rows out)";
                    return Err(*error);
                }
            }
            Ok(())
        })?;
        if self.columns.time.is_some() || self.skip_bad_rows {
            self.tally.lock().add(records, seen);
        }
        Ok(())
    }

    #[inline]
    fn parse_row(&self, row: &Row<'_>) -> Result<Parsed<O::Event>, BadRow> {
        let time = |field: Option<usize>| {
            field
                .filter(|&field| row.has(field))
                .map(|field| row.time(field))
                .transpose()
        };
        Ok(Parsed {
            event: self.operator.read(row)?,
            row: row.number(),
            time: time(self.columns.time)?,
            arrival: time(self.columns.arrival)?,
        })
    }
}

/// What one run of rows showed.
#[derive(Default)]
struct Seen {
    /// The times that were in order within the run. An earlier run may yet prove to be ahead.
    rising: Vec<Time>,
    out_of_order: u64,
    skipped: u64,
    first_skipped: Option<TraceError>,
}

impl Seen {
    #[inline]
    fn note(&mut self, time: Time) {
        match self.rising.last() {
            Some(&latest) if time < latest => self.out_of_order += 1,
            _ => self.rising.push(time),
        }
    }
}

#[derive(Default)]
pub(super) struct Tally {
    /// Runs that were parsed before an earlier one, with their lengths, by the rows before them.
    /// There are no more than the executor has in flight.
    ahead: BTreeMap<u64, (u64, Seen)>,
    rows: u64,
    pub(super) first_wide_line: Option<u64>,
    pub(super) first: Option<Time>,
    pub(super) latest: Option<Time>,
    pub(super) out_of_order: u64,
    pub(super) skipped: u64,
    pub(super) first_skipped: Option<TraceError>,
}

impl Tally {
    fn add(&mut self, records: &Records, seen: Seen) {
        self.ahead
            .insert(records.rows_before(), (records.len() as u64, seen));
        while let Some((rows, seen)) = self.ahead.remove(&self.rows) {
            let overtaken = seen
                .rising
                .partition_point(|&time| Some(time) < self.latest);
            self.rows += rows;
            self.first = self.first.or(seen.rising.first().copied());
            self.latest = self.latest.max(seen.rising.last().copied());
            self.out_of_order += seen.out_of_order + overtaken as u64;
            self.skipped += seen.skipped;
            self.first_skipped = self.first_skipped.take().or(seen.first_skipped);
        }
    }
}
