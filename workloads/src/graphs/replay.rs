//! A graph over traces, one for each input.

use std::collections::VecDeque;
use std::io::{self, Write};

use inorder_dataflow::dataflow::{Event, Output};
use inorder_stm::runtime::now;
use inorder_stm::stream::{Batch, Delivery, Encoder, Pull, Request, Sink, Source, Stamp};
use inorder_stm::{BoxError, Error, Job, Report, State};
use xxhash_rust::xxh3::Xxh3;

use super::BoundGraph;
use crate::Execute;
use crate::replay::{Opened, Options, Replay, ReplayError, Replayed};
use crate::trace::Trace;

/// Rows that are read from one input at a time.
const STEP: usize = 1024;
/// A pipe that has been silent for so long no longer holds the other inputs back.
const PATIENCE_NS: u64 = 1_000_000_000;
/// Asking a silent pipe blocks for a while, so it is then asked only this often.
const RECHECK_NS: u64 = 500_000_000;

/// Traces whose headers fit a graph's inputs.
pub struct OpenedGraph<'g> {
    graph: &'g BoundGraph,
    /// Each with whether it is a pipe.
    inputs: Vec<(&'g Replay, Opened<'g>, bool)>,
}

/// What the replay of a graph did.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GraphReplayed {
    /// The run, with the counts of all inputs added up.
    pub total: Replayed,
    /// What reading each input showed.
    pub inputs: Vec<Replayed>,
}

