//! What rows go through, with its type erased. Only this much of a replay depends on the operator.

use std::hint::black_box;
use std::io;
use std::sync::Arc;

use inorder_stm::params::{Param, ParamError, Params};
use inorder_stm::stream::Encoder;
use inorder_stm::{
    Context, Downcast, Error, Hints, Job, Operator, Owner, Reject, Report, Schema, State, Work,
};

use super::sink::{CsvSink, Outlet};
use super::source::{Supply, TraceSource};
use super::{Field, Line, ReplayError, RowOperator};
use crate::trace::{BadRow, Consumer, Reader, Row, Time, Zone};
use crate::{Execute, Instance, Plan};

/// How many rows are read at a time where no executor asks.
pub(super) const STEP: usize = 1024;

type Build = fn(&Params, Option<&Zone>, &mut Schema) -> Result<Arc<dyn AnyOperator>, ParamError>;

/// Takes some events, as a way to make their packet.
type TakePacket<'a> = dyn FnMut(&dyn Fn() -> Vec<u8>) -> io::Result<()> + 'a;

/// A [`RowOperator`], with its type erased.
#[derive(Clone, Copy, Debug)]
pub struct ReplayOperator {
    name: &'static str,
    version: u32,
    help: &'static str,
    fields: &'static [Field],
    params: &'static [Param],
    pub(super) by_time: bool,
    pub(super) header: &'static str,
    pub(super) build: Build,
}

impl ReplayOperator {
    /// Erases the type.
    pub fn of<O: RowOperator>() -> Self {
        Self {
            name: O::NAME,
            version: O::VERSION,
            help: O::HELP,
            fields: O::FIELDS,
            params: O::PARAMS,
            by_time: O::BY_TIME,
            header: O::HEADER,
            build: build::<O>,
        }
    }

    /// Its name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Its [`RowOperator::VERSION`].
    pub fn version(&self) -> u32 {
        self.version
    }

    /// What it does.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// What it reads from a row.
    pub fn fields(&self) -> &'static [Field] {
        self.fields
    }

    /// Its parameters.
    pub fn params(&self) -> &'static [Param] {
        self.params
    }
}

/// What the rows of a replay go through: an operator, or a graph.
pub(crate) trait Program: Send + Sync {
    /// Runs the rows of one reader for each input.
    fn run(
        &self,
        readers: &mut [Reader],
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error>;

    /// How many values it has left out of `state` because they came too late.
    fn late(&self, state: &State) -> u64;

    fn operator(&self) -> Option<&dyn AnyOperator> {
        None
    }
}

pub(crate) trait AnyOperator: Program + Consumer {
    fn needs(&self, field: usize) -> bool;
    fn run_on(
        &self,
        supply: Supply<'_>,
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error>;
    /// Gives `each` up to `most` events, `step` at a time, and returns how many there were.
    fn pack(
        &self,
        reader: &mut Reader,
        most: usize,
        step: usize,
        each: &mut TakePacket<'_>,
    ) -> Result<usize, ReplayError>;

    /// The plan's events as an instance, and how many there were.
    fn load(
        &self,
        reader: &mut Reader,
        plan: &Plan,
        schema: Schema,
    ) -> Result<(Instance, u64), ReplayError>;
}

/// An operator made slower, to show what a trace's own conflicts allow at any granularity.
/// A replay runs it too, with no work, so that the operator's loops are compiled only once.
struct Worked<O> {
    operator: Arc<O>,
    work: Work,
}

impl<O: Operator + Send> Operator for Worked<O> {
    type Event = O::Event;
    type Output = O::Output;

    #[inline]
    fn process(&self, event: &O::Event, cx: &mut impl Context<O::Output>) -> Result<(), Reject> {
        let outcome = self.operator.process(event, cx);
        // After the reads, so that a stale one wastes the work.
        black_box(cx.work(self.work, cx.event()));
        outcome
    }

    #[inline]
    fn hints(&self, event: &O::Event, hints: &mut Hints) -> bool {
        self.operator.hints(event, hints)
    }

    #[inline]
    fn owner(&self, event: &O::Event) -> Option<Owner<'_>> {
        self.operator.owner(event)
    }

    #[inline]
    fn rejects_before_writing(&self) -> bool {
        self.operator.rejects_before_writing()
    }

    fn finish(&self, cx: &mut impl Context<O::Output>) -> Result<(), Reject> {
        self.operator.finish(cx)
    }

    /// An executor that takes the operator apart would leave out the work.
    fn downcast(&self) -> Option<Downcast<'_, O::Event>> {
        self.operator.downcast().filter(|_| self.work.steps() == 0)
    }
}

fn build<O: RowOperator>(
    params: &Params,
    zone: Option<&Zone>,
    schema: &mut Schema,
) -> Result<Arc<dyn AnyOperator>, ParamError> {
    let mut operator = O::new(params, schema)?;
    zone.inspect(|zone| operator.set_zone(zone));
    let (operator, work) = (Arc::new(operator), Work::default());
    Ok(Arc::new(Worked { operator, work }))
}

impl<O: RowOperator> Consumer for Worked<O> {
    fn check(&self, row: &Row<'_>) -> Result<(), BadRow> {
        self.operator.read(row).map(drop)
    }

    fn is_late(&self, time: Time, latest: Time) -> bool {
        self.operator.is_late(time, latest)
    }
}

impl<O: RowOperator> Program for Worked<O> {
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
        self.operator.late(state)
    }

    fn operator(&self) -> Option<&dyn AnyOperator> {
        Some(self)
    }
}

impl<O: RowOperator> AnyOperator for Worked<O> {
    fn needs(&self, field: usize) -> bool {
        self.operator.needs(field)
    }

    fn run_on(
        &self,
        supply: Supply<'_>,
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error> {
        let encoder = &|| -> Encoder<O::Output> {
            let operator = Arc::clone(&self.operator);
            Box::new(move |outputs, bytes| {
                for output in outputs {
                    Line::append(bytes, |line| operator.write(output, line));
                }
            })
        };
        let refusal = match &supply {
            Supply::Trace(reader) => reader.refusal(),
            Supply::Packets(_) => Arc::default(),
        };
        let source = TraceSource(&self.operator, supply);
        let sink = CsvSink {
            encoder,
            outlet,
            refusal,
        };
        execute(&Job::new(self, source, sink), state)
    }

    fn pack(
        &self,
        reader: &mut Reader,
        most: usize,
        step: usize,
        each: &mut TakePacket<'_>,
    ) -> Result<usize, ReplayError> {
        let source = TraceSource(&self.operator, Supply::Trace(reader));
        source.drain(most, step, &mut |rows| Ok(each(&|| rows.packet())?))
    }

    fn load(
        &self,
        reader: &mut Reader,
        plan: &Plan,
        schema: Schema,
    ) -> Result<(Instance, u64), ReplayError> {
        let mut events = Vec::new();
        let source = TraceSource(&self.operator, Supply::Trace(reader));
        let count = source.drain(plan.events, STEP, &mut |rows| {
            events.append(&mut rows.events);
            Ok(())
        })?;
        let mean = plan.work("work");
        let spread = O::spread_work(&mut events, mean);
        let operator = Worked {
            operator: Arc::clone(&self.operator),
            work: if spread { Work::default() } else { mean },
        };
        let instance = Instance::of_events(plan, schema, operator, events)?;
        Ok((instance, count as u64))
    }
}
