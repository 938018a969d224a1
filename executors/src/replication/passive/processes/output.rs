//! The output log. It holds the bytes of the final outputs, each once and in order.

use inorder_dataflow::dataflow::Output;
use inorder_stm::Error;
use inorder_stm::runtime::now;
use inorder_stm::stream::Encoder;
use serde::{Deserialize, Serialize};

use super::follow::{self, Follower};
use super::wire::Payload;
use super::{HEAD_BYTES, Log, Transport, open, seal};
use crate::replication::link::{Ack, Feed, Inlet, Mark, Place};
use crate::replication::network::Mailbox;

/// A panic's message is cut to this, so that it fits beside the entry's bytes.
const MESSAGE_BYTES: usize = 512;

/// How far the log reaches with an entry. A final batch has the same bytes whoever encodes it, so
/// a writer can carry on from wherever another has stopped.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Head {
    /// All batches before this position are in, and so many bytes of the one there.
    position: u64,
    offset: usize,
    events: u64,
    ending: Option<Ending>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Ending {
    Whole,
    Panic { event: u64, message: String },
}

impl Ending {
    fn result(self) -> Result<(), Error> {
        match self {
            Self::Whole => Ok(()),
            Self::Panic { event, message } => Err(Error::Panic { event, message }),
        }
    }
}

fn last(transport: &dyn Transport) -> Result<(u64, Head), Error> {
    follow::last(transport, Log::Output)?.map_or(Ok(Default::default()), |(number, entry)| {
        Ok((number, open("the output log", &entry)?.0))
    })
}

/// Whether the job has ended. If that was by a panic, it is the error.
pub(super) fn has_ended(transport: &dyn Transport) -> Result<bool, Error> {
    (last(transport)?.1.ending).map_or(Ok(false), |ending| ending.result().map(|()| true))
}

/// The next stretch of a job's output.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct Lines<'a> {
    /// What the encoder made of some outputs. A long batch may be cut anywhere.
    pub bytes: &'a [u8],
    /// The outputs of so many input events are whole now.
    pub events: u64,
}

/// Gives `take` the job's output from its start to its end. While there is none, `take` is called
/// with no bytes ten times a second, and may give up by failing.
pub fn read(
    transport: &dyn Transport,
    take: &mut dyn FnMut(Lines<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut follower = Follower::new(transport, Log::Output, 1)?;
    let mut events = 0;
    loop {
        let Some(entry) = follower.next()? else {
            take(Lines { bytes: &[], events })?;
            continue;
        };
        let (head, bytes) = open::<Head>("the output log", &entry)?;
        events = head.events;
        take(Lines { bytes, events })?;
        if let Some(ending) = head.ending {
            return ending.result();
        }
    }
}

/// A final batch, encoded.
struct Finished {
    /// The log's head once all of it is in.
    after: Head,
    bytes: Vec<u8>,
}

/// The sink of the last group. It acknowledges what is in the log, and returns `true` once the end
/// is, or `false` if its mailbox closes first.
pub(super) fn drain(
    transport: &dyn Transport,
    encoder: &Encoder<Output>,
    start: Place,
    feeds: &Mailbox<Feed<Payload>>,
    acknowledge: impl Fn(Ack),
) -> Result<bool, Error> {
    let mut inlet = Inlet::new(start);
    let (mut entries, mut head) = last(transport)?;
    while head.ending.is_none() {
        let Some(news) = feeds.receive(inlet.retry_at_ns) else {
            return Ok(false);
        };
        news.into_iter().for_each(|feed| drop(inlet.accept(feed)));
        let settled = inlet.held.settled;
        let mut batches = Vec::new();
        for position in inlet.held.start().max(head.position)..settled {
            let batch = inlet.held.get(position).expect("it is final");
            let slice = &batch.payload.slice;
            let mut bytes = Vec::new();
            encoder(&Vec::from_iter(slice.outputs()), &mut bytes);
            let ending = match slice.ending() {
                Err(Error::Panic { event, mut message }) => {
                    message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
                    Some(Ending::Panic { event, message })
                }
                _ => (batch.mark == Mark::End).then_some(Ending::Whole),
            };
            // A batch with nothing to say needs no entry: encoding it again gives nothing again.
            if !bytes.is_empty() || ending.is_some() {
                let after = Head {
                    position: position + 1,
                    offset: 0,
                    events: batch.events.end,
                    ending,
                };
                batches.push(Finished { after, bytes });
            }
        }
        let room = transport.max_bytes() - HEAD_BYTES - MESSAGE_BYTES;
        while let Some((next, bytes)) = next_entry(&head, &batches, room) {
            (entries, head) =
                match follow::append(transport, Log::Output, entries + 1, &seal(&next, &bytes))? {
                    true => (entries + 1, next),
                    false => last(transport)?,
                };
        }
        inlet.held.trim(settled);
        (inlet.ack(now(), settled, settled).into_iter()).for_each(&acknowledge);
    }
    Ok(true)
}

/// As much of `batches` as fits `room`, from where the log ends.
fn next_entry(head: &Head, batches: &[Finished], room: usize) -> Option<(Head, Vec<u8>)> {
    let first = batches.partition_point(|batch| batch.after.position <= head.position);
    if first == batches.len() || head.ending.is_some() {
        return None;
    }
    let mut next = head.clone();
    let mut bytes = Vec::new();
    for batch in &batches[first..] {
        let rest = &batch.bytes[next.offset..];
        let fits = rest.len().min(room - bytes.len());
        bytes.extend_from_slice(&rest[..fits]);
        if fits < rest.len() {
            next.position = batch.after.position - 1;
            next.offset += fits;
            break;
        }
        next = batch.after.clone();
        if next.ending.is_some() {
            break;
        }
    }
    Some((next, bytes))
}
