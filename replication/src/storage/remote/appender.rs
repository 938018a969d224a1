//! Adding to a stream that several processes write, each of which can carry on from any message.
//!
//! A writer never counts messages to find its place. It looks at the last one, which is never trimmed.

use std::sync::Arc;

use super::session::{Appended, Session, missing};
use crate::storage::Result;
use crate::storage::broker::{Read, Stream};

pub(crate) struct Appender {
    session: Arc<Session>,
    stream: Stream,
    /// The number of the next message.
    next: u64,
}

impl Appender {
    /// With the stream's last message.
    pub fn open(session: &Arc<Session>, stream: Stream) -> Result<(Self, Option<Vec<u8>>)> {
        let mut appender = Self {
            session: Arc::clone(session),
            stream,
            next: 1,
        };
        let is_begun = session.span(stream)?.end > 1;
        let last = is_begun.then(|| appender.catch_up()).transpose()?;
        Ok((appender, last))
    }

    /// Makes `bytes` the next message, and returns `None`. If another writer's is there, such as
    /// the last of a killed one, it moves to the stream's end and returns the last message.
    pub fn append(&mut self, bytes: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.session.append(self.stream, self.next, bytes)? {
            Appended::New | Appended::Same => self.next += 1,
            Appended::Other | Appended::Trimmed => return self.catch_up().map(Some),
        }
        Ok(None)
    }

    /// Moves past the last stored message, which is `next` or a later one.
    fn catch_up(&mut self) -> Result<Vec<u8>> {
        let (number, bytes) = (self.session).request("find a stream's end", |broker, limit| {
            let last = self.next.max(broker.span(self.stream, limit)?.end - 1);
            let stored = broker.read(Read::Numbered(self.stream, last), limit)?;
            stored.ok_or_else(|| missing(self.stream, last))
        })?;
        self.next = number + 1;
        Ok(bytes)
    }
}
