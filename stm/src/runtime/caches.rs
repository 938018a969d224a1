//! What workers would wait for cache lines that lie in each other's cores. On the host they share one.
//!
//! A running worker only notes what it touches. The notes are priced when its slice has ended.

use std::cell::{Cell, RefCell};

use super::Costs;
use crate::hash::mix;

/// Sharing is forgotten once a line has lost its place here, as it is when it leaves a core's cache.
const LINES: usize = 1 << 14;
const LINE_BYTES: usize = 64;
/// A slice that touches more has long since pushed its first lines out.
const MOST_NOTES: usize = 1 << 16;

/// A hand-over is a write and then a read, so one move of a line takes less. This and the next three
/// were chosen on the workload `transfers` alone.
const MOVE_IN_HAND_OVERS: f64 = 0.55;
/// A processor runs this far ahead of a line that it waits for, and asks for up to so many meanwhile.
const RUN_AHEAD_NS: f64 = 80.0;
const MOST_AT_ONCE: f64 = 10.0;
/// What is left of a move that the processor sees coming.
const STREAMED_SHARE: f64 = 0.12;

#[derive(Clone, Copy, PartialEq)]
enum Pattern {
    /// Nothing overlaps with it.
    Atomic,
    Scattered,
    Streamed,
}

#[derive(Clone, Copy)]
struct Note {
    first: usize,
    lines: u32,
    pattern: Pattern,
    write: bool,
}

thread_local! {
    static WATCHING: Cell<bool> = const { Cell::new(false) };
    static NOTES: RefCell<Vec<Note>> = const { RefCell::new(Vec::new()) };
}

/// Whether several workers are being timed, so that what they touch counts.
#[inline(always)]
pub(crate) fn watches_memory() -> bool {
    WATCHING.get()
}

pub(super) fn watch_memory(on: bool) {
    WATCHING.set(on);
}

#[cold]
#[inline(never)]
fn note(first: usize, lines: usize, pattern: Pattern, write: bool) {
    let lines = lines.min(LINES) as u32;
    NOTES.with_borrow_mut(|notes| {
        if notes.len() < MOST_NOTES {
            notes.push(Note {
                first,
                lines,
                pattern,
                write,
            });
        }
    });
}

#[inline(always)]
fn line_of<T: ?Sized>(place: &T) -> usize {
    std::ptr::from_ref(place).addr() / LINE_BYTES
}

/// Notes an access of the line that `place` starts in.
#[inline(always)]
pub(crate) fn note_line<T>(place: &T, write: bool) {
    if watches_memory() {
        note(line_of(place), 1, Pattern::Scattered, write);
    }
}

/// Notes a pass over a buffer.
#[inline(always)]
pub(crate) fn note_buffer<T: ?Sized>(buffer: &T, write: bool) {
    if watches_memory() && size_of_val(buffer) > 0 {
        let last = (std::ptr::from_ref(buffer).addr() + size_of_val(buffer) - 1) / LINE_BYTES;
        let first = line_of(buffer);
        note(first, last + 1 - first, Pattern::Streamed, write);
    }
}

/// Notes an atomic update, and an access of so many lines behind it whose addresses are unknown.
/// `key` stands for those.
#[inline(always)]
pub(crate) fn note_guarded<T>(lock: &T, key: u64, lines: usize, write: bool) {
    if watches_memory() {
        note_guarded_at(line_of(lock), key, lines, write);
    }
}

#[cold]
#[inline(never)]
fn note_guarded_at(line: usize, key: u64, lines: usize, write: bool) {
    note(line, 1, Pattern::Atomic, true);
    if lines > 0 {
        let behind = mix(key ^ mix(line as u64)) >> 1;
        note(behind as usize, lines, Pattern::Scattered, write);
    }
}

/// A guess at how many lines the use of a `T` touches, beyond the one that it starts in.
pub(crate) const fn further_lines<T>() -> usize {
    (size_of::<T>() > LINE_BYTES) as usize + 2 * std::mem::needs_drop::<T>() as usize
}

pub(super) fn count_notes() -> usize {
    NOTES.with_borrow(Vec::len)
}

pub(super) fn drop_notes() {
    NOTES.with_borrow_mut(Vec::clear);
}

/// One direct-mapped table for all workers.
pub(super) struct Caches {
    lines: Vec<Line>,
    /// For the lines of locks and atomics, until when each is on its way to some core.
    moving: Vec<(usize, f64)>,
}

