//! A graph over traces, one for each input.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use inorder_stages::dataflow::{Event, Inputs, LateEvent};
use inorder_stm::runtime::Lock;
use inorder_stm::stream::{Pull, Request, Source};
use inorder_stm::{BoxError, Error, Job, Report, State};

use super::BoundGraph;
use super::bound::{InputPort, ReadRow};
use crate::Execute;
use crate::replay::program::Program;
use crate::replay::run::{Input, OVERTAKEN};
use crate::replay::sink::{CsvSink, Outlet};
use crate::replay::{Replay, ReplayError};
use crate::trace::{
    BadRow, Consumer, Message, Reader, Reading, Records, Remedy, Row, Time, TraceError,
};

/// Rows that are read from one input at a time.
const STEP: usize = 1024;

impl BoundGraph {
    /// Has a replay pass over a pipe that has been silent for so long, until it speaks again. What
    /// it gives then may be late, so the outputs depend on the pipes' speed.
    #[must_use]
    pub fn with_idle(mut self, idle: Option<Duration>) -> Self {
        self.idle = idle;
        self
    }

    /// A replay of the graph, with one reading for each input.
    ///
    /// Each trace is put in order as an operator's is. Their rows then take effect in order of
    /// [`time`](super::FromRow::time), and of input where times are equal, and are numbered from 1
    /// in that order. A silent pipe is waited for.
    pub fn replay(
        &self,
        readings: impl IntoIterator<Item = Reading>,
    ) -> Result<Replay, ReplayError> {
        let mut readings = readings.into_iter();
        let mut drops_late = true;
        let inputs = self.inputs.iter().map(|port| {
            let consumer = Arc::new(Port((port.reader)(self.dataflow(), &port.name)));
            let (name, reading) = (
                format!("input `{}`", port.name),
                readings.next().unwrap_or_default(),
            );
            drops_late &= reading.drops_late();
            Input::new((&name, port.fields), (&|_| false, false), consumer, reading)
        });
        Ok(Replay {
            inputs: inputs.collect::<Result<_, _>>()?,
            program: Arc::new(Traced {
                graph: self.clone(),
                drops_late,
            }),
            header: self.header(),
            schema: self.dataflow().schema().clone(),
        })
    }
}

struct Port(ReadRow);

impl Consumer for Port {
    fn check(&self, row: &Row<'_>) -> Result<(), BadRow> {
        self.0(row).map(drop)
    }

    fn is_late(&self, _: Time, _: Time) -> bool {
        false
    }
}

struct Traced {
    graph: BoundGraph,
    drops_late: bool,
}

fn fault(input: &str, message: impl Into<Message>) -> BoxError {
    TraceError::of_whole(&format!("input `{input}`"), message.into()).into()
}

/// Instruments that one input names and another doesn't would never meet.
fn check_instruments<'p>(
    port: &'p InputPort,
    row: &Row<'_>,
    first: &OnceLock<(bool, &'p str)>,
) -> Result<(), BoxError> {
    let Some(field) = (port.fields.iter()).position(|field| *field == field.naming_instruments())
    else {
        return Ok(());
    };
    let &(has, other) = first.get_or_init(|| (row.has(field), &port.name));
    let name = port.fields[field].name;
    let cause = format!(
        "of it and `{other}`, only one has a column for `{name}`; map one, or map both to `none`"
    );
    match has == row.has(field) {
        true => Ok(()),
        false => Err(fault(&port.name, cause)),
    }
}

impl Program for Traced {
    fn run(
        &self,
        readers: &mut [Reader],
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error> {
        let (graph, dataflow) = (&self.graph, self.graph.dataflow());
        let numbers = Vec::from_iter(readers.iter().map(|_| Lock::new(Vec::new())));
        let instruments = &OnceLock::new();
        let mut inputs = Inputs::new(dataflow).without_clock();
        inputs = inputs.idle(graph.idle.unwrap_or(Duration::MAX));
        if !self.drops_late {
            inputs = inputs.stop_at_late();
        }
        if graph.is_untimed {
            inputs = inputs.without_watermarks();
        } else if graph.is_collected {
            inputs = inputs.without_steps();
        }
        for ((reader, port), numbers) in readers.iter_mut().zip(&graph.inputs).zip(&numbers) {
            let read = (port.reader)(dataflow, &port.name);
            let mut records = Records::default();
            inputs = inputs.feed(true, move |events, _| {
                match reader.pull(&mut records, Request::up_to(STEP))? {
                    Pull::End => return Ok(reader.finish().map(|()| false)?),
                    Pull::Ready => {}
                    _ => return Ok(true),
                }
                let (mut numbers, mut agreed) = (numbers.lock(), Ok(()));
                numbers.clear();
                let parsed = records.parse(&mut |row| {
                    events.push_back(read(row)?);
                    if numbers.is_empty() {
                        agreed = check_instruments(port, row, instruments);
                    }
                    numbers.push(row.number());
                    Ok(())
                });
                agreed.inspect_err(|_| events.clear())?;
                parsed.map(|()| true).map_err(|refusal| {
                    numbers.retain(|number| *number < refusal.row);
                    events.truncate(numbers.len());
                    refusal.error as BoxError
                })
            });
        }
        let mut source = Rows {
            inputs,
            ports: &graph.inputs,
            numbers: &numbers,
        };
        // Rows are parsed serially, so each refusal comes in time.
        let (encoder, refusal) = (&|| graph.encoder(), Arc::default());
        let sink = CsvSink {
            encoder,
            outlet,
            refusal,
        };
        let mut report = execute(&Job::new(dataflow, &mut source, sink), state)?;
        outlet.events = outlet.events.saturating_sub(source.inputs.steps());
        (report.counters).extend(graph.idle.map(|_| (OVERTAKEN, source.inputs.overtaken())));
        Ok(report)
    }

    fn late(&self, state: &State) -> u64 {
        self.graph.dataflow().late(state)
    }
}

/// Names the row of an event that comes too late.
struct Rows<'r> {
    inputs: Inputs<'r>,
    ports: &'r [InputPort],
    /// Of the rows that each input has read last.
    numbers: &'r [Lock<Vec<u64>>],
}

impl<'r> Source<Event> for Rows<'r> {
    type Batch = <Inputs<'r> as Source<Event>>::Batch;

    fn pull(&mut self, batch: &mut Self::Batch, request: Request) -> Result<Pull, BoxError> {
        self.inputs.pull(batch, request).map_err(|error| {
            let Some(LateEvent {
                input,
                from_last,
                node,
                ..
            }) = error.downcast_ref()
            else {
                return error;
            };
            let port = self.ports.iter().position(|port| port.name == *input);
            let numbers = self.numbers[port.expect("it is the graph's")].lock();
            let row = numbers[numbers.len() - 1 - from_last];
            let setting = |name, value: &str| Remedy::Setting {
                name,
                value: value.to_owned(),
            };
            let cause =
                format!("row {row} comes too late for `{node}`: to sort all rows first, give ");
            let remedies = Message::from(cause) + setting("order", "time");
            fault(
                input,
                remedies + "; to let it miss what has closed, " + setting("late", "drop"),
            )
        })
    }
}
