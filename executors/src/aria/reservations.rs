//! The lowest event of a batch that wrote each key and the lowest that read it, and what follows.

use hashbrown::HashTable;
use inorder_stm::AbortCause;

/// What one event did to one key.
#[derive(Clone, Copy)]
pub(super) struct Access {
    /// Should two keys ever share one, an event loses without need, and does so on every run.
    pub(super) fingerprint: u64,
    /// The event's number in its batch.
    pub(super) number: u32,
    pub(super) reads: bool,
    pub(super) writes: bool,
}

/// An event's conflicts with lower ones, as bits.
pub(super) type Conflicts = u8;
const WRITE_AFTER_WRITE: Conflicts = 1;
const READ_AFTER_WRITE: Conflicts = 2;
const WRITE_AFTER_READ: Conflicts = 4;

pub(super) fn has_stale_read(conflicts: Conflicts) -> bool {
    conflicts & READ_AFTER_WRITE != 0
}

/// Why an event that writes something loses, if it does.
///
/// A stale read orders the event before a lower one. A cycle's highest event would need that, and
/// also to be ordered after a lower one: by writing what that one read or wrote. So the winners
/// have a serial order even if stale reads alone are let through.
pub(super) fn loses(conflicts: Conflicts, reordering: bool) -> Option<AbortCause> {
    if conflicts & WRITE_AFTER_WRITE != 0 {
        return Some(AbortCause::WriteConflict);
    }
    let can_move_up = reordering && conflicts & WRITE_AFTER_READ == 0;
    (has_stale_read(conflicts) && !can_move_up).then_some(AbortCause::StaleRead)
}

struct Reservation {
    fingerprint: u64,
    lowest_reader: u32,
    lowest_writer: u32,
}

/// The reservations of one worker's share of the keys, which therefore need no atomics.
#[derive(Default)]
pub(super) struct Reservations(HashTable<Reservation>);

impl Reservations {
    #[inline]
    pub(super) fn reserve(&mut self, access: Access) {
        let Access { fingerprint, .. } = access;
        let entry = self.0.entry(
            fingerprint,
            |held| held.fingerprint == fingerprint,
            |held| held.fingerprint,
        );
        let free = Reservation {
            fingerprint,
            lowest_reader: u32::MAX,
            lowest_writer: u32::MAX,
        };
        let held = entry.or_insert(free).into_mut();
        let number_if = |applies| if applies { access.number } else { u32::MAX };
        held.lowest_reader = held.lowest_reader.min(number_if(access.reads));
        held.lowest_writer = held.lowest_writer.min(number_if(access.writes));
    }

    /// Final once all lower events have reserved.
    #[inline]
    pub(super) fn conflicts(&self, access: Access) -> Conflicts {
        let is_same = |held: &Reservation| held.fingerprint == access.fingerprint;
        self.0.find(access.fingerprint, is_same).map_or(0, |held| {
            let written = held.lowest_writer < access.number;
            let read = held.lowest_reader < access.number;
            (u8::from(written & access.writes) * WRITE_AFTER_WRITE)
                | (u8::from(written & access.reads) * READ_AFTER_WRITE)
                | (u8::from(read & access.writes) * WRITE_AFTER_READ)
        })
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