impl BoundGraph {
    /// Reads each trace as far as its header, and gives them to `with`. There must be one for each
    /// input, in their order.
    ///
    /// Rows take effect in order of [`time`](super::FromRow::time), and of input where times are
    /// equal, and each trace's in its own order. They are numbered from 1 in that order. A pipe
    /// that is silent for a second is passed over until it speaks again.
    pub fn open<R, E: From<ReplayError>>(
        &self,
        traces: Vec<(Trace, Options)>,
        with: impl FnOnce(OpenedGraph<'_>) -> Result<R, E>,
    ) -> Result<R, E> {
        if traces.len() != self.inputs.len() {
            let cause = format!("{} traces for {} inputs", traces.len(), self.inputs.len());
            return Err(ReplayError::Run(Error::Unsupported(cause)).into());
        }
        let (traces, options): (Vec<_>, Vec<_>) = traces.into_iter().unzip();
        let replays = (self.inputs.iter().zip(options))
            .map(|(port, options)| Replay::new(&port.reader, options))
            .collect::<Result<Vec<_>, _>>()?;
        let opened = replays.iter().zip(traces).map(|(replay, trace)| {
            let is_pipe = trace.is_stream();
            Ok((replay, replay.open(trace)?, is_pipe))
        });
        with(OpenedGraph {
            graph: self,
            inputs: opened.collect::<Result<_, ReplayError>>()?,
        })
    }
}

impl OpenedGraph<'_> {
    /// Streams the traces through the graph, on a state of its schema, and writes CSV to `out`.
    pub fn run(
        self,
        out: &mut (dyn Write + Send),
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<GraphReplayed, ReplayError> {
        let graph = self.graph;
        let pipes = Vec::from_iter(self.inputs.iter().map(|input| input.2));
        let mut sink = Table {
            graph,
            out,
            is_live: pipes.contains(&true),
            digest: Xxh3::new(),
            events: 0,
        };
        sink.write(format!("{}\n", graph.header()).as_bytes())?;
        let start_ns = now();
        let mut ran = Ok(Report::default());
        let inputs = with_jobs(&mut self.inputs.into_iter(), &[], &mut |jobs| {
            let source = ByTime::new(graph, jobs, &pipes);
            ran = execute(&Job::new(graph.dataflow(), source, &mut sink), state);
        })?;
        let flushed = sink.out.flush();
        let report = ran?;
        flushed?;
        let sum = |count: fn(&Replayed) -> u64| inputs.iter().map(count).sum::<u64>();
        let total = Replayed {
            report,
            seconds: (now() - start_ns) as f64 / 1e9,
            rows: sum(|input| input.rows),
            events: sink.events,
            skipped: sum(|input| input.skipped),
            out_of_order: sum(|input| input.out_of_order),
            late: sum(|input| input.late) + graph.dataflow().late(state),
            output_digest: sink.digest.digest(),
            ..Replayed::default()
        };
        Ok(GraphReplayed { total, inputs })
    }
}

/// Calls `innermost` with the job of every input, each of which lives only inside its own run.
fn with_jobs(
    inputs: &mut std::vec::IntoIter<(&Replay, Opened<'_>, bool)>,
    jobs: &[&Job<'_>],
    innermost: &mut dyn FnMut(&[&Job<'_>]),
) -> Result<Vec<Replayed>, ReplayError> {
    let Some((replay, opened, _)) = inputs.next() else {
        innermost(jobs);
        return Ok(Vec::new());
    };
    let mut rest = Ok(Vec::new());
    let own = opened.run(
        &mut io::sink(),
        &mut replay.schema().state(),
        &mut |job, _| {
            rest = with_jobs(inputs, &[jobs, &[job]].concat(), innermost);
            Ok(Report::default())
        },
    )?;
    Ok([own].into_iter().chain(rest?).collect())
}

struct Reading<'j> {
    job: &'j Job<'j>,
    is_pipe: bool,
    rows: VecDeque<(i64, Event)>,
    /// What comes after `rows`, if that is the end or a failure.
    ending: Option<Result<(), Error>>,
    silent_since_ns: Option<u64>,
    ask_at_ns: u64,
}

/// The rows of all inputs, by time.
struct ByTime<'j> {
    graph: &'j BoundGraph,
    inputs: Vec<Reading<'j>>,
    taken: u64,
}

impl<'j> ByTime<'j> {
    fn new(graph: &'j BoundGraph, jobs: &[&'j Job<'j>], pipes: &[bool]) -> Self {
        let reading = |(&job, &is_pipe)| Reading {
            job,
            is_pipe,
            rows: VecDeque::new(),
            ending: None,
            silent_since_ns: None,
            ask_at_ns: 0,
        };
        Self {
            graph,
            inputs: jobs.iter().zip(pipes).map(reading).collect(),
            taken: 0,
        }
    }

    /// Reads on where no rows are left. Only with nothing else to do is a silent pipe always asked.
    fn refill(&mut self) -> Result<(), Error> {
        let has_rows = self.inputs.iter().any(|input| !input.rows.is_empty());
        for (input, port) in self.inputs.iter_mut().zip(&self.graph.inputs) {
            if !input.rows.is_empty() || (has_rows && now() < input.ask_at_ns) {
                continue;
            } else if let Some(ending) = &mut input.ending {
                std::mem::replace(ending, Ok(()))?;
                continue;
            }
            let mut chunk = input.job.chunk();
            match chunk.pull(Request::up_to(STEP)) {
                Pull::End => input.ending = Some(Ok(())),
                Pull::Ready => {
                    chunk.decode();
                    input.rows = (port.events)(self.graph.dataflow(), &port.name, &chunk).into();
                    let delivered = input.job.deliver(&chunk, &mut input.job.outputs(), Ok(()));
                    input.ending = delivered.is_err().then_some(delivered);
                    input.silent_since_ns = None;
                    input.ask_at_ns = 0;
                }
                _ if input.is_pipe => {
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
        let holds_back = |input: &Reading<'_>| {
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
        earliest.rows.pop_front().map(|(_, event)| event)
    }
}

impl Reading<'_> {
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
        self.refill().map_err(|error| match error {
            Error::Source(cause) => cause,
            other => other.into(),
        })?;
        batch.events.clear();
        (batch.events).extend(std::iter::from_fn(|| self.next()).take(request.max));
        batch.first = self.taken + 1;
        self.taken += batch.events.len() as u64;
        Ok(match batch.events.is_empty() {
            false => Pull::Ready,
            true if self.inputs.iter().all(Reading::has_ended) => Pull::End,
            true => Pull::Idle,
        })
    }
}

struct Table<'t> {
    graph: &'t BoundGraph,
    out: &'t mut (dyn Write + Send),
    /// Whether someone may be waiting for each line.
    is_live: bool,
    digest: Xxh3,
    events: u64,
}

impl Table<'_> {
    fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        self.digest.update(lines);
        self.out.write_all(lines)?;
        if self.is_live {
            self.out.flush()
        } else {
            Ok(())
        }
    }
}

impl Sink<Output> for Table<'_> {
    fn encoder(&self) -> Option<Encoder<Output>> {
        Some(self.graph.encoder())
    }

    fn deliver(&mut self, delivery: Delivery<'_, Output>) -> Result<(), BoxError> {
        self.events += delivery.events as u64;
        Ok(self.write(delivery.bytes)?)
    }
}
