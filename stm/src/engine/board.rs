//! Who among the events in flight has read or written what, while forwarding.
//!
//! An event reads the latest write of an earlier one. If that write is only expected, or its
//! writer must be redone, the event waits. A new write spoils the later events that missed it.
//!
//! All of this only saves time. Whatever the board says, an attempt commits only if the state
//! holds what it read.

use std::collections::VecDeque;

use smallvec::SmallVec;

use super::blame::Blame;
use super::predictor::Predictor;
use crate::access::Transaction;
use crate::hints::{Hint, Location};
use crate::runtime::{self, Cost};
use crate::state::{Key, KeyRef, Version};

pub(super) struct Board<'p> {
    predictor: &'p mut dyn Predictor,
    /// In order of ticket.
    marks: foldhash::HashMap<Location, VecDeque<Mark>>,
    /// Emptied lists, whose allocations serve again.
    spare: Vec<VecDeque<Mark>>,
    /// From the oldest uncommitted ticket on.
    notes: VecDeque<Note>,
    oldest: u64,
    /// Tickets that have just been spoiled, for the scheduler to take.
    pub(super) spoiled: Vec<u64>,
    pub(super) blame: Blame,
}

/// What one event did at one location.
struct Mark {
    ticket: u64,
    /// Its latest attempt read here.
    read: bool,
    /// Its next attempt probably will.
    will_read: bool,
    write: Write,
}

enum Write {
    None,
    Expected,
    Made(Key, Version),
}

#[derive(Default)]
struct Note {
    marked: SmallVec<[Location; 4]>,
    /// Its latest attempt has finished, and nothing is known against it.
    settled: bool,
    /// Its latest attempt, finished or not, read something stale.
    spoiled: bool,
}

/// An earlier event that must settle first.
pub(super) struct Blocker(pub(super) u64);

fn place_of(marks: &VecDeque<Mark>, ticket: u64) -> usize {
    marks.partition_point(|mark| mark.ticket < ticket)
}

impl<'p> Board<'p> {
    pub(super) fn new(predictor: &'p mut dyn Predictor, oldest: u64) -> Self {
        Self {
            predictor,
            marks: foldhash::HashMap::default(),
            spare: Vec::new(),
            notes: VecDeque::new(),
            oldest,
            spoiled: Vec::new(),
            blame: Blame::default(),
        }
    }

    fn note(&mut self, ticket: u64) -> &mut Note {
        let place = (ticket - self.oldest) as usize;
        if place >= self.notes.len() {
            self.notes.resize_with(place + 1, Note::default);
        }
        &mut self.notes[place]
    }

    fn mark(&mut self, ticket: u64, location: Location) -> &mut Mark {
        runtime::charge(Cost::Lookup);
        runtime::charge(Cost::HandOver);
        self.note(ticket);
        let marks =
            (self.marks.entry(location)).or_insert_with(|| self.spare.pop().unwrap_or_default());
        let place = place_of(marks, ticket);
        if marks.get(place).is_none_or(|mark| mark.ticket != ticket) {
            let (read, will_read, write) = (false, false, Write::None);
            marks.insert(
                place,
                Mark {
                    ticket,
                    read,
                    will_read,
                    write,
                },
            );
            self.notes[(ticket - self.oldest) as usize]
                .marked
                .push(location);
        }
        &mut marks[place]
    }

    pub(super) fn is_settled(&self, ticket: u64) -> bool {
        (ticket.checked_sub(self.oldest)).is_none_or(|place| {
            self.notes
                .get(place as usize)
                .is_some_and(|note| note.settled)
        })
    }

    fn latest_write(
        &self,
        reader: u64,
        location: Location,
    ) -> Result<Option<(&Key, &Version)>, Blocker> {
        let Some(marks) = self.marks.get(&location) else {
            return Ok(None);
        };
        for mark in marks.range(..place_of(marks, reader)).rev() {
            match &mark.write {
                Write::None => {}
                Write::Made(key, version) if self.is_settled(mark.ticket) => {
                    return Ok(Some((key, version)));
                }
                _ => return Err(Blocker(mark.ticket)),
            }
        }
        Ok(None)
    }

    fn expect(&mut self, ticket: u64, location: Location, writes: bool) {
        let mark = self.mark(ticket, location);
        mark.will_read = true;
        if writes && matches!(mark.write, Write::None) {
            mark.write = Write::Expected;
        }
    }

