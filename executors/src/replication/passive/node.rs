//! One operator's part in passive replication, without I/O, threads or a clock.
//!
//! Each batch of input becomes a *decision*, which fixes its place and its clock stamp, and then
//! one batch of output at the same position:
//!
//! ```text
//! decided ─► run ─► firm ─► settled ─► covered
//!             its input      its decision   a checkpoint after it is on the disk,
//!             is final       is on the disk  and the receiver has covered it too
//! ```
//! Until it is firm, a revoked input takes it back. Until it is settled, so does a crash.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::replication::link::{Ack, Batch, Feed, Inlet, Mark, Outlet, Place};

/// A tag is the incarnation, and below it a count of decisions.
const INCARNATION_SHIFT: u32 = 42;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Decision {
    pub tag: u64,
    pub port: usize,
    /// The input's position and tag.
    pub position: u64,
    pub input_tag: u64,
    pub clock_ns: u64,
    /// Whether the input is its port's last.
    closes: bool,
    pub mark: Mark,
}

/// How far one input has been taken.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Cursor {
    next: Place,
    closed: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub place: Place,
    cursors: Vec<Cursor>,
    /// `None` stands for the initial state.
    pub state: Option<Vec<u8>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Record {
    /// A new primary has taken over.
    Began(u64),
    /// The decision at a position, in place of any there and after.
    Decided(u64, Decision),
    Checkpoint(Checkpoint),
}

/// What the records so far add up to.
#[derive(Clone, Default)]
pub(super) struct Durable {
    pub incarnation: u64,
    pub checkpoint: Checkpoint,
    pub decisions: VecDeque<Decision>,
}

impl Durable {
    pub fn apply(&mut self, record: Record) {
        let start = self.checkpoint.place.position;
        match record {
            Record::Began(incarnation) => self.incarnation = incarnation,
            Record::Decided(position, decision) => {
                self.decisions.truncate((position - start) as usize);
                self.decisions.push_back(decision);
            }
            Record::Checkpoint(checkpoint) => {
                self.decisions.drain(
                    ..self
                        .decisions
                        .len()
                        .min((checkpoint.place.position - start) as usize),
                );
                self.checkpoint = checkpoint;
            }
        }
    }

    /// The fewest records that add up to the same.
    pub fn records(&self) -> Vec<Record> {
        let decisions = (self.checkpoint.place.position..)
            .zip(&self.decisions)
            .map(|(at, &decision)| Record::Decided(at, decision));
        [
            Record::Began(self.incarnation),
            Record::Checkpoint(self.checkpoint.clone()),
        ]
        .into_iter()
        .chain(decisions)
        .collect()
    }
}

/// Decisions to run next, with their inputs.
pub(super) struct Work<P> {
    pub inputs: Vec<(Decision, Batch<P>)>,
    /// Whether they must run in open transactions.
    pub open: bool,
}

pub(super) struct Node<P> {
    inlets: Vec<Inlet<P>>,
    pub outlet: Outlet<P>,
    /// The position of the first of `decisions`, which is that of the checkpoint on the disk.
    start: u64,
    cursors_at_start: Vec<Cursor>,
    decisions: VecDeque<Decision>,
    /// After the last decision.
    cursors: Vec<Cursor>,
    last_tag: u64,
    synced_tag: u64,
    firm: u64,
    /// A position that could not run in an open transaction.
    stuck: Option<u64>,
    /// Taken, but not yet safe to recover from.
    checkpoints: VecDeque<Checkpoint>,
    /// For the log.
    pub records: Vec<Record>,
    pub revocations: u64,
}

