//! An operator's stable storage, which its primary writes and its standby recovers from.

use std::path::Path;

use inorder_stm::Error;

use super::records::{Durable, Record};
use crate::replication::log::Log;

pub(super) struct Journal {
    log: Log,
    name: String,
    /// What the log holds, synced or not.
    pub durable: Durable,
}

impl Journal {
    /// An empty one, in memory if there is no path.
    pub fn create(path: Option<&Path>) -> Result<Self, Error> {
        let name = path.map_or("in memory".into(), |path| path.display().to_string());
        let mut journal = Self {
            log: path.map_or_else(Log::in_memory, Log::at),
            name,
            durable: Durable::default(),
        };
        journal.write(Durable::default().records())?;
        Ok(journal)
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::Storage(format!("the log {}: {cause}", self.name))
    }

    /// Writes a group of records as one frame. A checkpoint among them trims the log.
    pub fn write(&mut self, records: Vec<Record>) -> Result<(), Error> {
        let frame = self.durable.absorb(records);
        let frame = frame.map_err(|cause| self.failed(cause))?;
        let written = match frame.whole {
            true => self.log.rewrite(&[&frame.bytes]),
            false => self.log.append(&frame.bytes),
        };
        written.map_err(|cause| self.failed(cause))
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        self.log.sync().map_err(|cause| self.failed(cause))
    }

    /// Loses `lost(unsynced bytes)` bytes, and returns how many. Writes of the dead primary that
    /// are still on their way no longer match the incarnation.
    pub fn crash(&mut self, lost: impl FnOnce(u64) -> u64) -> Result<u64, Error> {
        self.durable = Durable {
            incarnation: u64::MAX,
            ..Durable::default()
        };
        let lost = lost(self.log.unsynced());
        self.log.tear(lost).map_err(|cause| self.failed(cause))?;
        Ok(lost)
    }

    /// Reads the log, and records that a new primary has begun.
    pub fn take_over(&mut self) -> Result<(), Error> {
        let frames = self.log.read().map_err(|cause| self.failed(cause))?;
        self.durable = Durable::replay(frames).map_err(|cause| self.failed(cause))?;
        self.write(vec![Record::Began(self.durable.incarnation + 1)])?;
        self.sync()
    }
}
