//! Holds rows back until they are due, and events until their turn in time.
//!
//! Both depend on each good row's time, so here rows are parsed serially.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use inorder_stm::runtime::{now, sleep_until};
use inorder_stm::stream::{MAX_WAIT, Pull, Request, Stamp};
use parking_lot::Mutex;

use super::parser::{Parsed, Parser};
use super::source::Events;
use super::{Options, RowOperator};
use crate::trace::{Message, Reader, Records, Remedy, Supply, Time, TraceError};

/// Few enough that parsing them holds up no paced event for long.
const ROWS_AHEAD: usize = 32;
/// An engine keeps only so many previews, and those far from their turn seldom stand.
const MAX_PREVIEWED: usize = 1024;

/// When each released event was due, by [`now`], until the sink has seen it.
pub(super) type Dues = Arc<Mutex<VecDeque<u64>>>;

pub(super) struct Sequencer<E> {
    records: Records,
    /// Each with its clock: nanoseconds from the first arrival to its own.
    incoming: VecDeque<(Parsed<E>, u64)>,
    /// How the input ended, once it has.
    ending: Option<Result<(), TraceError>>,
    clock: Option<Clock>,
    /// Set while rows wait for their clock.
    pacing: Option<Pacing>,
    buffer: Option<Buffer<E>>,
}

struct Clock {
    speed: f64,
    first: Option<Time>,
    latest_ns: u64,
}

impl Clock {
    /// A row cannot arrive before the one above it.
    fn read(&mut self, arrival: Time) -> u64 {
        let since_first = arrival.nanos() - self.first.get_or_insert(arrival).nanos();
        self.latest_ns = self.latest_ns.max((since_first as f64 / self.speed) as u64);
        self.latest_ns
    }
}

struct Pacing {
    /// A clock reading, and [`now`] at that reading.
    origin: Option<(u64, u64)>,
    dues: Dues,
}

impl Pacing {
    fn due(&mut self, clock_ns: u64) -> u64 {
        let (first_ns, start_ns) = *self.origin.get_or_insert_with(|| (clock_ns, now()));
        start_ns.saturating_add(clock_ns.saturating_sub(first_ns))
    }
}

/// A place in the order: time, then row.
type Turn = (Time, u64);

struct Buffer<E> {
    lateness: Duration,
    capacity: usize,
    /// An event below this is late, so one at or below it has its turn.
    watermark: Option<Time>,
    waiting: BTreeMap<Turn, (E, Stamp)>,
    /// Filled only when the source would otherwise wait, which a file at full speed never does.
    previewed: BTreeSet<Turn>,
}

impl<E: Clone> Buffer<E> {
    fn pop(&mut self, input_ended: bool) -> Option<(E, Stamp)> {
        let first = self.waiting.first_entry()?;
        (input_ended || Some(first.key().0) <= self.watermark).then(|| {
            self.previewed.remove(first.key());
            first.remove()
        })
    }

    fn next_preview(&self) -> Option<Turn> {
        if self.previewed.len() >= self.waiting.len().min(MAX_PREVIEWED) {
            return None;
        }
        // The previewed are among the waiting, so the first difference is the earliest of the rest.
        let mut previewed = self.previewed.iter();
        self.waiting
            .keys()
            .find(|&turn| previewed.next() != Some(turn))
            .copied()
    }
}

impl<E: Clone> Sequencer<E> {
    pub(super) fn new(options: &Options) -> Option<Self> {
        (options.reorder.is_some() || options.pace.is_some()).then(|| Self {
            records: Records::default(),
            incoming: VecDeque::new(),
            ending: None,
            clock: options.pace.map(|speed| Clock {
                speed,
                first: None,
                latest_ns: 0,
            }),
            pacing: None,
            buffer: options.reorder.map(|lateness| Buffer {
                lateness,
                capacity: options.reorder_buffer,
                watermark: None,
                waiting: BTreeMap::new(),
                previewed: BTreeSet::new(),
            }),
        })
    }

    /// From now on rows wait for their clock, if they have one.
    pub(super) fn start_pacing(&mut self) -> Option<Dues> {
        self.clock.as_ref()?;
        let dues = Dues::default();
        self.pacing = Some(Pacing {
            origin: None,
            dues: Arc::clone(&dues),
        });
        Some(dues)
    }