impl<P: Clone> Node<P> {
    /// Starts from what is on the disk, the record of this incarnation included.
    pub fn recover(durable: &Durable, ports: usize, speculate: bool) -> Self {
        let Checkpoint { place, cursors, .. } = &durable.checkpoint;
        let cursors: Vec<_> = (0..ports)
            .map(|port| cursors.get(port).copied().unwrap_or_default())
            .collect();
        let last_tag = durable.incarnation << INCARNATION_SHIFT;
        let mut node = Self {
            inlets: cursors
                .iter()
                .map(|cursor| Inlet::new(cursor.next))
                .collect(),
            outlet: Outlet::new(*place, speculate),
            start: place.position,
            cursors_at_start: cursors,
            decisions: durable.decisions.clone(),
            cursors: Vec::new(),
            last_tag,
            synced_tag: last_tag,
            firm: place.position,
            stuck: None,
            checkpoints: VecDeque::new(),
            records: Vec::new(),
            revocations: 0,
        };
        node.cursors = node.cursors_at(node.decided());
        node
    }

    fn decided(&self) -> u64 {
        self.start + self.decisions.len() as u64
    }

    fn decisions_from(&self, position: u64) -> impl Iterator<Item = &Decision> {
        self.decisions.range((position - self.start) as usize..)
    }

    fn cursors_at(&self, position: u64) -> Vec<Cursor> {
        let mut cursors = self.cursors_at_start.clone();
        for decision in self.decisions.range(..(position - self.start) as usize) {
            cursors[decision.port] = decision.cursor();
        }
        cursors
    }

    fn input(&self, decision: &Decision) -> Option<&Batch<P>> {
        self.inlets[decision.port].held.get(decision.position)
    }

    fn is_final(&self, decision: &Decision) -> bool {
        decision.position < self.inlets[decision.port].held.settled
    }

    /// The positions that have run and may still be taken back.
    pub fn open(&self) -> Range<u64> {
        self.firm..self.outlet.held.end()
    }

    pub fn is_caught_up(&self) -> bool {
        self.open().end == self.decided()
    }

    pub fn fed(&mut self, port: usize, feed: Feed<P>, now_ns: u64) {
        self.revocations += self.inlets[port].accept(feed).len() as u64;
        let superseded = |decision: &Decision| {
            self.input(decision)
                .is_some_and(|input| input.tag > decision.input_tag)
        };
        let first_superseded = self.decisions_from(self.firm).position(superseded);
        if let Some(offset) = first_superseded {
            self.take_back(self.firm + offset as u64);
        }
        for port in 0..self.inlets.len() {
            while self.decide(port, now_ns) {}
        }
        self.advance();
    }

    fn take_back(&mut self, position: u64) {
        let dropped = self.decisions.split_off((position - self.start) as usize);
        self.cursors = self.cursors_at(position);
        self.outlet.revoke(position);
        self.checkpoints
            .retain(|checkpoint| checkpoint.place.position <= position);
        self.stuck = None;
        // Input that stands keeps its stamp, so that its transaction can stand too.
        for old in dropped {
            if self
                .input(&old)
                .is_some_and(|input| input.tag == old.input_tag)
                && self.cursors[old.port].next.position == old.position
            {
                self.decide(old.port, old.clock_ns);
            }
        }
    }

    /// Takes the port's next input, if it is there.
    fn decide(&mut self, port: usize, clock_ns: u64) -> bool {
        let (held, next) = (&self.inlets[port].held, self.cursors[port].next);
        let Some(input) = held
            .get(next.position)
            .filter(|_| held.place(next.position) == Some(next))
        else {
            return false;
        };
        let closes = input.mark == Mark::End;
        let others_open = (self.cursors.iter().enumerate())
            .any(|(other, cursor)| other != port && !cursor.closed);
        let mark = if closes && others_open {
            Mark::Barrier
        } else {
            input.mark
        };
        self.last_tag += 1;
        let decision = Decision {
            tag: self.last_tag,
            port,
            position: next.position,
            input_tag: input.tag,
            clock_ns,
            closes,
            mark,
        };
        self.cursors[port] = decision.cursor();
        self.records.push(Record::Decided(self.decided(), decision));
        self.decisions.push_back(decision);
        true
    }

    pub fn acknowledged(&mut self, ack: Ack) -> Option<Feed<P>> {
        let again = self.outlet.acknowledged(ack);
        self.advance();
        again
    }

