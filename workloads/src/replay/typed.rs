//! The little of a replay that depends on the operator's type.

use std::io;
use std::sync::Arc;

use inorder_stm::params::ParamError;
use inorder_stm::stream::Encoder;
use inorder_stm::{Error, Job, Report, Schema, State, Work};

use super::run::Program;
use super::sink::{CsvSink, Outlet};
use super::source::{Supply, TraceSource};
use super::workload::{WORK, Worked};
use super::{Line, Options, ReplayError, RowOperator};
use crate::trace::{BadRow, Consumer, Reader, Row, Time};
use crate::{Execute, Instance, Plan};

/// How many rows are read at a time where no executor asks.
const STEP: usize = 1024;

pub(crate) trait AnyOperator: Program + Consumer {
    fn needs(&self, field: usize) -> bool;
    fn run_on(
        &self,
        supply: Supply<'_>,
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error>;
    fn count(&self, reader: &mut Reader, most: usize) -> Result<usize, ReplayError>;
    /// Returns how many events there were, as `load` does too.
    fn pack(
        &self,
        reader: &mut Reader,
        events: usize,
        each: &mut dyn FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<u64, ReplayError>;
    fn load(
        &self,
        reader: &mut Reader,
        plan: &Plan,
        schema: Schema,
    ) -> Result<(Instance, u64), ReplayError>;
}

struct Typed<O>(Arc<O>);

pub(super) fn build<O: RowOperator>(
    options: &Options,
    schema: &mut Schema,
) -> Result<Arc<dyn AnyOperator>, ParamError> {
    let mut operator = O::new(&options.params, schema)?;
    (options.reading.time_zone.iter()).for_each(|zone| operator.set_zone(zone));
    Ok(Arc::new(Typed(Arc::new(operator))))
}

impl<O> Typed<O> {
    fn source<'a>(&'a self, reader: &'a mut Reader) -> TraceSource<'a, O> {
        let (operator, supply) = (&self.0, Supply::Trace(reader));
        TraceSource { operator, supply }
    }
}

impl<O: RowOperator> Consumer for Typed<O> {
    fn check(&self, row: &Row<'_>) -> Result<(), BadRow> {
        self.0.read(row).map(drop)
    }

    fn is_late(&self, time: Time, latest: Time) -> bool {
        self.0.is_late(time, latest)
    }
}

impl<O: RowOperator> Program for Typed<O> {
    fn run(
        &self,
        readers: &mut [Reader],
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error> {
        self.run_on(Supply::Trace(&mut readers[0]), outlet, state, execute)
    }

    fn late(&self, state: &State) -> u64 {
        self.0.late(state)
    }

    fn operator(&self) -> Option<&dyn AnyOperator> {
        Some(self)
    }
}

impl<O: RowOperator> AnyOperator for Typed<O> {
    fn needs(&self, field: usize) -> bool {
        self.0.needs(field)
    }

    fn run_on(
        &self,
        supply: Supply<'_>,
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error> {
        let encoder = &|| -> Encoder<O::Output> {
            let operator = Arc::clone(&self.0);
            Box::new(move |outputs, bytes| {
                for output in outputs {
                    Line::append(bytes, |line| operator.write(output, line));
                }
            })
        };
        let (refusal, supply) = match supply {
            Supply::Trace(reader) => (reader.refusal(), Supply::Trace(reader)),
            Supply::Packets(next) => (Arc::default(), Supply::Packets(next)),
        };
        let operator = &self.0;
        let sink = CsvSink {
            encoder,
            outlet,
            refusal,
        };
        execute(
            &Job::new(&**operator, TraceSource { operator, supply }, sink),
            state,
        )
    }

    fn count(&self, reader: &mut Reader, most: usize) -> Result<usize, ReplayError> {
        self.source(reader).drain(most, STEP, &mut |_| Ok(()))
    }

    fn pack(
        &self,
        reader: &mut Reader,
        events: usize,
        each: &mut dyn FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<u64, ReplayError> {
        let source = self.source(reader);
        Ok(source.drain(usize::MAX, events, &mut |rows| Ok(each(rows.packet())?))? as u64)
    }

    fn load(
        &self,
        reader: &mut Reader,
        plan: &Plan,
        schema: Schema,
    ) -> Result<(Instance, u64), ReplayError> {
        let mut events = Vec::new();
        let count = self.source(reader).drain(plan.events, STEP, &mut |rows| {
            events.append(&mut rows.events);
            Ok(())
        })?;
        let mean = plan.work(WORK.param.name);
        let spread = O::spread_work(&mut events, mean);
        let operator = Worked {
            operator: Arc::clone(&self.0),
            work: if spread { Work::default() } else { mean },
        };
        Ok((
            Instance::of_events(plan, schema, operator, events)?,
            count as u64,
        ))
    }
}
