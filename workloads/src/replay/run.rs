//! A replay, from its options to its counts.

use std::io::{self, Write};
use std::sync::Arc;

use crossbeam_utils::CachePadded;
use inorder_stm::params::Params;
use inorder_stm::{Error, Job, Report, Schema, State, runtime};

use super::program::{AnyOperator, Program, STEP};
use super::reference::{Prints, Reference};
use super::sink::Outlet;
use super::source::Supply;
use super::{ReplayError, ReplayOperator};
use crate::run::{Notice, Replayed, latency_histogram};
use crate::trace::{Consumer, Field, Mapping, Message, Reader, Reading, Remedy, Trace, TraceError};
use crate::workload::invalid;
use crate::{Execute, Instance, Plan};

/// An operator's parameters, and how to read its trace.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Values for at least the operator's parameters.
    pub params: Params,
    /// What the user says about the trace.
    pub reading: Reading,
}

impl Options {
    /// Default parameters, and nothing said about the trace.
    pub fn new(operator: &ReplayOperator) -> Self {
        Self {
            params: Params::new(operator.params()),
            reading: Reading::default(),
        }
    }
}

/// The counter of a graph's rows that came after its other inputs had gone on without them.
pub(crate) const OVERTAKEN: &str = "overtaken";

/// One input of a program, and how its trace is read.
pub(crate) struct Input {
    consumer: Arc<dyn Consumer>,
    mapping: Mapping,
    reading: Reading,
}

impl Input {
    /// `name`, `fields`, `needs` and `by_time` are those of [`Mapping::new`].
    pub(crate) fn new(
        (name, fields): (&str, &[Field]),
        (needs, by_time): (&dyn Fn(usize) -> bool, bool),
        consumer: Arc<dyn Consumer>,
        reading: Reading,
    ) -> Result<Self, ReplayError> {
        if let Some(speed) = reading.pace.filter(|speed| !(1e-6..=1e12).contains(speed)) {
            return Err(invalid("pace", "a factor from 1e-6 to 1e12", speed).into());
        }
        let mapping = Mapping::new(name, fields, needs, by_time, &reading);
        Ok(Self {
            consumer,
            mapping: mapping.map_err(ReplayError::Map)?,
            reading,
        })
    }
}

/// An operator or [a graph](crate::graphs::BoundGraph::replay) with checked options, ready for any
/// number of runs. The [module](super) has an example.
pub struct Replay {
    pub(crate) program: Arc<dyn Program>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) header: String,
    pub(crate) schema: Schema,
}

impl Replay {
    /// Checks the options, and reads nothing yet.
    pub fn new(declared: &ReplayOperator, options: Options) -> Result<Self, ReplayError> {
        let mut schema = Schema::new();
        let zone = options.reading.time_zone.as_ref();
        let operator = (declared.build)(&options.params, zone, &mut schema)?;
        let input = Input::new(
            (declared.name(), declared.fields()),
            (&|field| operator.needs(field), declared.by_time),
            operator.clone(),
            options.reading,
        )?;
        Ok(Self {
            program: operator,
            inputs: vec![input],
            header: declared.header.to_owned(),
            schema,
        })
    }

    /// The tables of the operator or graph.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// How many events it has left out of `state` because they came too late.
    pub fn late(&self, state: &State) -> u64 {
        self.program.late(state)
    }

    /// The output's first line, without its end.
    pub fn header(&self) -> &str {
        &self.header
    }

