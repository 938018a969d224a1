//! A graph over traces, one for each input.

use std::collections::VecDeque;
use std::sync::Arc;

use inorder_stages::dataflow::Event;
use inorder_stm::runtime::now;
use inorder_stm::stream::{Batch, Pull, Request, Source, Stamp};
use inorder_stm::{BoxError, Error, Job, Report, State};

use super::BoundGraph;
use super::bound::ReadRow;
use crate::Execute;
use crate::replay::run::{Input, Program};
use crate::replay::sink::{CsvSink, Outlet};
use crate::replay::{Replay, ReplayError};
use crate::trace::{BadRow, Consumer, Reader, Reading, Records, Row, Time, TraceError};

/// Rows that are read from one input at a time.
const STEP: usize = 1024;
/// A pipe that has been silent for so long no longer holds the other inputs back.
const PATIENCE_NS: u64 = 1_000_000_000;
/// Asking a silent pipe blocks for a while, so it is then asked only this often.
const RECHECK_NS: u64 = 500_000_000;

impl BoundGraph {
    /// A replay of the graph, with one reading for each input.
    ///
    /// Each trace is put in order as an operator's is. Their rows then take effect in order of
    /// [`time`](super::FromRow::time), and of input where times are equal, and are numbered from 1
    /// in that order. A pipe that is silent for a second is passed over until it speaks again.
    pub fn replay(
        &self,
        readings: impl IntoIterator<Item = Reading>,
    ) -> Result<Replay, ReplayError> {
        let mut readings = readings.into_iter();
        let inputs = self.inputs.iter().map(|port| {
            let consumer = Arc::new(Port((port.reader)(self.dataflow(), &port.name)));
            let (name, reading) = (format!("input `{}`", port.name), readings.next());
            Input::new(
                (&name, port.fields),
                (&|_| false, false),
                consumer,
                reading.unwrap_or_default(),
            )
        });
        Ok(Replay {
            inputs: inputs.collect::<Result<_, _>>()?,
            program: Arc::new(self.clone()),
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

impl Program for BoundGraph {
    fn run(
        &self,
        readers: &mut [Reader],
        outlet: &mut Outlet<'_>,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, Error> {
        let inputs = readers
            .iter_mut()
            .zip(&self.inputs)
            .map(|(reader, port)| Waiting {
                reader,
                read: (port.reader)(self.dataflow(), &port.name),
                rows: VecDeque::new(),
                ending: None,
                silent_since_ns: None,
                ask_at_ns: 0,
            });
        let source = ByTime {
            inputs: inputs.collect(),
            records: Records::default(),
            taken: 0,
        };
        // Rows are parsed serially, so each refusal comes in time.
        let (encoder, refusal) = (&|| self.encoder(), Arc::default());
        let sink = CsvSink {
            encoder,
            outlet,
            refusal,
        };
        execute(&Job::new(self.dataflow(), source, sink), state)
    }

    fn late(&self, state: &State) -> u64 {
        self.dataflow().late(state)
    }
}

/// One input's rows that wait for their turn.
struct Waiting<'r> {
    reader: &'r mut Reader,
    read: ReadRow,
    /// Each with its time and its number in its file.
    rows: VecDeque<(i64, u64, Event)>,
    /// What comes after `rows`, if that is the end or a failure.
    ending: Option<Result<(), TraceError>>,
    silent_since_ns: Option<u64>,
    ask_at_ns: u64,
}

/// The rows of all inputs, by time.
struct ByTime<'r> {
    inputs: Vec<Waiting<'r>>,
    records: Records,
    taken: u64,
}

impl ByTime<'_> {
    /// Reads on where no rows are left. Only with nothing else to do is a silent pipe always asked.
    fn refill(&mut self) -> Result<(), TraceError> {
        let has_rows = self.inputs.iter().any(|input| !input.rows.is_empty());
        for input in &mut self.inputs {
            if !input.rows.is_empty() || (has_rows && now() < input.ask_at_ns) {
                continue;
            } else if let Some(ending) = &input.ending {
                ending.clone()?;
                continue;
            }
            match input.reader.pull(&mut self.records, Request::up_to(STEP))? {
                Pull::End => input.ending = Some(input.reader.finish()),
                Pull::Ready => {
                    let parsed = self.records.parse(&mut |row| {
                        let (time, event) = (input.read)(row)?;
                        input.rows.push_back((time, row.number(), event));
                        Ok(())
                    });
                    if let Err(refusal) = parsed {
                        input.rows.retain(|(_, row, _)| *row < refusal.row);
                        input.ending = Some(Err(*refusal.error));
                    }
                    input.silent_since_ns = None;
                    input.ask_at_ns = 0;
                }
                _ if input.reader.is_live() => {
                    let since_ns = *input.silent_since_ns.get_or_insert(now());
                    if now() - since_ns >= PATIENCE_NS {
                        input.ask_at_ns = now() + RECHECK_NS;
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The earliest row, unless an input that must be waited for has none at hand.
    fn next(&mut self) -> Option<Event> {
        let holds_back = |input: &Waiting<'_>| {
            input.rows.is_empty() && !input.has_ended() && input.ask_at_ns == 0
        };
        if self.inputs.iter().any(holds_back) {
            return None;
        }
        let ready = self
            .inputs
            .iter_mut()
            .filter(|input| !input.rows.is_empty());
        let earliest = ready.min_by_key(|input| input.rows[0].0)?;
        earliest.rows.pop_front().map(|(.., event)| event)
    }
}

impl Waiting<'_> {
    fn has_ended(&self) -> bool {
        self.rows.is_empty() && matches!(self.ending, Some(Ok(())))
    }
}

#[derive(Default)]
struct Numbered {
    events: Vec<Event>,
    first: u64,
}

impl Batch<Event> for Numbered {
    fn events(&self) -> &[Event] {
        &self.events
    }

    fn stamp(&self, index: usize) -> Stamp {
        Stamp::new(self.first + index as u64, 0)
    }
}

impl Source<Event> for ByTime<'_> {
    type Batch = Numbered;

    fn pull(&mut self, batch: &mut Numbered, request: Request) -> Result<Pull, BoxError> {
        self.refill()?;
        batch.events.clear();
        (batch.events).extend(std::iter::from_fn(|| self.next()).take(request.max));
        batch.first = self.taken + 1;
        self.taken += batch.events.len() as u64;
        Ok(match batch.events.is_empty() {
            false => Pull::Ready,
            true if self.inputs.iter().all(Waiting::has_ended) => Pull::End,
            true => Pull::Idle,
        })
    }
}
