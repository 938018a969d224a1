//! Holds rows back until they are due and until their turn in time, and leaves out late ones.
//!
//! All of that depends on each usable row's time, so here rows are looked at serially.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use inorder_stm::runtime::{now, sleep_until};
use inorder_stm::stream::{MAX_WAIT, Pull, Request};
use parking_lot::Mutex;

use crate::parser::Parser;
use crate::records::{Place, Records};
use crate::source::Supply;
use crate::{Message, Remedy, Time, TraceError};

/// Few enough that parsing them holds up no paced row for long.
const ROWS_AHEAD: usize = 32;
/// An engine keeps only so many previews, and those far from their turn seldom stand.
const MAX_PREVIEWED: usize = 1024;

/// When each released row was due, by [`now`], until the sink has seen it.
pub type Dues = Arc<Mutex<VecDeque<u64>>>;

/// Fills the records with up to so many rows, and waits so long for the first.
pub(crate) type Upstream<'a> =
    dyn FnMut(&mut Records, usize, Duration) -> Result<Supply, TraceError> + 'a;

struct Held {
    text: Box<[u8]>,
    place: Place,
    time: Option<Time>,
    /// Nanoseconds from the first arrival to its own.
    clock_ns: u64,
}

pub(crate) struct Sequencer {
    parser: Arc<Parser>,
    records: Records,
    incoming: VecDeque<Held>,
    /// How the input ended, once it has.
    ending: Option<Result<(), TraceError>>,
    first_arrival: Option<Time>,
    latest_ns: u64,
    /// Set while rows wait for their clock.
    pacing: Option<Pacing>,
    buffer: Option<Buffer>,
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

struct Buffer {
    lateness: Duration,
    /// A row below this is late, so one at or below it has its turn.
    watermark: Option<Time>,
    waiting: BTreeMap<Turn, Held>,
    /// Filled only when the source would otherwise wait, which a file at full speed never does.
    previewed: BTreeSet<Turn>,
}

impl Buffer {
    fn pop(&mut self, input_ended: bool) -> Option<Held> {
        let first = self.waiting.first_entry()?;
        (input_ended || Some(first.key().0) <= self.watermark).then(|| {
            self.previewed.remove(first.key());
            first.remove()
        })
    }

    fn next_preview(&mut self) -> Option<&Held> {
        if self.previewed.len() >= self.waiting.len().min(MAX_PREVIEWED) {
            return None;
        }
        // The previewed are among the waiting, so the first difference is the earliest of the rest.
        let mut previewed = self.previewed.iter();
        let (turn, held) =
            (self.waiting.iter()).find(|(turn, _)| previewed.next() != Some(turn))?;
        self.previewed.insert(*turn);
        Some(held)
    }
}

impl Sequencer {
    /// With `dues`, rows wait for their clock.
    pub(crate) fn new(parser: Arc<Parser>, lateness: Option<Duration>, dues: Option<Dues>) -> Self {
        Self {
            parser,
            records: Records::default(),
            incoming: VecDeque::new(),
            ending: None,
            first_arrival: None,
            latest_ns: 0,
            pacing: dues.map(|dues| Pacing { origin: None, dues }),
            buffer: lateness.map(|lateness| Buffer {
                lateness,
                watermark: None,
                waiting: BTreeMap::new(),
                previewed: BTreeSet::new(),
            }),
        }
    }

