//! Turns runs of rows into events, on any thread, and adds up what it saw in file order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::RowOperator;
use super::options::Columns;
use super::order::Order;
use crate::trace::{BadRow, Findings, Layout, Reading, Records, Row, Time, TraceError};

/// The times of so many rows are kept as written, to judge how they were read.
const SAMPLED_ROWS: u64 = 64;
/// No time is longer, and a sample must not hold a huge cell.
const SAMPLE_BYTES: usize = 256;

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
    pub(super) reorder: Option<Duration>,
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
        let reading = Reading {
            layout: &self.layout,
            skip_bad_rows: self.skip_bad_rows,
            is_data: &|row| self.operator.read(row).is_ok(),
        };
        let mut times = Vec::with_capacity(self.columns.time.map_or(0, |_| records.len()));
        let mut samples = Vec::new();
        let findings = records.read(&reading, |row| {
            let parsed = self.parse_row(row)?;
            if let Some((field, time)) = self.columns.time.zip(parsed.time) {
                times.push((time, parsed.row));
                if parsed.row <= SAMPLED_ROWS {
                    samples.push(sample(row.text(field)?));
                }
            }
            take(parsed);
            Ok(())
        })?;
        let run = Run {
            rows: records.len() as u64,
            times,
            samples,
            findings,
        };
        let is_late = |time, latest: Time| match self.reorder {
            Some(lateness) => time < latest.minus(lateness),
            None => self.operator.is_late(time, latest),
        };
        self.tally.lock().add(records.rows_before(), run, &is_late);
        Ok(())
    }

    #[inline(always)]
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

#[cold]
fn sample(text: &[u8]) -> Vec<u8> {
    text[..text.len().min(SAMPLE_BYTES)].to_vec()
}

/// What one run of rows showed.
struct Run {
    rows: u64,
    times: Vec<(Time, u64)>,
    samples: Vec<Vec<u8>>,
    findings: Findings,
}

/// What all rows so far showed. It does not depend on how they were cut into runs.
#[derive(Default)]
pub(super) struct Tally {
    /// Runs that were parsed before an earlier one, by the rows before them. There are no more
    /// than the executor has in flight.
    ahead: BTreeMap<u64, Run>,
    rows: u64,
    pub(super) order: Order,
    pub(super) samples: Vec<Vec<u8>>,
    pub(super) findings: Findings,
}

impl Tally {
    fn add(&mut self, rows_before: u64, run: Run, is_late: &dyn Fn(Time, Time) -> bool) {
        if rows_before != self.rows {
            self.ahead.insert(rows_before, run);
            return;
        }
        let mut next = Some(run);
        while let Some(run) = next {
            self.rows += run.rows;
            self.order.extend(&run.times, is_late);
            self.samples.extend(run.samples);
            self.findings.append(run.findings);
            next = self.ahead.remove(&self.rows);
        }
    }
}