    /// The log holds the decisions up to `tag`, and a checkpoint at `position`.
    pub fn synced(&mut self, tag: u64, position: u64) {
        self.synced_tag = self.synced_tag.max(tag);
        if position > self.start {
            self.cursors_at_start = self.cursors_at(position);
            self.decisions.drain(..(position - self.start) as usize);
            self.start = position;
            for (inlet, cursor) in self.inlets.iter_mut().zip(&self.cursors_at_start) {
                inlet.held.trim(cursor.next.position);
            }
        }
        self.advance();
    }

    fn advance(&mut self) {
        let ran = self
            .decisions_from(self.firm)
            .take((self.outlet.held.end() - self.firm) as usize);
        self.firm += ran.take_while(|decision| self.is_final(decision)).count() as u64;
        let settled = self.outlet.held.settled;
        let firm = self
            .decisions_from(settled)
            .take((self.firm - settled) as usize);
        self.outlet.held.settled += firm
            .take_while(|decision| decision.tag <= self.synced_tag)
            .count() as u64;
        // Recovery sends only the outputs after the checkpoint, so the receiver must be past it.
        let safe = self.outlet.held.settled.min(self.outlet.covered);
        let count = self
            .checkpoints
            .partition_point(|checkpoint| checkpoint.place.position <= safe);
        self.records.extend(
            self.checkpoints
                .drain(..count)
                .next_back()
                .map(Record::Checkpoint),
        );
    }

    /// About `budget(open)` events, and no further than the next checkpoint.
    pub fn work(&self, budget: impl Fn(bool) -> u64) -> Option<Work<P>> {
        let next = self.open().end;
        let open = !(self.open().is_empty() && self.is_final(self.decisions_from(next).next()?));
        let (mut inputs, mut left) = (Vec::new(), budget(open));
        for decision in self.decisions_from(next).take(self.outlet.room() as usize) {
            // The end-of-stream call runs only in place, and alone.
            let fits = match (open, decision.mark) {
                (true, mark) => mark != Mark::End && self.stuck != Some(next),
                (false, mark) => {
                    self.is_final(decision) && (mark != Mark::End || inputs.is_empty())
                }
            };
            let Some(input) = self
                .input(decision)
                .filter(|input| fits && input.tag == decision.input_tag)
            else {
                break;
            };
            inputs.push((*decision, input.clone()));
            left = left.saturating_sub(input.events.end - input.events.start);
            if left == 0 || decision.mark != Mark::Plain {
                break;
            }
        }
        (!inputs.is_empty()).then_some(Work { inputs, open })
    }

    /// Takes the outputs of the first of the work's inputs, and the state if the last is a barrier.
    pub fn ran(&mut self, work: &Work<P>, outputs: Vec<P>, state: Option<Vec<u8>>) {
        let stopped_short = outputs.len() < work.inputs.len();
        for ((decision, input), payload) in work.inputs.iter().zip(outputs) {
            self.outlet.held.push(Batch {
                tag: decision.tag,
                mark: decision.mark,
                events: input.events.clone(),
                payload,
            });
        }
        let end = self.open().end;
        self.stuck = (work.open && stopped_short).then_some(end);
        if state.is_some() {
            let place = self.outlet.held.place(end).expect("it was just added");
            self.checkpoints.push_back(Checkpoint {
                place,
                cursors: self.cursors_at(end),
                state,
            });
        }
        self.advance();
    }

    /// The acknowledgement that is due at a port, if any.
    pub fn ack(&mut self, port: usize, now_ns: u64) -> Option<Ack> {
        let waiting = self
            .decisions_from(self.open().end)
            .find(|decision| decision.port == port);
        let done = waiting.map_or(self.cursors[port].next.position, |decision| {
            decision.position
        });
        self.inlets[port].ack(now_ns, done, self.cursors_at_start[port].next.position)
    }

    pub fn retry_at_ns(&self) -> u64 {
        self.inlets
            .iter()
            .map(|inlet| inlet.retry_at_ns)
            .min()
            .unwrap_or(u64::MAX)
    }
}

impl Decision {
    fn cursor(&self) -> Cursor {
        Cursor {
            next: Place {
                position: self.position + 1,
                tag: self.input_tag,
            },
            closed: self.closes,
        }
    }
}
