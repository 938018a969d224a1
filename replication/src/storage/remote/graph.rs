//! A job whose processes are the groups of a graph. Beside the input and the output, it has a
//! journal for each group, and topics for what is not stored.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use super::session::Session;
use crate::storage::broker::Listener;
use crate::storage::{Cause, RecoveryError, Result};

/// Room in a message for all but its payload.
pub(crate) const HEAD_BYTES: usize = 264;
const MIN_MESSAGE_BYTES: usize = 1032;

type Writer = [u8; 8];

/// A record, and after it some bytes.
pub(crate) fn seal(record: &impl Serialize, rest: &[u8]) -> Vec<u8> {
    let mut bytes = postcard::to_stdvec(record).expect("numbers and text serialise");
    bytes.extend_from_slice(rest);
    bytes
}

/// One process's view of a graph's job, for the functions of [`processes`](crate::processes).
pub struct GraphJob {
    pub(crate) session: Arc<Session>,
    pub(crate) max_message_bytes: usize,
    /// Starts each stored message. A refused append reads what is in its place, and two standbys
    /// would otherwise both take the other's claim for their own first attempt.
    writer: Writer,
}

impl GraphJob {
    pub(super) fn new(session: Arc<Session>, part_bytes: usize) -> Result<Self> {
        let limit = part_bytes.min(session.part_bytes());
        if limit < MIN_MESSAGE_BYTES {
            let bytes = MIN_MESSAGE_BYTES;
            return Err(session.error(Cause::TooLarge { bytes, limit }));
        }
        Ok(Self {
            writer: xxh3_64(session.broker.unique_name().as_bytes()).to_le_bytes(),
            max_message_bytes: limit,
            session,
        })
    }

    pub(crate) fn unfit(&self, what: &str, cause: impl Display) -> RecoveryError {
        (self.session).error(Cause::Damaged(format!("{what} does not fit it: {cause}")))
    }

    pub(crate) fn failed(&self, error: inorder_stm::Error) -> RecoveryError {
        self.session.error(Cause::Run(error))
    }

    /// A message to be stored.
    pub(crate) fn entry(&self, head: &impl Serialize, rest: &[u8]) -> Vec<u8> {
        seal(&(self.writer, head), rest)
    }

    pub(crate) fn open_entry<'b, H: DeserializeOwned>(
        &self,
        entry: &'b [u8],
    ) -> Result<(H, &'b [u8])> {
        let opened = postcard::take_from_bytes::<(Writer, H)>(entry);
        let ((_, head), rest) = opened.map_err(|cause| self.unfit("a stored message", cause))?;
        Ok((head, rest))
    }

    /// Sends a message to whoever listens now. It may be lost.
    pub(crate) fn publish(&self, topic: &str, message: &[u8]) -> Result<()> {
        (self.session).request("publish", |broker, limit| {
            broker.publish(topic, message, limit)
        })
    }

    /// Listens until the result is dropped.
    pub(crate) fn listen(&self, topic: &str, listener: Listener) -> Result<Box<dyn Send>> {
        let listener = Arc::new(listener);
        self.session.request("subscribe", |broker, limit| {
            broker.listen(topic, Arc::clone(&listener), limit)
        })
    }
}
