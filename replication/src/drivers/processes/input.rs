//! The input log. Each entry is one final batch, and its number is the position after it.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use inorder_stages::dataflow::cut::Slice;
use inorder_stages::dataflow::{Dataflow, Event};
use inorder_stm::runtime::now;
use inorder_stm::stream::{Pull, Request, Stamp};
use inorder_stm::{Error, Job};
use serde::{Deserialize, Serialize};

use super::settings::Settings;
use super::wire::{Payload, payload};
use crate::drivers::mailbox::Mailbox;
use crate::protocol::link::{Ack, Batch, Mark, Segment, WINDOW};
use crate::storage::broker::Stream;
use crate::storage::remote::appender::Appender;
use crate::storage::remote::follower::Follower;
use crate::storage::remote::{HEAD_BYTES, breakage};
use crate::storage::{Cause, GraphJob, Input, InputWatch, Result, nanoseconds};

/// A checkpoint is asked for after so many batches or bytes at the latest, and one is taken within
/// twice as many batches. That bounds what each group keeps for its consumers.
const BARRIER_BATCHES: u64 = 4096;
const BARRIER_BYTES: usize = 8 << 20;
/// A checkpoint that takes less, from its barrier to its cover, stretches nothing.
const SLOW_CHECKPOINT_NS: u64 = 200_000_000;
const RETRY_NS: u64 = 5_000_000_000;
const WORK_PER_CHECKPOINT: u64 = 4;

/// The longest that the first group waits for input before it looks at its acknowledgements.
pub(super) const IDLE: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
struct Head {
    mark: Mark,
    events: Range<u64>,
}

/// Appends the events of a job of a [`Dataflow`] to the input log, and returns how many that holds.
/// The job's sink gets nothing.
///
/// It skips as many events as the log holds already, so it can be run again after a crash if the
/// source gives the same events again. How they were cut into batches doesn't matter.
///
/// It fails if one of `files` changes. After a failure of the source, the job's other processes stop
/// where the input does. With a live input they also do if this process dies.
pub fn feed(
    graph: &GraphJob,
    job: &Job<'_>,
    settings: &Settings,
    files: &InputWatch,
) -> Result<u64> {
    if job.operator::<Dataflow>().is_none() {
        return Err(graph.failed(Error::Unsupported("the job is not a graph's".to_owned())));
    }
    let (input, last) = Appender::open(&graph.session, Stream::Input)?;
    let mut writer = Writer {
        graph,
        files,
        input,
        barrier_ns: nanoseconds(settings.checkpoint_interval),
        events: 0,
        ended: false,
        since_barrier: Since::now(),
    };
    let write_all = || {
        (last.iter()).try_for_each(|last| writer.carry_on_after(last))?;
        let mut chunk = job.chunk();
        let (mut pulled, mut clock_ns) = (0, 0);
        while !writer.ended {
            match chunk.pull(Request::up_to(settings.batch)) {
                Pull::Ready => {
                    chunk.decode();
                    clock_ns = clock_ns.max(chunk.latest_clock_ns());
                    writer.write(pulled, &Vec::from_iter(chunk.events::<Event>()))?;
                    pulled += chunk.len() as u64;
                    let delivered = job.deliver(&chunk, &mut job.outputs(), Ok(()));
                    if let Err(error) = delivered {
                        // Once a checkpoint covers this, all outputs before it are in their log.
                        _ = writer.append(Mark::Barrier, 0, &writer.encode(&Slice::default())?);
                        return Err(graph.failed(error));
                    }
                }
                Pull::End if pulled < writer.events => {
                    let cause = format!("it has {pulled} events, and {} were fed", writer.events);
                    return Err(graph.unfit("the input", cause));
                }
                Pull::End => {
                    writer.append(Mark::End, 0, &writer.encode(&Slice::end(clock_ns))?)?;
                }
                _ => {}
            }
        }
        Ok(writer.events)
    };
    breakage::while_feeding(&graph.session, files, write_all)
}

struct Writer<'g> {
    graph: &'g GraphJob,
    files: &'g InputWatch,
    input: Appender,
    barrier_ns: u64,
    /// What the log holds.
    events: u64,
    ended: bool,
    since_barrier: Since,
}

struct Since {
    at_ns: u64,
    batches: u64,
    bytes: usize,
}

impl Since {
    fn now() -> Self {
        Self {
            at_ns: now(),
            batches: 0,
            bytes: 0,
        }
    }
}

