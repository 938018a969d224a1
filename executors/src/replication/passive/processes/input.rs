//! The input log. Each entry is one final batch, and its number is the position after it.

use std::ops::Range;

use inorder_dataflow::dataflow::cut::Slice;
use inorder_dataflow::dataflow::{Dataflow, Event};
use inorder_stm::runtime::now;
use inorder_stm::stream::{Pull, Request, Stamp};
use inorder_stm::{Error, Job};
use serde::{Deserialize, Serialize};

use super::follow::{self, Follower};
use super::wire::{Payload, payload};
use super::{HEAD_BYTES, Log, Settings, Transport, nanoseconds, open, seal, unfit};
use crate::replication::link::{Ack, Batch, Feed, Mark, WINDOW};
use crate::replication::network::Mailbox;

/// A checkpoint is asked for after so many batches or bytes at the latest. That bounds what each
/// group keeps for its consumers.
const BARRIER_BATCHES: u64 = 4096;
const BARRIER_BYTES: usize = 8 << 20;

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
pub fn feed(transport: &dyn Transport, job: &Job<'_>, settings: &Settings) -> Result<u64, Error> {
    if job.operator::<Dataflow>().is_none() {
        return Err(Error::Unsupported("the job is not a graph's".to_owned()));
    }
    let mut writer = Writer {
        transport,
        barrier_ns: nanoseconds(settings.checkpoint_interval),
        entries: 0,
        events: 0,
        ended: false,
        since_barrier: Since::now(),
    };
    writer.look()?;
    let mut chunk = job.chunk();
    let mut pulled = 0;
    let mut clock_ns = 0;
    while !writer.ended {
        match chunk.pull(Request::up_to(settings.batch)) {
            Pull::Ready => {
                chunk.decode();
                clock_ns = clock_ns.max(chunk.latest_clock_ns());
                writer.write(pulled, &Vec::from_iter(chunk.events::<Event>()))?;
                pulled += chunk.len() as u64;
                job.deliver(&chunk, &mut job.outputs(), Ok(()))?;
            }
            Pull::End if pulled < writer.events => {
                let cause = format!("it has {pulled} events, and {} were fed", writer.events);
                return Err(unfit("the input", cause));
            }
            Pull::End => writer.append(Mark::End, 0, &encode(&Slice::end(clock_ns))?)?,
            _ => {}
        }
    }
    Ok(writer.events)
}

fn encode(slice: &Slice) -> Result<Vec<u8>, Error> {
    slice.encode().map_err(|cause| unfit("an event", cause))
}

struct Writer<'b> {
    transport: &'b dyn Transport,
    barrier_ns: u64,
    /// What the log holds.
    entries: u64,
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
    fn look(&mut self) -> Result<(), Error> {
        if let Some((number, entry)) = follow::last(self.transport, Log::Input)? {
            self.note(number, &open("the input log", &entry)?.0);
        }
        Ok(())
    }

    fn note(&mut self, number: u64, head: &Head) {
        self.entries = number;
        self.events = head.events.end;
        self.ended = head.mark == Mark::End;
    }

    /// Writes those of `events` that the log lacks. There were `before` before them.
    fn write(&mut self, before: u64, events: &[(&Event, Stamp)]) -> Result<(), Error> {
        let mut most = events.len();
        while let Some(rest @ [_, ..]) = events.get((self.events - before) as usize..) {
            let batch = &rest[..most.min(rest.len())];
            let bytes = encode(&Slice::of_events(batch.iter().copied()))?;
            let room = self.transport.max_bytes() - HEAD_BYTES;
            if self.ended {
                break;
            } else if bytes.len() <= room {
                let mark = self.mark(bytes.len());
                self.append(mark, batch.len() as u64, &bytes)?;
            } else if let [(_, stamp)] = batch {
                let cause = format!("it takes {} bytes, and a message {room}", bytes.len());
                return Err(unfit(&format!("event {}", stamp.event), cause));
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

    fn append(&mut self, mark: Mark, events: u64, slice: &[u8]) -> Result<(), Error> {
        let head = Head {
            mark,
            events: self.events..self.events + events,
        };
        let number = self.entries + 1;
        match follow::append(self.transport, Log::Input, number, &seal(&head, slice))? {
            true => self.note(number, &head),
            // Another feed of the same input is ahead.
            false => self.look()?,
        }
        Ok(())
    }
}

/// The source of the first group: sends it the log from `position` on, as fast as its
/// acknowledgements allow, and trims what they cover. Returns when their mailbox closes.
pub(super) fn supply(
    transport: &dyn Transport,
    dataflow: &Dataflow,
    mut position: u64,
    acks: &Mailbox<Ack>,
    send: impl Fn(Feed<Payload>),
) -> Result<(), Error> {
    let mut follower = Follower::new(transport, Log::Input, position + 1)?;
    let mut done = position;
    let mut trimmed = 0;
    let mut ended = false;
    loop {
        let waits = ended || position >= done + WINDOW;
        let Some(news) = acks.receive(if waits { u64::MAX } else { 0 }) else {
            return Ok(());
        };
        if let Some(ack) = news.last() {
            done = done.max(ack.done);
            // The last covered entry stays, so that a feed always finds where the log ends.
            if ack.covered > trimmed {
                trimmed = ack.covered;
                transport.trim(Log::Input, trimmed)?;
            }
        }
        if !waits && let Some(entry) = follower.next()? {
            let (Head { mark, events }, slice) = open("the input log", &entry)?;
            let slice =
                Slice::decode(dataflow, slice).map_err(|cause| unfit("the input", cause))?;
            position += 1;
            ended = mark == Mark::End;
            send(Feed::of_source(Batch {
                tag: position,
                mark,
                events,
                payload: payload(slice),
            }));
        }
    }
}