    /// Notes the hinted accesses that the predictor trusts.
    pub(super) fn announce(&mut self, ticket: u64, hints: &[Hint]) {
        for &hint in hints {
            if self.predictor.trusts(hint) {
                self.expect(ticket, hint.location, hint.writes);
            }
        }
    }

    /// Starts an attempt, unless it would probably have to wait.
    pub(super) fn begin(&mut self, ticket: u64) -> Result<(), Blocker> {
        self.note(ticket).spoiled = false;
        let marked = self.note(ticket).marked.clone();
        let mut outcome = Ok(());
        for location in marked {
            let mark = self.mark(ticket, location);
            mark.read = false;
            if mark.will_read && outcome.is_ok() {
                outcome = self.latest_write(ticket, location).map(drop);
            }
        }
        outcome
    }

    /// The version to read, or `None` for the state's.
    pub(super) fn read(
        &mut self,
        ticket: u64,
        key: KeyRef<'_>,
    ) -> Result<Option<Version>, Blocker> {
        let location = key.location();
        // Even if it must wait, so that later readers queue behind it.
        let writes = self.predictor.will_write(location);
        self.expect(ticket, location, writes);
        let found = self.latest_write(ticket, location)?;
        let version =
            found.and_then(|(written, version)| (written.as_ref() == key).then(|| version.clone()));
        self.mark(ticket, location).read = true;
        Ok(version)
    }

    /// Posts a finished attempt's writes. Returns whether it has settled, or is spoiled already.
    pub(super) fn publish(&mut self, ticket: u64, transaction: &Transaction) -> bool {
        let mut written = SmallVec::<[Location; 4]>::new();
        for (key, version) in transaction.writes(0) {
            let token = version.token;
            let made = Write::Made(key.to_key(), version);
            let before = std::mem::replace(&mut self.mark(ticket, key.location()).write, made);
            if !matches!(before, Write::Made(_, old) if old.token == token) {
                self.spoil_readers(ticket, key.location());
            }
            written.push(key.location());
        }
        written.sort_unstable();
        for location in self.note(ticket).marked.clone() {
            let wrote = written.binary_search(&location).is_ok();
            let mark = self.mark(ticket, location);
            let read = mark.read;
            mark.will_read = read;
            if !wrote && let Write::Made(..) = std::mem::replace(&mut mark.write, Write::None) {
                self.spoil_readers(ticket, location);
            }
            if read {
                self.predictor.saw_read(location, wrote);
            }
        }
        let note = self.note(ticket);
        note.settled = !note.spoiled;
        note.settled
    }

    /// Spoils those who read `location` at or below `writer`, then those who read their writes.
    fn spoil_readers(&mut self, writer: u64, location: Location) {
        let first = self.spoiled.len();
        self.spoil_direct_readers(writer, location);
        if self.spoiled.len() == first {
            return;
        }
        self.predictor.saw_conflict(location);
        let mut next = first;
        while let Some(&ticket) = self.spoiled.get(next) {
            next += 1;
            for location in self.note(ticket).marked.clone() {
                if let Write::Made(..) = self.mark(ticket, location).write {
                    self.spoil_direct_readers(ticket, location);
                }
            }
        }
        self.blame.add(location, (next - first) as u64);
    }

    fn spoil_direct_readers(&mut self, writer: u64, location: Location) {
        let marks = &self.marks[&location];
        for mark in marks.range(place_of(marks, writer + 1)..) {
            let note = &mut self.notes[(mark.ticket - self.oldest) as usize];
            if mark.read && !note.spoiled {
                (note.spoiled, note.settled) = (true, false);
                self.spoiled.push(mark.ticket);
            }
            if let Write::Made(..) = mark.write {
                break;
            }
        }
    }

    /// Takes the oldest event off the board. If it was `repaired` in place, its posted writes were
    /// wrong.
    pub(super) fn retire(&mut self, repaired: bool) {
        let ticket = self.oldest;
        for location in self.note(ticket).marked.clone() {
            if repaired && let Write::Made(..) = self.mark(ticket, location).write {
                self.spoil_readers(ticket, location);
            }
            if let Some(marks) = self.marks.get_mut(&location) {
                marks.pop_front();
                if marks.is_empty() {
                    self.spare.extend(self.marks.remove(&location));
                }
            }
        }
        self.notes.pop_front();
        self.oldest += 1;
    }
}