    pub(super) fn pull<O: RowOperator<Event = E>>(
        &mut self,
        reader: &mut Reader,
        parser: &Parser<O>,
        batch: &mut Events<E>,
        request: Request,
    ) -> Result<Pull, TraceError> {
        let give_up = now() + MAX_WAIT.as_nanos() as u64;
        loop {
            let wake = self.advance(reader, batch, request.max);
            let exhausted = wake.is_none() && self.ending.is_none();
            if exhausted
                && batch.len() < request.max
                && now() < give_up
                && self.read(reader, parser, Duration::ZERO)
            {
                continue;
            }
            if batch.len() > 0 {
                return Ok(Pull::Ready);
            }
            if let (None, Some(ending)) = (wake, &self.ending) {
                return ending.clone().map(|()| Pull::End);
            }
            if now() >= give_up {
                return Ok(Pull::Idle);
            }
            if request.previews && self.preview(batch) {
                return Ok(Pull::Early);
            }
            match wake {
                Some(due) => sleep_until(due.min(give_up)),
                None => drop(self.read(
                    reader,
                    parser,
                    Duration::from_nanos(give_up.saturating_sub(now())),
                )),
            }
        }
    }

    /// Admits the rows that are due and releases the events whose turn has come. If it stops at a
    /// row that isn't due, it says when that will be.
    fn advance(&mut self, reader: &Reader, batch: &mut Events<E>, max: usize) -> Option<u64> {
        while batch.len() < max {
            let input_ended = self.incoming.is_empty() && matches!(self.ending, Some(Ok(())));
            if let Some((event, stamp)) = self
                .buffer
                .as_mut()
                .and_then(|buffer| buffer.pop(input_ended))
            {
                self.release(event, stamp, batch);
                continue;
            }
            let (_, clock_ns) = self.incoming.front()?;
            let due = self.pacing.as_mut().map(|pacing| pacing.due(*clock_ns));
            if due.is_some_and(|due| due > now()) {
                return due;
            }
            let (parsed, clock_ns) = self.incoming.pop_front()?;
            self.admit(parsed, clock_ns, reader, batch);
        }
        None
    }

    fn admit(
        &mut self,
        Parsed {
            event, row, time, ..
        }: Parsed<E>,
        clock_ns: u64,
        reader: &Reader,
        batch: &mut Events<E>,
    ) {
        let stamp = Stamp::new(row, clock_ns);
        let Some((buffer, time)) = self.buffer.as_mut().zip(time) else {
            return self.release(event, stamp, batch);
        };
        if Some(time) < buffer.watermark {
            // The parser has counted it as late, by the same rule.
            return;
        }
        buffer.watermark = buffer.watermark.max(Some(time.minus(buffer.lateness)));
        buffer.waiting.insert((time, row), (event, stamp));
        let first = buffer.waiting.first_key_value().map(|((time, _), _)| *time);
        if buffer.waiting.len() > buffer.capacity && first > buffer.watermark {
            let most = buffer.capacity;
            let cause = Message::from(format!(
                "more than {most} events are waiting for their turn at row {row}: "
            )) + "shorten "
                + Remedy::Reorder(None)
                + ", check "
                + Remedy::TimeUnit(None)
                + ", or raise "
                + Remedy::ReorderBuffer;
            self.incoming.clear();
            self.ending = Some(Err(reader.error(cause)));
        }
    }

    fn release(&mut self, event: E, stamp: Stamp, batch: &mut Events<E>) {
        if let Some(pacing) = &mut self.pacing {
            let due = pacing.due(stamp.clock_ns);
            pacing.dues.lock().push_back(due);
        }
        batch.push(event, stamp);
    }

    fn preview(&mut self, batch: &mut Events<E>) -> bool {
        let Some(buffer) = &mut self.buffer else {
            return false;
        };
        let Some(turn) = buffer.next_preview() else {
            return false;
        };
        buffer.previewed.insert(turn);
        let (event, stamp) = buffer.waiting[&turn].clone();
        batch.push(event, stamp);
        true
    }

    /// Parses some more rows, and returns whether the input had any news.
    fn read<O: RowOperator<Event = E>>(
        &mut self,
        reader: &mut Reader,
        parser: &Parser<O>,
        patience: Duration,
    ) -> bool {
        self.ending = match reader.pull(&mut self.records, ROWS_AHEAD, patience) {
            Ok(Supply::Silent) => return false,
            Ok(Supply::Ended) => Some(Ok(())),
            Ok(Supply::Rows) => {
                let parsed = parser.parse(&self.records, |parsed| {
                    let clock = self.clock.as_mut().zip(parsed.arrival);
                    let clock_ns = clock.map_or(0, |(clock, arrival)| clock.read(arrival));
                    self.incoming.push_back((parsed, clock_ns));
                });
                parsed.err().map(Err)
            }
            Err(error) => Some(Err(error)),
        };
        true
    }
}
