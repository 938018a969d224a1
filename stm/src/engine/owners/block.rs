//! A chunk, split among the lanes by its events' keys and put together again.

use std::ops::Range;

use crossbeam_utils::CachePadded;

use super::deal::Deal;
use crate::error::{Error, contain};
use crate::hash::shard_of;
use crate::hints::Hints;
use crate::job::{Chunk, Job, Outputs};
use crate::owner::{NO_OWNER, Routed};
use crate::runtime::{self, Lock};

pub(super) struct Block<'j> {
    pub(super) chunk: Chunk<'j>,
    /// By event.
    pub(super) keys: Vec<u64>,
    /// By event, the share that holds its outputs.
    runners: Vec<u8>,
    /// By lane, its events in order.
    lists: Vec<Vec<Routed>>,
    /// The events that run alone. A stretch lies before each of these runs, and one after the last.
    pub(super) barriers: Vec<Range<usize>>,
    /// By lane, and last that of the barriers.
    pub(super) shares: Vec<CachePadded<Lock<Share>>>,
    pub(super) merged: Lock<Outputs>,
    pub(super) pull_ns: u64,
}

/// What came of one lane's events.
pub(super) struct Share {
    pub(super) outputs: Outputs,
    /// With the index of the event at fault.
    pub(super) failure: Option<(usize, Error)>,
    pub(super) run_ns: u64,
}

impl<'j> Block<'j> {
    pub(super) fn new(job: &'j Job<'_>, lanes: usize) -> Self {
        let share = |_| Share {
            outputs: job.outputs(),
            failure: None,
            run_ns: 0,
        };
        Self {
            chunk: job.chunk(),
            keys: Vec::new(),
            runners: Vec::new(),
            lists: vec![Vec::new(); lanes],
            barriers: Vec::new(),
            shares: (0..=lanes)
                .map(share)
                .map(Lock::new)
                .map(CachePadded::new)
                .collect(),
            merged: Lock::new(job.outputs()),
            pull_ns: 0,
        }
    }

    /// Splits the decoded chunk. A stretch of under `least` events isn't worth a barrier of its own,
    /// and joins the two around it. With `hints`, an event whose hints name one key belongs to that.
    pub(super) fn route(&mut self, deal: &Deal, least: usize, hints: Option<&mut Hints>) {
        self.chunk.owners(0..self.chunk.len(), &mut self.keys);
        let mut hinted = Vec::new();
        if let Some(hints) = hints {
            let key = |(index, &promised)| match promised {
                // An event whose `owner` panics meets that again in its turn.
                NO_OWNER if contain(|| self.chunk.hints(index, hints)).unwrap_or(false) => {
                    hints.only_key(self.chunk.event(index))
                }
                _ => promised,
            };
            hinted.extend(self.keys.iter().enumerate().map(key));
        }
        let keys = if hinted.is_empty() {
            &self.keys
        } else {
            &hinted
        };
        self.lists.iter_mut().for_each(Vec::clear);
        self.barriers.clear();
        self.runners.clear();
        self.runners.resize(keys.len(), self.lists.len() as u8);
        let mut start = 0;
        while start < keys.len() {
            let rest = &keys[start..];
            let end = start
                + rest
                    .iter()
                    .position(|&key| key == NO_OWNER)
                    .unwrap_or(rest.len());
            let alone = match self.barriers.last_mut() {
                Some(barrier) if end - start < least && end < keys.len() => barrier,
                _ => {
                    let stretch = keys[start..end].iter().zip(&mut self.runners[start..end]);
                    for (index, (&key, runner)) in (start as u32..).zip(stretch) {
                        *runner = deal[shard_of(key)];
                        self.lists[usize::from(*runner)].push(Routed { key, index });
                    }
                    if end == keys.len() {
                        break;
                    }
                    self.barriers.push_mut(end..end)
                }
            };
            (alone.end, start) = (end + 1, end + 1);
        }
        (self.lists.iter()).for_each(|list| runtime::note_buffer(&**list, true));
        runtime::note_buffer(&*self.runners, true);
    }

    /// A lane's events of one stretch.
    pub(super) fn list(&self, lane: usize, stretch: usize) -> &[Routed] {
        let list = &self.lists[lane];
        let up_to = |barrier: &Range<usize>| {
            list.partition_point(|event| (event.index as usize) < barrier.start)
        };
        let start = stretch
            .checked_sub(1)
            .map_or(0, |before| up_to(&self.barriers[before]));
        &list[start..self.barriers.get(stretch).map_or(list.len(), up_to)]
    }

    /// Puts the outputs in input order, up to the first failure, which it leaves in the last share.
    pub(super) fn merge(&mut self) {
        let shares = self.shares.iter_mut().map(|share| share.get_mut());
        let (failures, mut outputs): (Vec<_>, Vec<_>) = shares
            .map(|share| (share.failure.take(), &mut share.outputs))
            .unzip();
        let failure = failures
            .into_iter()
            .flatten()
            .min_by_key(|(index, _)| *index);
        let done = failure
            .as_ref()
            .map_or(self.runners.len(), |(index, _)| *index);
        runtime::note_buffer(&*self.runners, false);
        (self.merged.get_mut()).merge(&mut outputs, &self.runners[..done], self.chunk.numbers());
        self.shares[self.lists.len()].get_mut().failure = failure;
    }
}
