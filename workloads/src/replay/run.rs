//! A replay, from its options to its counts.

use std::io::{self, Write};

use crossbeam_utils::CachePadded;
use hdrhistogram::Histogram;
use inorder_stm::params::ParamError;
use inorder_stm::{Error, Report, Schema, State, runtime};

use super::options::Columns;
use super::reference::{Prints, Reference};
use super::sink::Outlet;
use super::typed::{AnyFeed, AnyOperator};
use super::{Notice, Options, ReplayOperator};
use crate::trace::{Expected, Reader, Time, TimeSyntax, Trace, TraceError};
use crate::workload::invalid;
use crate::{Comparison, Execute};

/// Why a replay could not start or finish.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReplayError {
    /// A parameter doesn't fit.
    #[error(transparent)]
    Param(#[from] ParamError),
    /// [`Options::map`] doesn't fit the operator.
    #[error("{0}")]
    Map(String),
    /// The trace is at fault. The outputs of the events before the fault were written.
    #[error(transparent)]
    Trace(#[from] TraceError),
    /// The outputs could not be written.
    #[error(transparent)]
    Output(#[from] io::Error),
    /// The executor or the operator failed.
    #[error(transparent)]
    Run(Error),
}

impl From<Error> for ReplayError {
    fn from(error: Error) -> Self {
        match error {
            Error::Source(cause) => cause.downcast().map_or_else(
                |other| Self::Run(Error::Source(other)),
                |ours| Self::Trace(*ours),
            ),
            Error::Sink(cause) => cause.downcast().map_or_else(
                |other| Self::Run(Error::Sink(other)),
                |ours| Self::Output(*ours),
            ),
            other => Self::Run(other),
        }
    }
}

/// An operator with checked options, ready for any number of traces. The [module](super) has an
/// example.
pub struct Replay {
    operator: Box<dyn AnyOperator>,
    header: &'static str,
    schema: Schema,
    pub(super) options: Options,
    pub(super) columns: Columns,
}

impl Replay {
    /// Checks the options, and reads nothing yet.
    pub fn new(declared: &ReplayOperator, options: Options) -> Result<Self, ReplayError> {
        if let Some(speed) = options.pace.filter(|speed| !(1e-6..=1e12).contains(speed)) {
            return Err(invalid("pace", "a factor from 1e-6 to 1e12", speed).into());
        }
        let mut schema = Schema::new();
        let operator = (declared.build)(&options.params, &mut schema)?;
        let columns = Columns::new(declared, |field| operator.needs(field), &options)?;
        Ok(Self {
            operator,
            header: declared.header,
            schema,
            options,
            columns,
        })
    }

    /// The operator's tables.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// How many events the operator has left out of `state` because they came too late.
    pub fn late(&self, state: &State) -> u64 {
        self.operator.late(state)
    }

    /// The output's first line, without its end.
    pub fn header(&self) -> &'static str {
        self.header
    }

    /// Reads a trace as far as its header.
    pub fn open(&self, trace: Trace) -> Result<Opened<'_>, ReplayError> {
        let options = &self.options;
        let live = trace.is_stream() || options.pace.is_some();
        let expected = Expected {
            file: &trace.name.clone(),
            wanted: &self.columns.wanted,
            has_header: options.has_header,
            delimiter: options.delimiter,
            quotes: options.quotes,
            skip_bad_rows: options.skip_bad_rows,
            decimal_comma: options.decimal_comma,
            times: &TimeSyntax {
                unit: options.time_unit,
                format: options.time_format.clone(),
            },
            is_data: &|row| self.operator.reads(row),
        };
        let reader = Reader::open(trace, &expected)?;
        Ok(Opened {
            replay: self,
            feed: self.operator.feed(self, reader),
            live,
            reference: None,
        })
    }

    /// Runs the whole trace sequentially, and opens it again for a run that is compared with that.
    pub fn open_checked(&self, trace: Trace) -> Result<Opened<'_>, ReplayError> {
        let [first, second] = trace.twice()?;
        let (mut prints, mut state) = (Prints::new()?, self.schema.state());
        (self.open(first)?).execute(
            &mut io::sink(),
            Some(&mut prints),
            false,
            &mut state,
            &mut |job, state| job.run(state),
        )?;
        let reference = Some(Reference {
            prints,
            state_digest: state.digest(),
        });
        Ok(Opened {
            reference,
            ..self.open(second)?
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
        let mut outlet = Outlet::new(out, true, self.header)?;
        Ok(execute(
            &self.operator.packet_job(next, &mut outlet),
            state,
        )?)
    }
}

/// A trace whose header fits the operator.
pub struct Opened<'r> {
    replay: &'r Replay,
    pub(super) feed: Box<dyn AnyFeed>,
    live: bool,
    reference: Option<Reference>,
}

/// What a replay did.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Replayed {
    /// The executor's own counts.
    pub report: Report,
    /// How long the executor took, reading and writing included.
    pub seconds: f64,
    /// Rows above the header, which were ignored.
    pub title_rows: u64,
    /// Data rows, skipped and late ones included.
    pub rows: u64,
    /// Events that the operator got.
    pub events: u64,
    /// Unreadable rows that were left out.
    pub skipped: u64,
    /// What was wrong with the first of them.
    pub first_skipped: Option<TraceError>,
    /// The first line with more cells than the header, which a delimiter inside a cell may have
    /// caused.
    pub first_wide_line: Option<u64>,
    /// Events whose time is below the latest before them.
    pub out_of_order: u64,
    /// The first event's time, and the latest.
    pub times: Option<(Time, Time)>,
    /// Events that came too late to be used.
    pub late: u64,
    /// The first of them that [`Options::reorder`] left out.
    pub first_late: Option<u64>,
    /// All that a user should hear of the above, and any reason to think that the trace was misread.
    pub notices: Vec<Notice>,
    /// When paced: nanoseconds from each event's intended arrival until it had taken effect and its
    /// outputs were written. It is true only under an executor that preserves order.
    pub latency_ns: Option<Histogram<u64>>,
    /// A hash of the bytes that were written.
    pub output_digest: u64,
    /// How the results compare with the reference, if there was one.
    pub comparison: Option<Comparison>,
}

impl Opened<'_> {
    /// Reads the trace at full speed, and gives `each` its events in their order, as packets of up
    /// to `events` for [`Replay::run_packets`]. Only the counts of the result are filled in.
    pub fn pack(
        mut self,
        events: usize,
        each: &mut dyn FnMut(Vec<u8>) -> io::Result<()>,
    ) -> Result<Replayed, ReplayError> {
        Ok(Replayed {
            events: self.feed.pack(events, each)?,
            ..self.feed.counts(None)
        })
    }

    /// Streams the trace through the operator, on a state of [`Replay::schema`]. Each write to
    /// `out` is of whole lines, and is flushed if the trace is paced or comes from a stream.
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
        // On lines of its own: the source and the sink are in different threads' hands at once.
        let mut outlet = CachePadded::new(Outlet::new(out, self.live, self.replay.header)?);
        outlet.prints = prints;
        let start_ns = runtime::now();
        let ran = self.feed.run(&mut outlet, paced, state, execute);
        let flushed = outlet.out.flush();
        let seconds = (runtime::now() - start_ns) as f64 / 1e9;
        let (report, ()) = (ran?, flushed?);
        let counts = self.feed.counts(Some(state));
        Ok(Replayed {
            report,
            seconds,
            events: outlet.events,
            latency_ns: outlet.latency.take().map(|(_, histogram)| histogram),
            output_digest: outlet.digest.digest(),
            ..counts
        })
    }
}
