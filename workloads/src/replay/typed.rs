//! The little of a replay that depends on the operator's type.

use std::io;
use std::marker::PhantomData;
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use inorder_stm::params::{ParamError, Params};
use inorder_stm::{Job, Report, Schema, State, Work};

use super::notices::{Circumstances, notices};
use super::packets::{NextPacket, Packets, pack};
use super::parser::{Parser, Tally};
use super::sequencer::Sequencer;
use super::settings::WORK;
use super::sink::{CsvSink, Outlet};
use super::source::TraceSource;
use super::workload::Worked;
use super::{Replay, ReplayError, Replayed, RowOperator};
use crate::run::latency_histogram;
use crate::trace::{Reader, Row};
use crate::{Execute, Instance, Plan};

/// How many rows are read at a time where no executor asks.
const STEP: usize = 1024;

pub(super) trait AnyOperator: Send + Sync {
    fn needs(&self, field: usize) -> bool;
    fn reads(&self, row: &Row<'_>) -> bool;
    fn feed(&self, replay: &Replay, reader: Reader) -> Box<dyn AnyFeed>;
    fn late(&self, state: &State) -> u64;
    fn packet_job<'a>(
        &'a self,
        next: &'a mut NextPacket<'_>,
        outlet: &'a mut Outlet<'_>,
    ) -> Job<'a>;
}

/// An operator and the source of its events.
pub(super) trait AnyFeed: Send {
    fn count(&mut self, most: usize) -> Result<usize, ReplayError>;
    fn pack(
        &mut self,
        events: usize,
        each: &mut dyn FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<u64, ReplayError>;
    fn run(
        &mut self,
        outlet: &mut Outlet<'_>,
        paced: bool,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, inorder_stm::Error>;
    /// What reading has shown so far, with the operator's `state` if it has run.
    fn counts(&self, state: Option<&State>) -> Replayed;
    fn load(&mut self, plan: &Plan, schema: Schema) -> Result<Instance, ReplayError>;
}

pub(super) fn build<O: RowOperator>(
    params: &Params,
    schema: &mut Schema,
) -> Result<Box<dyn AnyOperator>, ParamError> {
    Ok(Box::new(Arc::new(O::new(params, schema)?)))
}

impl<O: RowOperator> AnyOperator for Arc<O> {
    fn needs(&self, field: usize) -> bool {
        O::needs(self, field)
    }

    fn late(&self, state: &State) -> u64 {
        O::late(self, state)
    }

    fn packet_job<'a>(
        &'a self,
        next: &'a mut NextPacket<'_>,
        outlet: &'a mut Outlet<'_>,
    ) -> Job<'a> {
        Job::new(
            &**self,
            Packets::<O>(next, PhantomData),
            CsvSink {
                operator: self,
                outlet,
            },
        )
    }

    fn reads(&self, row: &Row<'_>) -> bool {
        self.read(row).is_ok()
    }

    fn feed(&self, replay: &Replay, reader: Reader) -> Box<dyn AnyFeed> {
        let parser = Arc::new(Parser {
            operator: Arc::clone(self),
            layout: Arc::clone(reader.layout()),
            columns: replay.columns.clone(),
            skip_bad_rows: replay.options.skip_bad_rows,
            reorder: replay.options.reorder,
            tally: Default::default(),
        });
        Box::new(CachePadded::new(TraceSource {
            reader,
            parser,
            sequencer: Sequencer::new(&replay.options),
        }))
    }
}

impl<O: RowOperator> AnyFeed for CachePadded<TraceSource<O>> {
    fn count(&mut self, most: usize) -> Result<usize, ReplayError> {
        let mut count = 0;
        self.drain(most, STEP, &mut |events| {
            count += events.len();
            Ok(())
        })?;
        Ok(count)
    }

    fn pack(
        &mut self,
        events: usize,
        each: &mut dyn FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<u64, ReplayError> {
        let mut count = 0;
        self.drain(usize::MAX, events, &mut |events| {
            count += events.len() as u64;
            Ok(each(pack(events))?)
        })?;
        Ok(count)
    }

    fn run(
        &mut self,
        outlet: &mut Outlet<'_>,
        paced: bool,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, inorder_stm::Error> {
        let dues = self
            .sequencer
            .as_mut()
            .filter(|_| paced)
            .and_then(Sequencer::start_pacing);
        outlet.latency = dues.map(|dues| (dues, latency_histogram()));
        let operator = &Arc::clone(&self.parser.operator);
        execute(
            &Job::new(&**operator, &mut **self, CsvSink { operator, outlet }),
            state,
        )
    }

    fn counts(&self, state: Option<&State>) -> Replayed {
        let parser = &*self.parser;
        let tally = parser.tally.lock();
        let Tally {
            order, findings, ..
        } = &*tally;
        let reordered = parser.reorder.is_some();
        let mut counts = Replayed {
            title_rows: self.reader.title_rows(),
            rows: self.reader.rows(),
            skipped: findings.skipped,
            first_skipped: findings.first_skipped.as_deref().cloned(),
            first_wide_line: findings.first_wide_line(),
            out_of_order: order.out_of_order,
            times: order.span.map(|span| (span.first, span.latest.time)),
            // Unless rows were reordered, the tally only foresees what the operator counts itself.
            late: match state.map(|state| O::late(&parser.operator, state)) {
                Some(counted) if reordered => counted + order.late,
                counted => counted.unwrap_or(order.late),
            },
            first_late: order.first_late.filter(|_| reordered),
            ..Replayed::default()
        };
        let how = Circumstances {
            layout: &parser.layout,
            time_field: parser.columns.time,
            reordered,
        };
        counts.notices = notices(&counts, &tally, &how);
        counts
    }

    fn load(&mut self, plan: &Plan, schema: Schema) -> Result<Instance, ReplayError> {
        let mut events = Vec::new();
        self.drain(plan.events, STEP, &mut |more| {
            events.append(&mut more.events);
            Ok(())
        })?;
        let mut reading = self.counts(None);
        // If no event is left, the rows that were left out below the last one belong to this run.
        if matches!(self.count(1), Ok(0)) {
            reading = self.counts(None);
        }
        reading.events = events.len() as u64;
        let mean = plan.work(WORK.param.name);
        let spread = O::spread_work(&mut events, mean);
        let operator = Worked {
            operator: Arc::clone(&self.parser.operator),
            work: if spread { Work::default() } else { mean },
        };
        Ok(Instance::of_events(plan, schema, operator, events)?.read_as(reading))
    }
}
