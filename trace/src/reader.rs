//! The serial steps of reading a trace: survey it, put its rows in order, and hand them out.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use inorder_stm::stream::{MAX_WAIT, Pull, Request};

use crate::clock::{Clock, Suspicion};
use crate::order::Lateness;
use crate::parser::Parser;
use crate::sequencer::Sequencer;
use crate::signs::Signs;
use crate::sort::{Sorted, Sorter};
use crate::sortedness::is_in_order;
use crate::source::{Source, Supply};
use crate::spellings::Spellings;
use crate::survey::Survey;
use crate::{
    Consumer, Dues, Mapping, Order, Reading, Records, Refusal, Summary, Trace, TraceError,
};

/// A file's survey takes so many rows, and more while they leave a doubt. A pipe's takes no more,
/// and ends with the first usable row that leaves none.
const SURVEYED_ROWS: usize = 10_000;
const MAX_HELD_BYTES: usize = 16 << 20;
/// How many rows are read at a time where no executor asks.
const STEP: usize = 1024;

/// Hands out a trace's rows in the order in which they take effect.
///
/// ```
/// use inorder_stm::stream::{Pull, Request};
/// use inorder_trace::*;
///
/// struct Clicks;
/// impl Consumer for Clicks {
///     fn check(&self, row: &Row<'_>) -> Result<(), BadRow> { row.time(0).map(drop) }
///     fn is_late(&self, _: Time, _: Time) -> bool { false }
/// }
///
/// let reading = Reading::default();
/// let mapping = Mapping::new("clicks", &[Field::required("time")], &|_| false, false, &reading)?;
/// let trace = Trace::from_bytes("clicks", &b"Date\n13/01/2024\n02/01/2024\n"[..]);
/// let mut reader = Reader::open(trace, &mapping, &reading, std::sync::Arc::new(Clicks), None)?;
/// let (mut records, mut times) = (Records::default(), Vec::new());
/// while reader.pull(&mut records, Request::up_to(100))? != Pull::End {
///     records.parse(&mut |row| row.time(0).map(|time| times.push(time.to_string()))).unwrap();
/// }
/// assert_eq!(times, ["2024-01-02T00:00:00Z", "2024-01-13T00:00:00Z"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Reader {
    rows: Rows,
    survey: Survey,
    consumer: Arc<dyn Consumer>,
    spellings: Option<Arc<Spellings>>,
    refusal: Arc<OnceLock<Refusal>>,
    /// Set once the survey is over.
    parser: Option<Arc<Parser>>,
    sequencer: Option<Sequencer>,
    dues: Option<Dues>,
    is_live: bool,
}

struct Rows {
    source: Source,
    /// A pipe's surveyed rows, one each.
    held: VecDeque<Records>,
    held_bytes: usize,
    sorted: Option<Sorted>,
}

impl Rows {
    fn pull(
        &mut self,
        records: &mut Records,
        most: usize,
        patience: Duration,
    ) -> Result<Supply, TraceError> {
        if let Some(held) = self.held.pop_front() {
            *records = held;
            return Ok(Supply::Rows);
        }
        let Some(sorted) = &mut self.sorted else {
            return self.source.pull(records, most, patience);
        };
        records.clear();
        records.tallied = true;
        (sorted.pull(records, most))
            .map_err(|error| self.source.layout.origin.unreadable(None, &error))?;
        Ok(match records.len() {
            0 => Supply::Ended,
            _ => Supply::Rows,
        })
    }
}

impl Reader {
    /// Reads a pipe as far as its header. A file is surveyed too, and sorted if it must be.
    ///
    /// `beside` is the reader of another input of the same job, whose keys and times must agree
    /// with this one's.
    pub fn open(
        mut trace: Trace,
        mapping: &Mapping,
        reading: &Reading,
        consumer: Arc<dyn Consumer>,
        beside: Option<&Self>,
    ) -> Result<Self, TraceError> {
        let is_live = trace.is_pipe() && !reading.asks_to_sort();
        let open = |trace| Source::open(trace, mapping, reading, &*consumer);
        let (source, file) = match is_live {
            true => (open(trace)?, None),
            false => (open(trace.again()?)?, Some(trace)),
        };
        let spellings =
            beside.map_or_else(|| Some(Arc::default()), |other| other.spellings.clone());
        let mut reader = Self {
            survey: Survey::new(source.layout.clone(), mapping.clone()),
            rows: Rows {
                source,
                held: VecDeque::new(),
                held_bytes: 0,
                sorted: None,
            },
            consumer: Arc::clone(&consumer),
            spellings: spellings.filter(|_| reading.keys.is_none()),
            refusal: Arc::default(),
            parser: None,
            sequencer: None,
            dues: None,
            is_live,
        };
        if let Some(mut file) = file {
            reader.survey_file()?;
            reader.arrange(&mut || open(file.again()?))?;
        }
        let offsets = |reader: &Self| reader.survey.signs.offsets();
        let together = beside.map(|other| offsets(other) | offsets(&reader));
        match together.and_then(|signs: Signs| signs.contradiction(reading)) {
            Some(cause) => Err(reader.survey.layout.origin.doubt(None, cause)),
            None => Ok(reader),
        }
    }