    pub(crate) fn pull(
        &mut self,
        upstream: &mut Upstream<'_>,
        batch: &mut Records,
        request: Request,
    ) -> Result<Pull, TraceError> {
        batch.clear();
        batch.tallied = true;
        let give_up = now() + MAX_WAIT.as_nanos() as u64;
        loop {
            let wake = self.advance(batch, request.max);
            let exhausted = wake.is_none() && self.ending.is_none();
            let wants_more = exhausted && batch.has_room(request.max) && now() < give_up;
            if wants_more && self.read(upstream, Duration::ZERO) {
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
            let buffer = self.buffer.as_mut().filter(|_| request.previews);
            if let Some(held) = buffer.and_then(Buffer::next_preview) {
                batch.push(&held.text, held.place, held.clock_ns);
                return Ok(Pull::Early);
            }
            match wake {
                Some(due) => sleep_until(due.min(give_up)),
                None => {
                    let patience = Duration::from_nanos(give_up.saturating_sub(now()));
                    self.read(upstream, patience);
                }
            }
        }
    }

    /// Admits the rows that are due and releases those whose turn has come. If it stops at a row
    /// that isn't due, it says when that will be.
    fn advance(&mut self, batch: &mut Records, max: usize) -> Option<u64> {
        while batch.has_room(max) {
            let input_ended = self.incoming.is_empty() && matches!(self.ending, Some(Ok(())));
            if let Some(held) = (self.buffer.as_mut()).and_then(|buffer| buffer.pop(input_ended)) {
                self.release(&held, batch);
                continue;
            }
            let clock_ns = self.incoming.front()?.clock_ns;
            let due = self.pacing.as_mut().map(|pacing| pacing.due(clock_ns));
            if due.is_some_and(|due| due > now()) {
                return due;
            }
            let held = self.incoming.pop_front()?;
            self.admit(held, batch);
        }
        None
    }

    fn admit(&mut self, held: Held, batch: &mut Records) {
        let Some((buffer, time)) = self.buffer.as_mut().zip(held.time) else {
            return self.release(&held, batch);
        };
        let (layout, Place { row, line }) = (&self.parser.layout, held.place);
        buffer.watermark = buffer.watermark.max(Some(time.minus(buffer.lateness)));
        buffer.waiting.insert((time, row), held);
        let first = buffer.waiting.first_key_value().map(|((time, _), _)| *time);
        let most = layout.reading.most_waiting();
        if buffer.waiting.len() > most && first > buffer.watermark {
            let cause = Message::from(format!(
                "more than {most} events are waiting for their turn: shorten "
            )) + Remedy::Reorder(None)
                + ", check "
                + Remedy::TimeUnit(None)
                + ", or raise "
                + Remedy::ReorderBuffer;
            self.incoming.clear();
            self.ending = Some(Err(layout.origin.error(Some(line), cause)));
        }
    }

    fn release(&mut self, held: &Held, batch: &mut Records) {
        if let Some(pacing) = &mut self.pacing {
            let due = pacing.due(held.clock_ns);
            pacing.dues.lock().push_back(due);
        }
        batch.push(&held.text, held.place, held.clock_ns);
    }

    /// Looks at some more rows, and returns whether the input had any news.
    fn read(&mut self, upstream: &mut Upstream<'_>, patience: Duration) -> bool {
        self.ending = match upstream(&mut self.records, ROWS_AHEAD, patience) {
            Ok(Supply::Silent) => return false,
            Ok(Supply::Ended) => Some(Ok(())),
            Ok(Supply::Rows) => {
                let (rows, ended) = self.parser.scan(&self.records);
                for row in rows {
                    let clock_ns = row.arrival.map_or(0, |arrival| self.clock_ns(arrival));
                    let (text, place, _) = self.records.get(row.at);
                    let (text, time) = (text.into(), row.time);
                    self.incoming.push_back(Held {
                        text,
                        place,
                        time,
                        clock_ns,
                    });
                }
                ended.err().map(Err)
            }
            Err(error) => Some(Err(error)),
        };
        true
    }

    /// A row cannot arrive before the one above it. A sorted one can, and then waits for its turn.
    fn clock_ns(&mut self, arrival: Time) -> u64 {
        let since_first = arrival.nanos() - self.first_arrival.get_or_insert(arrival).nanos();
        let own_ns = (since_first as f64 / self.parser.layout.reading.pace.unwrap_or(1.0)) as u64;
        self.latest_ns = self.latest_ns.max(own_ns);
        if self.records.tallied {
            own_ns
        } else {
            self.latest_ns
        }
    }
}
