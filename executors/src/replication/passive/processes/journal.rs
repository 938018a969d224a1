//! A group's log of decisions and checkpoints. A frame takes as many entries as it needs, and
//! counts only once its last is there.

use inorder_stm::Error;
use serde::{Deserialize, Serialize};

use super::{HEAD_BYTES, Log, Transport, open, seal, unfit};
use crate::replication::passive::records::{Durable, Record};

#[derive(Serialize, Deserialize)]
struct Head {
    first: bool,
    last: bool,
    /// Whether the frame makes those before it needless.
    whole: bool,
}

pub(super) struct Journal<'b> {
    transport: &'b dyn Transport,
    log: Log,
    /// The number of the last entry.
    end: u64,
    pub durable: Durable,
}

impl<'b> Journal<'b> {
    /// Reads the log to entry `end`, and records that a new primary has begun. `None` if another
    /// has written since.
    pub fn take_over(
        transport: &'b dyn Transport,
        group: usize,
        end: u64,
    ) -> Result<Option<Self>, Error> {
        let log = Log::Journal(group);
        let Some(frames) = read_back(transport, log, end)? else {
            return Ok(None);
        };
        let durable = Durable::replay(frames).map_err(|cause| unfit("a group's log", cause))?;
        let began = vec![Record::Began(durable.incarnation + 1)];
        let mut journal = Self {
            transport,
            log,
            end,
            durable,
        };
        Ok(journal.write(began)?.then_some(journal))
    }

    /// Returns once the records are durable, or with `false` if another primary has taken over.
    pub fn write(&mut self, records: Vec<Record>) -> Result<bool, Error> {
        if records.is_empty() {
            return Ok(self.transport.last(self.log)? <= self.end);
        }
        let frame = (self.durable.absorb(records)).map_err(|cause| unfit("a record", cause))?;
        let start = self.end + 1;
        let parts = frame.bytes.chunks(self.transport.max_bytes() - HEAD_BYTES);
        let count = parts.len();
        for (index, part) in parts.enumerate() {
            let head = Head {
                first: index == 0,
                last: index + 1 == count,
                whole: frame.whole,
            };
            if !(self.transport).append(self.log, self.end + 1, &seal(&head, part))? {
                return Ok(false);
            }
            self.end += 1;
        }
        if frame.whole {
            self.transport.trim(self.log, start)?;
        }
        Ok(true)
    }
}

/// The frames from the last whole one to entry `end`. `None` if a live primary trimmed them.
fn read_back(transport: &dyn Transport, log: Log, end: u64) -> Result<Option<Vec<Vec<u8>>>, Error> {
    let mut frames = Vec::new();
    // Without a last part after them, parts are those of a frame that a crash tore.
    let mut parts: Option<Vec<Vec<u8>>> = None;
    for number in (1..=end).rev() {
        let Some(entry) = transport.read(log, number)? else {
            return match transport.last(log)? > end {
                true => Ok(None),
                false => Err(Error::Storage(format!(
                    "the log `{log:?}` has lost entry {number}"
                ))),
            };
        };
        let (head, part) = open::<Head>("a group's log", &entry)?;
        if head.last {
            parts = Some(Vec::new());
        }
        parts.iter_mut().for_each(|parts| parts.push(part.to_vec()));
        if let Some(parts) = parts.take_if(|_| head.first) {
            frames.push(parts.into_iter().rev().flatten().collect());
            if head.whole {
                break;
            }
        }
    }
    frames.reverse();
    Ok(Some(frames))
}
