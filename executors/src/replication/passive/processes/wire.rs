//! What groups say to each other, as messages that fit the transport.

use std::collections::BTreeMap;
use std::sync::Arc;

use inorder_dataflow::dataflow::Dataflow;
use inorder_dataflow::dataflow::cut::Slice;
use inorder_stm::Error;
use serde::{Deserialize, Serialize};

use super::{HEAD_BYTES, Transport, open, seal, unfit};
use crate::replication::link::{Ack, Feed};
use crate::replication::passive::groups::GroupBatch;

pub(super) type Payload = GroupBatch<()>;

/// A feed that was asked for again ends after the batch that takes it past this size, and the
/// consumer then asks for the rest.
pub(super) const RESEND_BYTES: usize = 4 << 20;

pub(super) fn payload(slice: Slice) -> Payload {
    GroupBatch {
        slice: Arc::new(slice),
        source: (),
    }
}

#[derive(Serialize, Deserialize)]
pub(super) enum Link<P> {
    Feed(Feed<P>),
    Ack(Ack),
}

impl Link<Payload> {
    pub fn encode(&self, most_bytes: usize) -> Result<Vec<u8>, Error> {
        let mut bytes = 0;
        let mut encode = |payload: &Payload| {
            let encoded = (bytes < most_bytes).then(|| payload.slice.encode());
            let encoded = encoded
                .transpose()
                .map_err(|cause| unfit("a value", cause))?;
            bytes += encoded.as_ref().map_or(0, Vec::len);
            Ok::<_, Error>(encoded)
        };
        // The payloads follow the rest as they are, which spares serde their bytes.
        let mut payloads = Vec::new();
        let lengths = match self {
            Self::Ack(ack) => Link::Ack(*ack),
            Self::Feed(feed) => Link::Feed(feed.try_map_while(|payload| {
                let encoded = encode(payload)?;
                payloads.extend_from_slice(encoded.as_deref().unwrap_or_default());
                Ok::<_, Error>(encoded.map(|encoded| encoded.len()))
            })?),
        };
        Ok(seal(&lengths, &payloads))
    }

    pub fn decode(dataflow: &Dataflow, bytes: &[u8]) -> Result<Self, Error> {
        let (lengths, mut payloads) = open::<Link<usize>>("a message", bytes)?;
        Ok(match lengths {
            Link::Ack(ack) => Self::Ack(ack),
            Link::Feed(feed) => Self::Feed(feed.try_map_while(|&length| {
                let bytes = payloads.split_off(..length);
                let bytes = bytes.ok_or_else(|| unfit("a message", "it is cut short"))?;
                let slice = Slice::decode(dataflow, bytes);
                (slice.map(|slice| Some(payload(slice)))).map_err(|cause| unfit("a message", cause))
            })?),
        })
    }
}

pub(super) fn inbox(group: usize) -> String {
    format!("group{group}")
}

/// Comes before each part of a message.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Head {
    group: usize,
    incarnation: u64,
    message: u64,
    part: usize,
    parts: usize,
}

pub(super) struct Sender<'b> {
    pub transport: &'b dyn Transport,
    pub group: usize,
    pub incarnation: u64,
    pub sent: u64,
}

impl Sender<'_> {
    pub fn send(&mut self, to: usize, message: &[u8]) -> Result<(), Error> {
        self.sent += 1;
        let parts = message.chunks(self.transport.max_bytes() - HEAD_BYTES);
        let count = parts.len();
        parts.enumerate().try_for_each(|(part, bytes)| {
            let head = Head {
                group: self.group,
                incarnation: self.incarnation,
                message: self.sent,
                part,
                parts: count,
            };
            self.transport.publish(&inbox(to), seal(&head, bytes))
        })
    }
}

/// For each group, the message that is under way and the head that its next part must have.
#[derive(Default)]
pub(super) struct Assembler(BTreeMap<usize, (Head, Vec<u8>)>);

impl Assembler {
    /// A whole message, and its sender's group. One whose parts come in disorder is lost.
    pub fn add(&mut self, part: &[u8]) -> Result<Option<(usize, Vec<u8>)>, Error> {
        let (mut head, bytes) = open::<Head>("a message", part)?;
        let mut message = match self.0.remove(&head.group) {
            _ if head.part == 0 => Vec::new(),
            Some((expected, message)) if expected == head => message,
            _ => return Ok(None),
        };
        message.extend_from_slice(bytes);
        head.part += 1;
        if head.part >= head.parts {
            return Ok(Some((head.group, message)));
        }
        self.0.insert(head.group, (head, message));
        Ok(None)
    }
}
