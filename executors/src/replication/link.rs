//! The two ends of a stream of batches, over a network that may lose, repeat and reorder messages.
//!
//! A batch has a position and a *tag*, which names the decision that made it. A later decision has
//! a greater tag, so a batch is revoked by sending another in its place, and equal tags at one
//! position mean equal streams up to there. Nothing here does I/O or reads a clock.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// How long a receiver waits without progress before it asks again.
pub(super) const RETRY_NS: u64 = 20_000_000;
/// The most batches that a sender may be ahead of its receiver's work.
const WINDOW: u64 = 512;
/// The most batches kept for a receiver that has not covered them.
pub(super) const RETAINED: u64 = 16_384;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Mark {
    Plain,
    /// Whoever runs it takes a checkpoint afterwards.
    Barrier,
    End,
}

#[derive(Clone)]
pub(super) struct Batch<P> {
    pub tag: u64,
    pub mark: Mark,
    /// Which of its source's events it stands for.
    pub events: Range<u64>,
    pub payload: P,
}

/// A position, and the tag of the batch before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Place {
    pub position: u64,
    pub tag: u64,
}

/// A stretch of a stream.
#[derive(Clone)]
pub(super) struct Stretch<P> {
    start: Place,
    batches: VecDeque<Batch<P>>,
    /// Batches before this position are final.
    pub settled: u64,
}

impl<P> Stretch<P> {
    fn new(start: Place) -> Self {
        Self {
            start,
            batches: VecDeque::new(),
            settled: start.position,
        }
    }

    pub fn start(&self) -> u64 {
        self.start.position
    }

    pub fn end(&self) -> u64 {
        self.start() + self.batches.len() as u64
    }

    pub fn get(&self, position: u64) -> Option<&Batch<P>> {
        self.batches
            .get(position.checked_sub(self.start())? as usize)
    }

    pub fn place(&self, position: u64) -> Option<Place> {
        let tag = if position == self.start() {
            self.start.tag
        } else {
            self.get(position.checked_sub(1)?)?.tag
        };
        Some(Place { position, tag })
    }

    pub fn push(&mut self, batch: Batch<P>) {
        self.batches.push_back(batch);
    }

    /// Forgets the final batches before `position`.
    pub fn trim(&mut self, position: u64) {
        if let Some(start) = self.place(position.min(self.settled)) {
            self.batches
                .drain(..(start.position - self.start()) as usize);
            self.start = start;
        }
    }

    fn cut(&mut self, position: u64) -> VecDeque<Batch<P>> {
        assert!(position >= self.settled, "a final batch was revoked");
        self.batches.split_off((position - self.start()) as usize)
    }
}

/// Some batches, and how far the stream is final.
#[derive(Clone)]
pub(super) struct Feed<P> {
    start: Place,
    batches: Vec<Batch<P>>,
    settled: Place,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Ack {
    /// The receiver has worked up to here.
    pub done: u64,
    /// It will never need a batch before this, even after a crash.
    pub covered: u64,
    pub resend_from: Option<u64>,
}

pub(super) struct Outlet<P> {
    pub held: Stretch<P>,
    pub done: u64,
    pub covered: u64,
    /// Whether batches leave before they are final.
    speculate: bool,
    /// The end and the final position, as last sent.
    sent: (u64, u64),
}

impl<P: Clone> Outlet<P> {
    pub fn new(start: Place, speculate: bool) -> Self {
        let at = start.position;
        Self {
            held: Stretch::new(start),
            done: at,
            covered: at,
            speculate,
            sent: (at, at),
        }
    }

    /// How many more batches it may take.
    pub fn room(&self) -> u64 {
        (self.done + WINDOW).saturating_sub(self.held.end())
    }

    pub fn revoke(&mut self, position: u64) {
        if position < self.held.end() {
            self.held.cut(position);
            self.sent.0 = self.sent.0.min(position);
        }
    }

    fn visible(&self) -> u64 {
        if self.speculate {
            self.held.end()
        } else {
            self.held.settled
        }
    }

    fn feed(&self, from: u64) -> Option<Feed<P>> {
        let from = from.max(self.held.start());
        let batches = (from..self.visible())
            .filter_map(|at| self.held.get(at).cloned())
            .collect();
        Some(Feed {
            start: self.held.place(from)?,
            batches,
            settled: self.held.place(self.held.settled)?,
        })
    }

    /// What the receiver has not been told yet.
    pub fn news(&mut self) -> Option<Feed<P>> {
        let now = (self.visible(), self.held.settled);
        let before = std::mem::replace(&mut self.sent, now);
        (before != now).then(|| self.feed(before.0)).flatten()
    }

    /// Returns what was asked for again.
    pub fn acknowledged(&mut self, ack: Ack) -> Option<Feed<P>> {
        (self.done, self.covered) = (self.done.max(ack.done), self.covered.max(ack.covered));
        self.held.trim(self.covered);
        self.feed(ack.resend_from.filter(|&from| from < self.visible())?)
    }
}

pub(super) struct Inlet<P> {
    pub held: Stretch<P>,
    told: Ack,
    pub retry_at_ns: u64,
    settled_at_retry: u64,
}

impl<P> Inlet<P> {
    pub fn new(start: Place) -> Self {
        Self {
            held: Stretch::new(start),
            told: Ack::default(),
            retry_at_ns: 0,
            settled_at_retry: start.position,
        }
    }

    /// Takes what fits on to the stream so far. Returns the batches that this revoked.
    pub fn accept(&mut self, feed: Feed<P>) -> VecDeque<Batch<P>> {
        let (held, mut place, mut revoked) = (&mut self.held, feed.start, VecDeque::new());
        for batch in feed.batches {
            let next = Place {
                position: place.position + 1,
                tag: batch.tag,
            };
            if place.position >= held.start() && held.place(place.position) == Some(place) {
                if held
                    .get(place.position)
                    .is_some_and(|old| old.tag < batch.tag)
                {
                    revoked = held.cut(place.position);
                }
                if place.position == held.end() {
                    held.push(batch);
                }
            }
            place = next;
        }
        if held.place(feed.settled.position) == Some(feed.settled) {
            held.settled = held.settled.max(feed.settled.position);
        }
        revoked
    }

    /// An acknowledgement, if one is due.
    pub fn ack(&mut self, now_ns: u64, done: u64, covered: u64) -> Option<Ack> {
        let (mut ack, retry) = (
            Ack {
                done,
                covered,
                resend_from: None,
            },
            now_ns >= self.retry_at_ns,
        );
        if retry {
            let settled = self.held.settled;
            ack.resend_from = (std::mem::replace(&mut self.settled_at_retry, settled) == settled)
                .then_some(settled);
            self.retry_at_ns = now_ns + RETRY_NS;
        }
        (retry || done >= self.told.done + WINDOW / 8).then(|| {
            self.told = ack;
            ack
        })
    }
}
