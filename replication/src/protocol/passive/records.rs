//! What an operator's log stores, and what its records add up to.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::protocol::link::{Mark, Place};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub tag: u64,
    /// In order of port.
    pub inputs: Vec<Taken>,
    pub clock_ns: u64,
    pub mark: Mark,
}

/// A batch that a decision took.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Taken {
    pub port: usize,
    pub position: u64,
    pub tag: u64,
    /// Whether it is its port's last.
    pub closes: bool,
}

impl Taken {
    pub fn cursor(&self) -> Cursor {
        let (position, tag) = (self.position + 1, self.tag);
        Cursor {
            next: Place { position, tag },
            closed: self.closes,
        }
    }
}

/// The log holds the decisions up to `tag`, and a checkpoint at the position `checkpoint`.
#[derive(Clone, Copy)]
pub(crate) struct Synced {
    pub tag: u64,
    pub checkpoint: u64,
}

/// How far one input has been taken.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub next: Place,
    pub closed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    pub place: Place,
    pub cursors: Vec<Cursor>,
    /// `None` stands for the initial state.
    pub state: Option<Vec<u8>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Record {
    /// A new primary has taken over.
    Began(u64),
    /// The decision at a position, in place of any there and after.
    Decided(u64, Decision),
    Checkpoint(Checkpoint),
}

/// What the records so far add up to.
#[derive(Clone, Default)]
pub(crate) struct Journaled {
    pub incarnation: u64,
    pub checkpoint: Checkpoint,
    pub decisions: VecDeque<Decision>,
}

pub(crate) struct Frame {
    pub bytes: Vec<u8>,
    pub whole: bool,
}

impl Journaled {
    fn apply(&mut self, record: Record) {
        let start = self.checkpoint.place.position;
        match record {
            Record::Began(incarnation) => self.incarnation = incarnation,
            Record::Decided(position, decision) => {
                self.decisions.truncate((position - start) as usize);
                self.decisions.push_back(decision);
            }
            Record::Checkpoint(checkpoint) => {
                let covered = (checkpoint.place.position - start) as usize;
                self.decisions.drain(..covered.min(self.decisions.len()));
                self.checkpoint = checkpoint;
            }
        }
    }

    /// Takes in a group of records, and returns the frame that logs them. If it is the `whole`, as
    /// after a checkpoint, the frames before it can be dropped.
    pub fn absorb(&mut self, records: Vec<Record>) -> postcard::Result<Frame> {
        let whole = (records.iter()).any(|record| matches!(record, Record::Checkpoint(_)));
        let increment = (!whole).then(|| postcard::to_stdvec(&records));
        records.into_iter().for_each(|record| self.apply(record));
        let bytes = increment.unwrap_or_else(|| postcard::to_stdvec(&self.records()))?;
        Ok(Frame { bytes, whole })
    }

    /// What the frames of a log add up to.
    pub fn replay(frames: impl IntoIterator<Item = Vec<u8>>) -> postcard::Result<Self> {
        let mut durable = Self::default();
        for frame in frames {
            let records: Vec<Record> = postcard::from_bytes(&frame)?;
            records.into_iter().for_each(|record| durable.apply(record));
        }
        Ok(durable)
    }

    /// What the node may rely on, once all of this is on the disk.
    pub fn as_synced(&self) -> Synced {
        let Place { position, tag } = self.checkpoint.place;
        Synced {
            tag: self.decisions.back().map_or(tag, |last| last.tag),
            checkpoint: position,
        }
    }

    /// The fewest records that add up to the same.
    pub fn records(&self) -> Vec<Record> {
        let decisions = (self.checkpoint.place.position..)
            .zip(&self.decisions)
            .map(|(at, decision)| Record::Decided(at, decision.clone()));
        let checkpoint = Record::Checkpoint(self.checkpoint.clone());
        let head = [Record::Began(self.incarnation), checkpoint];
        head.into_iter().chain(decisions).collect()
    }
}