    fn survey_file(&mut self) -> Result<(), TraceError> {
        let mut records = Records::default();
        // A fault is reported later, after the rows above it.
        while (self.survey.rows < SURVEYED_ROWS || self.survey.is_in_doubt())
            && self.rows.source.pull(&mut records, STEP, Duration::MAX) == Ok(Supply::Rows)
        {
            for (text, place, _) in (0..records.len()).map(|at| records.get(at)) {
                self.survey.observe(text, place, &*self.consumer)?;
            }
        }
        self.survey.settle()
    }

    /// Returns whether it is over. Rows are taken singly, so that their speed decides nothing.
    fn survey_pipe(&mut self) -> Result<bool, TraceError> {
        let (source, held) = (&mut self.rows.source, &mut self.rows.held);
        while held.len() < SURVEYED_ROWS && self.rows.held_bytes < MAX_HELD_BYTES {
            let mut record = Records::default();
            match source.pull(&mut record, 1, MAX_WAIT) {
                Ok(Supply::Silent) => return Ok(false),
                Ok(Supply::Ended) | Err(_) => break,
                Ok(Supply::Rows) => {}
            }
            let (text, place, _) = record.get(0);
            let is_usable = self.survey.observe(text, place, &*self.consumer)?;
            self.rows.held_bytes += text.len();
            held.push_back(record);
            if (is_usable || !source.layout.reading.skip_bad_rows) && !self.survey.is_in_doubt() {
                break;
            }
        }
        if let Some(last) = held.back() {
            self.survey.watch_the_rest(last.get(0).0);
        }
        self.survey.settle()?;
        self.parser = Some(self.parser(self.lateness_as_they_stand(), &self.refusal));
        Ok(true)
    }

    fn lateness_as_they_stand(&self) -> Lateness {
        let suspicion = self.survey.clock.and_then(|clock| clock.suspicion);
        let reading = &self.survey.layout.reading;
        match reading.reorder {
            Some(bound) => Lateness::Beyond(bound),
            None if reading.order == Some(Order::File) => Lateness::ForConsumer,
            None if suspicion == Some(Suspicion::Counts) => Lateness::ForConsumer,
            None => Lateness::Behind,
        }
    }

    fn parser(&self, lateness: Lateness, refusal: &Arc<OnceLock<Refusal>>) -> Arc<Parser> {
        let (consumer, spellings) = (Arc::clone(&self.consumer), self.spellings.clone());
        let parser = Parser::new(&self.survey, lateness, consumer, spellings, refusal.clone());
        Arc::new(parser)
    }

    /// Where dates only order the rows, and are in order whether days or months come first, it
    /// doesn't matter which do.
    fn settle_a_harmless_order(
        &mut self,
        reopen: &mut dyn FnMut() -> Result<Source, TraceError>,
    ) -> Result<(), TraceError> {
        let Survey { layout, clock, .. } = &mut self.survey;
        let Some(clock) = clock.filter(|clock| clock.only_orders && layout.times.usual.len() > 1)
        else {
            return Ok(());
        };
        let mut trial = layout.clone();
        for usual in &layout.times.usual {
            trial.times.orders = usual.orders;
            if !is_in_order(&mut reopen()?, &trial, clock.field) {
                return Ok(());
            }
        }
        *layout = trial;
        Ok(())
    }

    /// Starts a file again, in the order that it is to be taken in.
    fn arrange(
        &mut self,
        reopen: &mut dyn FnMut() -> Result<Source, TraceError>,
    ) -> Result<(), TraceError> {
        self.settle_a_harmless_order(reopen)?;
        let layout = &self.survey.layout;
        let reading = &layout.reading;
        let by_time = reading.asks_to_sort() || (reading.order, reading.reorder) == (None, None);
        let sorts = |clock: &Clock| by_time && clock.suspicion.is_none();
        let lateness = match self.survey.clock.filter(sorts) {
            None => self.lateness_as_they_stand(),
            Some(_) if reading.order == Some(Order::NewestFirst) => Lateness::Never,
            Some(clock) if is_in_order(&mut reopen()?, layout, clock.field) => Lateness::Changed,
            Some(_) => Lateness::Never,
        };
        let parser = self.parser(lateness, &self.refusal);
        if lateness == Lateness::Never {
            let origin = &layout.origin;
            let failed = |error| origin.error(None, format!("cannot be sorted: {error}"));
            let mut sorter = Sorter::new(layout.reading.most_waiting());
            read_through(reopen()?, &parser, &mut |time, place, text| {
                sorter.push(time, place, text).map_err(failed)
            })?;
            let backwards = parser.tally.lock().times.ties_run_backwards(&parser)?;
            self.rows.sorted = Some(sorter.finish(backwards).map_err(failed)?);
        } else {
            let trial = || self.parser(lateness, &Arc::default());
            if layout.reading.check_first
                && let Err(error) = read_through(reopen()?, &trial(), &mut |_, _, _| Ok(()))
                && error.is_doubt
            {
                return Err(error);
            }
            self.rows.source = reopen()?;
        }
        self.parser = Some(parser);
        Ok(())
    }