impl Writer<'_> {
    fn encode(&self, slice: &Slice) -> Result<Vec<u8>> {
        (slice.encode()).map_err(|cause| self.graph.unfit("an event", cause))
    }

    fn carry_on_after(&mut self, entry: &[u8]) -> Result<()> {
        let (head, _) = self.graph.open_entry::<Head>(entry)?;
        self.events = head.events.end;
        self.ended = head.mark == Mark::End;
        Ok(())
    }

    /// Writes those of `events` that the log lacks. There were `before` before them.
    fn write(&mut self, before: u64, events: &[(&Event, Stamp)]) -> Result<()> {
        let mut most = events.len();
        while let Some(rest @ [_, ..]) = events.get((self.events - before) as usize..) {
            let batch = &rest[..most.min(rest.len())];
            let bytes = self.encode(&Slice::of_events(batch.iter().copied()))?;
            let room = self.graph.max_message_bytes - HEAD_BYTES;
            if self.ended {
                break;
            } else if bytes.len() <= room {
                let mark = self.mark(bytes.len());
                self.append(mark, batch.len() as u64, &bytes)?;
            } else if let [(_, stamp)] = batch {
                let cause = format!("it takes {} bytes, and a message {room}", bytes.len());
                return Err(self.graph.unfit(&format!("event {}", stamp.event), cause));
            } else {
                most = batch.len() / 2;
            }
        }
        Ok(())
    }

    fn mark(&mut self, bytes: usize) -> Mark {
        let since = &mut self.since_barrier;
        since.batches += 1;
        since.bytes += bytes;
        let is_due = now() - since.at_ns >= self.barrier_ns
            || since.batches >= BARRIER_BATCHES
            || since.bytes >= BARRIER_BYTES;
        if !is_due {
            return Mark::Plain;
        }
        *since = Since::now();
        Mark::Barrier
    }

    fn append(&mut self, mark: Mark, events: u64, slice: &[u8]) -> Result<()> {
        let events = self.events..self.events + events;
        self.files.check()?;
        let entry = self.graph.entry(&Head { mark, events }, slice);
        // Another feed of the same input may be ahead.
        let last = self.input.append(&entry)?.unwrap_or(entry);
        self.carry_on_after(&last)
    }
}

/// Passes over the feed's barriers where checkpoints would otherwise take over a fifth of the time.
/// The feed cannot know that, as it may be far ahead. A decision logs the mark that it was given.
#[derive(Default)]
struct Barriers {
    /// The position after each that is not yet covered, and when it was sent.
    awaited: VecDeque<(u64, u64)>,
    rest_until_ns: u64,
    /// Since the last one.
    batches: u64,
}

impl Barriers {
    fn cover(&mut self, covered: u64) {
        let is_covered = |awaited: &mut (u64, u64)| awaited.0 <= covered;
        let newest = std::iter::from_fn(|| self.awaited.pop_front_if(is_covered)).last();
        if let Some(took_ns @ SLOW_CHECKPOINT_NS..) = newest.map(|(_, sent_ns)| now() - sent_ns) {
            self.rest_until_ns = now() + WORK_PER_CHECKPOINT * took_ns;
        }
    }

    /// A failed feed's barrier has no events, and always stands.
    fn mark(&mut self, mark: Mark, position: u64, is_empty: bool) -> Mark {
        self.batches += 1;
        // After a failover the log may have another mark for an awaited one, which is then never
        // covered. So one more goes now and then, ever more rarely.
        let is_slow = |((_, oldest_ns), (_, newest_ns)): (&(u64, u64), &(u64, u64))| {
            let patience_ns = RETRY_NS.max(newest_ns - oldest_ns);
            now() - oldest_ns >= SLOW_CHECKPOINT_NS && now() - newest_ns < patience_ns
        };
        let ends = self.awaited.front().zip(self.awaited.back());
        let is_due = !ends.is_some_and(is_slow) && now() >= self.rest_until_ns;
        match mark {
            Mark::Barrier if is_due || is_empty || self.batches >= BARRIER_BATCHES => {
                self.awaited.push_back((position, now()));
                self.batches = 0;
                mark
            }
            Mark::Barrier => Mark::Plain,
            _ => mark,
        }
    }
}

/// The source of the first group: sends it the log from `position` on, as fast as its
/// acknowledgements allow, and trims what they cover. Returns when their mailbox closes.
pub(super) fn supply(
    graph: &GraphJob,
    dataflow: &Dataflow,
    mut position: u64,
    acks: &Mailbox<Ack>,
    send: impl Fn(Segment<Payload>),
) -> Result<()> {
    let mut follower = Follower::new(&graph.session, Stream::Input, position + 1, false);
    let mut done = position;
    let mut trimmed = 0;
    let mut ended = false;
    let mut barriers = Barriers::default();
    loop {
        let waits = ended || position >= done + WINDOW;
        let Some(news) = acks.receive(if waits { u64::MAX } else { 0 }) else {
            return Ok(());
        };
        if let Some(ack) = news.last() {
            done = done.max(ack.done);
            barriers.cover(ack.covered);
            // The last covered entry stays, so that a feed always finds where the log ends.
            if ack.covered > trimmed {
                trimmed = ack.covered;
                graph.session.trim(Stream::Input, trimmed)?;
            }
        }
        let must_drain = !barriers.awaited.is_empty();
        let next = match (!waits).then(|| follower.next_untrimmed(IDLE)) {
            // The other groups hear of a failed feed from this one, and must first drain.
            Some(Err(error)) if must_drain && matches!(error.cause, Cause::Damaged(_)) => None,
            next => next.transpose()?,
        };
        if let Some(Input::Next(entry)) = next {
            let (Head { mark, events }, slice) = graph.open_entry(&entry)?;
            let slice =
                Slice::decode(dataflow, slice).map_err(|cause| graph.unfit("the input", cause))?;
            position += 1;
            ended = mark == Mark::End;
            send(Segment::of_source(Batch {
                tag: position,
                mark: barriers.mark(mark, position, events.is_empty()),
                events,
                payload: payload(slice),
            }));
        }
    }
}