    /// Reads an operator's trace as far as its header, and sorts a file that is out of order.
    pub fn open(&self, trace: Trace) -> Result<Opened<'_>, ReplayError> {
        self.open_all(vec![trace])
    }

    /// Likewise, with one trace for each input.
    pub fn open_all(&self, traces: Vec<Trace>) -> Result<Opened<'_>, ReplayError> {
        if traces.len() != self.inputs.len() {
            let cause = format!("{} traces for {} inputs", traces.len(), self.inputs.len());
            return Err(ReplayError::Run(Error::Unsupported(cause)));
        }
        let is_paced = self.inputs.iter().any(|input| input.reading.pace.is_some());
        let live = is_paced || traces.iter().any(Trace::is_pipe);
        let names = Vec::from_iter(traces.iter().map(Trace::name)).join(", ");
        let start_ns = runtime::now();
        let mut readers = Vec::new();
        for (trace, input) in traces.into_iter().zip(&self.inputs) {
            let (consumer, beside) = (Arc::clone(&input.consumer), readers.last());
            let reader = Reader::open(trace, &input.mapping, &input.reading, consumer, beside);
            readers.push(reader?);
        }
        Ok(Opened {
            replay: self,
            readers,
            names,
            live,
            opening_ns: if live { 0 } else { runtime::now() - start_ns },
            reference: None,
            reorderer: None,
        })
    }

    /// Runs the traces sequentially, and opens them again for a run that is compared with that.
    pub fn open_checked(&self, mut traces: Vec<Trace>) -> Result<Opened<'_>, ReplayError> {
        let again: Result<_, _> = traces.iter_mut().map(Trace::again).collect();
        let (mut prints, mut state) = (Prints::new()?, self.schema.state());
        let plainly = &mut |job: &Job<'_>, state: &mut State| job.run(state);
        let (mut first, out) = (self.open_all(again?)?, &mut io::sink());
        first.execute(out, Some(&mut prints), false, &mut state, plainly)?;
        drop(first);
        let reference = Some(Reference {
            prints,
            state_digest: state.digest(),
        });
        Ok(Opened {
            reference,
            ..self.open_all(traces)?
        })
    }

    /// Like [`Opened::run`], on the packets of [`Opened::pack`]. Each is one chunk of the job, and
    /// `None` ends them.
    pub fn run_packets(
        &self,
        next: &mut (dyn FnMut() -> Option<Vec<u8>> + Send),
        out: &mut (dyn Write + Send),
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Report, ReplayError> {
        let mut outlet = Outlet::new(out, true, &self.header)?;
        Ok((self.operator()?).run_on(Supply::Packets(next), &mut outlet, state, execute)?)
    }

    fn operator(&self) -> Result<&dyn AnyOperator, Error> {
        let of_a_graph = || Error::Unsupported("a graph's events make no packets".to_owned());
        self.program.operator().ok_or_else(of_a_graph)
    }
}

/// Traces whose headers fit.
pub struct Opened<'r> {
    replay: &'r Replay,
    readers: Vec<Reader>,
    names: String,
    live: bool,
    /// What looking over and sorting the files took.
    opening_ns: u64,
    reference: Option<Reference>,
    reorderer: Option<&'static str>,
}