#[derive(Clone, Copy, Default)]
struct Line {
    /// A bit for each worker, modulo 64.
    holders: u64,
    tag: u32,
    latest: u16,
}

impl Caches {
    pub(super) fn new() -> Self {
        Self {
            lines: vec![Line::default(); LINES],
            moving: vec![(0, 0.0); 256],
        }
    }

    /// What a slice of `worker` would have waited for lines, given its start and its own length.
    pub(super) fn price_notes(
        &mut self,
        worker: usize,
        (start_ns, own_ns): (f64, f64),
        costs: &Costs,
    ) -> f64 {
        let (mut waited_ns, mut scattered_ns, mut scattered) = (0.0, 0.0, 0.0_f64);
        NOTES.with_borrow_mut(|notes| {
            for (at, note) in notes.drain(..).enumerate() {
                for line in note.first..note.first + note.lines as usize {
                    let Some(holder) = self.fetch(line, worker, note.write) else {
                        continue;
                    };
                    let move_ns = MOVE_IN_HAND_OVERS * costs.hand_over_between(holder, worker);
                    match note.pattern {
                        Pattern::Atomic if at == 0 => {
                            waited_ns += self.queue_for(line, start_ns, move_ns)
                        }
                        Pattern::Atomic => waited_ns += move_ns,
                        Pattern::Streamed if note.write || line > note.first => {
                            waited_ns += STREAMED_SHARE * move_ns
                        }
                        _ => (scattered_ns, scattered) = (scattered_ns + move_ns, scattered + 1.0),
                    }
                }
            }
        });
        let in_reach = scattered * (RUN_AHEAD_NS / own_ns.max(1.0)).min(1.0);
        waited_ns + scattered_ns / in_reach.clamp(1.0, MOST_AT_ONCE)
    }

    /// A line goes to one core at a time, which is what limits a shared counter.
    fn queue_for(&mut self, line: usize, asked_ns: f64, move_ns: f64) -> f64 {
        let places = self.moving.len();
        let (known, until_ns) = &mut self.moving[line % places];
        let free_ns = if *known == line { *until_ns } else { 0.0 };
        (*known, *until_ns) = (line, free_ns.max(asked_ns) + move_ns);
        *until_ns - asked_ns
    }

    /// Brings a line to `worker`, and says from whom, if it had to wait for another.
    fn fetch(&mut self, number: usize, worker: usize, write: bool) -> Option<usize> {
        let (me, tag) = (1 << (worker % 64), (number / LINES) as u32);
        let line = &mut self.lines[number % LINES];
        let holders = if line.tag == tag { line.holders } else { 0 };
        let waits = holders & !me != 0 && (write || holders & me == 0);
        let from = usize::from(line.latest);
        *line = Line {
            holders: if write { me } else { holders | me },
            tag,
            latest: worker as u16,
        };
        waits.then_some(from)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_moves_to_a_new_reader_and_to_a_writer_that_shares_it() {
        let mut caches = Caches::new();
        assert_eq!(caches.fetch(5, 0, false), None);
        assert_eq!(caches.fetch(5, 1, true), Some(0));
        assert_eq!(caches.fetch(5, 1, true), None);
        assert_eq!(caches.fetch(5, 0, false), Some(1));
        assert_eq!(caches.fetch(5, 1, false), None);
        assert!(caches.fetch(5, 1, true).is_some());
        assert_eq!(caches.fetch(5 + LINES, 0, false), None);
        assert_eq!(caches.fetch(5, 2, false), None);
    }

    #[test]
    fn an_update_waits_for_the_distance_and_for_those_before_it() {
        let costs = Costs {
            hand_over_ns: 10.0,
            groups: Some((2, 100.0)),
            sockets: Some((4, 1000.0)),
            ..Costs::default()
        };
        let mut caches = Caches::new();
        let mut update = |worker, at_ns| {
            note(7, 1, Pattern::Atomic, true);
            (caches.price_notes(worker, (at_ns, 1.0), &costs) / MOVE_IN_HAND_OVERS).round()
        };
        let apart = [(0, 0.0), (1, 1e4), (2, 2e4), (4, 3e4), (5, 3e4)];
        let waits = apart.map(|(worker, at_ns)| update(worker, at_ns));
        assert_eq!(waits, [0.0, 10.0, 100.0, 1000.0, 1010.0]);
    }
}