    /// Whether it may have to wait for a pipe's rows.
    pub fn is_live(&self) -> bool {
        self.is_live
    }

    /// From now on rows wait for their clock, if the reading is paced.
    pub fn start_pacing(&mut self) -> Option<Dues> {
        self.dues = self.survey.layout.reading.pace.map(|_| Dues::default());
        self.dues.clone()
    }

    /// Replaces `records` with the next rows, as a [source](inorder_stm::stream::Source) does. A
    /// fault is reported after all rows before it were handed out.
    pub fn pull(&mut self, records: &mut Records, request: Request) -> Result<Pull, TraceError> {
        records.clear();
        if self.parser.is_none() && !self.survey_pipe()? {
            return Ok(Pull::Idle);
        }
        let parser = self.parser.clone().expect("the survey is over");
        let reading = &parser.layout.reading;
        let bound = match parser.lateness {
            Lateness::Beyond(bound) => Some(bound),
            _ => None,
        };
        let drops = parser.lateness == Lateness::Behind && reading.drops_late();
        let pull = if bound.is_some() || reading.pace.is_some() || drops {
            let new = || Sequencer::new(Arc::clone(&parser), bound, self.dues.take());
            let upstream =
                &mut |records: &mut _, most, patience| self.rows.pull(records, most, patience);
            let sequencer = self.sequencer.get_or_insert_with(new);
            sequencer.pull(upstream, records, request)?
        } else if let Some(refusal) = self.refusal.get() {
            return Err((*refusal.error).clone());
        } else {
            match self.rows.pull(records, request.max, MAX_WAIT)? {
                Supply::Rows => Pull::Ready,
                Supply::Silent => Pull::Idle,
                Supply::Ended => Pull::End,
            }
        };
        records.parser = (records.len() > 0).then_some(parser);
        Ok(pull)
    }

    /// Where a refusal appears that [`Records::parse`] could not yet know of, since earlier rows
    /// were still to be parsed. Whoever parses in parallel must look here before a row takes effect.
    /// Rows that are reordered are never affected, and don't rise by number.
    pub fn refusal(&self) -> Arc<OnceLock<Refusal>> {
        let reading = &self.survey.layout.reading;
        match reading.reorder.is_some() && !reading.asks_to_sort() {
            true => Arc::default(),
            false => Arc::clone(&self.refusal),
        }
    }

    /// The counts and notices of the rows that have been parsed.
    pub fn summary(&self) -> Summary {
        let (title_rows, was_sorted) = (self.rows.source.title_rows, self.rows.sorted.is_some());
        let summary =
            |parser: &Arc<Parser>| parser.tally.lock().summary(parser, title_rows, was_sorted);
        self.parser.as_ref().map(summary).unwrap_or_default()
    }

    /// Once all rows have been parsed, refuses what only the whole trace shows.
    pub fn finish(&self) -> Result<(), TraceError> {
        if let Some(refusal) = self.refusal.get() {
            return Err((*refusal.error).clone());
        }
        (self.parser.as_ref()).map_or(Ok(()), |parser| parser.tally.lock().check_whole(parser))
    }
}

type Keep<'a> = dyn FnMut(crate::Time, crate::records::Place, &[u8]) -> Result<(), TraceError> + 'a;

/// Tallies a whole file, and gives each usable row that has a time to `keep`.
fn read_through(
    mut source: Source,
    parser: &Parser,
    keep: &mut Keep<'_>,
) -> Result<(), TraceError> {
    let mut records = Records::default();
    while source.pull(&mut records, STEP, Duration::MAX)? != Supply::Ended {
        let (rows, ended) = parser.scan(&records);
        ended?;
        for row in rows {
            let (text, place, _) = records.get(row.at);
            row.time.map_or(Ok(()), |time| keep(time, place, text))?;
        }
    }
    parser.tally.lock().check_whole(parser)
}