impl Opened<'_> {
    /// Names the executor that will run it. If that gives up order, it and not the trace is blamed for
    /// values that come late.
    #[must_use]
    pub fn under(mut self, executor: &dyn inorder_stm::Executor) -> Self {
        self.reorderer = (!executor.preserves_order()).then(|| executor.name());
        self
    }

    /// Reads an operator's trace at full speed, and gives `each` its events in their order, as
    /// packets of up to `events` for [`Replay::run_packets`]. Only the result's counts are filled in.
    pub fn pack(
        mut self,
        events: usize,
        each: &mut dyn FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<Replayed, ReplayError> {
        let (operator, reader) = (self.replay.operator()?, &mut self.readers[0]);
        let events =
            operator.pack(reader, usize::MAX, events, &mut |packet| each(packet()))? as u64;
        reader.finish()?;
        Ok(Replayed {
            events,
            ..self.counts(None)
        })
    }

    /// How many events an operator's trace has, up to `most`.
    pub(super) fn count(&mut self, most: usize) -> Result<usize, ReplayError> {
        let (operator, reader) = (self.replay.operator()?, &mut self.readers[0]);
        let count = operator.pack(reader, most, STEP, &mut |_| Ok(()))?;
        if count < most {
            reader.finish()?;
        }
        Ok(count)
    }

    /// The plan's events, in memory.
    pub(super) fn load(mut self, plan: &Plan) -> Result<Instance, ReplayError> {
        let schema = self.replay.schema.clone();
        let (instance, events) =
            (self.replay.operator()?).load(&mut self.readers[0], plan, schema)?;
        let mut counts = self.counts(None);
        // If no event is left, the rows that were left out below the last one belong to this run.
        if matches!(self.count(1), Ok(0)) {
            counts = self.counts(None);
        }
        Ok(instance.read_as(Replayed { events, ..counts }))
    }

    /// Streams the traces through the operator or graph, on a state of [`Replay::schema`]. Each
    /// write to `out` is of whole lines, and is flushed if a trace is paced or comes from a stream.
    pub fn run(
        mut self,
        out: &mut (dyn Write + Send),
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Replayed, ReplayError> {
        let mut prints = self.reference.is_some().then(Prints::new).transpose()?;
        let mut replayed = self.execute(out, prints.as_mut(), true, state, execute)?;
        if let Some((reference, prints)) = self.reference.zip(prints) {
            replayed.comparison =
                Some(reference.compare(prints, replayed.output_digest, state.digest())?);
        }
        Ok(replayed)
    }

    fn execute(
        &mut self,
        out: &mut (dyn Write + Send),
        prints: Option<&mut Prints>,
        paced: bool,
        state: &mut State,
        execute: &mut Execute<'_>,
    ) -> Result<Replayed, ReplayError> {
        let replay = self.replay;
        // On lines of its own: the source and the sink are in different threads' hands at once.
        let mut outlet = CachePadded::new(Outlet::new(out, self.live, &replay.header)?);
        outlet.prints = prints;
        let dues = (self.readers.first_mut().filter(|_| paced)).and_then(Reader::start_pacing);
        outlet.latency = dues.map(|dues| (dues, latency_histogram()));
        let start_ns = runtime::now();
        let ran = replay
            .program
            .run(&mut self.readers, &mut outlet, state, execute);
        let flushed = outlet.out.flush();
        let seconds = (self.opening_ns + runtime::now() - start_ns) as f64 / 1e9;
        let (report, ()) = (ran?, flushed?);
        self.readers.iter().try_for_each(Reader::finish)?;
        let mut counts = self.counts(Some(state));
        let unforeseen = counts.late - self.counts(None).late.min(counts.late);
        if unforeseen > 0 {
            let late = format!("{unforeseen} values came too late for their windows");
            let cause = Message::from(match self.reorderer {
                Some(name) => format!("{name} doesn't keep input order, and under it {late}"),
                None => late,
            });
            if !replay.inputs.iter().all(|input| input.reading.drops_late()) {
                let (name, value) = ("late", "drop".to_owned());
                let cause = cause + ": to leave them out, give " + Remedy::Setting { name, value };
                let place = self.reorderer.map_or(&*self.names, |_| "executor");
                return Err(TraceError::of_whole(place, cause).into());
            }
            let message = cause + ", and were left out of those that had closed";
            counts.notices.push(Notice { message });
        }
        if let Some(&rows @ 1..) = report.counters.get(OVERTAKEN) {
            counts.late = counts.late.max(rows);
            let cause =
                format!("{rows} rows came late, after later rows of other inputs had taken effect");
            let message = cause.into();
            counts.notices.push(Notice { message });
        }
        Ok(Replayed {
            report,
            seconds,
            events: outlet.events,
            latency_ns: outlet.latency.take().map(|(_, histogram)| histogram),
            output_digest: outlet.digest.digest(),
            ..counts
        })
    }

    /// What reading has shown so far, with the program's `state` if it has run.
    fn counts(&self, state: Option<&State>) -> Replayed {
        let mut counts = Replayed {
            late: state.map_or(0, |state| self.replay.late(state)),
            ..Replayed::default()
        };
        for read in self.readers.iter().map(Reader::summary) {
            counts.rows += read.rows;
            counts.skipped += read.skipped + read.sums;
            counts.out_of_order += read.out_of_order;
            counts.late += state.map_or(read.late, |_| read.dropped);
            (counts.notices).extend(read.notices.into_iter().map(|message| Notice { message }));
        }
        counts
    }
}
