//! A job whose processes are the groups of a graph. Beside the input and the output, it has a
//! journal for each group, and topics for what is not stored.

use std::sync::Arc;

use inorder_stm::Error;
use xxhash_rust::xxh3::xxh3_64;

use super::requests::{Appended, Session, pause};
use super::{DEFINITION, Definition, FORMAT, RemoteJob};
use crate::recovery::broker::{Fault, Read, Stream, Write};
use crate::recovery::{Cause, Identity, RecoveryError, Result};
use crate::replication::processes::{Listener, Log, Subscription, Transport};

const WRITER_BYTES: usize = size_of::<u64>();

impl RemoteJob {
    /// Creates the job of a graph of so many groups, on so many servers, or finds it. A job of
    /// another identity is refused, and left as it is.
    pub fn define_graph(
        &self,
        identity: &Identity,
        header: &str,
        groups: usize,
        copies: usize,
    ) -> Result<impl Transport + use<>> {
        let session = &self.0;
        if self.stored_definition()?.is_none() {
            session.request("create its streams", |broker, limit| {
                broker.create(copies, limit)?;
                broker.create_journals(groups, copies, limit)
            })?;
            let definition = Definition {
                format: FORMAT,
                identity: identity.clone(),
                header: header.to_owned(),
                batch: 0,
                part_bytes: session.part_bytes(),
            };
            let json = serde_json::to_vec(&definition).expect("text serialises");
            session.write(Write::Swap(DEFINITION, 0), &json)?;
            while self.stored_definition()?.is_none() {
                pause();
                session.write(Write::Swap(DEFINITION, 0), &json)?;
            }
        }
        self.join_graph(identity)
    }

    /// The transport for one of a graph's processes, once the job is defined. Whatever `identity`
    /// states must be the job's.
    pub fn join_graph(&self, identity: &Identity) -> Result<impl Transport + use<>> {
        let session = Arc::clone(&self.0);
        let definition = self.definition(|| ())?;
        (identity.check(&definition.identity)).map_err(|cause| session.error(cause))?;
        let part_bytes = definition.part_bytes.min(session.part_bytes());
        if part_bytes < 1024 + WRITER_BYTES {
            return Err(session.error(Cause::TooLarge {
                bytes: 1024 + WRITER_BYTES,
                limit: part_bytes,
            }));
        }
        Ok(Connection {
            writer: xxh3_64(session.broker.unique_name().as_bytes()).to_le_bytes(),
            part_bytes,
            session,
        })
    }
}

struct Connection {
    session: Arc<Session>,
    part_bytes: usize,
    /// Starts each entry. A refused append reads what is in its place, and two standbys would
    /// otherwise both take the other's claim for their own first attempt.
    writer: [u8; WRITER_BYTES],
}

fn stream(log: Log) -> Stream {
    match log {
        Log::Input => Stream::Input,
        Log::Output => Stream::Output,
        Log::Journal(group) => Stream::Journal(group),
    }
}

fn failed(error: RecoveryError) -> Error {
    Error::Storage(error.to_string())
}

impl Transport for Connection {
    fn max_bytes(&self) -> usize {
        self.part_bytes - WRITER_BYTES
    }

    fn publish(&self, topic: &str, message: Vec<u8>) -> Result<(), Error> {
        (self.session)
            .request("publish", |broker, limit| {
                broker.publish(topic, &message, limit)
            })
            .map_err(failed)
    }

    fn subscribe(&self, topic: &str, listener: Listener) -> Result<Subscription, Error> {
        let listener = Arc::new(listener);
        (self.session)
            .request("subscribe", |broker, limit| {
                broker.listen(topic, Arc::clone(&listener), limit)
            })
            .map_err(failed)
    }

    fn append(&self, log: Log, number: u64, entry: &[u8]) -> Result<bool, Error> {
        let appended = (self.session).append(stream(log), number, &[&self.writer, entry].concat());
        Ok(matches!(
            appended.map_err(failed)?,
            Appended::New | Appended::Same
        ))
    }

    fn read(&self, log: Log, number: u64) -> Result<Option<Vec<u8>>, Error> {
        let stream = stream(log);
        let entry = self.session.request("read a log", |broker, limit| {
            // Looking first keeps a stale read from passing for an entry that was never written.
            if !broker.span(stream, limit)?.contains(&number) {
                return Ok(None);
            }
            let entry = broker.read(Read::Numbered(stream, number), limit)?;
            entry
                .map(Some)
                .ok_or_else(|| Fault::Passing(format!("message {number} is not there")))
        });
        let unsigned =
            |(_, entry): (u64, Vec<u8>)| entry.get(WRITER_BYTES..).unwrap_or_default().to_vec();
        Ok(entry.map_err(failed)?.map(unsigned))
    }

    fn last(&self, log: Log) -> Result<u64, Error> {
        Ok(self.session.span(stream(log)).map_err(failed)?.end - 1)
    }

    fn trim(&self, log: Log, number: u64) -> Result<(), Error> {
        (self.session)
            .request("trim a log", |broker, limit| {
                broker.trim_stream(stream(log), number, limit)
            })
            .map_err(failed)
    }
}
